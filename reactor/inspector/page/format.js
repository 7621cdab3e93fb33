// Numbers, times and names, as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

export const CAUSES = { input: "an input moved", external: "from outside", self: "by itself" };

export function number(amount) {
  return amount.toLocaleString("en");
}

export function brief(amount) {
  return amount < 10_000 ? number(amount) : compact.format(amount);
}

export function count(amount, noun, plural = `${noun}s`) {
  return `${number(amount)} ${amount === 1 ? noun : plural}`;
}

export function day(time) {
  return calendar.format(new Date(time));
}

export function timeOfDay(time) {
  return clock.format(new Date(time));
}

export function dateTime(time) {
  return time ? `${day(time)}, ${timeOfDay(time)}` : "";
}

/** The time if it is today's, and else the day. Some ledgers record neither. */
export function shortTime(time) {
  return time ? (day(time) === day(Date.now()) ? timeOfDay(time) : day(time)) : "";
}

export function unit({ node, key }) {
  return key ? `${node}[${key}]` : node;
}

/** `node[key]` as its parts. */
export function unitOf(name) {
  const [, node, key] = name.match(/^(.*?)(?:\[(.*)\])?$/s);
  return { node, key };
}

/** What a receipt moved. */
export function movement({ status, moved }) {
  if (status !== "rendered") return "";
  const facets = moved.filter(([facet]) => !facet.startsWith("@"));
  const named = facets.map(([facet, total, keys]) =>
    total ? `${facet} (${total > 2 ? count(total, "item") : keys.join(", ")})` : facet,
  );
  return named.length ? `moved ${named.join(", ")}` : moved.length ? "moved" : "moved nothing";
}

/** Never 0% or 100% for a share that is neither. */
export function percent(share) {
  return `${share > 0 && share < 1 ? Math.min(Math.max(Math.round(share * 100), 1), 99) : share * 100}%`;
}

export function price({ calls, tokens, usd }, roughly = "") {
  const dollars = usd ? ` or $${usd.toFixed(usd < 0.1 ? 4 : 2)}` : "";
  return calls ? `${count(calls, "call")}, ${roughly}${count(tokens, "token")}${dollars}` : "no model calls";
}

/** The runtime's messages are written for a terminal too. Their advice on which command to run is left out. */
export function forThePage(message) {
  const asides = / \(`--[a-z]+` for \w+\)|; `reactor [^`]+`[^()]*(?=\))/g;
  const sentences = message.replace(asides, "").split(/(?<=[.?]) (?=[A-Z`])/);
  return sentences.filter((sentence, index) => !index || !/`(reactor|GET|POST) /.test(sentence)).join(" ");
}
