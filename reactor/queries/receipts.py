"""Receipts and their costs, in the shapes that `--json`, HTTP and Python give."""

from collections.abc import Iterable

from reactor.core.jsonvalue import Object, decode, encode
from reactor.core.records import FREE, Compiled, Cost, Receipt
from reactor.ledger.history import History
from reactor.ledger.reader import Reader, Total
from reactor.project.config import usd_per_token

_WHERE_SET = ("reason", "approval", "verdicts", "files", "model", "examples", "learning")


def tokens(cost: Cost) -> Object:
    return {"fresh": cost.fresh, "reused": cost.reused}


def describe(receipt: Receipt, receipt_hash: str) -> Object:
    cost = receipt.cost
    return {
        "seq": receipt.seq,
        "node": str(receipt.unit),
        "key": receipt.key or None,
        "status": receipt.status,
        "retired": receipt.retired,
        "as_of": receipt.as_of,
        "wake_source": receipt.wake.source,
        "wake_refs": list(receipt.wake.refs),
        "plan": receipt.plan,
        "contract_fingerprint": receipt.contract,
        "input_fingerprints": receipt.inputs,
        "fingerprints": receipt.fingerprints,
        "moved": receipt.moved,
        "reuses": receipt.reuses or None,
        "cost": tokens(cost)
        | {"provider": cost.provider or "none", "model": cost.model or "none", "calls": cost.calls}
        | {"unmetered": cost.unmetered, "tokens": tokens(cost), "surprise_cause": receipt.wake.source},
        "content_hash": receipt_hash,
        "prev": receipt.prev or None,
    } | {name: decode(encode(value)) for name in _WHERE_SET if (value := getattr(receipt, name))}


def describe_compile(entry: Compiled, entry_hash: str) -> Object:
    cost = tokens(entry.cost) | {"calls": entry.cost.calls, "model": entry.cost.model or "none"}
    return {"seq": entry.seq, "as_of": entry.as_of, "plan": entry.data, "cost": cost, "content_hash": entry_hash}


def described(receipts: Iterable[tuple[Receipt, str]]) -> list[Object]:
    return [describe(*receipt) for receipt in receipts]


def rollup(ledger: Reader, node: str | None = None, key: str | None = None) -> Object:
    """What renders have cost. Compiles are counted apart, under `compile`."""
    totals = [total for total in ledger.totals() if node in (None, total.node)]
    if key is not None:
        totals = [Total(r.node, r.wake.source, r.status, 1, r.cost) for r, _ in History(ledger).receipts(node, key)]
    by_node: dict[str, Cost] = {}
    by_cause: dict[str, Cost] = {}
    dispositions = dict.fromkeys(("rendered", "skipped", "failed", "other"), 0)
    for total in totals:
        by_node[total.node] = by_node.get(total.node, FREE) + total.cost
        by_cause[total.cause] = by_cause.get(total.cause, FREE) + total.cost
        dispositions[total.status if total.status in dispositions else "other"] += total.receipts
    cost = sum(by_node.values(), FREE)
    compiled = sum((entry.cost for entry, _ in ledger.compiles() if node is None), FREE)
    return {
        "total": tokens(cost),
        "calls": cost.calls,
        "unmetered": cost.unmetered,
        "byNode": {name: tokens(spent) | {"calls": spent.calls} for name, spent in by_node.items()},
        "bySurpriseCause": {name: tokens(spent) | {"calls": spent.calls} for name, spent in by_cause.items()},
        "dispositions": dispositions,
        "receipts": sum(dispositions.values()),
        "compile": tokens(compiled) | {"calls": compiled.calls},
    }


def priced(spent: Object, rate: str) -> Object:
    each = usd_per_token(rate)
    dollars = {name: count * each for name, count in spent["total"].items()}
    return spent | {
        "rate": {"usdPerToken": each, "label": f"${each * 1e6:g}/Mtok"},
        "dollars": dollars | {"total": sum(dollars.values())},
    }
