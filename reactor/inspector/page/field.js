// The control with which a field is corrected, chosen by its schema. What a control holds is always text.

import { h } from "./dom.js";
import { parse, write } from "./json.js";
import { keyHint } from "./parts.js";
import { brief } from "./table.js";

const MOST_PILLS = 9;
const DAY = /^(\d{4}-\d\d-\d\d)?$/;
const NUMBER = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i;

// Each kind `shows` a value as text, `reads` it back or throws why it cannot, and `draws` its control.
const KINDS = {
  choice: { shows: (value) => write(value), reads: parse, draws: choice },
  choices: { shows: (value) => write(value ?? []), reads: parse, draws: choices },
  number: { shows: (value) => String(value ?? ""), reads: numberIn, draws: line({ inputmode: "decimal" }) },
  date: { shows: (value) => value ?? "", reads: (text) => text || null, draws: line({ type: "date" }) },
  text: {
    shows: (value) => value ?? "",
    reads: (text, { required }) => text || (required ? "" : null),
    draws: paragraphs,
  },
  lines: {
    shows: (value) => (value ?? []).join("\n"),
    reads: (text) => text.split("\n").filter((one) => one.trim()),
    draws: area({ class: "many", placeholder: "One on each line" }),
  },
  json: {
    shows: (value) => (value === null ? "" : write(value, 2)),
    reads: jsonIn,
    draws: area({ class: "many code" }),
  },
};

/** `field` is `{path, schema, required, value}`. With nothing `typed`, the control shows the field's value. */
export function control(field, typed, type, hinted) {
  const [kind, name] = [kindOf(field), field.path.join(".")];
  const changed = isChanged(field, typed);
  return h(
    "div.control",
    { key: name, class: changed && "changed" },
    h("div.control-head", h("span", name), changed && h("span.quiet", "was ", h("del", brief(field.value, true)))),
    kind.draws({ field, name, text: typed ?? kind.shows(field.value), type, hinted }),
  );
}

/** Throws if what was typed is no value for the field. */
export function valueOf(field, typed) {
  const kind = kindOf(field);
  try {
    return typed === undefined || typed === kind.shows(field.value) ? field.value : kind.reads(typed, field);
  } catch (error) {
    throw new Error(`\`${field.path.join(".")}\` ${error.message}`);
  }
}

export function textOf(field, value) {
  return kindOf(field).shows(value);
}

export function isChanged(field, typed) {
  try {
    return write(valueOf(field, typed)) !== write(field.value);
  } catch {
    return true;
  }
}

/** The choices of a field that has few enough for a key each. */
export function pillsOf(field) {
  const all = choicesOf(field);
  return all?.length <= MOST_PILLS ? all : null;
}

function typeOf({ schema, value }) {
  const held = Array.isArray(value) ? "array" : value === null ? "string" : typeof value;
  return [schema.type ?? (schema.$ref || schema.anyOf ? "object" : held)].flat().find((type) => type !== "null");
}

function choicesOf(field) {
  const listed = field.schema.enum ?? (typeOf(field) === "boolean" ? [true, false] : null);
  const optional = field.schema.type && (!field.required || field.schema.type.includes("null"));
  return listed && [...new Set([...listed, ...(optional ? [null] : [])])];
}

function kindOf(field) {
  const [type, { format, items }] = [typeOf(field), field.schema];
  if (choicesOf(field)) return KINDS.choice;
  if (["number", "integer", "bigint"].includes(type)) return KINDS.number;
  if (type === "string") return format === "date" && DAY.test(field.value ?? "") ? KINDS.date : KINDS.text;
  if (type === "array" && items?.enum) return KINDS.choices;
  const isLines = items?.type === "string" && (field.value ?? []).every((one) => one.trim() && !/[\r\n]/.test(one));
  return type === "array" && isLines ? KINDS.lines : KINDS.json;
}

function numberIn(typed) {
  const text = typed.trim().replace(/^(-?)0+(?=\d)/, "$1");
  if (text && !NUMBER.test(text)) throw new Error("must be a number such as 1250.5, with no separators or units.");
  return text ? parse(text) : null;
}

function jsonIn(text) {
  try {
    return text.trim() ? parse(text) : null;
  } catch (error) {
    throw new Error(`must be JSON. ${error.message}.`);
  }
}

function line(more) {
  return ({ name, text, type }) =>
    h("input", { "aria-label": name, value: text, oninput: ({ target }) => type(target.value), ...more });
}

function area(more) {
  return ({ name, text, type }) =>
    h("textarea", { "aria-label": name, rows: 2, value: text, oninput: ({ target }) => type(target.value), ...more });
}

/** In a text that runs to several lines, Enter starts another, and decides nothing. */
function paragraphs(drawn) {
  const isLong = drawn.text.includes("\n") || /\n|.{80}/.test(drawn.field.value ?? "");
  return area({ class: isLong && "many" })(drawn);
}

function choice({ field, name, text, type, hinted }) {
  const all = choicesOf(field);
  if (!pillsOf(field))
    return h(
      "select",
      { "aria-label": name, value: text, onchange: ({ target }) => type(target.value) },
      !all.some((one) => write(one) === text) && h("option", { value: text }, "Choose one"),
      all.map((one) => h("option", { value: write(one) }, brief(one, true))),
    );
  const pill = (one, index) =>
    h(
      "label.pill",
      h("input", { type: "radio", name, checked: write(one) === text, onchange: () => type(write(one)) }),
      hinted && keyHint(index + 1),
      brief(one, true),
    );
  return h("div.pills", { role: "radiogroup", "aria-label": name }, all.map(pill));
}

function choices({ field, name, text, type }) {
  const chosen = parse(text);
  const toggle = (one) => type(write(chosen.includes(one) ? chosen.filter((c) => c !== one) : [...chosen, one]));
  const pill = (one) =>
    h(
      "label.pill",
      h("input", { type: "checkbox", checked: chosen.includes(one), onchange: () => toggle(one) }),
      brief(one, true),
    );
  return h("div.pills", { role: "group", "aria-label": name }, field.schema.items.enum.map(pill));
}
