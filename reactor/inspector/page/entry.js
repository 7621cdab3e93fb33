// The panel of one entry of the ledger: a receipt, evidence, a compile.

import { session, use } from "./data.js";
import { h } from "./dom.js";
import { entryRow } from "./feed.js";
import { CAUSES, count, dateTime, movement, number } from "./format.js";
import {
  badge,
  facts,
  fold,
  iconButton,
  notice,
  prose,
  quiet,
  section,
  shown,
  statusOf,
  unitAnchor,
  wholeButton,
} from "./parts.js";
import { entryLink, link, remembered, route, unlisted } from "./state.js";
import { value } from "./value.js";

const SHOWN_CAUSES = 6;
const DATA = {
  evidence: "Evidence",
  failed: "The output that was refused",
  suspended: "What it asks",
  rendered: "What it stored",
};

export function entryPanel(ref) {
  const close = iconButton("back", "Back to the node", () => (location.hash = link({ receipt: undefined })));
  const found = useEntry(ref);
  const title = found.data
    ? `${found.data.kind[0].toUpperCase()}${found.data.kind.slice(1)} #${found.data.seq}`
    : "Entry";
  return [
    h(
      "header.panel-head.ruled",
      h("div.title", close, h("h2", { tabindex: -1 }, title), found.data?.status && badge(statusOf(found.data))),
    ),
    h("div.panel-body", { key: ref }, shown(found, details), wholeButton(found)),
  ];
}

/** The entries that woke a receipt. */
export function causes({ seq, members }) {
  const [limit, setLimit] = remembered(`causes ${seq}`, SHOWN_CAUSES);
  const refs = (members.wake?.refs ?? []).filter((ref) => !ref.startsWith("…"));
  const rows = refs.slice(-limit).map((ref) => useEntry(ref).data);
  const more = h("button.more", { type: "button", onclick: () => setLimit(limit * 3) }, "Earlier ones");
  return (
    rows.some(Boolean) && [
      h("ol.feed", rows.filter(Boolean).map(entryRow)),
      refs.length > limit && h("div.buttons", more),
    ]
  );
}

/** An entry never changes, so it is not asked for again as the ledger grows. */
export function useEntry(ref) {
  return use("entry", { ref: String(ref), at: 0 });
}

/** A patch, as the facets that it sets. */
function stored({ fields, put, drop }) {
  return { ...fields, ...put, ...(drop && { "(removed)": drop }) };
}

function details(entry) {
  const { seq, node, key, status, note, members, data } = entry;
  const { cost = {} } = members;
  const tokens = `${number(cost.fresh ?? 0)} fresh and ${number(cost.reused ?? 0)} reused tokens`;
  const spent = cost.calls ? `${tokens}, in ${count(cost.calls, "call")}` : entry.tokens && tokens;
  const then = {
    ...unlisted(),
    receipt: undefined,
    since: undefined,
    at: seq,
    node: node || route.node,
    key: key || undefined,
  };
  const reachable = seq >= session.pulse.horizon;
  const woken = causes(entry);
  const hash = (text) => text && h("code.hash", text);
  const linked = (text) => text && h("a", { href: entryLink(text) }, hash(text));
  return [
    note && notice(status === "failed" || status === "suspended" ? statusOf(entry) : "note", h("p.text", prose(note))),
    facts([
      ["Node", node && unitAnchor(entry)],
      ["Time", dateTime(entry.time)],
      ["Woken", CAUSES[entry.cause]],
      ["Outcome", movement(entry)],
      ["Cost", spent || (status && "no tokens")],
      Boolean(spent) && ["Model", [cost.provider, cost.model].filter(Boolean).join(" / ")],
    ]),
    reachable &&
      h(
        "div.buttons",
        h("a.button", { href: link({ ...then, tab: undefined }) }, "Go to this moment"),
        ["rendered", "retired"].includes(status) &&
          h("a.button", { href: link({ ...then, tab: "changes" }) }, "See what changed"),
      ),
    woken && section("Woken by", woken),
    data !== null &&
      section(
        DATA[status ?? entry.kind] ?? "Its data",
        h("div.truth", value(status === "rendered" ? stored(data) : data, `entry ${seq}`)),
      ),
    entry.pruned && quiet("What was stored with it has been pruned."),
    section(
      "In the chain",
      facts([
        ["Hash", hash(entry.hash)],
        ["Signature", hash(entry.sig) || "None. It is unsigned."],
        ["Entry before", linked(members.link)],
        ["Its last receipt", linked(members.prev)],
      ]),
    ),
    fold("members", "All its members", () => h("div.truth", value(members, `members ${seq}`)), { class: "aside" }),
  ];
}
