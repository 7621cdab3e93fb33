// A table's search, filters, counts and order for a recording, which has no database. The rules are those of a sheet.

import { member, write } from "./json.js";
import { holds, wordsIn } from "./search.js";

const COMPARISON = /^(?:([<>]=?|=)\s*(\S.*)|(\S+?)\s*\.\.\s*(\S+))$/s;
const NUMBER = /^[-+]?(?:(\d{1,19})|\d*\.\d+(?:e[-+]?\d{1,2})?)$/i;
const SORTED_BY = 64;

export function tableOf(rows, { declared, choices: closed, keyedBy }, query) {
  const valueOf = (row, field) => member(row.fields, field) ?? null;
  const seen = new Set(rows.flatMap((row) => Object.keys(row.fields).filter((field) => valueOf(row, field) !== null)));
  const columns = [...declared, ...[...seen].filter((f) => !declared.includes(f) && f !== keyedBy).sort(order)];
  const isFlag = (field) => typeof rows.map((row) => valueOf(row, field)).find((held) => held !== null) === "boolean";
  const choices = new Map(
    columns.map((f) => [f, member(closed, f) ?? (isFlag(f) ? [true, false] : null)]).filter(([, listed]) => listed),
  );
  const placeOf = (row, field) => choices.get(field).findIndex((one) => write(one) === write(valueOf(row, field)));
  const choiceOf = (row, field) => (placeOf(row, field) < 0 ? "" : label(valueOf(row, field)));
  const rankOf = (row, f) => (!choices.has(f) ? rank(valueOf(row, f)) : placeOf(row, f) < 0 ? null : placeOf(row, f));

  const found = rows.filter(
    (row) =>
      holds(`${row.key.toLowerCase()}\n${wordsIn(row.fields)}`, query.find) &&
      columns.every((field) => passes(valueOf(row, field), field, (query[`has.${field}`] ?? "").trim())),
  );
  const isMarked = (row) => !query.state?.length || row.marks.some((mark) => query.state.includes(mark));
  const isChosen = (row, but) =>
    [...choices.keys()].every(
      (f) => f === but || !query[`is.${f}`]?.length || query[`is.${f}`].includes(choiceOf(row, f)),
    );
  const counted = [...choices].map(([field, listed]) => {
    const labels = [...listed.map(label), ...(found.some((row) => placeOf(row, field) < 0) ? [""] : [])];
    const left = found.filter((row) => isMarked(row) && isChosen(row, field));
    return [field, labels.map((one) => [one, left.filter((row) => choiceOf(row, field) === one).length])];
  });
  const marks = {};
  for (const row of found) for (const mark of row.marks) marks[mark] = (marks[mark] ?? 0) + isChosen(row);

  const [direction, by] = query.sort?.startsWith("-") ? [-1, query.sort.slice(1)] : [1, query.sort];
  const compare = (a, b) => {
    const [x, y] = columns.includes(by) ? [rankOf(a, by), rankOf(b, by)] : [0, 0];
    return (
      (x === null) - (y === null) ||
      direction * (order(x, y) || order(natural(a.key), natural(b.key)) || order(a.key, b.key))
    );
  };
  const shown = ({ key, marks: own, fields }) => ({
    key,
    marks: own,
    fields: Object.fromEntries(Object.entries(fields).filter(([field]) => columns.includes(field))),
  });
  const listed = found.filter((row) => isMarked(row) && isChosen(row)).sort(compare);
  return { all: rows.length, columns, choices: counted, marks, rows: listed.map(shown) };
}

function passes(value, field, said) {
  const [, sign, bound, least, most] = said.match(COMPARISON) ?? [];
  if (!sign && !least) return holds(wordsIn(value, field), said);
  if (sign === "=" && numberIn(bound) === null) return wordsIn(value, field) === bound.toLowerCase();
  const meets = (wanted, limit) => {
    let [own, other] = [rank(value), numberIn(limit)];
    if (typeof own === "string") {
      const isYear = wanted !== "=" && /^[1-9]\d{3}$/.test(limit) && /^04....-/.test(own);
      [own, other] = [own.slice(0, natural(limit).length), other === null || isYear ? natural(limit) : null];
    }
    return own !== null && other !== null && wanted.includes("<=>"[order(own, other) + 1]);
  };
  return sign ? meets(sign, bound) : meets(">=", least) && meets("<=", most);
}

function label(choice) {
  return typeof choice === "string" ? choice : write(choice);
}

function rank(value) {
  return numberIn(value) ?? (natural(wordsIn(value).slice(0, SORTED_BY)) || null);
}

function numberIn(value) {
  if (typeof value !== "string") return ["number", "bigint", "boolean"].includes(typeof value) ? value : null;
  const [text, digits] = value.match(NUMBER) ?? [];
  return !text ? null : !digits ? Number(text) : BigInt(digits) < 2n ** 63n ? BigInt(text) : null;
}

function natural(text) {
  const counted = (digits) => `${String(digits.length).padStart(2, "0")}${digits}`;
  return text.toLowerCase().replace(/\d+/g, (digits) => counted(digits.replace(/^0+/, "")));
}

/** Numbers stand before text. */
function order(a, b) {
  return (typeof a === "string") - (typeof b === "string") || (a < b ? -1 : +(a > b));
}
