// The form that sends evidence to a gateway: typed, or as files.

import { action, button, faultOf, post, settled, trigger } from "./actions.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { iconButton, notice, quiet } from "./parts.js";
import { draft, remembered } from "./state.js";

const PLACEHOLDER = "One item or a list, as JSON, JSON Lines, CSV or YAML";
const YAML = /^(?:\s*#.*\n|\s*\n)*\s*(?:---|- |[^\s,;:"{[][^\n,;\t:]*:(?:\s|$))/;

export function evidenceForm(node) {
  const doing = action(`send ${node.name}`);
  const [text, type] = draft(`evidence ${node.name}`);
  const [files, setFiles] = remembered(`files ${node.name}`, []);
  const [ticked, tick] = remembered(`snapshot ${node.name}`, false);
  const [how, setHow] = remembered(`reading ${node.name}`, {});
  const snapshot = ticked && files.length < 2;
  // A question about removals is about what was there when it was asked.
  const edit = (change) => (change(), doing.last.asks && doing.tell({}));
  const choose = (chosen) => edit(() => setFiles([...chosen]));

  const send = async (parcels, whole) => {
    const outcomes = [];
    tick(false);
    for (const { file, body, ...query } of parcels) {
      const sent = post(trigger(node.name), { ...query, snapshot: whole }, body);
      outcomes.push({ file, ...(await sent.then((answer) => settled(answer, node.name), refusal)) });
    }
    setFiles(outcomes.filter(({ file, refused }) => file && refused).map(({ file }) => file));
    if (!outcomes.some(({ refused }) => refused)) setHow({});
    const tone = ["failed", "suspended", "ok"].find((worst) => outcomes.some((outcome) => outcome.tone === worst));
    return {
      tone,
      words: outcomes.map(({ file, words }) => h("div.text", file && h("span.quiet", `${file.name}: `), words)),
    };
  };
  const submit = async () => {
    const parcels = await packed(files, text, how);
    if (!snapshot) return send(parcels, false);
    const [{ file, body, ...query }] = parcels;
    const found = await post(`inspector/removals/${encodeURIComponent(node.name)}`, query, body).catch(refusal);
    if (found.refused) return found;
    return found.removed === 0
      ? send(parcels, true)
      : { asks: found, agree: () => doing.run(() => send(parcels, true)) };
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const { evidence } = event.target.elements;
    // With no body, the route would look at the node again instead.
    evidence.setCustomValidity(files.length || text.trim() ? "" : "Write some evidence, or choose a file.");
    if (evidence.reportValidity()) doing.run(submit);
  };
  const ondrop = (event) =>
    event.dataTransfer.files.length > 0 && (event.preventDefault(), choose(event.dataTransfer.files));
  const chosen = (file, index) =>
    h(
      "li",
      h("span.name", file.name),
      iconButton("close", `Leave out ${file.name}`, () => choose(files.toSpliced(index, 1))),
    );
  const setting = (name, label, placeholder) =>
    h(
      "label",
      label,
      h("input", {
        placeholder,
        disabled: !files.length,
        value: how[name] ?? "",
        oninput: ({ target }) => edit(() => setHow({ ...how, [name]: target.value })),
      }),
    );
  return h(
    "form.stack",
    {
      onsubmit,
      novalidate: true,
      ondrop: (event) => void ondrop(event),
      ondragover: (event) => event.preventDefault(),
    },
    h(
      "label",
      "Evidence",
      h("textarea", {
        name: "evidence",
        rows: 8,
        spellcheck: "false",
        placeholder: PLACEHOLDER,
        class: files.length > 0 && "unused",
        value: text,
        oninput: ({ target }) => edit(() => (type(target.value), setFiles([]))),
      }),
    ),
    h(
      "div.picker",
      h(
        "label",
        "Or a file",
        h("input", {
          type: "file",
          multiple: true,
          onchange: ({ target }) => (choose(target.files), (target.value = "")),
        }),
      ),
      files.length
        ? h("ul.chosen", files.map(chosen))
        : quiet("A table, workbook, document or mail. Drop one or several here."),
      h("div.settings", setting("sheet", "Sheet", "The one that fits"), setting("encoding", "Encoding", "UTF-8")),
    ),
    h(
      "label.check",
      h("input", {
        type: "checkbox",
        checked: snapshot,
        disabled: files.length > 1,
        onchange: ({ target }) => edit(() => tick(target.checked)),
      }),
      "These are all the items: remove the others",
    ),
    h(
      "div.buttons",
      h("button.primary", { disabled: doing.blocked || Boolean(doing.last.asks) }, "Send evidence"),
      h(
        "span.quiet",
        doing.busy
          ? "Settling…"
          : files.length > 0 && text.trim() && `Only the ${files[1] ? "files are" : "file is"} sent.`,
      ),
    ),
    doing.last.asks && removals(doing),
    doing.outcome,
  );
}

/** A browser refuses to read a file that has changed since it was chosen. */
async function packed(files, text, how) {
  if (!files.length) return [{ name: "the evidence", body: text, format: YAML.test(text) && "yaml" }];
  const read = async (file) => {
    const body = await file.arrayBuffer().catch(() => null);
    if (!body) throw new Error(`${file.name} has changed since you chose it. Nothing was sent. Choose it again.`);
    if (!new Uint8Array(body).some((byte) => byte > 32)) throw new Error(`${file.name} is empty. Nothing was sent.`);
    return { file, name: file.name, body, ...how };
  };
  return Promise.all(files.map(read));
}

function refusal(error) {
  return { ...faultOf(error), refused: true };
}

function removals({ last: { asks, agree }, tell, blocked }) {
  const { removed, held, keys, sent } = asks;
  const others = removed > keys?.length ? ` and ${number(removed - keys.length)} more` : "";
  return notice(
    "waiting",
    h(
      "strong",
      removed === null
        ? "This takes the place of all that it holds."
        : `This removes ${number(removed)} of its ${count(held, "item")}.`,
    ),
    h(
      "p.text",
      removed !== null && `${keys.join(", ")}${others} would go. `,
      `You are sending ${number(sent)}. Nothing is stored yet.`,
    ),
    h(
      "div.buttons",
      button(removed === null ? "Replace it" : `Remove ${number(removed)} and send`, agree, {
        class: "danger",
        disabled: blocked,
      }),
      button("Cancel", () => tell({})),
    ),
  );
}
