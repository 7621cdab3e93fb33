// The list of what waits for a person or has gone wrong. A card keeps its place from when it is first drawn until it
// is dismissed, and new ones come last, so that a click can only land on what it was aimed at.

import { button } from "./actions.js";
import { use } from "./data.js";
import { h } from "./dom.js";
import { KINDS, matterCard } from "./matters.js";
import { chip, pager, searchBox, shown } from "./parts.js";
import { go, kept, redraw, route } from "./state.js";

const EVERY = 3000; // milliseconds, since sources and messages change without an entry
const SIGNALS = ["firing", "blocker", "tension"];

/** How many things a person has to act on. */
export function waiting() {
  return use("due", {}, { every: EVERY }).data?.due ?? 0;
}

export function attentionPage() {
  const asked = { kind: route.kind, find: route.find || undefined, offset: route.offset || undefined };
  const isOf = ({ kind, find, offset }) => kind === asked.kind && find === asked.find && offset === asked.offset;
  const cards = kept(`cards ${JSON.stringify(asked)}`, () => new Map());
  const held = [...cards.values()].filter((card) => card.away && !card.ended).map((card) => card.matter.id);
  const found = use("attention", { ...asked, held }, { every: EVERY });
  const page = found.data && isOf(found.query) ? found.data : undefined;
  if (page) follow(cards, page);
  const over = [...cards.values()].filter((card) => card.ended);
  const dismiss = (...some) => (some.forEach((card) => cards.delete(card.matter.id)), redraw());
  return [
    h(
      "div.toolbar.sticky",
      { key: "tools" },
      searchBox("Search what needs attention", route.find ?? "", (find) => go({ find, offset: undefined })),
      button("Dismiss what is over", () => dismiss(...over), { class: "link", disabled: !over.length }),
      pager(found.data ?? { total: 0, offset: 0, size: 1 }, (offset) => (go({ offset }), toTheTop())),
      kinds(found.data?.kinds ?? {}),
    ),
    shown({ ...found, data: page ?? (cards.size ? {} : undefined) }, () =>
      cards.size ? h("ul.matters", { key: "matters" }, ready(cards, dismiss)) : nothing(),
    ),
  ];
}

/** One that is `away` is not on the server's page: it has moved to another, or has `ended`. */
function follow(cards, page) {
  if (cards.page === page) return;
  cards.page = page;
  const listed = new Set(page.rows.map((matter) => matter.id));
  for (const [id, card] of cards) {
    if (!listed.has(id) && !card.away) redraw();
    Object.assign(card, { away: !listed.has(id), ended: page.ended[id] ?? card.ended });
  }
  for (const matter of page.rows)
    cards.set(matter.id, Object.assign(cards.get(matter.id) ?? {}, { matter, ended: null }));
}

/** A card is drawn once it has all that it shows, and those after it wait, so that none is pushed down. */
function ready(cards, dismiss) {
  const drawn = [...cards.values()].map((card) => matterCard(card, () => dismiss(card)));
  return drawn.includes(null) ? drawn.slice(0, drawn.indexOf(null)) : drawn;
}

function kinds(counts) {
  const seen = kept("kinds", () => new Set());
  for (const kind of Object.keys(KINDS)) if (counts[kind] || kind === route.kind) seen.add(kind);
  const all = Object.entries(counts).reduce((sum, [kind, amount]) => sum + (SIGNALS.includes(kind) ? 0 : amount), 0);
  const one = (kind, label, amount) => chip(label, amount, kind === route.kind, () => go({ kind, offset: undefined }));
  return h(
    "div.chips.line",
    { key: "kinds" },
    one(undefined, "To do", all),
    [...seen].map((kind) => one(kind, KINDS[kind].title, counts[kind] ?? 0)),
  );
}

function nothing() {
  const [heading, words] = route.find
    ? ["Nothing holds those words", "The search looks in names, questions, drafts and causes."]
    : ["Nothing needs attention", "Approvals, failures, refused evidence and undelivered messages appear here."];
  return h("div.empty", { key: "nothing" }, h("h2", heading), h("p.quiet", words));
}

function toTheTop() {
  document.querySelector(".page").scrollTo(0, 0);
  scrollTo(0, 0);
}
