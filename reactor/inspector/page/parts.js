// The small pieces that every view is made of.

import { h } from "./dom.js";
import { forThePage, number, unit } from "./format.js";
import { entryLink, kept, nodeLink, redraw, remembered } from "./state.js";

const SIGNED = /\b(corrected|confirmed|withdrawn|approved|rejected) by /;
const ICONS = {
  play: "M5 3.2v9.6L13 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  back: "M10 3.5 5.5 8 10 12.5",
  on: "M6 3.5 10.5 8 6 12.5",
  shield: "M8 1.8 3 3.6v4c0 3 2 5.3 5 6.6 3-1.3 5-3.6 5-6.6v-4zM5.8 8l1.6 1.6 2.8-3",
  warning: "M8 2 1.6 13.4h12.8zM8 6.5v3.2M8 11.5v.1",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 2v12M8 5h5M8 8h6M8 11h5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  close: "M4 4l8 8M12 4l-8 8",
  up: "M8 13V3M4.5 6.5 8 3l3.5 3.5",
  down: "M8 3v10M4.5 9.5 8 13l3.5-3.5",
  tick: "M3.5 8.5l3 3 6-7",
  wide: "M9.5 2.5h4v4M6.5 13.5h-4v-4M13.5 2.5 9 7M2.5 13.5 7 9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
};

export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: ICONS[name] }));
}

export function iconButton(name, label, onclick, more = {}) {
  return h("button.plain", { type: "button", title: label, "aria-label": label, onclick, ...more }, icon(name));
}

/** What a receipt's status or a row's mark is called. */
export function statusWord(status) {
  return status === "suspended" ? "held" : status;
}

/** A person's no is a failed receipt, and is shown as the decision that it is. */
export function statusOf(row) {
  return row?.rejected ? "rejected" : row?.status;
}

export function badge(status, words = statusWord(status)) {
  return h("span.badge", { "data-tone": status }, words);
}

export function quiet(...words) {
  return h("p.quiet", words);
}

export function notice(tone, ...content) {
  return h("div.notice", { "data-tone": tone }, content);
}

export function section(title, ...content) {
  return h("section.part", h("h3", title), content);
}

export function card(title, ...content) {
  return h("section.card", { key: title }, h("h2", title), content);
}

/** The runtime's sentences. A person's name and note may end them, and those stay as they were typed. */
export function prose(words) {
  const end = SIGNED.exec(words)?.index ?? words.length;
  return [...coded(forThePage(words.slice(0, end))), words.slice(end)];
}

/** With what stands in backticks set as code. */
export function coded(words) {
  return words.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));
}

/** Draws an answer, or why there is none. */
export function shown({ data, error, copying }, draw) {
  if (data !== undefined) return draw(data);
  if (copying !== undefined && !error) return quiet(`Laying out the table: ${number(copying)} rows so far…`);
  return error ? notice("waiting", prose(error.message)) : h("p.quiet.loading", "Loading…");
}

export function facts(pairs) {
  const given = pairs.filter((pair) => pair && pair[1] !== undefined && pair[1] !== null && pair[1] !== "");
  return h(
    "dl.facts",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

export function unitAnchor(row, tab) {
  return h("a", { href: nodeLink(row.node, row.key, tab) }, unit(row));
}

export function entryAnchor(seq) {
  return h("a.seq", { href: entryLink(seq) }, `#${seq}`);
}

/** Its content is only drawn while it is open. */
export function fold(name, summary, content, { open: initial = false, class: kind } = {}) {
  const [open, setOpen] = remembered(`fold ${name}`, initial);
  const onclick = (event) => {
    if (event.target.closest("a")) return;
    event.preventDefault();
    setOpen(!open);
  };
  return h("details", { key: name, open, class: kind }, h("summary", { onclick }, summary), open && content());
}

/** Where an answer was cut short, the way to the whole of it. */
export function wholeButton({ data, askWhole, asking }) {
  const props = { key: "whole", type: "button", onclick: askWhole, disabled: asking };
  return data?.cut && h("div.buttons", h("button.more", props, "Show all of it"));
}

export function searchBox(label, value, onsearch) {
  const oninput = (event) => onsearch(event.target.value);
  return h("input.search", { key: "search", type: "search", placeholder: label, "aria-label": label, oninput, value });
}

export function pager({ total, offset, size }, turn) {
  const [first, last] = [Math.min(total, offset + 1), Math.min(total, offset + size)];
  return h(
    "nav.pager",
    { key: "pager", "aria-label": "Pages" },
    h("span", total ? `${number(first)}–${number(last)} of ${number(total)}` : "none"),
    iconButton("back", "Previous page", () => turn(Math.max(0, offset - size)), { disabled: !offset }),
    iconButton("on", "Next page", () => turn(offset + size), { disabled: last >= total }),
  );
}

export function chip(label, amount, pressed, onclick, more = {}) {
  const props = { key: more.key ?? label, type: "button", "aria-pressed": String(pressed), onclick, ...more };
  return h("button.chip", props, h("span", label), " ", h("span.tally", number(amount)));
}

export function keyHint(key) {
  return h("kbd", { "aria-hidden": true }, key);
}

/**
 * A list's rows in the order that they had, for as long as the mouse is over it, so that a click opens the row that
 * it was aimed at. Gives the rows, whether newer ones are `held` back, and the properties for the list's element.
 */
export function steady(name, question, rows, keyOf) {
  const was = kept(`steady ${name}`, () => ({ rows: [] }));
  const isOver = was.element?.isConnected && was.isMouse && was.element.matches(":hover");
  const now = new Map(rows.map((row) => [keyOf(row), row]));
  const moved = was.rows.some((row, index) => index >= rows.length || keyOf(rows[index]) !== keyOf(row));
  const held = Boolean(isOver && moved && was.question === question);
  Object.assign(was, { question, rows: held ? was.rows.map((row) => now.get(keyOf(row)) ?? row) : rows });
  const onpointermove = (event) =>
    Object.assign(was, { element: event.currentTarget, isMouse: event.pointerType === "mouse" });
  return { rows: was.rows, held, props: { onpointermove, onpointerleave: redraw } };
}

/** Saves bytes as a file, which is never opened as a page. */
export function save(name, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
