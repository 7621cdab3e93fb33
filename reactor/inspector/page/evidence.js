// What lies behind an answer: what its render read, with the quotes marked in place, and what it was asked.

import { wording } from "./contract.js";
import { use } from "./data.js";
import { h } from "./dom.js";
import { count, number, unitOf } from "./format.js";
import { isObject } from "./json.js";
import {
  coded,
  entryAnchor,
  fold,
  notice,
  quiet,
  section,
  shown,
  statusWord,
  unitAnchor,
  wholeButton,
} from "./parts.js";
import { lighting, marking } from "./search.js";
import { brief } from "./table.js";
import { value } from "./value.js";

const ABSENT = {
  pruned: "What it read has been pruned.",
  unrecorded: "This file has that only for the instances that rendered last.",
};

/** A receipt never changes, so what it read is not asked for again as the ledger grows. */
export function useEvidence(seq) {
  return use("evidence", { ref: String(seq), at: 0 });
}

export function whatItRead(found, searched = []) {
  return shown(found, ({ seq, inputs, absent, quotes = [] }) => {
    const span = ({ field, words, start }) => [
      start,
      start + words.length,
      { class: "quote", title: field, placed: reveal },
    ];
    const spansIn = (text) => quotes.filter(({ words, start }) => text.startsWith(words, start)).map(span);
    const inSearch = lighting(searched);
    const light = (text) => marking(text, spansIn(text)).map((piece) => (piece.tag ? piece : inSearch(piece)));
    return [
      absent && quiet(ABSENT[absent]),
      inputs.map((one) => input(one, `read ${seq} ${one.name}`, light)),
      wholeButton(found),
    ];
  });
}

export function whatItWasAsked({ data }) {
  if (!data?.words.length) return null;
  const isAsked = data.body === "model" && data.model !== "learned";
  const asked = () =>
    h(
      "div.inset.asked",
      isAsked && data.model && quiet(`It was put to ${data.model}.`),
      wording(data.words),
      data.examples && section("Corrected examples", cases(data.examples)),
    );
  return [
    data.learned &&
      fold("like", "The answers that it was learned from", () => h("div.inset.asked", cases(data.learned.nearest)), {
        class: "aside",
        open: true,
      }),
    fold("asked", isAsked ? "What the model was asked" : "Its contract at the time", asked, { class: "aside" }),
  ];
}

function cases(all) {
  const one = ({ seq, key, text, answer, corrected }) =>
    h(
      "li",
      h("p.text", text ?? "Its text was pruned."),
      h(
        "p.text",
        h("strong", brief(answer)),
        " ",
        entryAnchor(seq),
        h("span.quiet", ` ${key}${corrected ? ", corrected" : ""}`),
      ),
    );
  return h("ol.elements", all.filter(isObject).map(one));
}

/** What a node or an instance lacks, after the `opening` words. */
export function lackNotice(opening, { missing, missingCount } = {}) {
  return missing && notice("partial", h("p.text", opening, lacked({ missing, missingCount }), "."));
}

export function lacked({ missing, missingCount }) {
  const named = missing.map(({ node, status }, n) => [
    n > 0 && ", ",
    unitAnchor(unitOf(node)),
    ` (${statusWord(status)})`,
  ]);
  return [named, missingCount > missing.length && ` and ${number(missingCount - missing.length)} more`];
}

function input({ name, node, how, roles, keyed, large, value: held }, id, light) {
  const size = keyed && isObject(held) && !("…" in held) ? Object.keys(held).length : null;
  const isLookup = roles.includes("lookup");
  const [one, many] = isLookup ? ["match", "matches"] : ["item", "items"];
  return h(
    "section.input",
    { key: name },
    h(
      "h4",
      h("strong", name === node ? unitAnchor({ node }) : name.replace(`${node}.`, "")),
      name !== node && [" from ", unitAnchor({ node })],
      roles.map((role) => h("span.role", role)),
      size !== null && h("span.quiet", count(size, one, many)),
    ),
    how && h("p.how", coded(how)),
    large
      ? quiet("It comes from so many items that it is shown only if you ask for all.")
      : size === 0
        ? quiet(isLookup ? "Nothing matched." : "It was empty.")
        : h("div.truth", { tabindex: 0 }, value(held, id, held, light)),
  );
}

/** Scrolls a long input, and not the page, to its first quote. */
function reveal(mark) {
  const box = mark.closest(".truth");
  queueMicrotask(() => {
    if (box.querySelector("mark.quote") !== mark) return;
    const below = mark.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom;
    if (below > 0) box.scrollTop += below + box.clientHeight / 2;
  });
}
