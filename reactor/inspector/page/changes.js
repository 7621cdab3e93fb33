// What differs between a truth and an earlier version, material changes first.

import { session, use } from "./data.js";
import { h } from "./dom.js";
import { count, shortTime } from "./format.js";
import { isObject, write } from "./json.js";
import { entryAnchor, fold, notice, pager, quiet, shown, wholeButton } from "./parts.js";
import { go, remembered, route } from "./state.js";
import { labelOf, value } from "./value.js";

const MOST_WORDS = 600;
const MOST_FIELDS = 6;
const MAY_LACK = "No difference is stored. An OpenProse ledger may lack the truth of either version.";
const SHORT = 26;

export function changes(node, key) {
  const [offset, turn] = remembered(`changes ${node.name} ${key} ${route.since}`, 0);
  const found = use("changes", { node: node.name, key, at: route.at, since: route.since, offset });
  return shown(found, (page) => {
    if (!page.to) return quiet("It has no truth yet, so there is nothing to compare.");
    const { true: material, false: immaterial } = Object.groupBy(page.rows, (row) => row.material);
    return [
      page.to > (page.pruned ?? 0) && comparison(page),
      page.pruned && pruning(page),
      material && group(count(page.material, "material change"), "", material),
      immaterial &&
        group(count(page.total - page.material, "immaterial change"), "Stored, and woke nothing.", immaterial),
      !page.total && !page.pruned && quiet(session.pulse.signed ? "Nothing differs." : MAY_LACK),
      page.total > page.size && pager(page, turn),
      wholeButton(found),
    ];
  });
}

function pruning({ pruned, to, total }) {
  const rest =
    to <= pruned
      ? "Its last change was among them, so what that changed cannot be shown."
      : `This compares with how it stood then${total ? "." : ", and nothing has changed since."}`;
  return notice("waiting", `The versions up to #${pruned} were pruned. ${rest}`);
}

/** Changes to fields of one object are shown together, under its path and what a person would call it. */
export function changeList(rows, name) {
  const groups = Map.groupBy(rows, ({ path }) => write(path.slice(0, -1)));
  const together = (same) => {
    const [{ path, material = true, label, about }] = same;
    const heading = [h("strong", label ?? (path.length > 1 ? labelOf(about) : "")), path.slice(0, -1).join(" › ")];
    const kind = material ? "material" : "immaterial";
    return h(
      "li.change",
      { class: kind },
      path.length > 1 && h("div.path", heading),
      same.map((row) => change(row, name)),
    );
  };
  return h("ul.changes", [...groups.values()].map(together));
}

function change({ path, before, after, pruned }, list) {
  const name = `${list} ${write(path)}`;
  const field = h("span.field", path.at(-1) ?? "the truth");
  if ([before, after].every((side) => side !== undefined && write(side).length <= SHORT && !isObject(side))) {
    return h("div.edit.short", field, h("div", h("del", value(before, name)), " → ", h("ins", value(after, name))));
  }
  const sides = [before, after].every((side) => typeof side === "string") ? marked(before, after) : null;
  const side = (kind, sign, held, words) =>
    held !== undefined &&
    h(`div.side.${kind}`, h("span.sign", { title: kind }, sign), h("div", words ?? whole(held, `${name} ${kind}`)));
  const gone = pruned && h("span.field", "What it was before is pruned.");
  return h("div.edit", field, gone, side("before", "−", before, sides?.[0]), side("after", "+", after, sides?.[1]));
}

/** A large object that came or went is folded, so that it does not bury the other changes. */
function whole(held, name) {
  const draw = () => value(held, `${name} value`);
  const size = isObject(held) ? Object.keys(held).length : 0;
  return size > MOST_FIELDS ? fold(name, labelOf(held) || "Show it", draw) : draw();
}

function comparison({ from, to, versions }) {
  const onchange = ({ target }) => /^\d+$/.test(target.value) && go({ since: +target.value });
  const earlier = versions.filter(({ seq }) => seq < to);
  const option = ({ seq, time, key }) =>
    h("option", { value: seq }, [`#${seq}`, route.key ? "" : key, shortTime(time)].filter(Boolean).join(" · "));
  const chosen = earlier.find(({ seq }) => seq <= from)?.seq ?? "";
  const [typing, label] = [document.activeElement?.name === "since", "The entry to compare with"];
  return h(
    "div.comparison",
    h("span", entryAnchor(to), " against"),
    h(
      "select",
      { "aria-label": "An earlier version", onchange, value: chosen },
      earlier.map(option),
      chosen === "" && h("option", { value: "" }, earlier.length ? "an older version" : "nothing"),
    ),
    h(
      "label",
      "or as it stood at #",
      h("input", {
        name: "since",
        type: "number",
        min: 0,
        max: to - 1,
        "aria-label": label,
        onchange,
        ...(typing ? {} : { value: from }),
      }),
    ),
  );
}

function group(title, note, rows) {
  return h(
    "section.part",
    { key: note || "material" },
    h("h3", title, h("span.quiet", note)),
    changeList(rows, "changes"),
  );
}

/** Both texts, with the words marked that the other lacks: those outside their longest common subsequence. */
function marked(before, after) {
  const [a, b] = [before, after].map((text) => text.match(/\s+|[\p{L}\p{N}]+|./gsu) ?? []);
  if (Math.max(a.length, b.length) > MOST_WORDS || Math.min(a.length, b.length) < 5) return null;
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const [old, now] = [[], []];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) (old.push(a[i++]), now.push(b[j++]));
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) old.push(h("del", a[i++]));
    else now.push(h("ins", b[j++]));
  }
  return [h("span.text", old), h("span.text", now)];
}
