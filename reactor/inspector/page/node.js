// The panel of one node, or of one instance.

import { evidenceForm, retryButtons } from "./actions.js";
import { changes } from "./changes.js";
import { contract } from "./contract.js";
import { session, use } from "./data.js";
import { h } from "./dom.js";
import { feed } from "./feed.js";
import { number, unitOf } from "./format.js";
import { stateBadge } from "./graph.js";
import { badge, notice, shown, unitAnchor } from "./parts.js";
import { link, nodeLink, route } from "./state.js";
import { instances, truth } from "./truth.js";
import { why } from "./why.js";

export function nodePanel(name, states) {
  return shown(use("contract", { node: name, at: states.plan }), (node) => {
    const key = node.keyed ? route.key : undefined;
    const state = states.nodes.find((found) => found.node === node.name);
    const standing = (key || !node.keyed) && use("truth", { node: node.name, key, at: route.at });
    const tabs = {
      truth: ["Truth", () => (standing ? shown(standing, (found) => truth(node, key, found)) : instances(node, state))],
      changes: ["Changes", () => changes(node, key)],
      why: ["Why", () => why(node, key, standing ? standing.data?.last : state?.last)],
      history: ["History", () => feed(node.name, key)],
      contract: ["Contract", () => contract(node)],
      ...(node.kind === "gateway" && session.pulse.serving ? { send: ["Send", () => evidenceForm(node)] } : {}),
    };
    const tab = Object.hasOwn(tabs, route.tab) ? route.tab : "truth";
    const goal = node.words.find(([heading]) => heading === "Goal")?.[1];
    const ended = key && standing.data?.last?.status;
    const anchor = ([id, [label]]) =>
      h("a", { href: link({ node: node.name, tab: id }), "aria-current": id === tab }, label);
    return [
      h(
        "header.panel-head",
        h(
          "div.title",
          h(
            "h2",
            { tabindex: -1 },
            key ? [h("a", { href: nodeLink(node.name) }, node.name), h("span.key", key)] : node.name,
          ),
          key ? ended && badge(ended, ended === "suspended" ? "held" : ended) : state && stateBadge(state),
        ),
        goal && h("p.goal", goal),
        h("nav.tabs", { "aria-label": "About this node" }, Object.entries(tabs).map(anchor)),
      ),
      h("div.panel-body", { key: `${node.name} ${key} ${tab}` }, tab === "truth" && lack(state, key), tabs[tab][1]()),
      session.pulse.serving &&
        route.at === undefined &&
        tab !== "send" &&
        retryButtons(node, key, key ? ended : state?.state),
    ];
  });
}

/** What a partial node lacks. An instance may be whole though its node is not. */
function lack({ state, missing, missingCount } = {}, key) {
  if (!missing) return null;
  const opening = state === "waiting" ? "It waits for " : key ? "Its node is partial. It lacks " : "Partial: it lacks ";
  const named = missing.map(({ node, status }, n) => [n > 0 && ", ", unitAnchor(unitOf(node)), ` (${status})`]);
  const more = missingCount > missing.length && ` and ${number(missingCount - missing.length)} more`;
  return notice("partial", h("p.text", opening, named, more, "."));
}
