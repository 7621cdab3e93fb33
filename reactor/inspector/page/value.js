// A JSON value, laid out for reading.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { isObject, member } from "./json.js";
import { fold, quiet, searchBox } from "./parts.js";
import { holds, wordsIn } from "./search.js";
import { remembered } from "./state.js";

const STEP = 100;
const SHORT = 32;
const LABELS = /^(name|title|subject|label)$/i;

/**
 * `name` tells this value from others. Fields that its canonical form, `counted`, lacks are set aside. `light` draws a
 * text, with what is to stand out in it.
 */
export function value(shown, name, counted = shown, light = (text) => text) {
  if (Array.isArray(shown)) return list(shown, name, counted, light);
  if (isObject(shown)) return fields(shown, name, counted, light);
  if (typeof shown !== "string") return h("span.literal", { class: shown === null && "null" }, String(shown));
  return shown.trim() ? h("span.text", light(shown)) : h("span.literal.null", JSON.stringify(shown));
}

/** What a person would call a value, whose key is often an id. */
export function labelOf(shown, depth = 2) {
  if (!isObject(shown) || !depth) return "";
  const named = Object.entries(shown).find(([field, held]) => LABELS.test(field) && typeof held === "string");
  return (
    named?.[1].trim() ??
    Object.values(shown)
      .map((held) => labelOf(held, depth - 1))
      .find(Boolean) ??
    ""
  );
}

function fields(shown, name, counted, light) {
  const members = Object.entries(shown);
  if (!members.length) return h("span.literal.null", "{}");
  const { true: material = [], false: aside = [] } = Object.groupBy(members, ([field]) =>
    isObject(counted) ? Object.hasOwn(counted, field) : true,
  );
  const table = (pairs, id) =>
    some(pairs, id, (first) =>
      h(
        "dl.fields",
        first.map(([field, held]) =>
          h(
            "div",
            { class: isBlock(held) && "block" },
            h("dt", field),
            h("dd", value(held, `${id}.${field}`, member(counted, field), light)),
          ),
        ),
      ),
    );
  const label = count(aside.length, "immaterial field");
  return [
    table(material, name),
    aside.length > 0 && fold(name, label, () => table(aside, `${name} aside`), { class: "aside" }),
  ];
}

function list(shown, name, counted, light) {
  if (!shown.length) return h("span.literal.null", "[]");
  // An unordered list is sorted in its canonical form, where an element is then not at its own index.
  const kept =
    Array.isArray(counted) && counted !== shown && shown.every(isObject) ? Object.assign({}, ...counted) : null;
  const element = (held, index) => h("li", value(held, `${name}.${index}`, kept ? namesOf(held, kept) : held, light));
  return some(shown, name, (first) => h(isBlock(shown) ? "ol.elements" : "ul.inline", first.map(element)));
}

function namesOf(element, kept) {
  return Object.fromEntries(Object.entries(element).filter(([field]) => Object.hasOwn(kept, field)));
}

/** The first of a long list, with a way to the rest, and a search. */
export function some(all, name, draw, step = STEP) {
  if (all.length <= step) return draw(all);
  const [{ limit, search }, set] = remembered(`more ${name}`, { limit: step, search: "" });
  const found = search ? all.filter((one) => holds(wordsIn(one), search)) : all;
  const onclick = () => set({ search, limit: limit * 4 });
  return [
    searchBox(`Search these ${number(all.length)}`, search, (typed) => set({ limit: step, search: typed })),
    found.length ? draw(found.slice(0, limit)) : quiet("None holds those words."),
    found.length > limit && h("button.more", { type: "button", onclick }, `Show more of ${number(found.length)}`),
  ];
}

function isBlock(held) {
  if (Array.isArray(held))
    return held.some((part) => (typeof part === "object" && part !== null) || String(part).length > SHORT);
  return isObject(held) ? Object.keys(held).length > 0 : typeof held === "string" && held.length > 140;
}
