// What waits for a person, what has gone wrong, and what the reflexes and the memory have to say.

import { action, retryButton, verdictForm } from "./actions.js";
import { session, use } from "./data.js";
import { h } from "./dom.js";
import { count, dateTime, number, unit, unitOf } from "./format.js";
import { write } from "./json.js";
import { badge, card, entryAnchor, fold, prose, quiet, shown, unitAnchor } from "./parts.js";
import { entryLink } from "./state.js";
import { value } from "./value.js";

/** How many things a person has to act on. */
export function waiting() {
  const { data } = useAttention();
  return data ? Object.values(data).reduce((sum, { total }) => sum + total, 0) : 0;
}

export function attentionPage() {
  return [
    shown(useAttention(), ({ approvals, failures, sources, undelivered }) => [
      listed("Waiting for approval", approvals, approval, "Nothing waits for a decision."),
      listed("Failed or over budget", failures, failure, "No render has failed or is over budget."),
      sources.total > 0 && listed("Failing sources", sources, source),
      undelivered.total > 0 && listed("Undelivered", undelivered, message),
    ]),
    shown(use("signals"), ({ firings, blockers, tensions }) => [
      listed("Latest firings", firings, firing, "No reflex has fired."),
      h(
        "div.columns",
        { key: "memory" },
        listed("Blockers", blockers, blocker, "Nothing is blocked."),
        listed("Tensions", tensions, tension, "The memory holds no tension."),
      ),
    ]),
  ];
}

function useAttention() {
  return use("attention", {}, { every: 3000 });
}

function listed(title, { total, rows }, draw, none) {
  const rest = total > rows.length && quiet(`And ${number(total - rows.length)} more.`);
  return card(title, total ? h("ul.matters", rows.map(draw)) : quiet(none), rest);
}

function matter(key, heading, ...content) {
  return h("li", { key }, h("div.matter-head", heading), content);
}

function stamp(seq, time) {
  return h("span.quiet", entryAnchor(seq), time && ` · ${dateTime(time)}`);
}

function approval(asked) {
  return matter(
    asked.id,
    [badge("suspended", "waits"), unitAnchor(unitOf(asked.node)), stamp(asked.seq, asked.as_of)],
    h("p.text.question", prose(asked.question)),
    Object.keys(asked.details).length > 0 && h("div.truth.inset", value(asked.details, `approval ${asked.id}`)),
    session.pulse.serving ? verdictForm(asked) : quiet(prose(`To decide, run \`reactor approve ${asked.id}\`.`)),
  );
}

function failure(row) {
  const doing = action(`retry ${row.node} ${row.key || undefined}`);
  return matter(
    unit(row),
    [badge(row.status), unitAnchor(row), stamp(row.seq, row.time)],
    h("p.text", prose(row.note)),
    session.pulse.serving && [h("div.buttons", retryButton(row.node, row.key, doing)), doing.outcome],
  );
}

function source({ source: name, node, error }) {
  const heading = [badge("failed"), unitAnchor({ node }), name !== node && h("span.quiet", name)];
  return matter(name, heading, h("p.text", prose(error)));
}

function message({ id, origin, to, state, attempts, error, due }) {
  const { busy, post, outcome } = action(`deliver ${id}`);
  const onclick = () => post("outbox/retry", { id }, undefined, "It was tried again.");
  const tries = `${count(attempts, "try", "tries")}${due ? `, the next at ${dateTime(due)}` : ""}`;
  return matter(
    id,
    [badge(state), `${origin} → ${to}`, h("span.quiet", tries)],
    error && h("p.text", prose(error)),
    session.pulse.serving && [h("div.buttons", h("button", { disabled: busy, onclick }, "Send now")), outcome],
  );
}

function firing({ seq, reflex, fired_at, suppressed, affected_entities = [], change_delta, reasoning_chain = [] }) {
  const hop = ({ kind, entity, edge, property, value: held, source: ref }) => {
    const said = edge ? `${edge.from} —${edge.type}→ ${edge.to}` : [entity, property].filter(Boolean).join(" · ");
    const words = [said, held !== undefined && held !== null && ` = ${write(held)}`];
    return h("li", h("span.quiet", `${kind} `), words, ref && [" ", h("a", { href: entryLink(ref) }, "receipt")]);
  };
  const { entity, property, from, to } = change_delta ?? {};
  const entities = affected_entities.map((affected) => affected.id ?? affected).join(", ");
  return matter(
    `firing ${seq}`,
    [suppressed ? badge("suppressed") : badge("firing", "fired"), unitAnchor({ node: reflex }), stamp(seq, fired_at)],
    h("p.text", entity ? `${entity} · ${property}: ${write(from)} → ${write(to)}` : entities),
    reasoning_chain.length > 0 &&
      fold(`firing ${seq}`, "Its reasoning", () => h("ol.elements", reasoning_chain.map(hop)), { class: "aside" }),
  );
}

function blocker({ node, blocked_state: { reason, days_blocked: days }, transitive_effects: effects }) {
  return matter(
    node.id,
    [node.content, days > 0 && h("span.quiet", count(days, "day"))],
    h("p.text.quiet", prose(reason)),
    effects.length > 0 && h("p.text", `It holds up ${effects.map((effect) => effect.content ?? effect).join(", ")}.`),
  );
}

function tension({ axis, source: one, target: other }) {
  return matter(null, axis ?? "", h("p.text", one.content, h("span.quiet", " against "), other.content));
}
