// The panel of one node, one instance or one item.

import { retryButtons } from "./actions.js";
import { changes } from "./changes.js";
import { contract } from "./contract.js";
import { session, use } from "./data.js";
import { h } from "./dom.js";
import { lackNotice } from "./evidence.js";
import { feed } from "./feed.js";
import { count } from "./format.js";
import { stateBadge } from "./graph.js";
import { badge, iconButton, notice, shown, statusOf } from "./parts.js";
import { evidenceForm } from "./send.js";
import { link, route, visit } from "./state.js";
import { table } from "./table.js";
import { item, toAttention, truth } from "./truth.js";
import { why } from "./why.js";

/** `state` is the node's, where the graph has it at hand. */
export function nodePanel(name, plan, state) {
  return shown(use("contract", { node: name, at: plan }), (node) => {
    const key = node.keyed ? route.key : undefined;
    if (route.item && route.facet) return itemPanel(node, key);
    const standing = (key || !node.keyed) && use("truth", { node: node.name, key, at: route.at });
    const tabs = {
      truth: [
        "Truth",
        () => [
          standingOf(node, key, state),
          standing
            ? shown(standing, () => truth(node, key, standing))
            : h("section.table", { key: "instances" }, table({ node: node.name })),
        ],
      ],
      changes: ["Changes", () => changes(node, key)],
      why: ["Why", () => why(node, key, standing ? standing.data?.last : state?.last)],
      history: ["History", () => feed(node.name, key)],
      contract: ["Contract", () => contract(node)],
      ...(node.kind === "gateway" && session.pulse.serving ? { send: ["Send", () => evidenceForm(node)] } : {}),
    };
    const tab = Object.hasOwn(tabs, route.tab) ? route.tab : "truth";
    const goal = node.words.find(([heading]) => heading === "Goal")?.[1];
    const ended = key && statusOf(standing.data?.last);
    const anchor = ([id, [label]]) =>
      h("a", { href: link({ node: node.name, tab: id }), "aria-current": id === tab }, label);
    return [
      h(
        "header.panel-head",
        key
          ? title(node.name, key, ended && badge(ended))
          : h("div.title", h("h2", { tabindex: -1 }, node.name), state && stateBadge(state)),
        goal && h("p.goal", goal),
        h("nav.tabs", { "aria-label": "About this node" }, Object.entries(tabs).map(anchor)),
      ),
      h("div.panel-body", { key: `${node.name} ${key} ${tab}` }, tabs[tab][1]()),
      session.pulse.serving &&
        route.at === undefined &&
        tab !== "send" &&
        retryButtons(node, key, key ? ended : state?.state, state?.instances),
    ];
  });
}

/** Back from an instance or an item to the list that it is in. */
export function closeRow() {
  visit(listLink());
}

function listLink() {
  return link(
    route.item ? { item: undefined } : { key: undefined, facet: undefined, tab: undefined, since: undefined },
  );
}

function title(list, key, mark) {
  return h(
    "div.title",
    h("h2", { tabindex: -1 }, h("a", { href: listLink() }, list), h("span.key", key)),
    mark,
    iconButton("close", "Close", closeRow, { class: "closer" }),
  );
}

function itemPanel(node, key) {
  return [
    h("header.panel-head.ruled.plain", title(route.facet, route.item)),
    h("div.panel-body", { key: `item ${route.item}` }, item(node, key)),
  ];
}

/** What holds a node up, and what it lacks. An instance may be whole though its node is not. */
function standingOf(node, key, state = {}) {
  if (key) return lackNotice("Partial: it lacks ", use("lacks", { node: node.name, key, at: route.at }).data);
  const held = node.keyed ? state.suspended > 0 : state.state === "suspended" && state.last?.status !== "suspended";
  const what = node.keyed
    ? `${count(state.suspended ?? 0, "render is", "renders are")} held. `
    : "A removal is held until someone agrees. ";
  return [
    held && notice("suspended", what, route.at === undefined && toAttention()),
    lackNotice(state.state === "waiting" ? "It waits for " : "Partial: it lacks ", state),
  ];
}
