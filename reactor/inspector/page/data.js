// Asking the server, or the recording inside the page. A view says what it needs as it is drawn, and gets the
// last answer to that question until the new one is here.

import { forThePage } from "./format.js";
import { parse } from "./json.js";
import { Recording } from "./recording.js";
import { parameters, redraw, remembered, stored } from "./state.js";

const BEAT = 700;
const HIDDEN_BEAT = 5000;
const PATIENCE = 4000; // for a pulse, which takes a millisecond
const OFFLINE = "The server does not answer.";
const embedded = document.getElementById("recording");
const recording = embedded && new Recording(parse(embedded.textContent));
const slots = new Map();

/** `pulse` is the last word on the ledger's end. `trouble` is why there is none newer. `refused` is a wrong token. */
export const session = { recorded: Boolean(recording), pulse: null, trouble: null, locked: false, refused: null };
session.token = stored("sessionStorage", "token") ?? "";

/** An error has the `status` of the answer, if there was one. One that is `passing` is worth asking again. */
export async function respond(path, options = {}) {
  const { token } = session;
  const headers = { ...options.headers };
  if (token) headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const response = await fetch(path, { ...options, headers }).catch(unanswered);
  const { status } = response;
  if (token === session.token) Object.assign(session, { locked: status === 401, refused: status === 401 && token });
  if (response.ok) return response;
  const text = await response.text().catch(unanswered);
  const message = text.startsWith('{"error"') ? parse(text).error : `The server answered ${status}.`;
  throw Object.assign(new Error(forThePage(message)), { status, passing: status === 401 || status >= 500 });
}

export async function request(path, options) {
  return parse(await (await respond(path, options)).text().catch(unanswered));
}

export async function ask(view, query = {}, options = {}) {
  return recording ? recording.answer(view, query) : request(`inspector/views/${view}?${parameters(query)}`, options);
}

/** Whether a person can act now. */
export function canAct() {
  return Boolean(session.pulse.serving) && !session.trouble;
}

/**
 * Gives `{data, error, query}`, where `query` is the one that `data` answers. An answer is asked for again when the
 * ledger grows, or `every` so many milliseconds. If it is cut short, `askWhole` asks for all of it from then on.
 */
export function use(view, given = {}, { every = 0 } = {}) {
  const name = JSON.stringify([view, given.node, given.key, given.facet, given.item, given.ref]);
  const [whole, setWhole] = remembered(`whole ${name}`);
  const query = { ...given, whole };
  const slot = slots.get(name) ?? slots.set(name, { rested: 0, askWhole: () => setWhole(true) }).get(name);
  const question = JSON.stringify(query);
  const head = query.at === undefined ? session.pulse.head : Math.min(query.at, session.pulse.head);
  const now = performance.now();
  const aged = slot.error?.passing ? now > slot.rested + BEAT : every && now > slot.rested + every;
  slot.used = true;
  slot.behind = slot.question !== question || slot.head !== head;
  if (!slot.asking && (slot.question !== question || ((slot.behind || aged) && now >= slot.rested))) {
    Object.assign(slot, { asking: true, question, head });
    ask(view, query)
      .then((data) => {
        const copying = data.copying !== undefined;
        Object.assign(slot, { copying: data.copying, error: null });
        Object.assign(
          slot,
          copying ? { head: null, first: data.first && { page: data.first, question } } : { data, query },
        );
      })
      .catch((error) => Object.assign(slot, { error, data: error.passing ? slot.data : undefined }))
      .finally(() => {
        // A busy ledger is not asked the same thing more than a third of the time.
        const rest = slot.copying === undefined ? Math.min((performance.now() - now) * 2, 10_000) : 0;
        Object.assign(slot, { asking: false, rested: performance.now() + rest });
        redraw();
        setTimeout(() => slot.behind && redraw(), rest + 1);
      });
  }
  // The answer to an earlier question may stand in for a moment, but not for one that is not coming.
  const stuck = session.trouble || slot.error || slot.copying !== undefined;
  if (stuck && JSON.stringify(slot.query) !== question)
    return {
      copying: slot.copying,
      first: slot.first?.question === question && !slot.error && !session.trouble ? slot.first.page : undefined,
      error: session.trouble ? new Error(`${OFFLINE} This cannot be shown.`) : slot.error,
    };
  return slot;
}

/** An object that lasts for as long as each drawing asks for it. */
export function whileShown(name, make) {
  const slot = slots.get(name) ?? slots.set(name, { held: make() }).get(name);
  slot.used = true;
  return slot.held;
}

/** Draws with `drawing`, and forgets the answers that it did not use. */
export function drawn(drawing) {
  for (const slot of slots.values()) slot.used = false;
  const found = drawing();
  for (const [name, slot] of slots) if (!slot.used) slots.delete(name);
  return found;
}

export function isBusy() {
  return !session.trouble && [...slots.values()].some((slot) => slot.asking || slot.behind);
}

export function refresh() {
  for (const slot of slots.values()) Object.assign(slot, { head: null, rested: 0 });
  return beat();
}

export function signIn(token) {
  session.token = stored("sessionStorage", "token", token);
  session.refused = null;
  return refresh();
}

export async function keepUp() {
  if (!session.locked || session.trouble) await beat();
  if (!recording) setTimeout(keepUp, document.hidden ? HIDDEN_BEAT : BEAT);
}

async function beat() {
  try {
    Object.assign(session, { pulse: await ask("pulse", {}, { signal: AbortSignal.timeout(PATIENCE) }), trouble: null });
  } catch (error) {
    session.trouble = error.status === 401 ? null : error.message;
  }
  redraw();
}

function unanswered() {
  throw Object.assign(new Error(OFFLINE), { passing: true });
}
