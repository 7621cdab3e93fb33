// The view in which a table takes the page, with the open row beside it.

import { use } from "./data.js";
import { h } from "./dom.js";
import { nodePanel } from "./node.js";
import { quiet, searchBox, shown } from "./parts.js";
import { go, link, route, unlisted, visit } from "./state.js";
import { table } from "./table.js";

export function tableView(plan) {
  const shape = use("shape", { at: plan });
  const all = shape.data ? tablesIn(shape.data.nodes) : [];
  const subject = chosen(all, shape.data?.nodes ?? []);
  const isOpen = subject && route.node === subject.node && (subject.facet ? route.item : route.key);
  const waiting = [
    h(
      "div.toolbar",
      { key: "tools" },
      searchBox("Search", route.find ?? "", (find) => go({ find })),
    ),
    shown(shape, () => quiet("No node is keyed or holds a collection, so there is no table.")),
  ];
  return h(
    "main.table-view",
    { key: "table", class: isOpen && "opened" },
    h("section.table", { "aria-label": "Table" }, subject ? table(subject, picker(all, subject)) : waiting),
    isOpen && h("aside.panel", { "aria-label": "Details" }, nodePanel(subject.node, plan)),
  );
}

function tablesIn(nodes) {
  return nodes.flatMap(({ name: node, keyed, collections, body }) =>
    keyed ? [{ node, body }] : collections.map((facet) => ({ node, facet, body })),
  );
}

/** With none named, it is the first that a model fills, since those are the answers that people come for. */
function chosen(all, nodes) {
  const named = nodes.find((node) => node.name === route.node);
  if (named?.keyed && route.key && named.collections.includes(route.facet))
    return { node: route.node, key: route.key, facet: route.facet };
  const own = all.filter(({ node }) => node === route.node);
  const found =
    own.find(({ facet }) => facet === route.facet) ??
    own[0] ??
    all.find(({ body }) => body === "model") ??
    all.find(({ facet }) => !facet) ??
    all[0];
  return found && { node: found.node, facet: found.facet };
}

function picker(all, subject) {
  const nameOf = ({ node, key, facet }) => [key ? `${node}[${key}]` : node, facet].filter(Boolean).join(" › ");
  const options = subject.key ? [...all, subject] : all;
  const onchange = ({ target }) => {
    const { node, key, facet } = options[target.selectedIndex];
    visit(link({ ...unlisted(), node, key, facet, tab: undefined }));
  };
  return h(
    "select.subject",
    { key: "subject", "aria-label": "Table", onchange, value: nameOf(subject) },
    options.map((option) => h("option", { value: nameOf(option) }, nameOf(option))),
  );
}
