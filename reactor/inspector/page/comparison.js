// What a trial found: its score, and each answer beside the one that stands.

import { use } from "./data.js";
import { h } from "./dom.js";
import { useEvidence, whatItRead } from "./evidence.js";
import { count, number, percent, price } from "./format.js";
import { isObject, member } from "./json.js";
import { at } from "./judgement.js";
import { badge, chip, fold, notice, pager, prose, quiet, shown, unitAnchor } from "./parts.js";
import { remembered } from "./state.js";
import { brief } from "./table.js";
import { inOrder } from "./truth.js";

const PAGE = 25;
const TONES = {
  broke: "failed",
  mended: "ok",
  changed: "corrected",
  unanswered: "waiting",
  wrong: "waiting",
  right: "note",
  same: "note",
};
const VERDICTS = {
  better: ["ok", "The change is better, by more than chance would give."],
  worse: ["failed", "The change is worse, by more than chance would give."],
  alike: ["note", "Neither is better by more than 10 cases in 100."],
  "too few": ["note", "Too few judged answers differ to tell which is better."],
};

/** It is `outdated` once the contract, the model or the sample has been changed again. */
export function comparison(node, found, outdated) {
  const [{ only, offset }, set] = remembered(`comparison ${node.name}`, { offset: 0 });
  const groups = Map.groupBy(found.rows, (row) => row.outcome);
  const outcomes = Object.keys(TONES).filter((outcome) => groups.has(outcome));
  const chosen = groups.has(only) ? only : undefined;
  const rows = groups.get(chosen) ?? outcomes.flatMap((outcome) => groups.get(outcome));
  const start = offset < rows.length ? offset : 0;
  const declared = use("contract", { node: node.name }).data?.fields ?? [];
  const one = (outcome, label, amount) =>
    chip(label, amount, outcome === chosen, () => set({ only: outcome, offset: 0 }));
  const [tone, verdict] = VERDICTS[found.verdict] ?? [];
  return [
    h("div.figures", figures(found)),
    verdict && notice(tone, verdict),
    !found.compared && quiet("The contract and the model were those that it has, so nothing was compared."),
    !found.cases &&
      quiet("No answer has been confirmed or corrected, so this shows what changes and not what is right."),
    found.reworded > 0 &&
      quiet(`${count(found.reworded, "answer")} counted as right though a confirmed sentence is in other words.`),
    found.unusable > 0 && quiet(`${count(found.unusable, "judged answer")} did not fit this contract.`),
    Object.keys(found.fields).length > 1 && byField(found),
    h(
      "div.toolbar",
      h(
        "div.chips",
        one(undefined, "All", found.rows.length),
        outcomes.map((outcome) => one(outcome, outcome, groups.get(outcome).length)),
      ),
      h(
        "div.tools",
        h("span.quiet", outdated && "You have changed the trial since."),
        pager({ total: rows.length, offset: start, size: PAGE }, (to) => set({ only, offset: to })),
      ),
    ),
    h(
      "ul.pairs",
      rows.slice(start, start + PAGE).map((row) => pair(node, row, declared)),
    ),
  ];
}

function figures(found) {
  const figure = (amount, words) => h("div.figure", h("strong", amount), h("span", words));
  const score = ({ right, cases, share }, words) => figure(percent(share), `${words}: ${right} of ${number(cases)}`);
  return [
    found.baseline?.cases > 0 && score(found.baseline, "right as it is"),
    found.cases > 0 && score(found, found.compared ? "right with the change" : "right"),
    found.sampled > 0 && figure(`${number(found.changed)} of ${number(found.sampled)}`, "other answers changed"),
    figure(number(found.tokens), `tokens spent. The rest would take ${price(found.all, "about ")}`),
  ];
}

function byField({ fields, baseline }) {
  const line = ([name, { right, cases }]) => {
    const was = member(baseline?.fields, name);
    return h("li", h("code", name), ` ${was ? `${number(was.right)} → ` : ""}${number(right)} of ${number(cases)}`);
  };
  return h("ul.by-field", h("li.quiet", "Right, by field:"), Object.entries(fields).map(line));
}

function pair(node, { key, outcome, state, expected, before, after, differs, reason }, declared) {
  const names = Object.keys(inOrder({ ...before, ...after, ...expected }, declared));
  const paths = names.flatMap((name) => {
    const inner = differs.filter((path) => path.startsWith(`${name}.`));
    return inner.length && isObject(member(after, name)) ? inner.map((path) => path.split(".")) : [[name]];
  });
  const line = (path) => {
    const moved = differs.includes(path.join("."));
    const side = (truth, tag) => h("td", h(moved ? tag : "span", truth ? brief(at(truth, path), true) : "no answer"));
    return h(
      "tr",
      { class: !moved && "same" },
      h("th", { scope: "row" }, path.join(".")),
      side(before, "del"),
      side(after, "ins"),
      h("td", expected && brief(at(expected, path))),
    );
  };
  const read = () =>
    shown(use("truth", { node: node.name, key: key ?? undefined }), ({ last }) =>
      last ? whatItRead(useEvidence(last.seq)) : quiet("It has not run."),
    );
  const titles = ["", "Now", "With the change", expected ? "Judged right" : ""];
  return h(
    "li",
    h("div.matter-head", badge(TONES[outcome], outcome), unitAnchor({ node: node.name, key })),
    reason && notice("failed", prose(reason)),
    h(
      "table.pair",
      h(
        "thead",
        h(
          "tr",
          titles.map((title) => h(title ? "th" : "td", title)),
        ),
      ),
      h("tbody", paths.map(line)),
    ),
    state === "lapsed"
      ? quiet("It was judged, and tried, on evidence that has changed since.")
      : fold(`tried ${node.name} ${key}`, "What it reads", read, { class: "aside read" }),
  );
}
