// Review: a queue of a node's answers, and the share of them that was found right.

import { action } from "./actions.js";
import { answerKeys, answerToJudge, isUnrecorded, notRecorded } from "./answer.js";
import { session, use, whileShown } from "./data.js";
import { h } from "./dom.js";
import { count, number, percent } from "./format.js";
import { badge, keyHint, quiet, shown } from "./parts.js";
import { drawNow, go, link, redraw, route, viewLink, visit } from "./state.js";

const SHOWN = 12;
const LEGEND = [
  ["↵", "confirm, or save"],
  ["1–9", "choose"],
  ["e", "edit a field"],
  ["n", "add a note"],
  ["j", "next"],
  ["k", "back"],
  ["Ctrl ↵", "save from a long text"],
];

export const REVIEW_KEYS = { ...answerKeys, j: () => follow("next"), k: () => follow("prev") };

export function reviewView() {
  return judgedNode((node, picker) => {
    // The rows that have been opened keep their order, whatever becomes of them.
    const trail = whileShown(`trail ${node.name}`, () => []);
    const queue = node.keyed ? use("queue", { node: node.name, offset: Math.ceil(trail.length / SHOWN) * SHOWN }) : {};
    const ahead = (queue.data?.rows ?? []).filter(({ key }) => !trail.includes(key));
    const isOwn = route.node === node.name;
    const key = node.keyed ? (isOwn && route.key) || undefined : "";
    const first = ahead[0]?.key;
    if (!isOwn || (key === undefined && first !== undefined)) go({ node: node.name, key: first });
    if (key && !trail.includes(key)) trail.push(key);
    const order = [...new Set([...trail, ...(key ? [key] : []), ...ahead.map((row) => row.key)])];
    const place = key === undefined ? order.length : order.indexOf(key);
    // After the last row comes the end of the queue, which is the address with no key.
    const steps = node.keyed && {
      prev: place > 0 && link({ key: order[place - 1] }),
      next: queue.data && link({ key: order[place + 1] }),
    };
    const start = Math.floor(Math.min(place, order.length - 1) / SHOWN) * SHOWN;
    const lapsed = new Set(queue.data?.rows.filter((row) => row.lapsed).map((row) => row.key));
    const row = (one) => queued(node, one, one === key, lapsed.has(one));
    const unrecorded = order.filter((one) => isUnrecorded(node, one, one === key));
    return h(
      "main.review",
      { key: "review" },
      h(
        "aside.queue",
        { "aria-label": "Queue" },
        picker,
        node.keyed && [
          h("div.share", shown(queue, share)),
          h("ol", { key: "rows" }, [...new Set([...order.slice(start, start + SHOWN), ...unrecorded])].map(row)),
        ],
        h(
          "dl.legend-of-keys",
          LEGEND.map(([pressed, words]) => h("div", h("dt", h("kbd", pressed)), h("dd", words))),
        ),
      ),
      h(
        "section.panel",
        { "aria-label": "Answer" },
        key === undefined
          ? queue.data &&
              first === undefined &&
              theEnd(node, queue.data, steps, unrecorded, () => ((trail.length = 0), redraw()))
          : answerToJudge(node, key, steps, unrecorded),
      ),
    );
  }, "main.gate");
}

/** Draws for the node in the address, or else for the first that a model answers, with a control to pick another. */
export function judgedNode(draw, holder = "div") {
  const shape = use("shape", { at: session.pulse.plan });
  const all = shape.data?.nodes.filter((node) => node.correctable) ?? [];
  const node =
    all.find(({ name }) => name === route.node) ?? all.find(({ body, keyed }) => keyed && body === "model") ?? all[0];
  const none = () =>
    h("div.empty", h("h2", "There are no answers to judge"), quiet("No model or function renders any node."));
  if (!node) return h(holder, shown(shape, none));
  const onchange = ({ target }) => visit(link({ node: target.value, key: undefined }));
  const options = all.map(({ name }) => h("option", { value: name }, name));
  return draw(node, h("select.subject", { key: "node", "aria-label": "Node", onchange, value: node.name }, options));
}

function follow(way) {
  const step = document.querySelector(`.review a[rel=${way}][href]`);
  if (step) (visit(step.href), drawNow());
}

function queued(node, key, isOpen, hasLapsed) {
  const [{ mark }, unrecorded] = [action(`judge ${node.name} ${key}`).last, isUnrecorded(node, key, isOpen)];
  return h(
    "li",
    { key: `row ${key}` },
    h(
      "a",
      { href: link({ key }), "aria-current": isOpen && "true" },
      h("span.name", key),
      unrecorded ? badge("failed", "not recorded") : hasLapsed ? badge("lapsed") : mark && badge(mark),
    ),
  );
}

function share({ sample: { right, of, interval }, judged, all, lapsed }) {
  const [low, high] = interval;
  return [
    h("div.figure", h("strong", of ? `${percent(right / of)} right` : "No share yet")),
    h(
      "span.range",
      { "aria-hidden": true },
      of > 0 && of < all && h("i", { style: `left:${low * 100}%;right:${(1 - high) * 100}%` }),
      of > 0 && h("b", { style: `left:${(right / of) * 100}%` }),
    ),
    quiet(
      of > 0 && of === all
        ? `${number(right)} of ${number(of)}, which is all of them.`
        : of
          ? `${number(right)} of ${number(of)} in the random sample, so likely ${percent(low)} to ${percent(high)} of all.`
          : "It comes from the rows that the queue draws at random.",
    ),
    quiet(`${number(judged)} of ${number(all)} judged`, lapsed > 0 && ` · ${number(lapsed)} lapsed`),
  ];
}

function theEnd(node, { rows, all }, { prev }, unrecorded, startAgain) {
  const words = all ? "Every answer has been judged." : "It has no instances yet.";
  return h(
    "div.empty",
    h("h2", { tabindex: -1 }, "That is the end of the queue"),
    quiet(rows.length ? `You passed over ${count(rows.length, "answer")}.` : words),
    notRecorded(unrecorded),
    h(
      "div.buttons",
      prev && h("a.button", { href: prev, rel: "prev" }, "Back", keyHint("k")),
      rows.length > 0 && h("button", { type: "button", onclick: startAgain }, "Go through them"),
      h("a.button", { href: viewLink("try", { node: node.name }) }, "Try a change"),
    ),
  );
}
