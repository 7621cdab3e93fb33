// The page's frame: its header, which view is shown, the token, and the keyboard.

import { nameField } from "./actions.js";
import { attentionPage, waiting } from "./attention.js";
import { drawn, isBusy, keepUp, session, signIn, use } from "./data.js";
import { h, patch } from "./dom.js";
import { entryPanel } from "./entry.js";
import { feed } from "./feed.js";
import { number } from "./format.js";
import { graph, useShape } from "./graph.js";
import { closeRow, nodePanel } from "./node.js";
import { coded, iconButton, notice, prose, quiet, shown } from "./parts.js";
import { breach, proofPage, seal } from "./proof.js";
import { REVIEW_KEYS, reviewView } from "./review.js";
import { spendPage } from "./spend.js";
import { drawNow, go, link, onRedraw, route, stored, unlisted, viewLink, visit } from "./state.js";
import { tableView } from "./table-view.js";
import { stepRow } from "./table.js";
import { followViewerLink, playOrPause, step, timeline } from "./timeline.js";
import { trialPage } from "./trial.js";

const OF_A_MOMENT = {
  ",": () => step(-1),
  ".": () => step(1),
  p: playOrPause,
  j: () => stepRow(1),
  k: () => stepRow(-1),
};
// A view that `acts` needs a running service. One that follows the timeline has the `keys` of a moment.
const VIEWS = {
  graph: { label: "Graph", draw: () => atTheMoment(workspace), keys: OF_A_MOMENT },
  table: { label: "Table", draw: () => atTheMoment(tables), keys: OF_A_MOMENT },
  review: { label: "Review", draw: reviewView, keys: REVIEW_KEYS, acts: true },
  try: { label: h("span", "Try", h("span.roomy", " a change")), draw: () => paper(trialPage()), acts: true },
  attention: { label: "Attention", draw: () => paper(attentionPage()) },
  spend: { label: "Spend", draw: () => paper(spendPage()) },
  proof: { label: "Proof", draw: () => paper(proofPage()) },
};
const root = document.documentElement;
let [opened, viewed] = ["", route.view];

function page() {
  if (session.locked) return lock();
  if (!session.pulse) return h("main.gate", session.trouble && notice("failed", prose(session.trouble)));
  if (route.at < session.pulse.horizon && !session.pulse.pruned && !session.pulse.shortened)
    go({ at: session.pulse.horizon });
  const due = waiting();
  document.title = `${due ? `(${number(due)}) ` : ""}${session.pulse.name} · Reactor`;
  // Banners stand below the view, where one that comes or goes moves nothing in it.
  const [main, footer] = [drawView()].flat();
  return [header(viewName(), due), main, h("div.banners", { key: "banners", role: "status" }, banners()), footer];
}

/** A view that fails must not leave its last drawing on the page, as if that were how things stand. */
function drawView() {
  try {
    return VIEWS[viewName()].draw();
  } catch (error) {
    reportError(error);
    return h("main.gate", { key: "fault" }, notice("failed", `The inspector cannot draw this view: ${error.message}`));
  }
}

function viewName() {
  return Object.hasOwn(VIEWS, route.view) && isOffered(VIEWS[route.view]) ? route.view : "graph";
}

function isOffered({ acts }) {
  return !acts || session.pulse.serving;
}

function paper(content) {
  return h("main.page", { key: route.view }, h("div", content));
}

/** A moment that is gone is never shown as another. */
function atTheMoment(draw) {
  const { horizon, pruned } = session.pulse;
  if (!(route.at < horizon)) return [draw(), timeline()];
  const gone = h(
    "div.empty",
    h("h2", pruned ? `Entry #${route.at} has been pruned` : `This file does not reach back to entry #${route.at}`),
    quiet(`How things stood before #${horizon} can no longer be shown.`),
    h("a.button", { href: link({ at: horizon }) }, `Go to #${horizon}`),
  );
  return [h("main.gate", { key: "gone" }, gone), timeline()];
}

function tables() {
  const past = route.at !== undefined && use("moment", { at: route.at });
  return past?.error ? h("main.gate", shown({ error: past.error })) : tableView(past?.data?.plan ?? session.pulse.plan);
}

function workspace() {
  const states = use("states", { at: route.at });
  // The last node is the one that the rest of the graph works for.
  const selected = route.node ?? states.data?.nodes.at(-1)?.node;
  const ofTheNode = ({ plan, nodes }) =>
    selected &&
    nodePanel(
      selected,
      plan,
      nodes.find(({ node }) => node === selected),
    );
  return h(
    "main.workspace",
    { key: "workspace" },
    graph(states, useShape(states), route.receipt ? null : selected),
    h("aside.panel", { "aria-label": "Details" }, route.receipt ? entryPanel(route.receipt) : shown(states, ofTheNode)),
    h("section.activity", h("h2", "Activity"), h("div.scroll", feed())),
  );
}

function header(view, due) {
  const { name, reactors = [], serving } = session.pulse;
  const tab = ([id, { label, acts }]) =>
    isOffered({ acts }) &&
    h(
      "a",
      { href: viewLink(id === "graph" ? undefined : id), "aria-current": view === id },
      label,
      id === "attention" && h("span.due", { hidden: !due }, due > 999 ? "999+" : due),
    );
  const onchange = ({ target }) => (location.href = `../${encodeURIComponent(target.value)}/`);
  const [tone, mode] = session.trouble
    ? ["failed", "Offline"]
    : serving
      ? ["ok", "Live"]
      : ["note", session.recorded ? "Recording" : "Read only"];
  return h(
    "header.top",
    { key: "top" },
    h(
      "h1",
      h("i.mark"),
      reactors.length > 1
        ? h(
            "select",
            { "aria-label": "Reactor", onchange, value: name },
            reactors.map((other) => h("option", other)),
          )
        : h("span", name),
    ),
    h("nav.views", { "aria-label": "Views" }, Object.entries(VIEWS).map(tab)),
    h(
      "div.standing",
      seal(),
      h("span.mode", { "data-tone": tone }, mode),
      serving && nameField(),
      iconButton("theme", "Switch between light and dark", switchTheme),
    ),
  );
}

function banners() {
  const { reloadError, waitingFor, signed, head, horizon, shortened } = session.pulse;
  return [
    session.trouble &&
      notice("failed", h("strong", "Offline. "), prose(session.trouble), " This is how things last stood."),
    breach(),
    reloadError &&
      notice(
        "failed",
        h("strong", "The last edit is not taken up, and the plan before it goes on."),
        h("p.text", prose(reloadError)),
      ),
    waitingFor && notice("waiting", "Renders wait for ", coded(waitingFor), "."),
    head > 0 &&
      !signed &&
      notice("waiting", "This ledger is unsigned: nothing shows who wrote it, or that it was not rewritten."),
    shortened && notice("note", `This file holds the entries from #${horizon} on, and how things stood then.`),
  ];
}

function lock() {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim());
  };
  return h(
    "main.gate",
    { key: "lock" },
    h(
      "form.card.stack",
      { onsubmit },
      h("h1", h("i.mark"), "Reactor"),
      h(
        "label",
        "Token",
        h("input", {
          name: "token",
          type: "password",
          required: true,
          autocomplete: "current-password",
          placed: (input) => input.focus(),
        }),
      ),
      h("div.buttons", h("button.primary", "Open")),
      session.trouble
        ? notice("failed", h("strong", "Offline. "), prose(session.trouble), " The token is tried when it does.")
        : session.refused
          ? notice("failed", "That is not this service's token.")
          : quiet(prose("This service needs its `REACTOR_TOKEN`. It is kept until you close this tab.")),
    ),
  );
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = stored("localStorage", "theme", dark ? "light" : "dark");
}

/** Takes the keyboard, and on a phone the screen, to what was just opened. */
function lead() {
  if (route.view !== viewed) scrollTo(0, 0);
  viewed = route.view;
  const now = [route.view === "review" ? route.view : "", route.node, route.key, route.item, route.receipt].join("");
  const heading = document.querySelector(".panel h2");
  if (!heading && route.view === "table") opened = now;
  if (now === opened || !heading || (isBusy() && route.view !== "review")) return;
  opened = now;
  const stacked = matchMedia("(max-width: 860px)").matches;
  const isIn = (places) => document.activeElement?.closest(places);
  if (route.view !== "review" && isIn(".tabs, .timeline, form, input, .rows") && !(stacked && route.view)) return;
  // Out of its field, what a person goes on typing would be taken for keys that choose and confirm.
  if (!isIn("input, textarea")) heading.focus({ preventScroll: true });
  if (route.view === "review") return scrollTo(0, 0);
  if (now) heading.closest(".panel").scrollIntoView({ block: stacked ? "start" : "nearest" });
}

/** One step out: from a row to its list, from a view to the graph, and there to the boxes. */
function stepOut() {
  const row = document.querySelector(".rows a[aria-current]");
  if (document.querySelector(".closer")) (closeRow(), drawNow(), row?.focus());
  else if (route.view) visit(viewLink(undefined));
  else (document.querySelector(".box[aria-current]") ?? document.querySelector(".box"))?.focus();
}

/** With no list in sight it opens the table, so that what is typed next is never taken for other keys. */
function toSearch() {
  const box = () => document.querySelector(".toolbar .search");
  if (!box()?.checkVisibility()) {
    visit(viewLink("table", { ...unlisted(), key: undefined, tab: undefined }));
    drawNow();
  }
  box()?.focus();
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || !session.pulse || session.locked)
    return;
  if (target.matches("textarea, select, input:not([type=range], [type=radio], [type=checkbox])")) {
    // In a search, the first Escape clears it. Elsewhere it leaves the field, and what was typed stays.
    if (key !== "Escape" || (target.type === "search" && target.value)) return;
    if (target.type !== "search") return target.blur();
  }
  if (key === "Escape" && target.closest(".pills")) return target.blur();
  const arrows = target.closest(".rows") ? { ArrowDown: OF_A_MOMENT.j, ArrowUp: OF_A_MOMENT.k } : {};
  const keys = { "/": toSearch, Escape: stepOut, ...arrows, ...VIEWS[viewName()].keys };
  if (!Object.hasOwn(keys, key) || (key === "Enter" && target.closest("a, button, summary"))) return;
  event.preventDefault();
  keys[key](event);
});

// A handler knows what was typed as of the last drawing, so the next event must not come before another.
addEventListener("input", ({ target }) => target.oninput && drawNow());
addEventListener("change", ({ target }) => target.matches("select, [type=radio], [type=checkbox]") && drawNow());

const asOpened = new URLSearchParams(`${location.search.slice(1)}&${location.hash.slice(1)}`);
root.dataset.theme = stored("localStorage", "theme") ?? "";
onRedraw(() => {
  patch(document.getElementById("app"), drawn(page));
  document.body.ariaBusy = String(isBusy() || !(session.pulse || session.trouble || session.locked));
  document.body.classList.toggle("offline", Boolean(session.trouble));
  lead();
});
keepUp().then(() => session.pulse && followViewerLink(asOpened));
