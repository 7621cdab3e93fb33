// A list of entries, newest first: the whole ledger's, or a node's.

import { use } from "./data.js";
import { h } from "./dom.js";
import { brief, dateTime, movement, shortTime, unit } from "./format.js";
import { badge, iconButton, prose, quiet, shown, statusOf, steady } from "./parts.js";
import { entryLink, remembered, route } from "./state.js";

export function feed(node, key) {
  // The entry at which each page that was turned to starts.
  const [turned, turn] = remembered(`feed ${node} ${key}`, []);
  const starts = turned.filter((seq) => seq < (route.at ?? Infinity));
  const found = use("entries", { node, key, at: starts.at(-1) ?? route.at });
  const list = (newest) => {
    const { rows, props } = steady(`feed ${node} ${key}`, found.query.at, newest, (row) => row.seq);
    return h("ol.feed", props, rows.map(entryRow));
  };
  return shown(found, ({ rows, more }) => [
    rows.length ? list(rows) : quiet("Nothing has happened yet."),
    (more || starts.length > 0) &&
      h(
        "nav.pager",
        { "aria-label": "Pages" },
        iconButton("back", "Newer entries", () => turn(starts.slice(0, -1)), { disabled: !starts.length }),
        iconButton("on", "Older entries", () => turn([...starts, rows.at(-1).seq - 1]), { disabled: !more }),
      ),
  ]);
}

export function entryRow(row) {
  const said = [row.learned && "learned", movement(row), row.note].filter(Boolean).join("; ");
  return h(
    "li",
    { key: `entry ${row.seq}` },
    h(
      "a.entry",
      { href: entryLink(row.seq), "aria-current": route.receipt === String(row.seq) },
      h("span.seq", `#${row.seq}`),
      row.status === "rendered" && !row.moved.length ? badge("note", row.status) : badge(statusOf(row) ?? row.kind),
      h("span.what", row.node && h("strong", unit(row)), h("span", { title: said }, prose(said))),
      h("span.tokens", row.tokens ? `${brief(row.tokens)} tokens` : ""),
      h("time", { title: dateTime(row.time) }, shortTime(row.time)),
    ),
  );
}
