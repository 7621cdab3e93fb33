// Where the user is, which the address holds, and what they have opened or typed, which it does not.

const TEXTS = ["view", "node", "key", "facet", "item", "tab", "receipt", "find", "sort", "kind"];
const NUMBERS = ["at", "since", "offset"];
const OF_A_LIST = /^(find|sort|offset|state|kind|is\..*|has\..*)$/s;

let draw = () => {};
let scheduled = false;
const notes = new Map();

export function onRedraw(drawing) {
  draw = drawing;
}

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  document.body.ariaBusy = "true";
  // A hidden tab gets no frames, and its title still has to follow.
  (document.hidden ? setTimeout : requestAnimationFrame)(() => {
    scheduled = false;
    draw();
  });
}

/** For a key that leads to a field, which must be there before the next key. */
export function drawNow() {
  draw();
}

/** A value that outlives a redraw, and the function that sets it. */
export function remembered(name, initial) {
  const set = (value) => {
    notes.set(name, value);
    redraw();
  };
  return [notes.has(name) ? notes.get(name) : initial, set];
}

/** An object that outlives a redraw, and is changed in place while drawing. */
export function kept(name, make) {
  return notes.get(name) ?? notes.set(name, make()).get(name);
}

/** What a person has typed. It outlives a reload too, and goes with the tab. */
export function draft(name, initial = "") {
  const place = `draft ${location.pathname} ${name}`;
  const [value, set] = remembered(place, JSON.parse(stored("sessionStorage", place)) ?? initial);
  return [value, (typed) => (set(typed ?? initial), stored("sessionStorage", place, JSON.stringify(typed ?? null)))];
}

/** The members of the address. `at` is left out to follow the ledger's end. `state` and each `is.FIELD` are lists. */
export const route = {};

export function parameters(members) {
  const pairs = Object.entries(members).flatMap(([name, value]) =>
    Array.isArray(value) ? value.map((one) => [name, one]) : value === undefined ? [] : [[name, value]],
  );
  return new URLSearchParams(pairs);
}

export function link(changes) {
  const given = Object.entries({ ...route, ...changes });
  const told = given.filter(([name, value]) => value !== "" && !(name === "offset" && !value));
  return `#${parameters(Object.fromEntries(told))}`;
}

/** The search, filters, order and page of the open list. */
export function listing() {
  return Object.fromEntries(Object.entries(route).filter(([name]) => OF_A_LIST.test(name)));
}

/** The changes that leave a list behind. */
export function unlisted() {
  return Object.fromEntries([...Object.keys(listing()), "facet", "item"].map((name) => [name, undefined]));
}

/** A node's list stays as it was while its rows are looked at. */
export function nodeLink(node, key, tab) {
  const stays = node === route.node && (route.view ?? "table") === "table" && !route.facet;
  const left = stays ? {} : { ...unlisted(), view: undefined };
  return link({ ...left, item: undefined, receipt: undefined, since: undefined, node, key, tab });
}

export function viewLink(view, more = {}) {
  const sharesItsList = [view, route.view].every((one) => (one ?? "table") === "table");
  // Only a row that is asked for by name is reviewed out of turn.
  const acting = ["review", "try"].includes(view) ? { key: undefined, tab: undefined, at: undefined } : {};
  return link({ ...(sharesItsList ? {} : unlisted()), ...acting, receipt: undefined, view, ...more });
}

export function entryLink(receipt) {
  return link({ ...(route.view === "attention" ? unlisted() : {}), view: undefined, receipt });
}

let unwritten, written;

/** Moves without a step in the browser's history, which limits how often it may be written, as by a timeline. */
export function go(changes) {
  Object.assign(route, changes);
  const write = () => {
    if (location.hash !== written) return; // a link has been followed, and its event is on the way
    try {
      history.replaceState(null, "", link({}));
      written = location.hash;
    } catch {
      unwritten = setTimeout(write, 1000);
    }
  };
  clearTimeout(unwritten);
  if ("at" in changes) unwritten = setTimeout(write, 150);
  else write();
  redraw();
}

/** Moves with a step in the history, and at once. */
export function visit(address) {
  history.pushState(null, "", address);
  read();
}

function read() {
  clearTimeout(unwritten);
  written = location.hash;
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of Object.keys(route)) delete route[name];
  for (const [name, value] of given) {
    if (name === "state" || name.startsWith("is.")) route[name] = given.getAll(name);
    else if (NUMBERS.includes(name) && /^\d{1,15}$/.test(value)) route[name] = +value;
    else if (value && (TEXTS.includes(name) || name.startsWith("has."))) route[name] = value;
  }
  redraw();
}

addEventListener("hashchange", read);
read();

/** Storage that a browser may refuse, as it does to a page in a sandbox. */
export function stored(area, name, value) {
  try {
    if (value !== undefined) window[area].setItem(`reactor-${name}`, value);
    return window[area].getItem(`reactor-${name}`);
  } catch {
    return value ?? null;
  }
}
