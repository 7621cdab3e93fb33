// Answers the page's questions from what `--html` put inside it, as the server does from a ledger.

import { unit, unitOf } from "./format.js";
import { isObject, member, write } from "./json.js";
import { tableOf } from "./recorded-table.js";
import { holds, wordsIn } from "./search.js";

const ATOMIC = "@atomic";
const BEHIND = ["failed", "suspended"];
const SIGNALS = ["firing", "blocker", "tension"];
const WAVE_SAMPLE = 100;

export class Recording {
  constructor(recorded) {
    Object.assign(this, recorded);
    this.receipts = Map.groupBy(
      this.entries.filter((entry) => entry.kind === "receipt"),
      (entry) => entry.node,
    );
    this.bySeq = new Map(this.entries.map((entry) => [entry.seq, entry]));
  }

  answer(view, query) {
    const { head, horizon } = this.answers.pulse;
    const at = Math.max(horizon, Math.min(query.at ?? head, head));
    return this.answers[view] ?? this[`${view}Of`]({ ...query, offset: query.offset ?? 0, at });
  }

  shapeOf({ at }) {
    return this.plan(at).shape;
  }

  contractOf({ at, node }) {
    const found = this.plan(at).contracts.find((contract) => contract.name === node);
    if (!found) throw new Error(`The plan had no node \`${node}\` at entry ${at}.`);
    return found;
  }

  statesOf({ at }) {
    const [plan, wave] = [this.plan(at), this.wave(at)];
    const nodes = plan.contracts.map(({ name }) => {
      const units = [...this.latest(name, at).values()].sort((a, b) => a.seq - b.seq);
      const state = this.stateOf(name, at);
      const woken = units.filter((unit) => unit.seq >= wave);
      const facets = new Set(woken.slice(-WAVE_SAMPLE).flatMap((unit) => unit.moved.map(([facet]) => facet)));
      const moved = [...facets].sort((a, b) => (a === ATOMIC) - (b === ATOMIC) || order(a, b));
      return { ...state, last: units.at(-1) ?? null, woken: woken.length, moved };
    });
    return { at, plan: plan.seq, nodes };
  }

  entriesOf({ at, node, key }) {
    const listed = this.entries.filter((e) => e.kind !== "lesson" && !(e.kind === "step" && e.note === "answer"));
    const found = listed.filter((e) => e.seq <= at && (node ?? e.node) === e.node && (key ?? e.key) === e.key);
    return { rows: found.slice(-this.limits.entries).reverse(), more: found.length > this.limits.entries };
  }

  entryOf({ ref }) {
    const named = (entry) => ref.length >= 6 && entry.hash?.startsWith(ref);
    const found = (/^\d+$/.test(ref) && this.bySeq.get(+ref)) || this.entries.find(named);
    if (!found?.hash) throw new Error(`This file does not hold entry \`${ref}\`.`);
    return found;
  }

  frameOf({ offset }) {
    return { seq: this.entries.filter((entry) => entry.kind === "receipt")[offset]?.seq ?? this.answers.pulse.head };
  }

  whyOf({ at, node, key = "" }) {
    const known = at === this.answers.pulse.head && member(this.whys, key ? `${node}[${key}]` : node);
    return known || { hops: [], more: 0, notRendered: [] };
  }

  fileOf({ ref }) {
    if (!this.files[ref]) throw new Error("That file was pruned.");
    return this.files[ref];
  }

  truthOf({ at, node, key = "" }) {
    const [last, held] = [this.latest(node, at).get(key) ?? null, this.truths(node, key, at).get(key)];
    const judged = { judgement: this.judgement(node, key, at), learned: Boolean(held?.version.learned) };
    if (!held) return { last, version: null, ...judged };
    const { version, stored, counted } = held;
    const collections = [...stored.items.keys()].sort(order);
    const { files } = version;
    return { last, version, fields: stored.fields, counted: counted.fields, collections, files, ...judged };
  }

  momentOf({ at }) {
    return { time: this.bySeq.get(at)?.time, plan: this.plan(at).seq };
  }

  /** The file has what a node lacks, and not what each of its instances does. */
  lacksOf({ at, node }) {
    return this.stateOf(node, at);
  }

  evidenceOf({ ref }) {
    return member(this.evidence, ref) ?? { seq: +ref, inputs: [], words: [], details: {}, absent: "unrecorded" };
  }

  itemOf({ at, node, key = "", facet, item }) {
    const held = this.truths(node, key, at).get(key);
    const [value, counted] = [held?.stored, held?.counted].map((truth) => truth?.items.get(facet)?.get(item) ?? null);
    return { value, counted };
  }

  tableOf(query) {
    const { at, node, key = "", facet = "" } = query;
    const truths = this.truths(node, facet ? key : undefined, at);
    const { missing = [] } = this.stateOf(node, at);
    const lacked = missing.map((unit) => unitOf(unit.node).key);
    const partial = (own) => (lacked.some((other) => !own || other === own || !other) ? ["partial"] : []);
    const instance = (last) => ({
      key: last.key,
      fields: truths.has(last.key) ? whole(truths.get(last.key).stored) : {},
      marks: [
        ...(BEHIND.includes(last.status) ? [last.rejected ? "rejected" : last.status] : []),
        ...partial(last.key),
        this.judgement(node, last.key, at)?.mark,
        truths.get(last.key)?.version.learned && "learned",
      ].filter(Boolean),
    });
    const rows = facet
      ? [...(truths.get(key)?.stored.items.get(facet) ?? [])].map(([name, fields]) => ({
          key: name,
          fields,
          marks: partial(key),
        }))
      : [...this.latest(node, at).values()].filter((last) => last.key && last.status !== "retired").map(instance);
    const found = tableOf(rows, member(member(this.plan(at).tables, node), facet), query);
    return { ...found, ...this.page(found.rows, query.offset, this.limits.rows) };
  }

  attentionOf({ kind, find = "", offset }) {
    const found = this.matters.filter(({ id, approval, message, ...said }) => holds(wordsIn(said), find));
    const kinds = Object.entries(Object.groupBy(found, (matter) => matter.kind)).map(([one, all]) => [one, all.length]);
    const listed = found.filter((matter) => (kind ? matter.kind === kind : !SIGNALS.includes(matter.kind)));
    return { ...this.page(listed, offset), kinds: Object.fromEntries(kinds), ended: {} };
  }

  changesOf({ at, node, key, since, offset }) {
    const only = this.contractOf({ at, node }).keyed ? key : "";
    const versions = this.versions(node, only, at).slice(-this.limits.versions).reverse();
    if (!versions.length) return { ...this.page([], 0), versions };
    const [to, { horizon }] = [versions[0].seq, this.answers.pulse];
    const wanted = since < to ? since : (only === undefined ? this.wave(to) || to : to) - 1;
    const pruned = (horizon > 1 || this.answers.pulse.pruned) && wanted < horizon ? horizon : null;
    const from = pruned ?? wanted;
    const sides = [from, Math.max(from, to)].map((seq) => this.truths(node, only, seq));
    const found = [...new Set(sides.flatMap((side) => [...side.keys()]))].sort(order).flatMap((unit) => {
      const values = (form) => sides.map((side) => (side.has(unit) ? whole(side.get(unit)[form]) : {}));
      const item = ([facet, name]) => sides[1].get(unit)?.counted.items.get(facet)?.get(name) ?? null;
      const named = (change) => ({
        ...change,
        path: [unit, ...change.path],
        about: sides[1].get(unit)?.stored.fields ?? null,
      });
      const placed = (change) => ({ ...change, about: item(change.path) });
      return differences([], values("stored"), values("counted")).map(only === undefined ? named : placed);
    });
    const material = found.filter((change) => change.material);
    const rows = [...material, ...found.filter((change) => !change.material)];
    const kept = versions.filter((version) => version.seq >= horizon);
    return { ...this.page(rows, offset), material: material.length, from, to, pruned, versions: kept };
  }

  judgement(node, key, at) {
    return member(this.judgements, unit({ node, key }))?.findLast(([seq]) => seq <= at)?.[1] ?? null;
  }

  stateOf(node, at) {
    return member(this.states, node).findLast(([seq]) => seq <= at)[1];
  }

  plan(at) {
    return this.plans.findLast((plan) => plan.seq <= at) ?? this.plans[0];
  }

  wave(at) {
    return this.waves.find((seq) => seq <= at) ?? 0;
  }

  latest(node, at) {
    return new Map((this.receipts.get(node) ?? []).filter(({ seq }) => seq <= at).map((entry) => [entry.key, entry]));
  }

  versions(node, key, at) {
    const changed = ({ status }) => status === "rendered" || status === "retired";
    return (this.receipts.get(node) ?? []).filter((e) => e.seq <= at && (key ?? e.key) === e.key && changed(e));
  }

  /** Key → the unit's last version, with its truth as it is `stored` and as it is `counted`. */
  truths(node, key, at) {
    const found = new Map();
    for (const version of this.versions(node, key, at)) {
      const old = found.get(version.key);
      if (!version.patch) found.delete(version.key);
      else {
        const counted = patched(old?.counted, version.counted ?? version.patch);
        found.set(version.key, { version, stored: patched(old?.stored, version.patch), counted });
      }
    }
    return found;
  }

  page(rows, wanted, size = this.limits.page) {
    const offset = Math.min(wanted, Math.floor(Math.max(0, rows.length - 1) / size) * size);
    return { total: rows.length, offset, size, rows: rows.slice(offset, offset + size) };
  }
}

function patched(truth, { fields = {}, put = {}, drop = {} }) {
  const items = new Map(Object.keys(put).map((facet) => [facet, truth?.items.get(facet) ?? new Map()]));
  for (const [facet, held] of items) {
    for (const [key, item] of Object.entries(put[facet])) held.set(key, item);
    for (const key of member(drop, facet) ?? []) held.delete(key);
  }
  return { fields, items };
}

function whole({ fields, items }) {
  return { ...fields, ...Object.fromEntries([...items].map(([facet, held]) => [facet, Object.fromEntries(held)])) };
}

function differences(path, stored, counted) {
  const [before, after] = stored;
  if (before === after) return [];
  if (!stored.every(isObject)) {
    const material = write(counted[0]) !== write(counted[1]);
    return write(before) === write(after) ? [] : [{ path, before, after, material }];
  }
  return [...new Set(stored.flatMap(Object.keys))].sort(order).flatMap((name) => {
    const inner = (sides) => sides.map((side) => member(side, name));
    return differences([...path, name], inner(stored), inner(counted));
  });
}

function order(a, b) {
  return a < b ? -1 : +(a > b);
}
