// Try a change: a copy of a contract or another model, what it would cost, and its answers beside those that stand.

import { action, button, post } from "./actions.js";
import { comparison } from "./comparison.js";
import { request, session, use, whileShown } from "./data.js";
import { h } from "./dom.js";
import { count, price } from "./format.js";
import { write } from "./json.js";
import { card, notice, prose, quiet, save, shown } from "./parts.js";
import { judgedNode } from "./review.js";
import { draft, redraw, remembered } from "./state.js";

const SAMPLE = "20";

export function trialPage() {
  return judgedNode((node, picker) => [
    h("div.toolbar", { key: "tools" }, picker, h("span.quiet", "A trial changes no answer, and writes no contract.")),
    shown(useFile(node.name), (file) => trial(node, file)),
  ]);
}

/** The contract as it is on disk, read again when the plan changes. */
function useFile(node) {
  const slot = whileShown(`file of ${node}`, () => ({}));
  const when = `${session.pulse.plan} ${session.trouble}`;
  if (slot.when !== when) {
    slot.when = when;
    request(`nodes/${encodeURIComponent(node)}/contract`)
      .then((data) => Object.assign(slot, { data: { ...data, text: data.text.replaceAll("\r\n", "\n") } }))
      .catch((error) => Object.assign(slot, { error }))
      .finally(redraw);
  }
  return slot;
}

function trial(node, { file, text: saved }) {
  const [copy, setCopy] = draft(`copy ${node.name}`, null);
  const [model, setModel] = draft(`model ${node.name}`);
  const [sample, setSample] = draft(`sample ${node.name}`, SAMPLE);
  const [result, setResult] = draft(`result ${node.name}`, null);
  const doing = action(`trial ${node.name}`);
  const text = copy?.text ?? saved;
  const asked = { contract: text, file, model: model.trim() || null, sample: Number(sample) };
  const call = (more) => post(`nodes/${encodeURIComponent(node.name)}/eval`, {}, write({ ...asked, ...more }));
  // A cost is that of one text, model and sample, so nothing else can be run on the strength of it.
  const estimate = doing.last.asked === write(asked) && doing.last.estimate;
  const seeCost = () =>
    document.querySelector(".trial [type=number]").reportValidity() &&
    doing.run(async () => ({ asked: write(asked), estimate: await call({ estimate: true }) }));
  const run = () =>
    doing.run(async () => {
      setResult({ asked, found: await call() });
      return { tone: "ok", words: "The trial has run. Its answers are below." };
    });
  const models = use("models", { node: node.name, at: session.pulse.plan }).data?.models ?? [];
  const field = (label, value, set, more) =>
    h("label", label, h("input", { value, oninput: ({ target }) => set(target.value), ...more }));
  const editor = h("textarea", {
    "aria-label": "Contract",
    spellcheck: "false",
    value: text,
    oninput: ({ target }) => setCopy({ text: target.value, from: copy?.from ?? saved }),
  });
  const settings = [
    node.body === "model" && field("Model", model, setModel, { list: "models", placeholder: "The one that it has" }),
    h(
      "datalist",
      { id: "models" },
      models.map((name) => h("option", { value: name })),
    ),
    field("Sample", sample, setSample, { type: "number", min: 0, max: 100_000, required: true }),
    quiet("Each confirmed or corrected answer is tried, and so many of the others."),
    h(
      "div.buttons",
      button("See the cost", seeCost, { primary: !estimate, disabled: doing.blocked }),
      button("Run the trial", run, { primary: Boolean(estimate), disabled: doing.blocked || !estimate }),
    ),
    h("div", { role: "status" }, doing.busy ? quiet("Working…") : estimate && cost(estimate)),
    doing.outcome,
  ];
  return [
    h(
      "div.trial",
      { key: `trial ${node.name}` },
      h(
        "section.card",
        h("h2", "A copy of ", h("code", file)),
        editor,
        keeping(node, file, withModel(text, asked.model), text !== saved && (() => setCopy(undefined))),
        copy && copy.from !== saved && text !== saved && notice("waiting", "The file has changed since you copied it."),
        asked.model && quiet(`The text that you download or copy names ${asked.model} under Runtime.`),
      ),
      h("section.card.stack", h("h2", "Trial"), settings),
    ),
    result && card("Side by side", comparison(node, result.found, write(result.asked) !== write(asked))),
  ];
}

/** The contract with this model under Runtime, in place of any that it names there. */
function withModel(text, model) {
  if (!model) return text;
  const line = `- \`model\`: ${model}`;
  const [runtime] = text.match(/^#+ +Runtime *\n(?:(?!#).*(?:\n|$))*/im) ?? [];
  if (!runtime) return `${text.trimEnd()}\n\n### Runtime\n\n${line}\n`;
  const others = runtime.replace(/^[-*] +`?model`?:.*\n?/m, "");
  return text.replace(runtime, () => others.replace(/^.*\n+/, (heading) => `${heading}${line}\n`));
}

function keeping(node, file, text, discard) {
  const doing = action(`copy ${node.name}`);
  const [asking, ask] = remembered(`discard ${node.name}`, false);
  const copy = async () => {
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    doing.tell({ text, said: copied ? "Copied." : "The browser does not allow that here. Download it instead." });
  };
  return h(
    "div.buttons",
    button("Download", () => save(file.split("/").pop(), text)),
    button("Copy", copy),
    button(asking && discard ? "Keep my edits" : "Start again", () => ask(!asking), {
      key: "again",
      disabled: !discard,
    }),
    asking && discard && button("Discard my edits", () => (discard(), ask(false)), { class: "danger" }),
    h("span.quiet", { role: "status" }, doing.last.text === text && doing.last.said),
  );
}

function cost(found) {
  const tried = `${count(found.cases, "judged answer")} and ${count(found.sampled, "other")}`;
  return notice(
    "note",
    h("p", h("strong", "This trial: "), `${price(found, "about ")}, for ${tried}.`),
    h("p", h("strong", "Saving the change: "), `${price(found.all, "about ")}, less what the trial answers.`),
  );
}
