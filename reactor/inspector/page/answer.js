// One answer under review: its evidence, a control for each field, and the decision.

import { action, button, faultOf, post, signature } from "./actions.js";
import { use, whileShown } from "./data.js";
import { h } from "./dom.js";
import { lackNotice, useEvidence, whatItRead, whatItWasAsked } from "./evidence.js";
import { control, isChanged, pillsOf, textOf, valueOf } from "./field.js";
import { member, write } from "./json.js";
import { at, provenance } from "./judgement.js";
import { badge, keyHint, notice, prose, quiet, section, shown, statusOf } from "./parts.js";
import { draft, drawNow, kept, link, nodeLink, redraw } from "./state.js";
import { toAttention } from "./truth.js";
import { value } from "./value.js";

const FIRST_CONTROL = ".control :is(textarea, select, input:not([type=radio]), input:checked)";
const SEEN = 48; // pixels of a control, which hold its name and its first line
const UNSEEN = "Nothing is recorded yet. Here is more of the answer.";
const MOVED = "It has changed since you opened it.";

export const answerKeys = {
  Enter: ({ repeat }) => repeat || decide(),
  e: () => (within(FIRST_CONTROL) ?? within(".control input"))?.focus(),
  n: () => within(".note")?.focus(),
  ...Object.fromEntries([..."123456789"].map((digit) => [digit, () => choose(digit)])),
};

/** `steps` has the addresses of the rows before and after. `unrecorded` are the keys that `isUnrecorded` finds. */
export function answerToJudge(node, key, steps, unrecorded) {
  const name = `${node.name} ${key}`;
  const doing = action(`judge ${name}`);
  const found = use("answer", { node: node.name, key });
  const { answer, first, lapsed, moved, lookAgain } = asOpened(name, found.data, doing);
  const evidence = first?.seen && useEvidence(first.seen);
  const [edits, setEdits] = draft(`edits ${name}`, {});
  const [note, setNote] = draft(`judging ${name}`);
  const typedIn = (field) => member(edits, write(field.path));
  const fields = answer?.fields ?? [];
  const changed = fields.some((field) => isChanged(field, typedIn(field)));
  const isHeld = answer?.asks;
  const edit = (change) => (change(), doing.last.words && doing.tell({ mark: doing.last.mark }));

  const record = (body, mark, words) => {
    const [by, sent] = [signature(), typing(name)];
    const send = async () => {
      const said = write({ ...body(), key: key || null, by, note });
      await post(`nodes/${encodeURIComponent(node.name)}/correct`, { wait: "false" }, said);
      const isAll = typing(name) === sent;
      if (isAll && !mark) (setEdits(undefined), setNote(undefined));
      const more = !isAll && " What you have typed since is not recorded.";
      return { tone: mark ?? "note", mark, words: [words, more], read: answer.read, recorded: Boolean(mark) && isAll };
    };
    const refused = (error) => {
      const unknown = error.passing && !error.status;
      const cause = /has moved since/.test(error.message) ? MOVED : faultOf(error).words;
      return { tone: "failed", unrecorded: true, words: [!unknown && h("strong", "Not recorded. "), cause] };
    };
    if (by) doing.run(() => send().catch(refused));
  };
  const save = () => {
    if (showUnseen()) return doing.tell({ ...doing.last, tone: "waiting", words: UNSEEN });
    const body = () => ({ values: nested(fields.map((f) => [f.path, valueOf(f, typedIn(f))])), seen: answer.seen });
    const mark = markFor(answer, typedIn);
    record(body, mark, h("strong", mark === "corrected" ? "Your correction is recorded." : "You confirmed this."));
  };
  const withdraw = () => record(() => ({ undo: true }), null, "It is withdrawn, and the node’s own answer stands.");
  const spent = doing.blocked || moved || isHeld || !evidence?.data;
  const step = (way, label, pressed) =>
    h("a.button", { href: steps[way] || null, rel: way, "aria-disabled": !steps[way] }, label, keyHint(pressed));
  const others = unrecorded.filter((one) => one !== key);
  const hinted = fields.find(pillsOf);
  const type = (field) => (typed) => edit(() => setEdits({ ...edits, [write(field.path)]: typed }));
  const form = () => [
    h(
      "div.controls",
      { key: "controls", placed: () => queueMicrotask(noteSeen) },
      fields.map((field) => control(field, typedIn(field), type(field), field === hinted)),
    ),
    Object.keys(answer.computed).length > 0 &&
      h("div.truth.inset", { key: "computed" }, quiet("Computed"), value(answer.computed, `computed ${name}`)),
    // Below the controls, so that none of them moves when a decision is recorded.
    provenance({ ...answer, judgement: answer.judgement?.mark !== "lapsed" && answer.judgement }),
  ];
  const reuse = () => {
    const theirs = fields.filter((field) => at(lapsed.values, field.path) !== undefined);
    const typed = theirs.map((field) => [write(field.path), textOf(field, at(lapsed.values, field.path))]);
    edit(() => setEdits({ ...edits, ...Object.fromEntries(typed) }));
    within("h2").focus({ preventScroll: true });
  };
  const body = () =>
    answer.gone
      ? quiet(key ? "It has no such instance now." : "It has no answer yet.")
      : [
          stoppage(answer.last, isHeld),
          lapsed && provenance({ judgement: lapsed }, button("Fill those in", reuse, { class: "link" })),
          lackNotice("Partial: it lacks ", evidence.data),
          h(
            "div.beside",
            { key: "beside" },
            section("What it read", whatItRead(evidence), whatItWasAsked(evidence)),
            section("Its answer", form()),
          ),
        ];
  const marks = [answer?.judgement?.mark, answer?.learned && "learned", evidence?.data?.missing && "partial"];
  if (answer) left(name).isTyped = changed || (note !== "" && note !== answer.judgement?.note);
  // What was typed has become the answer, and would hide a later one.
  if (doing.last.recorded && answer && !changed && Object.keys(edits).length) setEdits(undefined);
  return [
    h(
      "header.panel-head.ruled.plain",
      h(
        "div.title",
        h("h2", { tabindex: -1 }, h("a", { href: nodeLink(node.name, key) }, node.name), key && h("span.key", key)),
        marks.map((mark) => mark && badge(mark)),
      ),
    ),
    h(
      "div.panel-body",
      { key: name, onkeydown },
      answer && (answer.gone || evidence.data || evidence.error) ? body() : shown({ error: found.error }),
    ),
    h(
      "footer.verdict",
      { key: "verdict", onkeydown },
      h(
        "button.primary",
        { type: "button", onclick: save, disabled: spent || Boolean(doing.last.recorded) },
        changed || doing.last.mark === "corrected" ? "Correct" : "Confirm",
        keyHint("↵"),
      ),
      steps && h("div.joined", step("prev", "Back", "k"), step("next", "Next", "j")),
      h("input.note", {
        key: "note",
        "aria-label": "Note",
        placeholder: "A note, recorded with your decision",
        value: note,
        oninput: ({ target }) => edit(() => setNote(target.value)),
      }),
      h(
        "div.said",
        { role: "status", "data-tone": moved && !doing.last.unrecorded ? "waiting" : doing.last.tone },
        doing.busy ? "Recording…" : (doing.last.words ?? (moved && MOVED)),
        moved && button("Look again", lookAgain, { class: "link" }),
        notRecorded(others),
      ),
      answer?.judgement &&
        button("Withdraw", withdraw, {
          disabled: doing.blocked || (doing.last.read && !doing.last.recorded),
          title: "Lets the node’s own answer stand",
        }),
    ),
  ];
}

/** Whether a decision on a row was refused, or the row was left with a change or a note that was never sent. */
export function isUnrecorded(node, key, isOpen) {
  const name = `${node.name} ${key}`;
  const { unrecorded, busy, recorded } = action(`judge ${name}`).last;
  return unrecorded || (!isOpen && left(name).isTyped && !busy && !recorded);
}

export function notRecorded(keys) {
  const anchor = (key) => [h("a", { href: link({ key }) }, key), " "];
  return keys.length > 0 && h("p", "Not recorded: ", keys.map(anchor));
}

function left(name) {
  return kept(`left ${name}`, () => ({}));
}

function typing(name) {
  return write([draft(`edits ${name}`, {})[0], draft(`judging ${name}`)[0]]);
}

/** A decision is on all the fields, so one that has never been on the screen is brought there first. */
function showUnseen() {
  noteSeen();
  const next = controls().find((one) => !one.wasSeen);
  next?.scrollIntoView({ block: "start" });
  return Boolean(next);
}

function noteSeen() {
  for (const one of controls()) {
    const [{ top, bottom }, body] = [one, within(".panel-body")].map((part) => part.getBoundingClientRect());
    const floor = Math.min(body.bottom, within(".verdict").getBoundingClientRect().top);
    one.wasSeen ||= bottom > Math.max(body.top, 0) && Math.min(top + SEEN, bottom) <= floor + 1;
  }
}

function controls() {
  return [...document.querySelectorAll(".review .control")];
}

addEventListener("scroll", noteSeen, true);

/** The answer stays as it was opened, so that nobody confirms what they have not read. Only their own decision moves it. */
function asOpened(name, now, doing) {
  const open = whileShown(`answer ${name}`, () => ({}));
  // An earlier decision on this row says nothing of the evidence that it has now.
  if (now && !open.answer && doing.last.read && doing.last.read !== now.read)
    (doing.tell({}), draft(`judging ${name}`)[1](undefined));
  const gist = ({ read, fields, gone }) => write([read, gone, fields?.map((field) => field.value)]);
  const isOwn = (doing.busy || doing.last.read) && now?.read === open.answer?.read;
  if (now && (!open.answer || isOwn || gist(now) === gist(open.answer))) open.answer = now;
  const lookAgain = () => ((open.answer = now), doing.tell({}), redraw(), within("h2").focus());
  if (open.answer?.judgement?.mark === "lapsed") open.lapsed = open.answer.judgement;
  // A decision makes a new receipt on the same evidence, which is not fetched and drawn again.
  if (open.first?.read !== open.answer?.read) open.first = open.answer;
  return {
    answer: open.answer,
    first: open.first,
    lapsed: open.lapsed,
    moved: Boolean(now) && open.answer !== now,
    lookAgain,
  };
}

/** An answer counts as confirmed only if it is the node's own, and not that of a correction which stands. */
function markFor({ fields, judgement }, typedIn) {
  const was = judgement?.mark === "lapsed" ? {} : (judgement?.was ?? {});
  const own = (field) => ({ ...field, value: member(was, field.path.join(".")) ?? field.value });
  const differs = (field) =>
    typedIn(field) === undefined
      ? write(own(field).value) !== write(field.value)
      : isChanged(own(field), typedIn(field));
  return fields.some(differs) ? "corrected" : "confirmed";
}

function stoppage(last, isHeld) {
  if (isHeld) return notice("suspended", "Its draft waits for approval, which comes first. ", toAttention());
  return (
    ["failed", "suspended"].includes(last.status) &&
    notice(statusOf(last), h("strong", "It has no answer to this evidence."), h("p.text", prose(last.note)))
  );
}

function nested(pairs) {
  const values = Object.create(null);
  for (const [path, held] of pairs)
    path.slice(0, -1).reduce((holder, name) => (holder[name] ??= Object.create(null)), values)[path.at(-1)] = held;
  return values;
}

/** In a field, Enter decides and gives the keys back. Where lines are typed, it needs Ctrl. */
function onkeydown(event) {
  const { key, target, shiftKey, ctrlKey, metaKey, repeat, isComposing } = event;
  if (key !== "Enter" || isComposing || shiftKey || !target.matches("input, select, textarea")) return;
  if (target.matches(".many") && !ctrlKey && !metaKey) return;
  event.preventDefault();
  within("h2").focus({ preventScroll: true });
  if (!repeat) decide();
}

function decide() {
  drawNow(); // so that the button knows of a decision that is on its way
  within(".verdict .primary")?.click();
}

/** In the choice that has the keyboard, or else in the first. */
function choose(digit) {
  const group = document.activeElement.closest(".pills") ?? within("[role=radiogroup]");
  group?.querySelectorAll("input")[digit - 1]?.click();
}

function within(selector) {
  return document.querySelector(`.review .panel ${selector}`);
}
