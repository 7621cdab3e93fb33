"""A whole ledger summed up, under the names that OpenProse's `reactor-devtools` gives to programs."""

from collections import defaultdict

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.plan import ATOMIC
from reactor.core.records import Unit
from reactor.inspector.graph import states
from reactor.inspector.inspector import Inspector
from reactor.ledger.history import AsOf, History
from reactor.queries.receipts import rollup, tokens
from reactor.queries.status import topology
from reactor.queries.truths import truth


def summary(inspector: Inspector, with_frames: bool) -> Object:
    with inspector.reading() as ledger:
        now = History(ledger).as_of()
        spent, shape, totals = rollup(ledger), topology(now.plan), ledger.totals()
        nodes = {state["node"]: state for state in states(now)["nodes"]}
        for name, node in nodes.items():
            own = [total for total in totals if total.node == name]
            node |= {s: sum(t.receipts for t in own if t.status == s) for s in ("rendered", "skipped", "failed")}
            node |= {"receipts": sum(t.receipts for t in own), "cost": spent["byNode"].get(name)}
        found = {
            "tool": "reactor-devtools",
            "stateDir": str(inspector.path),
            "empty": not spent["receipts"],
            "synthetic": False,
            "topology": shape,
            "nodes": list(nodes.values()),
            "costRollup": spent,
            "frames": _frames(now) if with_frames else [],
        } | {name: spent[name] for name in ("receipts", "dispositions", "bySurpriseCause")}
    proof = inspector.proof(now.head, wait=True)
    verdict = proof.get("result") or {"ok": False, "error": {"seq": None, "node": "", "message": proof["fault"]}}
    return found | {"chainVerify": verdict}


def snapshot(inspector: Inspector) -> Object:
    with inspector.reading() as ledger:
        now = History(ledger).as_of()
        shape = topology(now.plan)
        return {
            "stateDir": str(inspector.path),
            "nodes": [node | {"id": node["node"]} for node in shape["nodes"]],
            "edges": shape["edges"],
            "entryPoints": shape["entry_points"],
            "acyclic": shape["acyclic"],
            "frames": _frames(now),
            "costRollup": rollup(ledger),
            "hasTopology": bool(now.plan.nodes),
            "labels": {},
            "beats": None,
        }


def version_of(inspector: Inspector, name: str, version: str) -> Object:
    """The truth whose whole has this fingerprint, which is a frame's `atomicVersion`."""
    with inspector.reading() as ledger:
        now, unit = History(ledger).as_of(), Unit.parse(name)
        node = now.node(unit.node)
        for receipt in now.versions(node.name, unit.key, -1):
            if receipt.fingerprints.get(ATOMIC) == version:
                return {"node": name, "version": version, "truth": truth(ledger, node, unit.key or None, receipt.seq)}
    raise NotFoundError(f"`{name}` has no version `{version}`. Give the `atomicVersion` of one of its frames.")


def _frames(now: AsOf) -> list[Object]:
    """One for each receipt."""
    edges = defaultdict[str, list[Object]](list)
    for edge in topology(now.plan)["edges"]:
        edges[edge["producer"]].append(edge)
    frames = []
    for index, (receipt, receipt_hash) in enumerate(now.history.receipts()):
        lit = [
            edge for edge in edges[now.history.name_now(receipt.node, receipt.seq)] if edge["facet"] in receipt.moved
        ]
        frames.append(
            {"index": index, "seq": receipt.seq, "node": str(receipt.unit), "status": receipt.status}
            | {"wakeSource": receipt.wake.source, "movedFacets": sorted(receipt.moved), "edgesToLight": lit}
            | {"wokenSubscribers": sorted({edge["subscriber"] for edge in lit}), "cost": tokens(receipt.cost)}
            | {"contentHash": receipt_hash, "atomicVersion": receipt.fingerprints.get(ATOMIC)}
        )
    return frames
