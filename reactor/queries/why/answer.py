"""`why`, in the shape that `--json`, HTTP, Python and MCP give: FlowScript's, with the receipts beside it."""

from reactor.core.errors import NotFoundError, UsageError
from reactor.core.jsonvalue import Object, brief
from reactor.core.plan import Node, Path
from reactor.core.records import FREE, Compiled, Corrected, Cost, Evidence, Receipt, Tick, Unit
from reactor.learning.figures import cases_behind
from reactor.ledger.format import decode_delivery
from reactor.ledger.reader import END, Reader
from reactor.memory.queries import recorded_with
from reactor.queries.corrections import corrections
from reactor.queries.quotes import quotes
from reactor.queries.receipts import tokens
from reactor.queries.truths import locate, recorded_plan
from reactor.queries.why.changes import Change, Event, Gap, Past, Pattern, overlaps
from reactor.queries.why.idle import not_rendered
from reactor.queries.why.walk import Hop, hop_of, last_change, no_such_part, patterns_for, split_field, walk

_LABELS = ("name", "title", "subject", "label")
_TICKS = {"force": "it was forced", "cadence": "its cadence came due", "valid_until": "a `valid_until` passed"}
_TICKS |= {"register": "it was evaluated afresh", "trigger": "it was triggered"}


def why(
    ledger: Reader,
    name: str,
    key: str | None = None,
    field: str | None = None,
    at: int | None = None,
    depth: int | None = None,
) -> Object:
    """The last change of a truth, up to entry `at`. If that entry is one of the node's receipts, it is explained."""
    if depth is not None and depth < 0:
        raise UsageError(f"The depth must be 0 or more, not {depth}.")
    plan, past = recorded_plan(ledger), Past(ledger)
    if not ledger.checkpoint():
        raise NotFoundError(
            f"The ledger in {ledger.state} keeps no evidence to follow. `reactor trace` lists its receipts."
        )
    name, field = split_field({node.name for node in plan.nodes}, name, field)
    node, key = locate(plan, name, key)
    patterns = patterns_for(past, node, key, field)
    target = _asked(past, node, key, patterns, at) if at and not field else None
    target = target or last_change(past, node, key, patterns, at or END)
    then = past.history.as_of(at)
    planned = target and node.name in (was.name for was in then.plan.nodes)
    notes = not_rendered(past, then, node.name, key, target.event if target else None) if planned or not at else []
    if target is None and at:
        raise NotFoundError(f"That had not changed by entry {at}. Pick a later one from `reactor receipts list`.")
    if target is None and ledger.last_change(node.name, key if node.keyed else ""):
        raise no_such_part(past, node, key, field)
    if target is None and notes and notes[0].seq and notes[0].cause in ("failed", "suspended"):
        target = hop_of(past, past.entry(notes[0].seq), patterns)
    hops = walk(past, target, depth) if target else []
    asked = str(Unit(node.name, key or ""))
    unit = target.event.unit if target else Unit(node.name, key or "")
    return _answer(asked, hops, [_described(past, hop) for hop in hops]) | {
        "node": asked,
        "field": field,
        "corrections": [] if at else corrections(ledger, *unit),
        "quotes": [q for q in quotes(ledger, node, unit.key, at) if _is_asked(q["path"], patterns)],
        "not_rendered": [
            {"node": str(unit), "seq": seq, "cause": word, "reason": reason} for unit, seq, word, reason in notes
        ],
    }


def _is_asked(path: list[str | int], patterns: list[Pattern]) -> bool:
    return any(overlaps(tuple(map(str, path)), pattern) for pattern in patterns)


def _asked(past: Past, node: Node, key: str | None, patterns: list[Pattern], at: int) -> Hop | None:
    event = past.entry(at)
    own = isinstance(event.entry, Receipt) and event.unit.node == node.name and key in (None, event.unit.key)
    return hop_of(past, event, patterns) if own else None


def _answer(asked: str, hops: list[Hop], described: list[Object]) -> Object:
    shown = dict(zip(hops, described, strict=True))
    target = {"id": asked, "content": described[0]["content"] if hops else f"{asked} has no truth"}
    root = max(hops, key=lambda hop: hop.depth, default=None)
    chain, step = [], root
    while step and step.depth:
        chain.append({name: shown[step][name] for name in ("depth", "id", "content")} | {"relationship_type": "causes"})
        step = next(hop for hop in hops if step in hop.causes and hop.depth == step.depth - 1)
    cost = sum((hop.event.entry.cost for hop in hops if isinstance(hop.event.entry, Receipt)), FREE)
    return {
        "target": target,
        "causal_chain": chain,
        "root_cause": {name: (chain[0] if chain else target)[name] for name in ("id", "content")} | {"is_root": True},
        "metadata": {
            "total_ancestors": max(len(hops) - 1, 0),
            "max_depth": root.depth if root else 0,
            "has_multiple_paths": bool(hops) and len(hops[0].causes) > 1,
        },
        "hops": described,
        "cost": _cost(cost),
    }


def _described(past: Past, hop: Hop) -> Object:
    entry, _, unit = hop.event
    summary = _summary(past, hop)
    added = isinstance(entry, Compiled) and () in hop.changes
    changes = [] if added else [_change(past, hop.event, change) for change in hop.changes.values()]
    words = "; ".join(map(_change_in_words, changes[:3])) + "; …" * bool(changes[3:])
    found = {
        "id": _id(hop),
        "seq": entry.seq,
        "kind": "edit" if isinstance(entry, Compiled) else entry.kind,
        "node": str(unit),
        "as_of": entry.as_of,
        "depth": hop.depth,
        "summary": summary,
        "content": f"#{entry.seq} {unit}: {summary}" + f": {words}" * bool(words),
        "changes": changes,
        "cost": _cost(entry.cost if isinstance(entry, Receipt) else FREE),
        "causes": [_id(cause) for cause in hop.causes],
        "saw": {_id(cause): [list(path) for path in paths] for cause, paths in hop.causes.items()},
        "more_changes": hop.more_changes,
        "more_causes": hop.more,
    }
    if isinstance(entry, Receipt):
        found |= {"status": entry.status, "reasoning": recorded_with(past.ledger, hop.event.hash)}
        found |= cases_behind(past.ledger, entry, past.nodes(entry))
    return found | ({"label": label} if unit.key and (label := _instance_label(past, hop)) else {})


def _id(hop: Hop) -> str:
    """One compile may edit several contracts."""
    return hop.event.hash + f":{hop.event.unit}" * isinstance(hop.event.entry, Compiled)


def _summary(past: Past, hop: Hop) -> str:
    entry = hop.event.entry
    if isinstance(entry, Receipt):
        if entry.retired:
            return "retired"
        done = "first rendered" if hop.first and entry.status == "rendered" else entry.status
        renamed = f" as `{entry.node}`" * (entry.node != hop.event.unit.node)
        return done + renamed + f" ({entry.reason})" * bool(entry.reason)
    if isinstance(entry, Compiled):
        return "its contract was added" if () in hop.changes else "its contract was edited"
    if isinstance(entry, Corrected):
        return entry.gist
    if isinstance(entry, Tick):
        return _TICKS.get(entry.cause, entry.cause)
    if isinstance(entry, Evidence):
        data = past.ledger.record(entry.seq).data
        if data is None:
            return f"evidence from {entry.source}, since pruned"
        delivery = decode_delivery(data)
        items = f"{len(delivery.items):,} item{'s' * (len(delivery.items) != 1)}"
        return f"evidence from {entry.source}, {'a snapshot of ' * delivery.snapshot}{items}"
    verdict = f"{'approved' if entry.approved else 'rejected'} by {entry.by}"
    return verdict + f", choosing {entry.choice}" * bool(entry.choice) + f" ({entry.note})" * bool(entry.note)


def _change(past: Past, event: Event, change: Change) -> Object:
    found: Object = {"path": list(change.path), "field": ".".join(change.path)}
    if isinstance(event.entry, Receipt) and change.path[1:] and change.path[0] in past.node(event.entry).collections:
        facet, key, *inner = change.path
        found["field"] = ".".join([f"{facet}[{key}]", *inner])
        if label := _item_label(past, event, (facet, key)):
            found["label"] = label
    sides = {"before": change.before, "after": change.after}
    found |= {side: value for side, value in sides.items() if not isinstance(value, Gap)}
    return found | ({"pruned": True} if change.before is Gap.PRUNED else {})


def _instance_label(past: Past, hop: Hop) -> str | None:
    """That of its item, up the chain of `each`."""
    key = hop.event.unit.key
    for cause, paths in hop.causes.items():
        if cause.event.unit.key == key:
            return _instance_label(past, cause)
        if isinstance(cause.event.entry, Receipt) and (slots := [p[:2] for p in paths if p[1:2] == (key,)]):
            return _item_label(past, cause.event, slots[0])
    return None


def _item_label(past: Past, event: Event, slot: Path) -> str | None:
    """What a person would call an item, whose key is often an id."""
    for seq in (event.entry.seq, event.entry.seq - 1):
        if isinstance(item := past.value(event.unit, None, slot, seq), dict):
            named = {name.lower(): value.strip() for name, value in item.items() if isinstance(value, str)}
            return next((named[name][:60] for name in _LABELS if named.get(name, slot[1]) != slot[1]), None)
    return None


def _change_in_words(change: Object) -> str:
    name = (change["field"] or "the truth") + (f" ({change['label']})" if "label" in change else "")
    if change.get("pruned"):
        return f"{name} moved"
    if "before" in change and "after" in change:
        return f"{name} {brief(change['before'])} → {brief(change['after'])}"
    return f"{name} added as {brief(change['after'])}" if "after" in change else f"{name} removed"


def _cost(cost: Cost) -> Object:
    return tokens(cost) | {"calls": cost.calls, "model": cost.model or "none"}
