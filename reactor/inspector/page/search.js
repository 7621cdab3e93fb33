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

/** A function that draws a text with these passages marked, in any case. `props` are those of each mark. */
export function lighting(passages, props = {}) {
  const wanted = passages.filter((passage) => passage.trim()).map((passage) => passage.toLowerCase());
  return (text) => {
    const lower = text.toLowerCase();
    if (!wanted.length || lower.length !== text.length) return text;
    const spans = wanted.flatMap((passage) => {
      const found = [];
      for (let at = lower.indexOf(passage); at >= 0; at = lower.indexOf(passage, at + passage.length))
        found.push([at, at + passage.length]);
      return found;
    });
    const pieces = [];
    let end = 0;
    for (const [from, to] of spans.sort((a, b) => a[0] - b[0])) {
      if (to > end)
        pieces.push(text.slice(end, Math.max(from, end)), h("mark", props, text.slice(Math.max(from, end), to)));
      end = Math.max(end, to);
    }
    return [...pieces, text.slice(end)];
  };
}
