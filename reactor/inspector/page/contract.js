// A node's contract, and what the compiler decided about it.

import { h } from "./dom.js";
import { write } from "./json.js";
import { badge, coded, facts, fold, quiet, section } from "./parts.js";
import { nodeLink } from "./state.js";

export function contract(node) {
  const need = ({ node: producer, words }) => h("li", h("a", { href: nodeLink(producer) }, h("code", words)));
  const check = ({ words, cel }) =>
    h("li", cel ? h("code", cel) : [coded(words), h("span.quiet", " (attested by the model)")]);
  return [
    facts([
      ["Body", [node.body, node.runs && ` (${node.runs})`, node.keyed && ", one for each key", node.pure && ", pure"]],
      ["Maintains", node.maintains.join(", ")],
      node.needs.length > 0 && ["Reads", h("ul.bare", node.needs.map(need))],
      node.checks.length > 0 && ["Checks", h("ul.bare", node.checks.map(check))],
      ["Fingerprint", h("code.hash", node.contract_fingerprint)],
    ]),
    wording(node.words.filter(([heading]) => heading !== "Goal")),
    section(
      "Compiled decisions",
      node.decisions.length ? h("ul.decisions", node.decisions.map(decision)) : quiet("The ledger records none."),
    ),
    node.program &&
      fold(`program ${node.name}`, `The ${node.body}, as compiled`, () => h("pre", write(node.program, 2)), {
        class: "aside",
        open: !node.words.length,
      }),
    fold(`schema ${node.name}`, "JSON Schema", () => h("pre", write(node.schema, 2)), { class: "aside" }),
  ];
}

/** A contract's sections, with the goal first. */
export function wording(sections) {
  const ordered = sections.toSorted(([a], [b]) => (b === "Goal") - (a === "Goal"));
  return ordered.map(([heading, words]) => section(heading, h("div.words", words.split("\n").map(line))));
}

function line(words) {
  const [, mark = "", rest] = words.match(/^(#+ |[-*] )?(.*)$/s);
  return h(mark.startsWith("#") ? "h4" : mark ? "p.text.bullet" : "p.text", coded(rest));
}

function decision({ outcome, origin, words, pin, open }) {
  return h(
    "li",
    open ? badge("waiting", "open") : badge(origin),
    h(
      "div",
      h("p", coded(outcome)),
      words && h("p.quiet", "From “", coded(words), "”"),
      pin && h("p.quiet", "To pin it: ", h("code", pin)),
    ),
  );
}
