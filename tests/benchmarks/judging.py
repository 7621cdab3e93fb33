"""Scores a contract against people's labels, and then an improved one. docs/measurements.md has the results.

    python tests/benchmarks/judging.py BANKING77.csv.xz FOLDER [--first-only]

BANKING77 is by Casanueva et al. (PolyAI, CC BY 4.0), with the columns `text` and `category`. The embedded model
answers 160 times. FOLDER keeps the two projects, so a second run calls no model.
"""

import argparse
import asyncio
import csv
import json
import lzma
import random
from pathlib import Path

from reactor import reactor

EACH = 4  # messages of an intent in each half
GATEWAY = "---\nname: inbox\nkind: gateway\n---\n\n### Maintains\n\n#### messages\n\n- keyed by `id`\n"
PLAIN = """---
name: intent
---

### Requires

- each `messages` from `inbox` only `text`

### Maintains

- `intent` (one of {intents}): what the bank's customer asks about
"""
# Written after reading the mistakes in the first half, and before the second was seen.
DEFINITIONS = """
The intents mean:

- automatic_top_up: topping up by itself, at a low balance or at set times
- pending_top_up: a top-up is slow, pending, or not showing yet
- top_up_by_bank_transfer_charge: the fee or cost of a bank transfer
- top_up_by_card_charge: only the fee or cost of topping up by card
- top_up_by_cash_or_cheque: paying in cash or a cheque
- top_up_failed: a top-up was declined or did not work
- top_up_limits: the most that can be topped up
- top_up_reverted: a top-up went through, and was then cancelled or disappeared
- topping_up_by_card: how to top up by card, or how friends can
- verify_top_up: verifying a top-up, or its verification code
"""


def halves(file):
    """The intents about topping up, which are easily confused, and two draws of their messages."""
    with lzma.open(file, "rt", encoding="utf-8", newline="") as opened:
        rows = [row | {"id": f"m{number}"} for number, row in enumerate(csv.DictReader(opened))]
    intents = sorted({row["category"] for row in rows if "top_up" in row["category"].replace("topping", "top")})
    drawn = [random.Random(77).sample([row for row in rows if row["category"] == i], 2 * EACH) for i in intents]
    return intents, [[row for some in drawn for row in some[start : start + EACH]] for start in (0, EACH)]


async def score(folder, messages, contract, candidate):
    folder.mkdir(parents=True, exist_ok=True)
    files = {"reactor.yml": "model: {provider: local}\n", "inbox.prose.md": GATEWAY, "intent.prose.md": contract}
    for name, text in files.items():
        (folder / name).write_text(text)
    async with reactor(folder) as r:
        await r.ingest("inbox", [{"id": row["id"], "text": row["text"]} for row in messages])
        await r.correct("intent", [{"key": row["id"], "intent": row["category"]} for row in messages], by="BANKING77")
        found = await r.eval("intent", contract=candidate)
    (folder / "eval.json").write_text(json.dumps(found, indent=1))
    return found


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("messages", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first-only", action="store_true", help="Only list the plain contract's first mistakes.")
    options = parser.parse_args()
    intents, (first, second) = halves(options.messages)
    plain = PLAIN.format(intents=", ".join(intents))
    if options.first_only:
        found, texts = await score(options.folder / "first", first, plain, None), {r["id"]: r["text"] for r in first}
        for row in found["rows"]:
            if row["outcome"] == "wrong":
                print(f"{row['expected']['intent']}, answered {row['after']['intent']}: {texts[row['key']]}")
        print(f"{found['right']} of {found['cases']} right")
        return
    for name, messages in (("first", first), ("second", second)):
        found = await score(options.folder / name, messages, plain, plain + DEFINITIONS)
        print(
            f"{name} {found['cases']}: plain {found['baseline']['right']}, improved {found['right']}; "
            f"{found['mended']} mended, {found['broke']} broke; {found['verdict']}; {found['tokens']:,} tokens",
            flush=True,
        )


if __name__ == "__main__":
    asyncio.run(main())
