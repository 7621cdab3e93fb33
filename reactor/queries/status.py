"""The plan and where each node stands, in the shapes that `--json` and HTTP give."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from reactor.core.jsonvalue import Object, decode
from reactor.core.plan import Need, Node, Plan
from reactor.core.records import Unit
from reactor.dataflow.partial import UNFINISHED
from reactor.ledger.edits import asked_edit
from reactor.ledger.history import History
from reactor.ledger.lock import holder_of
from reactor.ledger.reader import Reader
from reactor.project.project import Project
from reactor.queries import corrections
from reactor.queries.approvals import held_removals
from reactor.queries.origins import origins
from reactor.queries.receipts import describe, rollup, tokens
from reactor.queries.truths import gaps_in, recorded_plan
from reactor.sources.poll import FAULT, PASSED_OVER, REFUSED, cursor_name

_SHOWN_FAILURES, _LISTED = 20, 1000


def wake_source(node: Node) -> str:
    return "external" if node.gateway else "input" if node.needs else "self"


def edge(node: Node, need: Need) -> Object:
    selectors = {name: value for name in ("key", "each") if (value := getattr(need, name))} | need.clauses
    return {"subscriber": node.name, "producer": need.node, "facet": need.facet} | selectors


def outline(node: Node) -> Object:
    return {
        "node": node.name,
        "name": node.name,
        "kind": "gateway" if node.gateway else "reflex" if node.body.kind == "reflex" else "responsibility",
        "body": node.body.kind,
        "keyed": node.keyed,
        "wake_source": wake_source(node),
        "contract_fingerprint": node.fingerprint,
        "maintains": node.facets,
    }


def topology(plan: Plan) -> Object:
    edges = [edge(node, need) for node in plan.nodes for need in node.needs]
    return {
        "nodes": [outline(node) for node in plan.nodes],
        "edges": sorted(edges, key=lambda e: (e["subscriber"], e["producer"], e["facet"])),
        "entry_points": [node.name for node in plan.nodes if node.gateway],
        "acyclic": True,
    }


def mermaid(plan: Plan) -> str:
    def label(text: str) -> str:
        return '"' + re.sub(r"[^\w .:-]", lambda sign: f"#{ord(sign[0])};", text) + '"'

    ids = {node.name: f"n{number}" for number, node in enumerate(plan.nodes)}
    lines = ["flowchart LR"]
    for node in plan.nodes:
        left, right = ("([", "])") if node.gateway else ("[[", "]]") if node.keyed else ("[", "]")
        lines.append(f"  {ids[node.name]}{left}{label(node.name)}{right}")
    for node in plan.nodes:
        for need in node.needs:
            words = " ".join(filter(None, ["each" * need.each, need.name.removeprefix(need.node).lstrip(".")]))
            lines.append(f"  {ids[need.node]} -->{f'|{label(words)}|' if words else ''} {ids[node.name]}")
    return "\n".join(lines)


def decisions(node: Node) -> list[Object]:
    return [{"node": node.name} | msgspec.structs.asdict(decision) for decision in node.decisions]


def status(ledger: Reader, project: Project) -> Object:
    compiled = ledger.compiled()
    signer = ledger.head("signer", Unit(""))
    found: Object = {"stateDir": str(ledger.state), "compiled": bool(compiled), "run": rollup(ledger)}
    found["outbox"] = ledger.outbox.counts("pending", "failed")
    running = [Unit(*unit) for unit in holder.running] if (holder := holder_of(ledger.state)) else []
    found["running"] = list(map(str, running))
    if compiled is None:
        return found | {"compile": None, "nodes": [], "failures": [], "sources": [], "signer": None}
    entry, plan = compiled
    standing: dict[str, Counter[str]] = defaultdict(Counter)
    for name, ended, count in ledger.standing():
        standing[name][ended] = count
    failures = [
        {"node": str(receipt.unit), "status": ended, "seq": receipt.seq, "reason": receipt.reason}
        for ended in ("failed", "suspended")
        for receipt, _ in ledger.heads("receipt", ended, _SHOWN_FAILURES)
        if any(node.name == receipt.node for node in plan.nodes)
    ]
    busy, gaps = {unit.node for unit in running}, gaps_in(ledger, plan)
    for unit, ended in gaps.behind():
        if ended == UNFINISHED and holder:
            busy.add(unit.node)
        elif ended == UNFINISHED:
            standing[unit.node][ended] += 1
    for asked in held_removals(ledger):
        standing[asked["node"]]["suspended"] += 1
        reason = f"{asked['question']} Answer with `reactor approve {asked['id']}` or `reactor reject {asked['id']}`."
        failures.append({"node": asked["node"], "status": "suspended", "seq": asked["seq"], "reason": reason})
    return found | {
        "compile": {
            "plan": entry.data,
            "nodes": len(plan.nodes),
            "edges": sum(len(node.needs) for node in plan.nodes),
            "compiledAt": entry.as_of,
            "cost": tokens(entry.cost),
            "model": entry.cost.model or "none",
        },
        "nodes": [
            state_of(node, standing[node.name], gaps.missing(node.name), node.name in busy) | origins(ledger, node)
            for node in plan.nodes
        ],
        "corrections": corrections.summary(ledger, plan),
        "edit": _edit_left_out(ledger),
        "failures": failures,
        "sources": list(source_states(ledger, project, plan)),
        "signer": signer[0].public_key if signer else None,
    }


def _edit_left_out(ledger: Reader) -> Object | None:
    """A dear edit that waits for a person, or that one has rejected."""
    if not (asked := asked_edit(ledger)) or (asked.verdict and asked.verdict.approved):
        return None
    return {"id": asked.ask.id, "question": asked.ask.question, "rejectedBy": asked.verdict and asked.verdict.by}


def source_states(ledger: Reader, project: Project, plan: Plan) -> Iterator[Object]:
    """How each source's last poll went."""
    for gateway in project.config.gateways:
        for node in plan.nodes if gateway.connector else ():
            if gateway.node in (node.name, node.id):
                marks = ledger.marks(cursor_name(node, gateway.source_id))
                refused, passed_over = (decode(marks.get(mark, "[]")) for mark in (REFUSED, PASSED_OVER))
                yield {
                    "source": gateway.source_id or node.name,
                    "node": node.name,
                    "ok": FAULT not in marks,
                    "error": marks.get(FAULT),
                    "refused": [{"place": found["place"], "cause": found["cause"]} for found in refused[:_LISTED]],
                    "refusedCount": len(refused),
                    "passedOver": passed_over[:_LISTED],
                    "passedOverCount": len(passed_over),
                }


def inspection(ledger: Reader, node: Node, key: str | None) -> Object:
    last = History(ledger).receipts(node.name, key, limit=1, last=True)
    spent = rollup(ledger, node.name, key)
    published = last[0][0].fingerprints if last and (key or not node.keyed) else {}
    missing = gaps_in(ledger, recorded_plan(ledger)).missing(node.name, key if node.keyed else None)
    return (
        outline(node)
        | missing
        | origins(ledger, node, key)
        | {
            "partial": bool(missing),
            "known": True,
            "pure": node.pure,
            "subscribesTo": [edge(node, need) for need in node.needs],
            "schema": node.schema,
            "publishedFingerprints": published,
            "fingerprints": published,
            "lastReceipt": describe(*last[0]) if last else None,
            "receipts": spent["receipts"],
            "cost": spent["total"],
            "decisions": decisions(node),
        }
    )


def state_of(node: Node, ended: Counter[str], missing: Object, running: bool = False) -> Object:
    """`ended` counts its units by their last receipt, and `missing` is what it lacks."""
    alive = ended.total() - ended["retired"] - ended[UNFINISHED]
    states = {
        "waiting": node.unwired,
        "failed": ended["failed"],
        "suspended": ended["suspended"],
        "running": running,
        "partial": missing and not node.complete and (alive or node.keyed),
        "ok": alive and not (missing or ended[UNFINISHED]),
        "empty": node.keyed and not (missing or ended[UNFINISHED]),
    }
    found = {"node": node.name, "body": node.body.kind, "state": next((s for s in states if states[s]), "waiting")}
    counts = {"instances": alive, "failed": ended["failed"], "suspended": ended["suspended"]} if node.keyed else {}
    return found | counts | missing | ({"unwired": list(node.unwired)} if node.unwired else {})
