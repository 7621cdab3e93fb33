// The files that were published with a truth: shown as text, or saved, and never opened as a page.

import { use } from "./data.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { fold, save, shown } from "./parts.js";

const PREVIEW = 20_000;

export function files(published) {
  const row = ([name, ref]) =>
    h(
      "li",
      { key: name },
      fold(`file ${name}`, h("span.item", h("strong", name)), () =>
        shown(use("file", { ref, at: 0 }), (file) => content(name, file)),
      ),
    );
  return h("ul.items", published.map(row));
}

function content(name, { text, base64 }) {
  const bytes = () => (text === undefined ? Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)) : text);
  const onclick = () => save(name.split("/").pop(), bytes());
  const note =
    text === undefined
      ? "It is not text."
      : text.length > PREVIEW && `${count(text.length - PREVIEW, "more character")}.`;
  return h(
    "div.truth",
    text !== undefined && h("pre", text.slice(0, PREVIEW)),
    h("div.buttons", h("button", { type: "button", onclick }, "Download"), note && h("span.quiet", note)),
  );
}
