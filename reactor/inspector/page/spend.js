// Tokens over time, by cause and by node, the budgets, and what was wasted.

import { session, use } from "./data.js";
import { h } from "./dom.js";
import { CAUSES, brief, count, dateTime, number, percent } from "./format.js";
import { card, notice, prose, quiet, shown } from "./parts.js";
import { nodeLink } from "./state.js";
import { some } from "./value.js";

const SHOWN = 20;
const SPANS = [
  [86400, "day"],
  [3600, "hour"],
  [60, "minute"],
  [1, "second"],
];

export function spendPage() {
  const [spend, series, waste] = [use("spend", {}, { every: 10_000 }), use("series"), usePass("waste")];
  return shown(spend, (spent) => [
    h("div.figures", figures(spent)),
    shown(series, chart),
    h(
      "div.columns",
      card(
        "By cause",
        shares(spent.bySurpriseCause, (cause) => CAUSES[cause] ?? `in ${cause}s`, true),
      ),
      card(
        "By node",
        shares(spent.byNode, (node) => h("a", { href: nodeLink(node) }, node)),
      ),
    ),
    spent.learning.length > 0 && card("Learning", h("ul.waste", spent.learning.map(learning))),
    card("Budgets", budgets(spent)),
    card("Waste", passed(waste, wasted)),
  ]);
}

/** An answer that the server works out aside, and that is asked for until it has caught up. */
export function usePass(view) {
  const slot = use(view);
  return slot.data?.behind ? use(view, {}, { every: 500 }) : slot;
}

export function passed(slot, draw) {
  return shown(slot, ({ result, fault, note, through }) => {
    if (fault) return notice("failed", prose(fault));
    if (!result) return quiet(prose(note ?? "Reading the whole ledger…"));
    return [draw(result), through < session.pulse.head && quiet(`This covers the entries up to #${through}.`)];
  });
}

function figures({ total, calls, dispositions, compile, usdPerToken }) {
  const figure = (amount, words) => h("div.figure", h("strong", amount), h("span", words));
  const dollars = (total.fresh + total.reused) * usdPerToken;
  return [
    figure(number(total.fresh), "fresh tokens"),
    figure(number(total.reused), "reused tokens"),
    usdPerToken > 0 && figure(`$${dollars.toFixed(dollars < 0.1 ? 4 : 2)}`, "at the budget’s rate"),
    calls > 0 && figure(number(calls), calls === 1 ? "model call" : "model calls"),
    figure(number(dispositions.rendered), `rendered, ${number(dispositions.skipped)} skipped`),
    figure(number(compile.fresh + compile.reused), "tokens to compile"),
  ];
}

function chart({ overTime, along }) {
  const { width, bars } = overTime ?? along;
  const sum = (sums) => Object.keys(CAUSES).reduce((total, cause) => total + (sums[cause] ?? 0), 0);
  const most = Math.max(0, ...bars.map(([, sums]) => sum(sums)));
  const title = overTime ? "Over time" : "Along the ledger";
  if (!most) return card(title, quiet("No tokens were spent on renders."));
  const [first, last] = [bars[0][0], bars.at(-1)[0]];
  const slots = Math.max(24, last - first + 1);
  const start = (index) => (overTime ? dateTime(index * width * 1000) : `#${index * width + 1}`);
  const [size, span] = overTime ? SPANS.find(([seconds]) => width >= seconds) : [1, "entry"];
  const bar = ([index, sums]) =>
    h(
      "div.bar",
      {
        style: `left:${((index - first) / slots) * 100}%;width:${100 / slots}%`,
        title: `${start(index)}: ${count(sum(sums), "token")}`,
      },
      Object.keys(CAUSES).map(
        (cause) => sums[cause] && h("i", { "data-cause": cause, style: `height:${(sums[cause] / most) * 100}%` }),
      ),
    );
  const each = width === size ? span : count(width / size, span, overTime ? `${span}s` : "entries");
  return card(
    title,
    h(
      "div.legend",
      h("span.quiet", `Tokens in each ${each}`),
      Object.entries(CAUSES).map(([cause, words]) => h("span", h("i", { "data-cause": cause }), words)),
    ),
    h(
      "div.chart",
      { role: "img", "aria-label": `At most ${count(most, "token")} in one ${each}` },
      h("span.scale", brief(most)),
      h("div.bars", bars.map(bar)),
    ),
    h("div.axis", h("span", start(first)), h("span", start(first + slots - (overTime ? 0 : 1)))),
  );
}

function shares(byName, label, coloured) {
  const all = Object.entries(byName)
    .map(([name, cost]) => [name, cost.fresh + cost.reused])
    .sort((a, b) => b[1] - a[1]);
  const row = ([name, tokens]) =>
    h(
      "li",
      h("span.name", label(name)),
      meter(tokens / (all[0][1] || 1), coloured ? name : "input"),
      h("span.amount", number(tokens)),
    );
  if (!all.length) return quiet("Nothing has rendered yet.");
  return some(all, `shares ${coloured}`, (first) => h("ul.shares", first.map(row)), SHOWN);
}

function meter(share, cause) {
  return h("span.meter", h("i", { "data-cause": cause, style: `width:${Math.min(1, share) * 100}%` }));
}

function learning({ node, answers, learned, audited, agreement, interval: [low, high], target }) {
  const range = `likely ${percent(low)} to ${percent(high)}, by ${count(audited, "audit")}`;
  return h(
    "li",
    h("a", { href: nodeLink(node) }, node),
    h("span", `${number(learned)} of ${count(answers, "call")} saved`),
    h(
      "span.quiet",
      `${percent(agreement)} of its answers agree with the model (${range}). Its target is ${+(target * 100).toFixed(2)}%.`,
    ),
  );
}

function budgets({ budgets: all }) {
  if (!all) return quiet("Budgets are set in a project, and this is a ledger alone.");
  if (!all.length) return quiet(prose("None is set. `budget` in `reactor.yml` sets one."));
  const row = ({ node, perDay, perRender, today }) =>
    h(
      "li",
      h("span.name", node ? h("a", { href: nodeLink(node) }, node) : "The project"),
      perDay === null ? h("span") : meter(perDay ? today / perDay : 1, today >= perDay * 0.9 ? "self" : "input"),
      h(
        "span.amount",
        [
          perDay !== null && `${number(today)} of ${number(perDay)} today`,
          perRender !== null && `${number(perRender)} a render`,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    );
  return [h("ul.shares", all.map(row)), quiet("In tokens. A day starts at 00:00 UTC.")];
}

function wasted({ renders, wasted: lost, fields }) {
  const row = (found) =>
    h(
      "li",
      h("strong", [found.node, found.facet, found.field].filter(Boolean).join(".")),
      h("span", `${count(found.renders, "render")}, ${count(found.tokens, "token")}`),
      h(
        "span.quiet",
        found.line
          ? ["To stop it, add ", h("code", found.line), ` under ${found.facet ?? "Maintains"}.`]
          : `Keep it: ${found.keep}.`,
      ),
    );
  return [
    h("p", `${number(lost.renders)} of ${count(renders, "render")} moved nothing, for ${count(lost.tokens, "token")}.`),
    some(fields, "waste", (first) => h("ul.waste", first.map(row)), SHOWN),
  ];
}
