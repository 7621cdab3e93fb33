// Why a node last rendered, failed or did not render: the chain of changes back to the evidence.

import { changeList } from "./changes.js";
import { use } from "./data.js";
import { h } from "./dom.js";
import { causes, useEntry } from "./entry.js";
import { entryRow } from "./feed.js";
import { count, dateTime, unitOf } from "./format.js";
import { entryAnchor, notice, prose, quiet, section, shown, statusOf, unitAnchor, wholeButton } from "./parts.js";
import { link, route, unlisted } from "./state.js";

export function why(node, key, last) {
  const stopped = ["failed", "suspended"].includes(last?.status);
  const found = use("why", { node: node.name, key, at: route.at });
  return [
    stopped && notice(statusOf(last), h("p.text", prose(last.note))),
    shown(found, ({ hops, more, notRendered }) => [
      hops.length > 0 &&
        section(
          stopped ? "What led to it" : "Its last change",
          h("ol.hops", hops.map(hop)),
          more > 0 && quiet(`And ${count(more, "more cause")}.`),
        ),
      others(notRendered, hops[0]?.seq),
      !hops.length && (last ? wake(last) : !notRendered.length && quiet("It has not run yet.")),
    ]),
    wholeButton(found),
  ];
}

/** What failed or was held before the last change may still be missing from it. */
function others(notes, changed) {
  const untold = notes.filter(({ seq }) => seq !== changed);
  const { true: before, false: since } = Object.groupBy(untold, ({ seq }) => Boolean(seq) && seq < changed);
  const list = (title, some) => some && section(title, h("ul.hops", some.map(idle)));
  return [list(changed ? "Since then" : "What has happened", since), list("From before that", before)];
}

function hop({ id, seq, kind, node, label, summary, as_of, changes, moreChanges: more, cost }) {
  const tokens = cost.fresh + cost.reused;
  return h(
    "li",
    { key: id, "data-tone": kind === "receipt" ? "ok" : "evidence" },
    h("p", h("strong", unitAnchor(unitOf(node)), label && ` ${label}`), " ", prose(summary)),
    h("p.stamp", entryAnchor(seq), ` · ${dateTime(as_of)}`, tokens > 0 && ` · ${count(tokens, "token")}`),
    changes.length > 0 && changeList(changes, id),
    more > 0 && kind === "receipt" && h("p", h("a", { href: changesLink(node, seq) }, "All that it changed")),
  );
}

function changesLink(name, at) {
  const { node, key } = unitOf(name);
  return link({ ...unlisted(), view: undefined, node, key, tab: "changes", since: undefined, at });
}

function idle({ node, seq, reason }) {
  const words = [h("strong", unitAnchor(unitOf(node))), " ", prose(reason), " ", seq ? entryAnchor(seq) : null];
  return h("li", { "data-tone": "note" }, h("p", words));
}

/** Where the changes cannot be followed, a receipt still names the entries that woke it. */
function wake(last) {
  return [
    section("Its last receipt", h("ol.feed", entryRow(last))),
    shown(useEntry(last.seq), (entry) => section("Woken by", causes(entry) || quiet("No entry woke it."))),
  ];
}
