// The table of a keyed node's instances or of a collection's items: in a node's panel, or across the page.

import { action, button } from "./actions.js";
import { respond, session, use } from "./data.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { isObject, member } from "./json.js";
import { badge, chip, icon, pager, quiet, save, searchBox, shown, statusWord, steady } from "./parts.js";
import { lighting, wordsOf } from "./search.js";
import { go, kept, link, listing, parameters, route, visit } from "./state.js";

const MARKS = ["failed", "rejected", "suspended", "partial", "lapsed", "corrected", "confirmed", "learned"];
const MOST_CHIPS = 8;
const HINT = "Words that it holds, or a comparison such as >5, =open or 2026-01..2026-03";
const FLAGS = { true: "yes", false: "no" };

/** `subject` is `{node, key, facet}`. With no facet the rows are instances. `wide` adds the filters of each column. */
export function table(subject, wide) {
  const query = { ...subject, at: route.at, ...listing() };
  const found = use("table", query);
  // A large table shows its first rows while it is laid out, and no counts.
  const early = found.data === undefined && found.first;
  const search = searchBox(`Search ${subject.facet ?? "keys and values"}`, route.find ?? "", (find) =>
    filter({ find }),
  );
  const tools = wide
    ? h("div.toolbar", { key: "tools" }, wide, search, h("div.tools", downloads(subject, query)))
    : h("div.toolbar", { key: "tools" }, search, widen(subject));
  return [
    tools,
    shown(early ? { data: early } : found, (page) => {
      const answered = JSON.stringify(early ? query : found.query);
      const list = steady(`table ${subject.node}`, answered, page.rows, (row) => row.key);
      const layout = kept(`layout ${JSON.stringify([subject, Boolean(wide)])}`, () => ({
        widths: new Map(),
        marks: new Set(),
        lacking: new Set(),
      }));
      for (const mark of [...Object.keys(page.marks), ...(route.state ?? [])]) layout.marks.add(mark);
      return [
        wide ? facets(page, layout, early) : isFiltered() && h("div.facets", { key: "facets" }, clearing()),
        h(
          "div.rows",
          { key: "rows", tabindex: -1, "aria-busy": answered !== JSON.stringify(query) && "true" },
          page.all > 0 && grid(subject, page, list, layout, wide),
          !page.total && quiet(page.all ? "No row matches." : `It has no ${subject.facet ? "items" : "instances"}.`),
        ),
        h(
          "div.table-foot",
          { key: "foot" },
          early ? shown(found) : h("span.quiet", summary(page, subject, list.held)),
          !early && pager(page, (offset) => (go({ offset }), document.querySelector(".rows").scrollTo({ top: 0 }))),
        ),
      ];
    }),
  ];
}

/** Opens the row above or below the open one, or with none open takes the keyboard there. */
export function stepRow(by) {
  const links = [...document.querySelectorAll(".rows a.open")];
  const open = links.findIndex((anchor) => anchor.ariaCurrent);
  const from = open >= 0 ? open : links.indexOf(document.activeElement);
  const next = links[from < 0 ? 0 : from + by];
  next?.focus();
  if (next && open >= 0) (visit(next.href), links.forEach((anchor) => (anchor.ariaCurrent = anchor === next || null)));
}

function filter(changes) {
  go({ ...changes, offset: undefined });
}

function isFiltered() {
  return Object.entries(listing()).some(([name, given]) => /^(state$|is\.|has\.)/.test(name) && given?.length);
}

function clearing() {
  const names = Object.keys(listing()).filter((name) => name !== "sort");
  const clear = () => filter(Object.fromEntries(names.map((name) => [name, undefined])));
  return button("Clear filters", clear, { class: "link", disabled: !isFiltered() && !route.find });
}

function summary({ total, all }, { facet }, held) {
  if (held) return "Newer rows wait until the pointer leaves.";
  const size = count(all, facet ? "item" : "instance");
  return total === all ? size : `${number(total)} of ${size} ${total === 1 ? "matches" : "match"}`;
}

function widen({ node, key, facet }) {
  const href = link({ view: "table", node, key, facet, tab: undefined });
  return h("a.button", { href, title: "Filters, counts and downloads, across the page" }, icon("wide"), "Full table");
}

function downloads(subject, query) {
  if (session.recorded) return null;
  const doing = action(`download ${JSON.stringify(subject)}`);
  const fetchAs = (ending) => async () => {
    doing.tell({ busy: true });
    try {
      const response = await respond(`inspector/table/${ending}?${parameters(query)}`);
      save(`${[subject.node, subject.key, subject.facet].filter(Boolean).join(".")}.${ending}`, await response.blob());
      doing.tell({});
    } catch (error) {
      doing.tell({ tone: "failed", words: error.message });
    }
  };
  const more = { disabled: doing.busy, title: "All the rows that match, in this order" };
  return [
    doing.outcome,
    h("span.quiet", doing.busy ? "Writing…" : "Download"),
    h("div.joined", button("CSV", fetchAs("csv"), more), button("Workbook", fetchAs("xlsx"), more)),
  ];
}

/** The counts of each closed choice and of each mark, which are also the filters on them. */
function facets({ all, choices, marks }, layout, early) {
  // A chip keeps its place and its width, whatever the other filters do to its count.
  for (const [field, counts] of choices) if (counts.at(-1)?.[0] === "") layout.lacking.add(field);
  const whole = (field, counts) => (layout.lacking.has(field) && counts.at(-1)[0] ? [...counts, ["", 0]] : counts);
  const states = MARKS.filter((mark) => layout.marks.has(mark)).map((mark) => [mark, marks[mark] ?? 0]);
  const group = (title, name, counts, say) => {
    const chosen = route[name] ?? [];
    const toggle = (one) =>
      filter({ [name]: chosen.includes(one) ? chosen.filter((c) => c !== one) : [...chosen, one] });
    const many = counts.length > MOST_CHIPS;
    const one = ([choice, amount]) =>
      chip(say(choice), amount, chosen.includes(choice), () => toggle(choice), {
        key: `is ${choice}`,
        "data-tone": name === "state" ? choice : null,
        class: !amount && "none",
      });
    const option = ([choice, amount]) => h("option", { value: `=${choice}` }, `${say(choice)} (${number(amount)})`);
    const others = counts.filter(([choice]) => !chosen.includes(choice)).sort((a, b) => b[1] - a[1]);
    return h(
      "div.facet-group",
      { key: name, role: "group", "aria-label": title },
      h("span.quiet", title),
      many &&
        h(
          "select",
          {
            key: "choices",
            "aria-label": `Choose ${title}`,
            value: "",
            onchange: ({ target }) => toggle(target.value.slice(1)),
          },
          h("option", { value: "" }, count(counts.length, "choice")),
          others.map(option),
        ),
      counts.filter(([choice]) => !many || chosen.includes(choice)).map(one),
    );
  };
  const say = (choice) => member(FLAGS, choice) ?? (choice || "none");
  return h(
    "div.facets",
    { key: "facets", class: early && "early", style: `--digits:${number(all).length}` },
    choices.map(([field, counts]) => group(field, `is.${field}`, whole(field, counts), say)),
    states.length > 0 && group("state", "state", states, statusWord),
    clearing(),
  );
}

function grid(subject, page, { rows, props }, layout, wide) {
  const closed = new Set(page.choices.map(([field]) => field));
  const widths = [null, ...page.columns].map((field) => widthOf(field, page, layout, wide));
  const opened = subject.facet ? route.item : route.key;
  const last = kept(`opened ${subject.node}`, () => ({}));
  const numeric = new Set(page.columns.filter((f) => rows.some((row) => isNumber(member(row.fields, f)))));
  const lights = new Map(
    [null, ...page.columns].map((f) => [f, lighting(wordsOf(`${route.find ?? ""} ${route[`has.${f}`] ?? ""}`))]),
  );
  const row = ({ key, marks, fields }) => {
    const place = subject.facet ? { key: subject.key, facet: subject.facet, item: key } : { key };
    const href = link({ node: subject.node, ...place, receipt: undefined, since: undefined });
    const onclick = (event) => {
      last.key = key;
      if (!event.target.closest("a") && getSelection().isCollapsed) visit(href);
    };
    // Back from a row, the keyboard and the list are where they were.
    const placed = (anchor) => !wide && key === last.key && queueMicrotask(() => (delete last.key, anchor.focus()));
    return h(
      "tr",
      { key: `row ${key}`, onclick, class: key === opened && "current" },
      h(
        "th",
        { scope: "row" },
        h("a.open", { href, placed, title: key, "aria-current": key === opened && "true" }, lights.get(null)(key)),
        marks.map((mark) => badge(mark)),
      ),
      page.columns.map((field) =>
        h(
          "td",
          { class: numeric.has(field) && "numeric" },
          h("div", cell(member(fields, field), field, lights.get(field))),
        ),
      ),
      h("td"),
    );
  };
  const filterOf = (field) =>
    h("input", {
      type: "search",
      "aria-label": `Filter ${field}`,
      placeholder: "Filter",
      title: HINT,
      value: route[`has.${field}`] ?? "",
      oninput: ({ target }) => filter({ [`has.${field}`]: target.value || undefined }),
    });
  return h(
    "table.grid",
    { style: `min-width:${widths.reduce((sum, width) => sum + width)}px` },
    h(
      "colgroup",
      widths.map((width) => h("col", { style: `width:${width}px` })),
      h("col"),
    ),
    h(
      "thead",
      h(
        "tr",
        heading("key", ""),
        page.columns.map((field) => heading(field, field, numeric.has(field))),
        h("td"),
      ),
      wide &&
        h(
          "tr.filters",
          h("td"),
          page.columns.map((field) => h("td", !closed.has(field) && filterOf(field))),
          h("td"),
        ),
    ),
    h("tbody", props, rows.map(row)),
  );
}

function heading(label, field, numeric) {
  const sorted = (route.sort ?? "") === field ? "ascending" : route.sort === `-${field}` ? "descending" : null;
  const onclick = () =>
    filter({ sort: sorted === "ascending" ? `-${field}` : sorted ? undefined : field || undefined });
  return h(
    "th",
    { scope: "col", "aria-sort": sorted, class: numeric && "numeric" },
    h(
      "button",
      { type: "button", onclick, title: `Sort by ${label}` },
      h("span", label),
      icon(sorted === "descending" ? "down" : "up"),
    ),
  );
}

/** A column keeps the width that its first values gave it, so that sorting and paging move no heading. */
function widthOf(field, { rows, choices }, { widths }, wide) {
  if (widths.has(field)) return widths.get(field);
  const texts = rows.map((row) =>
    field === null ? row.key + "·".repeat(row.marks.length && 10) : brief(member(row.fields, field)),
  );
  const labels = choices.find(([name]) => name === field)?.[1].map(([choice]) => choice) ?? [];
  const longest = Math.max((field ?? "key").length + 3, ...[...texts, ...labels].map((text) => text.length));
  const least = field === null ? (wide ? 150 : 64) : wide ? 96 : 70;
  const width = Math.round(Math.max(least, Math.min(longest * 7.4 + 28, field === null ? 260 : wide ? 480 : 250)));
  if (rows.length) widths.set(field, width);
  return width;
}

function cell(held, field, light) {
  if (typeof held !== "boolean") return light(brief(held));
  const found = held && wordsOf(route.find).some((word) => field.toLowerCase().includes(word));
  return h(found ? "mark" : "span", { class: held ? "yes" : "quiet" }, FLAGS[held]);
}

/** A value on one line. */
export function brief(held, inside = false) {
  if (Array.isArray(held)) return held.map((element) => brief(element, true)).join(held.some(isObject) ? "; " : ", ");
  if (!isObject(held))
    return held === undefined || held === null
      ? inside
        ? "none"
        : ""
      : typeof held === "boolean"
        ? FLAGS[held]
        : String(held);
  return Object.entries(held)
    .map(([name, inner]) => `${name}: ${brief(inner, true)}`)
    .join(", ");
}

function isNumber(held) {
  return typeof held === "number" || typeof held === "bigint";
}
