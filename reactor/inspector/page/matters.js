// A card for each kind of matter in Attention, with the action that ends it, and then how it ended.

import { action, button, post, renderAgain, signature, trigger } from "./actions.js";
import { session } from "./data.js";
import { h } from "./dom.js";
import { lackNotice, lacked, useEvidence, whatItRead } from "./evidence.js";
import { count, dateTime, number, unitOf } from "./format.js";
import { isObject, write } from "./json.js";
import {
  badge,
  coded,
  entryAnchor,
  facts,
  fold,
  notice,
  prose,
  quiet,
  section,
  statusOf,
  unitAnchor,
} from "./parts.js";
import { lighting, wordsOf } from "./search.js";
import { draft, entryLink, link, route, unlisted, viewLink } from "./state.js";
import { some, value } from "./value.js";

/** Each draws `{head, body, buttons, over}`, where `over` says how it ended. Null means that it is not ready. */
export const KINDS = {
  approval: { title: "Approvals", draw: approval },
  source: { title: "Sources", draw: source },
  failed: { title: "Failed", draw: stopped },
  budget: { title: "Over budget", draw: stopped },
  rejected: { title: "Rejected", draw: stopped },
  partial: { title: "Partial", draw: partial },
  lapsed: { title: "Lapsed", draw: lapsed },
  undelivered: { title: "Undelivered", draw: message },
  firing: { title: "Firings", draw: firing },
  blocker: { title: "Blockers", draw: blocker },
  tension: { title: "Tensions", draw: tension },
};
const EDIT_CHOICES = {
  everything: "Everything: render again all that the edit touches",
  "from-now-on": "From now on: keep the answers that stand, until their evidence changes",
};
const VOID = {
  inputs: "Its evidence changed, so this draft no longer stands. A new draft has a card of its own.",
  contract: "Its contract was edited, so this draft no longer stands. A new draft has a card of its own.",
  removed: "Its item was removed, so this draft no longer stands.",
  question: "Things have changed since this was asked, so the question no longer stands.",
};

export function matterCard({ matter, ended }, dismiss) {
  const doing = action(`matter ${matter.id}`);
  const drawn = KINDS[matter.kind].draw(matter, doing, ended);
  if (!drawn) return null;
  const { head, body, buttons, over = ended && { tone: "ok", words: "This is over." } } = drawn;
  const { tone, words } = over || doing.last;
  const acts = session.pulse.serving && buttons;
  // The buttons stay where they were, so that a second click meets one that is spent, and never Dismiss.
  const foot = h(
    "div.matter-foot",
    acts && h("div.buttons", buttons(doing.blocked || Boolean(over))),
    h("div.said", { role: "status", "data-tone": tone }, doing.busy && !over ? "Working…" : words),
    ended && button("Dismiss", () => (doing.tell({}), dismiss()), { class: "dismiss" }),
  );
  return h(
    "li.card.matter",
    { key: matter.id, "data-kind": matter.kind, class: over && "over" },
    h("div.matter-head", head),
    body,
    (acts || ended) && foot,
  );
}

function stamp(seq, time) {
  return h("span.quiet", entryAnchor(seq), time && ` · ${dateTime(time)}`);
}

function said(text, set = prose) {
  const light = lighting(wordsOf(route.find));
  return set(text).map((piece) => (piece.tag ? piece : light(piece)));
}

function approval(asked, doing, ended) {
  const found = useEvidence(asked.seq);
  if (!found.data && !found.error) return null;
  const [note, setNote] = draft(`note ${asked.id}`);
  const [choice, setChoice] = draft(`choice ${asked.id}`);
  const wording = (words) => (asked.edit && EDIT_CHOICES[words]) || words;
  const over = decision(doing.last, ended);
  const decide = (verb) => (event) => {
    const options = event.target.closest("li").querySelector("[type=radio]");
    const by = (verb === "reject" || !options || options.reportValidity()) && signature();
    const body = JSON.stringify({ by, note, choice: (verb === "approve" && choice) || null });
    const path = `approvals/${encodeURIComponent(asked.approval)}/${verb}`;
    const late = (error) =>
      error.status === 409 || error.status === 404 ? { verb, late: true } : Promise.reject(error);
    if (by) doing.run(() => post(path, { wait: "false" }, body).then(() => ({ verb }), late));
  };
  const option = (words) =>
    h(
      "label.check",
      h("input", {
        type: "radio",
        name: asked.id,
        required: true,
        disabled: Boolean(over),
        checked: words === choice,
        onchange: () => setChoice(words),
      }),
      wording(words),
    );
  const form = [
    asked.options.length > 1 && h("fieldset", h("legend", "Choose one"), asked.options.map(option)),
    h("input", {
      "aria-label": "Note",
      placeholder: "A note, which is recorded with your decision",
      value: note,
      readonly: Boolean(over),
      oninput: ({ target }) => setNote(target.value),
    }),
  ];
  return {
    head: [
      badge("suspended", asked.edit ? "dear edit" : "asks"),
      unitAnchor(unitOf(asked.node)),
      stamp(asked.seq, asked.as_of),
    ],
    body: [
      h("p.text.question", said(asked.question, coded)),
      found.data
        ? asked.edit
          ? bill(found.data)
          : judged(asked, found)
        : notice("failed", prose(found.error.message)),
      session.pulse.serving
        ? h("div.stack", form)
        : quiet("This page only reads. Decide on the page of the running service."),
    ],
    buttons: (disabled) => [
      button("Approve", decide("approve"), { primary: true, disabled: disabled || !found.data }),
      button("Reject", decide("reject"), { disabled }),
    ],
    over,
  };
}

function bill({ details: { nodes } }) {
  const line = ([node, calls]) => [unitAnchor({ node }), `up to ${count(calls, "call")}`];
  return [
    h("div.inset", facts(Object.entries(nodes).map(line))),
    quiet("The contracts from before the edit go on until it is approved."),
  ];
}

/** What is to be judged, beside what it was made from. The details repeat an input if that is small. */
function judged(asked, found) {
  const { details, inputs, absent } = found.data;
  const read = new Set([asked.key, ...inputs.map((input) => input.value)].map((held) => write(held)));
  const all = write(
    Object.fromEntries(inputs.map((input) => [input.name, input.value]).sort(([a], [b]) => (a < b ? -1 : 1))),
  );
  const repeats = ([name, held]) =>
    write(held) === all || (read.has(write(held)) && (isObject(held) || name === "key"));
  const own = Object.fromEntries(Object.entries(details).filter((pair) => !inputs.length || !repeats(pair)));
  const light = lighting(wordsOf(route.find));
  const judging =
    Object.keys(own).length > 0 && h("div.truth.inset", { tabindex: 0 }, value(own, asked.id, own, light));
  return [
    lackNotice("Its inputs were partial when this was drafted. They lacked ", found.data),
    inputs.length || absent
      ? h(
          "div.beside",
          judging && section("To be judged", judging),
          section("What it read", whatItRead(found, wordsOf(route.find))),
        )
      : [judging, whatItRead(found)],
  ];
}

/** A decision that came too late must never look like one that was taken. */
function decision({ verb, late }, ended) {
  if (verb && !late)
    return { tone: "ok", words: h("strong", verb === "approve" ? "You approved this." : "You rejected this.") };
  if (!late && !ended) return null;
  const { approved, by, time, note } = ended?.verdict ?? {};
  const cause = by
    ? `${by} ${late ? "had already " : ""}${approved ? "approved" : "rejected"} it, on ${dateTime(time)}${note ? `: ${note}` : "."}`
    : (VOID[ended?.void] ?? "");
  const opening = late
    ? `Your ${verb === "approve" ? "approval" : "rejection"} was not recorded. `
    : by
      ? ""
      : "Nothing was decided. ";
  return { tone: late ? "failed" : "waiting", words: [h("strong", opening), cause] };
}

function stopped(row, doing, ended) {
  const force = row.kind === "rejected";
  const now = statusOf(ended?.last);
  const ending = {
    rendered: "It has rendered.",
    skipped: "Its truth stands.",
    retired: "Its item was removed.",
    failed: "It has failed since.",
    rejected: "Its draft was rejected.",
    suspended: ended?.last?.asks ? "It has a new draft, which waits for approval." : "It is held.",
  };
  return {
    head: [
      badge(statusOf(row), row.kind === "budget" ? "over budget" : undefined),
      unitAnchor(row),
      stamp(row.seq, row.time),
    ],
    body: h(
      "p.text",
      force
        ? said(`${row.rejected.by} rejected its draft${row.rejected.note ? `: ${row.rejected.note}` : "."}`, Array.of)
        : said(row.note),
    ),
    buttons: (disabled) =>
      button(force ? "Render again" : "Retry", () => renderAgain(doing, row.node, row.key, force), {
        primary: !force,
        disabled,
      }),
    over: ended && { tone: now === "failed" ? now : "ok", words: ending[now] ?? "Its node is gone." },
  };
}

function source({ id, source: name, node, error, refused, refusedCount, passedOver }, doing, ended) {
  const listed = refused.map(({ place, cause }) => `${place}: ${cause}`);
  const fault = error
    .split("\n")
    .filter((line) => !refused.some(({ cause }) => line.endsWith(cause)) && !/^And [\d,]+ more\.$/.test(line));
  const lines = (all, list) =>
    h(
      "div.inset.lines",
      { tabindex: 0 },
      some(all, `${id} ${list}`, (first) =>
        h(
          "ul.elements",
          first.map((line) => h("li.text", said(line))),
        ),
      ),
    );
  const poll = async () => {
    const { ok } = await post(`inspector/poll/${encodeURIComponent(node)}`);
    return ok
      ? { tone: "ok", words: "It was read." }
      : { tone: "failed", words: "It was read again, and is not yet mended." };
  };
  const giveUp = () => post(trigger(node), { force: true }).then(poll);
  const title = "The source has moved on from them, and they are no longer asked for";
  return {
    head: [
      badge("failed", refusedCount ? "refused" : "failing"),
      unitAnchor({ node }),
      name !== node && h("span.quiet", name),
    ],
    body: [
      fault.length > 0 && h("p.text", said(fault.join("\n"))),
      refusedCount > 0 && [
        h(
          "p",
          `${count(refusedCount, "item was", "items were")} refused${refusedCount > listed.length ? `, and these are the first ${number(listed.length)}` : ""}. Correct ${refusedCount > 1 ? "them" : "it"} at the source. The rest was stored.`,
        ),
        lines(listed, "refused"),
      ],
      passedOver.length > 0 &&
        fold(`${id} passed`, "Files that were passed over", () => lines(passedOver, "passed"), { class: "aside" }),
    ],
    buttons: (disabled) => [
      button("Read it again", () => doing.run(poll), { primary: true, disabled }),
      refusedCount > 0 &&
        session.pulse.movingOn.includes(`${node}/${name}`) &&
        button("Give up on them", () => doing.run(giveUp), { disabled, title }),
    ],
    over: ended && { tone: "ok", words: "The source works again, and nothing in it is refused." },
  };
}

function partial(matter, doing, ended) {
  const failed = matter.missing.filter(({ status }) => status === "failed").map(({ node }) => unitOf(node));
  const retry = async () => {
    const answers = await Promise.all(failed.map(({ node, key }) => post(trigger(node), { key })));
    return answers.every(({ ok }) => ok)
      ? { tone: "ok", words: "Those have rendered." }
      : { tone: "failed", words: "They were tried again, and some still fail." };
  };
  const has = (status) => matter.missing.some((unit) => unit.status === status);
  const toKind = (kind, words) => h("a.button", { href: link({ ...unlisted(), kind }) }, words);
  return {
    head: [badge("partial"), unitAnchor({ node: matter.node })],
    body: h("p.text", matter.waits ? "It waits for " : "Its truth lacks ", lacked(matter), "."),
    buttons: (disabled) => [
      failed.length > 0 && button("Retry what failed", () => doing.run(retry), { disabled }),
      has("suspended") && toKind("approval", "See what waits"),
      has("rejected") && toKind("rejected", "See what was rejected"),
    ],
    over: ended && { tone: "ok", words: "It is whole again." },
  };
}

function lapsed({ node, count: amount }, doing, ended) {
  const review = () => h("a.button", { href: viewLink("review", { node, key: undefined }) }, "Review");
  return {
    head: [badge("lapsed"), unitAnchor({ node })],
    body: h("p", `The evidence has changed under ${count(amount, "correction")}, so the node’s own answer stands.`),
    buttons: review,
    over: ended && { tone: "ok", words: "None waits for another look." },
  };
}

function message({ message: id, origin, to, state, attempts, error, due }, doing, ended) {
  const tries = `${count(attempts, "try", "tries")}${due ? `, the next at ${dateTime(due)}` : ""}`;
  const send = () => post("outbox/retry", { id }).then(() => ({ tone: "waiting", words: "It was tried again." }));
  const drop = () =>
    post("outbox/drop", { id }).then(() => ({ tone: "note", words: "It will not be sent.", dropped: true }));
  return {
    head: [badge(state), `${origin} → ${to}`, h("span.quiet", tries)],
    body: error ? h("p.text", said(error)) : quiet("It waits behind another message."),
    buttons: (disabled) => [
      button("Send now", () => doing.run(send), { primary: true, disabled }),
      button("Give up", () => doing.run(drop), { disabled, title: "It is never sent" }),
    ],
    over: ended && (doing.last.dropped ? doing.last : { tone: "ok", words: "It no longer waits." }),
  };
}

function firing({ seq, reflex, fired_at, suppressed, affected_entities = [], change_delta, reasoning_chain = [] }) {
  const hop = ({ kind, entity, edge, property, value: held, source: ref }) => {
    const named = edge ? `${edge.from} —${edge.type}→ ${edge.to}` : [entity, property].filter(Boolean).join(" · ");
    const words = [named, held !== undefined && held !== null && ` = ${write(held)}`];
    return h("li", h("span.quiet", `${kind} `), words, ref && [" ", h("a", { href: entryLink(ref) }, "receipt")]);
  };
  const { entity, property, from, to } = change_delta ?? {};
  const entities = affected_entities.map((affected) => affected.id ?? affected).join(", ");
  return {
    head: [
      suppressed ? badge("suppressed") : badge("firing", "fired"),
      unitAnchor({ node: reflex }),
      stamp(seq, fired_at),
    ],
    body: [
      h("p.text", entity ? `${entity} · ${property}: ${write(from)} → ${write(to)}` : entities),
      reasoning_chain.length > 0 &&
        fold(`firing ${seq}`, "Its reasoning", () => h("ol.elements", reasoning_chain.map(hop)), { class: "aside" }),
    ],
  };
}

function blocker({ node, blocked_state: { reason, days_blocked: days }, transitive_effects: effects }) {
  return {
    head: [badge("waiting", "blocked"), node.content, days > 0 && h("span.quiet", count(days, "day"))],
    body: [
      h("p.text.quiet", said(reason)),
      effects.length > 0 && h("p.text", `It holds up ${effects.map((effect) => effect.content ?? effect).join(", ")}.`),
    ],
  };
}

function tension({ axis, source: one, target: other }) {
  return {
    head: [badge("note", "tension"), axis ?? ""],
    body: h("p.text", one.content, h("span.quiet", " against "), other.content),
  };
}
