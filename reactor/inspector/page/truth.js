// A unit's truth: its fields beside what it read, its collections and its files. And one item of a collection.

import { use } from "./data.js";
import { h } from "./dom.js";
import { useEvidence, whatItRead, whatItWasAsked } from "./evidence.js";
import { files } from "./files.js";
import { dateTime } from "./format.js";
import { provenance } from "./judgement.js";
import { entryAnchor, fold, notice, prose, quiet, section, shown, statusOf, wholeButton } from "./parts.js";
import { lighting, wordsOf } from "./search.js";
import { go, route, unlisted, viewLink } from "./state.js";
import { table } from "./table.js";
import { value } from "./value.js";

export function truth(node, key, standing) {
  const { last, version, fields, counted, collections = [], files: published } = standing.data;
  const stopped = ["failed", "suspended"].includes(last?.status) && stoppage(last, version);
  if (!version && !stopped) return quiet(absence(node, last));
  const name = `${node.name} ${key}`;
  const answer = version && [
    provenance(standing.data),
    h(
      "div.truth",
      { key: "truth" },
      (Object.keys(fields).length > 0 || !collections.length) &&
        value(inOrder(fields, node.fields), name, counted, searched()),
    ),
    wholeButton(standing),
    collections.length > 0 && items(node, key, collections),
    published.length > 0 && section("Published files", files(published)),
    h(
      "p.stamp",
      { key: "stamp" },
      "As of receipt ",
      entryAnchor(version.seq),
      version.time && `, ${dateTime(version.time)}`,
    ),
  ];
  const read = () => {
    const found = useEvidence((version ?? last).seq);
    const isEarlier = (found.data?.contract ?? node.contract_fingerprint) !== node.contract_fingerprint;
    return [
      isEarlier && notice("note", "It was answered under an earlier contract."),
      whatItRead(found, wordsOf(route.find)),
      whatItWasAsked(found),
    ];
  };
  if (!key)
    return [
      stopped,
      answer,
      node.needs.length > 0 && fold(`read ${name}`, "What it read", read, { class: "aside read" }),
    ];
  return [
    stopped,
    h("div.beside", { key: "beside" }, answer && section("Its answer", answer), section("What it read", read())),
  ];
}

export function item(node, key) {
  const { facet, item: name, at } = route;
  const found = use("item", { node: node.name, key, facet, item: name, at });
  const draw = ({ value: held, counted }) =>
    held
      ? h("div.truth", value(held, `${node.name} ${key} ${facet} ${name}`, counted, searched()))
      : quiet(`There is no such item in ${facet}.`);
  return [shown(found, draw), wholeButton(found)];
}

/** As the contract has them, and then the others. */
export function inOrder(fields, declared) {
  const place = ([field]) => (declared.includes(field) ? declared.indexOf(field) : declared.length);
  return Object.fromEntries(Object.entries(fields).sort((a, b) => place(a) - place(b)));
}

function searched() {
  return lighting(wordsOf(route.find));
}

function items(node, key, collections) {
  const whole = (facet) => viewLink("table", { ...unlisted(), node: node.name, key, facet, tab: undefined });
  if (key)
    return h(
      "div.buttons",
      collections.map((facet) => h("a.button", { href: whole(facet) }, `Open ${facet} as a table`)),
    );
  const facet = collections.includes(route.facet) ? route.facet : collections[0];
  const choice = (one) =>
    h(
      "button.chip",
      { type: "button", "aria-pressed": String(one === facet), onclick: () => go({ ...unlisted(), facet: one }) },
      one,
    );
  return h(
    "section.table",
    { key: "items" },
    collections.length > 1 && h("div.chips", { key: "facets of the node" }, collections.map(choice)),
    table({ node: node.name, facet }),
  );
}

function stoppage(last, version) {
  const stands = version ? ", so the truth from before stands." : ".";
  if (last.rejected)
    return notice(
      "rejected",
      h("strong", `${last.rejected.by} rejected its last draft${stands}`),
      last.rejected.note && h("p.text", last.rejected.note),
    );
  return notice(
    statusOf(last),
    h("strong", last.status === "failed" ? "Its last render failed" : "Its render is held", stands),
    h("p.text", prose(last.note)),
    h("p", "Receipt ", entryAnchor(last.seq), last.status === "suspended" && [" · ", toAttention()]),
  );
}

export function toAttention() {
  return h("a", { href: viewLink("attention") }, "See what waits");
}

function absence(node, last) {
  if (last?.status === "retired") return ["It was retired in ", entryAnchor(last.seq), "."];
  if (last) return "The ledger holds no truth for it.";
  if (route.key && node.keyed) return "It has no such instance.";
  return node.kind === "gateway"
    ? "It has had no evidence yet."
    : "It has no truth yet. It renders once its inputs are published.";
}
