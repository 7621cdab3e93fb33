// The graph, as the server laid it out: across the window or down it, whichever fits better.

import { session, use } from "./data.js";
import { h } from "./dom.js";
import { brief, count, number, shortTime } from "./format.js";
import { badge, iconButton, quiet, shown } from "./parts.js";
import { link, remembered, route, unlisted } from "./state.js";

const ROOMY = { width: 196, height: 92, along: 84, across: 26 };
const COMPACT = { width: 156, height: 54, along: 40, across: 10 };
const MOST_ROOMY = 8;
const ARROW = 7;
const LEGIBLE = 0.56; // the scale below which a graph scrolls, until it is told to fit
const MARGIN = 20;
const KIND = /^(responsibility|gateway)\./; // OpenProse puts it in its names
const INSTANCES = { join: "pair", groups: "group", sections: "section" };
const STATES = { ok: "settled", suspended: "held" };

export function graph(states, shape, selected) {
  const [size, setSize] = remembered("graph size", null);
  const [zoom, setZoom] = remembered("zoom", { by: 1, least: LEGIBLE });
  const zoomBy = (factor) => setZoom({ ...zoom, by: Math.min(Math.max(zoom.by * factor, 0.1), 20) });
  const placed = (element) =>
    new ResizeObserver(() => setSize([element.offsetWidth, element.offsetHeight])).observe(element);
  const draw = (found) =>
    found.nodes.length ? drawing(found, states, selected, size, zoom) : quiet("No plan is compiled yet.");
  return h(
    "section.graph",
    { "aria-label": "Graph", class: shape.data?.nodes.length > MOST_ROOMY && "dense" },
    h("div.canvas", { placed }, size && shown(shape, draw)),
    h(
      "div.zoom",
      iconButton("minus", "Zoom out", () => zoomBy(0.8)),
      iconButton("fit", "Fit", () => setZoom({ by: 1, least: 0 })),
      iconButton("plus", "Zoom in", () => zoomBy(1.25)),
    ),
  );
}

export function useShape(states) {
  return states.data ? use("shape", { at: states.data.plan }) : states;
}

export function stateBadge({ node, state, last }) {
  if (route.at === undefined && session.pulse.rendering?.includes(node)) return badge("rendering");
  return state === "suspended" && last?.note.startsWith("over budget")
    ? badge(state, "over budget")
    : badge(state === "waiting" ? "note" : state, STATES[state] ?? state);
}

function drawing({ nodes, edges }, states, selected, [wide, high], zoom) {
  const places = [...nodes.map((node) => node.place), ...edges.flatMap((edge) => edge.route)];
  const last = [0, 1].map((axis) => places.reduce((most, place) => Math.max(most, place[axis]), 0));
  const stacked = matchMedia("(max-width: 860px)").matches; // where the page scrolls, and height is free
  const size = nodes.length > MOST_ROOMY ? COMPACT : ROOMY;
  const [across, down] = flows(size).map((option) => {
    const [x, y] = corner(option, last);
    const [width, height] = [x + size.width + MARGIN, y + size.height + MARGIN];
    return {
      ...option,
      width,
      height,
      fit: Math.min(1, (wide - 2) / width, (stacked ? innerHeight : high - 2) / height),
    };
  });
  const flow = down.fit > across.fit * (stacked ? 1 : 1.3) ? down : across;
  const scale = Math.max(flow.fit, zoom.least) * zoom.by;
  const state = new Map(states.data.nodes.map((found) => [found.node, found]));
  const near = (edge) => edge.from === selected || edge.to === selected;
  const lit = (edge) => edge.facets.some((facet) => state.get(edge.from)?.moved.includes(facet));
  const wires = edges.map((edge) => wire(flow, edge, lit(edge), near(edge)));
  const labels = edges.filter((edge) => size === ROOMY || edge.roles.length).map((edge) => label(flow, edge));
  const into = Map.groupBy(edges, (edge) => edge.to);
  const boxOf = (node) => {
    const roles = (into.get(node.name) ?? []).flatMap((edge) => edge.roles);
    return box(flow, { ...node, roles }, state.get(node.name), node.name === selected, states.data);
  };
  return h(
    "div.extent",
    { style: `width:${flow.width * scale}px;height:${flow.height * scale}px` },
    h(
      "div.sheet",
      {
        class: size === COMPACT && "compact",
        style: `width:${flow.width}px;height:${flow.height}px;transform:scale(${scale})`,
      },
      h("svg", { key: "wires", width: flow.width, height: flow.height, "aria-hidden": true }, wires),
      labels,
      nodes.filter((node) => state.has(node.name)).map(boxOf),
    ),
  );
}

function flows(box) {
  return [
    { box, down: false, layer: box.width + box.along, across: box.height + box.across },
    { box, down: true, layer: box.height + box.along * 0.65, across: box.width + box.across * 0.7 },
  ];
}

function corner(flow, [layer, across]) {
  const point = [MARGIN + layer * flow.layer, MARGIN + across * flow.across];
  return flow.down ? point.reverse() : point;
}

/** Where an edge enters and leaves each place on its route. */
function stops(flow, { route: places }) {
  const points = places.flatMap((place) => {
    const [x, y] = corner(flow, place);
    const middle = [x + flow.box.width / 2, y + flow.box.height / 2];
    return flow.down
      ? [
          [middle[0], y],
          [middle[0], y + flow.box.height],
        ]
      : [
          [x, middle[1]],
          [x + flow.box.width, middle[1]],
        ];
  });
  return points.slice(1, -1);
}

function wire(flow, edge, lit, near) {
  const points = stops(flow, edge);
  points.at(-1)[flow.down ? 1 : 0] -= ARROW;
  const pieces = points.slice(1).map(([x, y], index) => {
    const [fromX, fromY] = points[index];
    const [midX, midY] = [(fromX + x) / 2, (fromY + y) / 2];
    return flow.down ? `C${fromX} ${midY} ${x} ${midY} ${x} ${y}` : `C${midX} ${fromY} ${midX} ${y} ${x} ${y}`;
  });
  const arrow = flow.down ? `v${ARROW}m-4 -6l4 5 4 -5` : `h${ARROW}m-6 -4l5 4 -5 4`;
  return h("path.wire", {
    d: `M${points[0].join(" ")}${pieces.join("")}${arrow}`,
    class: [lit && "lit", near && "near", edge.roles.includes("lookup") && "lookup"].filter(Boolean).join(" "),
  });
}

/** What an edge is, where an operator makes it more than a subscription, and else its facets. */
function label(flow, edge) {
  const roles = [...new Set(edge.roles)];
  const words = (roles.length ? roles : edge.facets.filter((facet) => !facet.startsWith("@"))).join(", ");
  const [[fromX, fromY], [x, y]] = stops(flow, edge).slice(-2);
  const style = `left:${(fromX + x) / 2}px;top:${(fromY + y) / 2}px`;
  return words && h("span.wire-label", { title: edge.words.join("\n"), class: roles.length && "role", style }, words);
}

function box(flow, node, state, selected, { at }) {
  const [x, y] = corner(flow, node.place);
  const facets = state.moved.filter((facet) => !facet.startsWith("@"));
  const kinds = [
    node.keyed && "keyed",
    state.woken && "woken",
    state.moved.length && "moved",
    state.last?.seq === at && route.at && "now",
  ];
  const props = {
    key: `node ${node.name}`,
    href: link({
      ...unlisted(),
      node: node.name,
      key: undefined,
      tab: undefined,
      receipt: undefined,
      since: undefined,
    }),
    class: kinds.filter(Boolean).join(" "),
    style: `left:${x}px;top:${y}px;width:${flow.box.width}px;height:${flow.box.height}px`,
    "data-node": node.name,
    "data-state": state.state,
    "aria-current": selected,
  };
  const woken = state.moved.length ? "moved" : state.woken ? stayed(state.last) : "";
  return h(
    "a.box",
    props,
    h("span.box-head", h("strong", { title: node.name }, node.name.replace(KIND, "")), stateBadge(state)),
    selected && h("i", { key: "selected", hidden: true, placed: reveal }),
    h("span.box-line.about", describe(node, state)),
    h(
      "span.box-line.news",
      { title: facets.length ? `moved ${facets.join(", ")}` : null },
      facets.length ? facets.slice(0, 2).map((facet) => h("span.facet", facet)) : woken || lastSeen(state.last),
      facets.length > 2 && h("span.rest", `+${facets.length - 2}`),
    ),
  );
}

/** Scrolls the graph, and not the page, to a box that is out of sight. */
function reveal({ parentElement: shownBox }) {
  const canvas = shownBox.closest(".canvas");
  const [inner, outer] = [shownBox.getBoundingClientRect(), canvas.getBoundingClientRect()];
  const away = (start, end) =>
    inner[start] < outer[start] || inner[end] > outer[end]
      ? (inner[start] + inner[end] - outer[start] - outer[end]) / 2
      : 0;
  canvas.scrollBy(away("left", "right"), away("top", "bottom"));
}

function describe(node, { instances, failed, suspended, rejected, last }) {
  const body = node.kind === "gateway" ? "gateway" : node.roles.includes("in parts") ? "reduction" : node.body;
  if (!node.keyed) return [body, last?.tokens ? ` · ${brief(last.tokens)} tokens` : ""];
  const noun = Object.entries(INSTANCES).find(([role]) => node.roles.includes(role))?.[1] ?? "key";
  const troubles = Object.entries({ failed, held: suspended, rejected })
    .filter(([, amount]) => amount)
    .map(([word, amount]) => `${number(amount)} ${word}`);
  return [count(instances, noun), ...(troubles.length ? troubles : [body])].join(" · ");
}

function stayed({ status }) {
  return status === "rendered" ? "moved nothing" : status === "skipped" ? "skipped" : "";
}

function lastSeen(last) {
  return last ? `#${last.seq} ${shortTime(last.time)}` : "no receipt yet";
}
