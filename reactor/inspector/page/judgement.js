// Who is behind an answer other than its model: a person, or the node's own learning.

import { h } from "./dom.js";
import { dateTime } from "./format.js";
import { member, write } from "./json.js";
import { notice } from "./parts.js";
import { brief } from "./table.js";

export function provenance({ judgement, learned }, ...more) {
  const own = h("strong", "Learned. ");
  return [
    judgement && judged(judgement, more),
    learned &&
      notice("learned", own, "The node gave this answer by itself, from the model’s answers to similar items."),
  ];
}

/** The member at a path of names. */
export function at(value, path) {
  return path.reduce(member, value);
}

function judged({ mark, by, note, values, was, as_of: time }, more) {
  const given = (name) => member(values, name) ?? at(values, name.split("."));
  const change = ([name, before]) =>
    write(before) !== write(given(name) ?? null) &&
    h("p.text", `${name}: `, h("del", brief(before, true)), " → ", h("ins", brief(given(name), true)));
  return notice(
    mark,
    h("strong", mark === "lapsed" ? `The evidence has changed since ${by} judged this` : `${by} ${mark} this`),
    time && h("span.quiet", ` · ${dateTime(time)}`),
    mark === "lapsed" ? h("p.text", `They had ${brief(values)}`) : Object.entries(was ?? {}).map(change),
    note && h("p.text", `“${note}”`),
    more,
  );
}
