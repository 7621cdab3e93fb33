"""Which fields paid for renders that moved nothing. It reads the ledger, and only advises."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from reactor.audit.replay import Replay
from reactor.audit.start import find_start
from reactor.audit.verify import Verified
from reactor.core.jsonvalue import Json, Object, same
from reactor.core.plan import ATOMIC, Need, Node, Path
from reactor.core.records import Receipt, Unit
from reactor.ledger.format import Archive, decode_entry
from reactor.rules.canonical import Canonicalizer
from reactor.rules.world import Step

_ITEMS = ("",)  # in a path: items came or went, which no rule could have set aside


@dataclass(slots=True)
class _Blame:
    """`alone`: wasted renders for which nothing else changed. `mattered`: the same, but the truth moved."""

    renders: int = 0
    tokens: int = 0
    alone: int = 0
    mattered: int = 0


class _Tally:
    def __init__(self, archive: Archive) -> None:
        self.replay = Replay(archive, find_start(archive), self._observe)
        self._last: dict[Unit, Step] = {}
        self.blame: dict[tuple[str, Path], _Blame] = defaultdict(_Blame)
        self.paid, self.wasted = _Blame(), _Blame()

    def _observe(self, receipt: Receipt, step: Step) -> None:
        nodes = self.replay.world.nodes
        if receipt.retired:
            self._last.pop(step.unit, None)
        if receipt.status != "rendered" or nodes[receipt.node].body.kind not in ("model", "python"):
            return
        earlier, self._last[step.unit] = self._last.get(step.unit), step
        if receipt.reuses:
            return
        tokens = receipt.cost.fresh + receipt.cost.reused
        self.paid.renders, self.paid.tokens = self.paid.renders + 1, self.paid.tokens + tokens
        # An edit or a tick renders for its own sake.
        if earlier is None or earlier.memo._replace(inputs={}) != step.memo._replace(inputs={}):
            return
        changed = {
            (need.node, path)
            for need in nodes[receipt.node].needs
            for path in _fields(
                need, nodes[need.node], earlier.context.inputs[need.name], step.context.inputs[need.name]
            )
        }
        blamed = [self.blame[field] for field in changed]
        for blame in blamed if receipt.moved else [*blamed, self.wasted]:
            if receipt.moved:
                blame.mattered += len(changed) == 1
            else:
                blame.renders, blame.tokens = blame.renders + 1, blame.tokens + tokens
                blame.alone += len(changed) == 1


def waste(archive: Archive) -> Object:
    tally = _Tally(archive)
    tally.replay.run(Verified(decode_entry(record.body), record) for record in archive.records())
    nodes, fields = tally.replay.world.nodes, []
    for (name, path), blame in sorted(tally.blame.items(), key=lambda f: (-f[1].tokens, -f[1].renders, f[0])):
        if blame.renders and path and "" not in path and name in nodes and _still_counts(nodes[name], path):
            facet, field = (path[0], ".".join(path[1:])) if path[1:] else ("", path[0])
            figures = {
                "renders": blame.renders,
                "tokens": blame.tokens,
                "alone": blame.alone,
                "mattered": blame.mattered,
            }
            advice = None if blame.mattered else f"- immaterial: `{field}`"
            fields.append({"node": name, "facet": facet or None, "field": field, "line": advice} | figures)
    return {
        "renders": tally.paid.renders,
        "tokens": tally.paid.tokens,
        "wasted": {"renders": tally.wasted.renders, "tokens": tally.wasted.tokens},
        "fields": fields,
    }


def _fields(need: Need, producer: Node, before: Json, now: Json) -> Iterator[Path]:
    """The fields that differ between two values of an input, as paths in the producer's contract."""
    path = () if need.facet == ATOMIC else (need.facet,)
    has_items = producer.keyed or need.facet in producer.collections
    levels = int(has_items and (bool(need.by) or not (need.each or need.key)))
    levels += producer.keyed and need.facet in producer.collections
    return _differing(path, before, now, levels, producer)


def _differing(path: Path, before: Json, now: Json, levels: int, producer: Node) -> Iterator[Path]:
    """`levels` is how many layers of keys stand above the next field."""
    if before is now or same(before, now):
        return
    if not (isinstance(before, dict) and isinstance(now, dict)):
        yield path + _ITEMS * bool(levels)
        return
    for name in before.keys() | now.keys():
        if not levels:
            inner = int(not path and name in producer.collections)
            yield from _differing((*path, name), before.get(name, ...), now.get(name, ...), inner, producer)
        elif name in before and name in now:
            yield from _differing(path, before[name], now[name], levels - 1, producer)
        else:
            yield path + _ITEMS


def _still_counts(node: Node, path: Path) -> bool:
    """Whether today's contract has yet to set the field aside."""
    probe: Json = None
    for name in reversed(path):
        probe = {name: probe}
    return same(Canonicalizer(node).fields(probe), probe)
