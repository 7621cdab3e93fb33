// Whether the chain verifies, and who signed it.

import { session } from "./data.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { badge, card, entryAnchor, facts, icon, notice, prose, quiet } from "./parts.js";
import { passed, usePass } from "./spend.js";
import { nodeLink, route, viewLink } from "./state.js";
import { some } from "./value.js";

const LAG = 100; // entries that the last pass may lack without the header saying so, lest it flicker

export function seal() {
  const [tone, words] = standing(usePass("proof").data ?? {});
  const props = { href: viewLink("proof"), "data-tone": tone };
  return h("a.seal", props, icon(tone === "failed" || tone === "waiting" ? "warning" : "shield"), words);
}

export function proofPage() {
  const found = usePass("proof");
  return isEmpty(found.data ?? {}) ? quiet("The ledger is empty.") : passed(found, verdict);
}

/** What every view says while the chain is broken. */
export function breach() {
  const { result } = usePass("proof").data ?? {};
  if (result?.ok !== false || isEmpty({ result }) || route.view === "proof") return null;
  const { seq } = result.error;
  const rest = seq > session.pulse.head ? "Only what comes before it is shown." : "What this page shows may be false.";
  const more = h("a", { href: viewLink("proof") }, "See where");
  return notice("failed", h("strong", `The chain is broken${seq ? ` at entry #${seq}` : ""}.`), ` ${rest} `, more);
}

/** A ledger that breaks at its first entry has nothing to show, and is not empty. */
function isEmpty({ result }) {
  return !session.pulse.head && !(session.pulse.fixed && result?.ok === false);
}

function standing({ result, fault, through }) {
  if (isEmpty({ result })) return ["note", "Empty"];
  if (fault) return ["failed", "Not verified"];
  if (result?.ok === false) return ["failed", "Chain broken"];
  if (!session.pulse.signed) return ["waiting", "Unsigned"];
  if (!result) return ["note", "Verifying…"];
  if (session.recorded) return ["ok", "Verified when written"];
  return ["ok", session.pulse.head - through > LAG ? `Verified to #${through}` : "Verified"];
}

function verdict({ ok, error, entries, receipts, head, signers, pruned, nodes, notes = [] }) {
  const chain = ({ node, receipts: total, ok: sound }) =>
    h(
      "li",
      h("a", { href: nodeLink(node) }, node),
      h("span.amount", count(total, "receipt")),
      ok || !sound ? badge(sound ? "ok" : "failed", sound ? "sound" : "broken") : h("span"),
    );
  const sizes = `${count(receipts, "receipt")}${entries === receipts ? "" : ` in ${count(entries, "entry", "entries")}`}`;
  return [
    ok
      ? notice(
          signers.length ? "ok" : "waiting",
          h("h2", signers.length ? "The chain verifies" : "This ledger is unsigned"),
          h(
            "p",
            signers.length
              ? `Every hash, link, signature and stored truth holds, for ${sizes}.`
              : `Its hashes and chains hold, for ${sizes}. But nobody signed it, so anyone could have written or rewritten it.`,
          ),
        )
      : notice(
          "failed",
          h("h2", "The chain is broken"),
          h("p", place(error), prose(error.message), "."),
          h(
            "p",
            error.seq > session.pulse.head
              ? "Nothing from there on can be trusted, so it is not shown."
              : "Nothing that this page shows from there on can be trusted.",
          ),
        ),
    notes.map((note) => quiet(prose(note))),
    pruned &&
      quiet(
        `Entries 1 to ${number(pruned.until)} are pruned, so only their hashes, links and signatures were checked.`,
      ),
    session.recorded &&
      quiet("That was found when this file was written, and a file can be edited. For proof, ask for an export."),
    signers.length > 0 && signedBy(signers, ok ? "Last entry" : "Last sound entry", head),
    card(
      "Receipts by node",
      some(nodes, "chains", (first) => h("ul.chains", first.map(chain))),
    ),
  ];
}

function place({ seq, node }) {
  return seq
    ? ["At entry ", seq > session.pulse.head ? `#${seq}` : entryAnchor(seq), ": "]
    : node && ["In ", h("code", node), ": "];
}

function signedBy(signers, last, head) {
  const keys = signers.map((key) => h("li", h("code.hash", key)));
  return card(
    "Who signed",
    facts([
      ["Signed by", h("ul.bare", keys)],
      [last, head && h("code.hash", head)],
    ]),
    quiet("Anyone can sign with a new key, so compare this one with the key that you expect."),
  );
}
