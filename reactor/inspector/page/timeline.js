// The bar that plays and scrubs the ledger. The graph and the panel follow `route.at`.

import { ask, isBusy, session, use } from "./data.js";
import { h } from "./dom.js";
import { day, number, timeOfDay } from "./format.js";
import { iconButton } from "./parts.js";
import { go, redraw, route } from "./state.js";

const SPEEDS = [1, 4, 20, 200];
const ENTRY = 600; // milliseconds, at a speed of 1
const FRAME = 150;
const player = { timer: null, speed: 1 };

export function timeline() {
  const { head, horizon } = session.pulse;
  const at = Math.min(route.at ?? head, head);
  const series = use("series").data;
  const oninput = ({ target }) => (pause(), seek(+target.value));
  const onchange = ({ target }) => (player.speed = +target.value);
  const time = at > 0 && use("moment", { at }).data?.time;
  const speeds = [...new Set([...SPEEDS, player.speed])].map((speed) => h("option", { value: speed }, `${speed}×`));
  return h(
    "footer.timeline",
    { key: "timeline" },
    h(
      "div.transport",
      iconButton("back", "Step back", () => step(-1), { disabled: at <= horizon }),
      iconButton(player.timer ? "pause" : "play", player.timer ? "Pause" : "Play", playOrPause, {
        class: "play",
        disabled: head <= horizon,
      }),
      iconButton("on", "Step forward", () => step(1), { disabled: at >= head }),
      h("select", { "aria-label": "Speed", onchange, value: player.speed }, speeds),
    ),
    h(
      "div.track",
      series && bars(series.along, horizon, head, at),
      h("input", {
        key: "scrub",
        type: "range",
        min: horizon,
        max: head,
        value: at,
        oninput,
        "aria-label": "Timeline",
        "aria-valuetext": `Entry ${at} of ${head}`,
      }),
    ),
    h(
      "div.position",
      h("strong", `#${number(at)}`, h("span.quiet", ` of ${number(head)}`)),
      h("span.quiet", time && [h("span.day", `${day(time)}, `), timeOfDay(time)]),
    ),
    h(
      "button.latest",
      {
        type: "button",
        class: route.at !== undefined && "primary",
        disabled: route.at === undefined,
        onclick: () => (pause(), seek(head)),
      },
      "Latest",
    ),
  );
}

export function step(by) {
  pause();
  seek(Math.min(route.at ?? Infinity, session.pulse.head) + by);
}

export function playOrPause() {
  (player.timer ? pause : play)();
}

/** Links made for OpenProse's viewer: `#frame=N`, `autoplay` and `speed`. */
export async function followViewerLink(given) {
  player.speed = +given.get("speed") > 0 ? +given.get("speed") : 1;
  if (/^\d{1,15}$/.test(given.get("frame"))) seek((await ask("frame", { offset: +given.get("frame") })).seq);
  if (given.has("autoplay") && !["0", "false"].includes(given.get("autoplay"))) play();
}

function seek(at) {
  const { head, horizon } = session.pulse;
  go({ at: at >= head ? undefined : Math.max(at, horizon) });
}

function play() {
  if (route.at === undefined) seek(0);
  const advance = () => {
    if (route.at === undefined || session.trouble || (route.view ?? "table") !== "table") return pause();
    const wait = Math.max(FRAME, ENTRY / player.speed);
    if (!isBusy()) seek(route.at + Math.round((wait * player.speed) / ENTRY));
    player.timer = setTimeout(advance, wait);
  };
  player.timer = setTimeout(advance, ENTRY);
  redraw();
}

function pause() {
  clearTimeout(player.timer);
  player.timer = null;
  redraw();
}

/** A bar is as high as its tokens, or in a ledger that spent none, as its receipts. */
function bars({ width, bars: all }, horizon, head, at) {
  const tokens = (sums) => (sums.input ?? 0) + (sums.external ?? 0) + (sums.self ?? 0);
  const size = all.some(([, sums]) => tokens(sums)) ? tokens : (sums) => sums.receipts / 2;
  const most = Math.max(size === tokens ? 1 : width, ...all.map(([, sums]) => size(sums)));
  const span = Math.max(1, head - horizon);
  const bar = ([index, sums]) => {
    const [first, height] = [index * width + 1, Math.max(sums.failed ? 10 : 2, (size(sums) / most) * 30)];
    const thick = Math.min((width / span) * 72, 1);
    const middle = ((Math.min(head, first + (width - 1) / 2) - horizon) / span) * 100;
    const kind = sums.failed ? "failed" : first <= at ? "past" : "";
    return middle >= 0 && h("rect", { x: middle - thick / 2, width: thick, y: 30 - height, height, class: kind });
  };
  return h("svg", { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": true }, all.map(bar));
}
