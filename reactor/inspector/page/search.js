// What a search finds, by the server's rule, and making that stand out in a text.

import { h } from "./dom.js";
import { isObject } from "./json.js";

/** Values, and never the names of fields. A flag that is set goes by its name. */
export function wordsIn(value, name = "") {
  if (Array.isArray(value)) return value.map((element) => wordsIn(element, name)).join("\n");
  if (isObject(value))
    return Object.entries(value)
      .map(([field, held]) => wordsIn(held, field))
      .join("\n");
  return value === true ? name.toLowerCase() : String((value ?? false) === false ? "" : value).toLowerCase();
}

export function wordsOf(search = "") {
  return search.toLowerCase().split(/\s+/).filter(Boolean);
}

export function holds(text, search) {
  return wordsOf(search).every((word) => text.includes(word));
}

/** A function that draws a text with these words marked, in any case. */
export function lighting(words) {
  const patterns = words.map((word) => new RegExp(word.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&"), "giu"));
  const spansIn = (text) => (pattern) =>
    [...text.matchAll(pattern)].map(({ 0: found, index }) => [index, index + found.length]);
  return (text) => (words.length ? marking(text, patterns.flatMap(spansIn(text))) : text);
}

/** A text in pieces. Each span is its start, its end, and any properties of its mark. */
export function marking(text, spans) {
  const pieces = [];
  let end = 0;
  for (const [from, to, props = {}] of spans.sort((a, b) => a[0] - b[0])) {
    if (to > end)
      pieces.push(text.slice(end, Math.max(from, end)), h("mark", props, text.slice(Math.max(from, end), to)));
    end = Math.max(end, to);
  }
  return [...pieces, text.slice(end)];
}
