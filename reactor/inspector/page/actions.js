// What a person can make the service do, the name that they sign with, and the outcome that stays on the page.

import { canAct, refresh, request } from "./data.js";
import { h } from "./dom.js";
import { count, unitOf } from "./format.js";
import { notice, prose, unitAnchor } from "./parts.js";
import { go, parameters, remembered, stored, viewLink } from "./state.js";

const REASONS = 3;
const UNKNOWN =
  "The server did not answer, so it is not known whether this was done. The page will show it once it does.";

export function post(path, query = {}, body = undefined) {
  const given = Object.fromEntries(Object.entries(query).filter(([, part]) => part));
  return request(`${path}?${parameters(given)}`, { method: "POST", body });
}

export function trigger(node) {
  return `trigger/${encodeURIComponent(node)}`;
}

export function faultOf(error) {
  return {
    tone: "failed",
    words: prose(error.passing && !error.status ? UNKNOWN : error.message),
    status: error.status,
  };
}

/** `run` does one piece of work at a time, which gives `{tone, words}`. That is the `last` outcome until the next. */
export function action(name) {
  const [last, tell] = remembered(`action ${name}`, {});
  const run = async (work) => {
    if (remembered(`action ${name}`, {})[0].busy) return;
    tell({ busy: true });
    go({ at: undefined });
    tell((await work().catch(faultOf)) ?? {});
    refresh();
  };
  const outcome = h("div.outcome", { key: "outcome", role: "status" }, last.words && notice(last.tone, last.words));
  return { busy: Boolean(last.busy), blocked: Boolean(last.busy) || !canAct(), last, tell, run, outcome };
}

/** What came of a call to the graph. `gateway` is the one that was sent evidence. */
export function settled({ dispositions = [], cost }, gateway) {
  const word = ({ node, disposition, reason = "" }) => {
    if (disposition === "removed") return unitOf(node).node === gateway ? "removed" : "retired";
    return disposition === "suspended" ? "held" : reason.startsWith("rejected by ") ? "rejected" : disposition;
  };
  const { removed, ...rest } = Object.groupBy(dispositions, word);
  const tally = Object.entries(rest).map(([status, all]) => count(all.length, status, status));
  const said = [removed && `${count(removed.length, "item")} removed`, ...tally].filter(Boolean).join(", ");
  const causes = [...Map.groupBy(rest.failed ?? [], ({ reason }) => reason)].slice(0, REASONS);
  const cause = ([reason = "", [first, ...others]]) =>
    h(
      "p.text",
      unitAnchor(unitOf(first.node)),
      others.length > 0 && ` and ${count(others.length, "other")}`,
      ": ",
      prose(reason),
    );
  return {
    tone: rest.failed ? "failed" : rest.held ? "suspended" : "ok",
    words: [
      gateway && h("strong", "Stored. "),
      said ? `${said}; ${cost?.fresh ? count(cost.fresh, "fresh token") : "no tokens"}. ` : "There was nothing to do.",
      causes.map(cause),
      (rest.failed || rest.held) &&
        gateway &&
        h("p", h("a", { href: viewLink("attention") }, "See what needs attention")),
    ],
  };
}

/** Renders a node or an instance again: what is behind, or if `force` though nothing has moved. */
export function renderAgain(doing, node, key, force) {
  return doing.run(async () => settled(await post(trigger(node), { key, force })));
}

export function button(label, onclick, { primary, ...more } = {}) {
  return h("button", { key: label, type: "button", class: primary && "primary", onclick, ...more }, label);
}

export function retryButtons(node, key, state, instances) {
  if (node.kind === "gateway" && state !== "failed") return null;
  const doing = action(`retry ${node.name} ${key}`);
  const [asking, ask] = remembered(`sure ${node.name}`, false);
  const [all, disabled] = [node.keyed && !key, doing.blocked];
  const force = () => (ask(false), renderAgain(doing, node.name, key, true));
  const title = "Renders though nothing moved, which may cost tokens";
  const sure = notice(
    "waiting",
    h("p", `Render all ${count(instances ?? 0, "instance")} again? That may cost tokens.`),
    h(
      "div.buttons",
      button("Render them all", force, { disabled }),
      button("Cancel", () => ask(false)),
    ),
  );
  return h(
    "footer.panel-foot",
    { key: "retry" },
    all && asking ? sure : doing.outcome,
    h(
      "div.buttons",
      button("Render again", all ? () => ask(true) : force, { title, disabled }),
      node.correctable && [
        h("a.button", { href: viewLink("review", { node: node.name, key }) }, all ? "Review" : "Confirm or correct"),
        !key && h("a.button", { href: viewLink("try", { node: node.name }) }, "Try a change"),
      ],
      state === "failed" && button("Retry", () => renderAgain(doing, node.name, key), { primary: true, disabled }),
    ),
  );
}

/** The one name on all of a person's decisions. */
export function nameField() {
  const [name, keep] = remembered("name", stored("localStorage", "name") ?? "");
  const oninput = ({ target }) => (target.setCustomValidity(""), keep(stored("localStorage", "name", target.value)));
  const about = { "aria-label": "Your name", placeholder: "Your name", title: "It is recorded with each decision" };
  return h("input.signer", {
    key: "name",
    id: "name",
    maxlength: 200,
    autocomplete: "name",
    value: name,
    oninput,
    ...about,
  });
}

/** The name to sign with. If there is none, the person is asked for it. */
export function signature() {
  const field = document.getElementById("name");
  field.setCustomValidity(field.value.trim() ? "" : "Give your name first. It is recorded with each decision.");
  return field.reportValidity() ? field.value.trim() : null;
}
