"""All that the page needs to answer its own questions, for the file that `--html` writes.

`page/recording.js` answers from it as `views` does from a ledger.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice, takewhile

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.core.published import pack
from reactor.core.records import Patch, Receipt, Unit
from reactor.dataflow.canonical import Canonicalizer
from reactor.inspector import attention, entries, graph, truths
from reactor.inspector.evidence import evidence
from reactor.inspector.fields import choices_of
from reactor.inspector.inspector import Inspector
from reactor.inspector.judgements import judgement
from reactor.inspector.question import PAGE, Clipper
from reactor.inspector.table import ROWS, Subject, columns_of
from reactor.inspector.views import causes, pulse, spend
from reactor.ledger.format import decode_patch
from reactor.ledger.history import AsOf, History
from reactor.ledger.reader import BEHIND
from reactor.queries.truths import read_file

MOST_ENTRIES = 10_000
_MOST_EXPLAINED = 100
_NO_WASTE = {"note": "This file holds a part of the ledger, and the report needs the whole."}


def recording(inspector: Inspector) -> Object:
    """The last entries in full. Of those before, it has only where each unit stood."""
    with inspector.reading() as ledger:
        now, project = History(ledger).as_of(), inspector.project and inspector.project()
        start = now.history.as_of(max(now.horizon, now.head - MOST_ENTRIES))
        shortened = start.at > now.horizon
        later = [now.history.as_of(entry.seq) for entry, _ in ledger.compiles() if entry.seq > start.at]
        recorder = _Recorder(now)
        recorder.begin(start)
        recorder.follow(start, {then.at: then for then in later})
        matters = list(islice(attention.every_matter(now, project), MOST_ENTRIES))
        explained = _explained(now, 0 if shortened else _MOST_EXPLAINED)
        # Reading a render's inputs again is slow where they are large, and the file has them as the producers' truths.
        answers = (now.receipt(*unit) for unit in explained if unit.key)
        read = {receipt.seq for receipt in answers if receipt}
        read |= {matter.describe()["seq"] for matter in matters[:_MOST_EXPLAINED] if matter.kind == "approval"}
        return {
            "answers": {
                "pulse": pulse(inspector, now) | {"horizon": start.at, "shortened": shortened},
                "series": inspector.series.of(now),
                "spend": spend(now, project),
                "due": attention.due(now, project),
                "proof": inspector.proof(now.head, wait=True),
                "waste": _NO_WASTE if shortened else inspector.waste.now(now.head),
            },
            "limits": {"entries": entries.PAGE, "page": PAGE, "rows": ROWS, "versions": truths.VERSIONS},
            "plans": [_plan(then) for then in (start, *later)],
            "waves": [*takewhile(lambda seq: seq > start.at, now.waves()), start.wave],
            "entries": [recorder.entries[seq] for seq in sorted(recorder.entries)],
            "whys": {str(unit): causes(now, unit.node, unit.key or None, Clipper()) for unit in explained},
            "evidence": {str(seq): evidence(now, str(seq), Clipper()) for seq in read},
            "matters": list(map(attention.shown, matters)),
            "judgements": _judgements(now, start.at),
            "files": recorder.files,
            "states": recorder.states,
        }


def _explained(now: AsOf, most: int) -> list[Unit]:
    """Every node, and the instances that ran last."""
    return [*(Unit(node.name) for node in now.plan.nodes), *now.ledger.last_rendered(most)]


def _judgements(now: AsOf, start: int) -> Object:
    """For each unit that was ever corrected, its judgement from each entry at which that changed."""
    found: Object = {}
    for head, _ in now.ledger.heads("correction"):
        if node := next((node for node in now.plan.nodes if node.name == head.node), None):
            later = now.history.entries(*head.unit, "receipt", "correction", after=start)
            moments = [start, *(entry.seq for entry, *_ in later)]
            judged = ((seq, judgement(now.history.as_of(seq), node, head.key)) for seq in moments)
            found[str(head.unit)] = [next(same) for _, same in groupby(judged, lambda pair: pair[1])]
    return found


def _plan(then: AsOf) -> Object:
    contracts = [graph.contract(node) for node in then.plan.nodes]
    tables = {node.name: {facet: _table(node, facet) for facet in ("", *node.collections)} for node in then.plan.nodes}
    return {"seq": then.compiled_at, "shape": graph.shape(then), "contracts": contracts, "tables": tables}


def _table(node: Node, facet: str) -> Object:
    keyed_by = node.collections.get(facet, ())
    declared, choices = columns_of(Subject(node, "", facet), []), choices_of(node, facet)
    return {"declared": declared, "choices": choices, "keyedBy": keyed_by[0] if len(keyed_by) == 1 else None}


class _Recorder:
    """An entry that set a truth has its `patch`, and the patch's canonical form as `counted` where that differs.

    `states` has each node's state, from each entry at which it changed, so that the page needs no rule to tell it.
    """

    def __init__(self, now: AsOf) -> None:
        self._now = now
        self.entries: dict[int, Object] = {}
        self.files: Object = {}
        self.states: dict[str, list[tuple[int, Object]]] = {}

    def begin(self, start: AsOf) -> None:
        for node in start.plan.nodes:
            last = {key: start.ledger.entry(seq)[0] for key, seq, _ in start.units(node.name)}
            self.entries |= {receipt.seq: entries.row(start, receipt) for receipt in last.values()}
            canonical = Canonicalizer(node)
            for (_, key), truth in start.truths(node.name, None).items():
                version = last[key] if last[key].status == "rendered" else start.versions(node.name, key, 1)[0]
                self.entries[version.seq] = entries.row(start, version)
                self._add_truth(version, truth.whole(), canonical)

    def follow(self, start: AsOf, compiles: dict[int, AsOf]) -> None:
        now, rules = self._now, _canonicalizers(start.plan.nodes)
        states = _States(start)
        self._add_states(start.at, states.of())
        for entry, _, data in now.ledger.entries(after=start.at - 1, until=now.head, data=True):
            rules = _canonicalizers(compiles[entry.seq].plan.nodes) if entry.seq in compiles else rules
            self.entries[entry.seq] = found = self.entries.get(entry.seq, {}) | entries.in_full(now, entry, Clipper())
            if entry.seq in compiles:
                states = _States(compiles[entry.seq])
                self._add_states(entry.seq, states.of())
            elif entry.seq > start.at and isinstance(entry, Receipt):
                moved = states.note(Unit(found["node"], entry.key), found["status"], "rejected" in found)
                self._add_states(entry.seq, states.of(moved))
            elif entry.seq > start.at and entry.kind in ("question", "verdict"):
                states.asking = graph.asking_at(now.history.as_of(entry.seq))
                self._add_states(entry.seq, states.of())
            if entry.seq > start.at and found.get("status") == "rendered" and data and found["node"] in rules:
                self._add_truth(entry, decode_patch(data), rules[found["node"]])
        self._add_states(now.head, _States(now).of())

    def _add_states(self, seq: int, states: Iterator[Object]) -> None:
        for state in states:
            known = self.states.setdefault(state["node"], [])
            if not known or known[-1][1] != state:
                known.append((seq, state))

    def _add_truth(self, receipt: Receipt, patch: Patch, canonical: Canonicalizer) -> None:
        put = {facet: {k: canonical.item(facet, item) for k, item in held.items()} for facet, held in patch.put.items()}
        counted = Patch(canonical.fields(patch.fields), {f: put[f] for f in put if canonical.counts(f)}, patch.drop)
        self.entries[receipt.seq] |= {"patch": patch, "files": sorted(receipt.files.items())}
        if counted != patch:
            self.entries[receipt.seq]["counted"] = counted
        for content in receipt.files.values():
            with suppress(NotFoundError):
                self.files[content] = pack(read_file(self._now.ledger, content))


class _States:
    """Where each node of one plan stands, kept up as its receipts are read."""

    def __init__(self, then: AsOf) -> None:
        self._nodes, self._gaps = {node.name: node for node in then.plan.nodes}, graph.gaps_at(then)
        self._last = {name: {key: status for key, _, status in then.units(name)} for name in self._nodes}
        self._ended = {name: Counter(last.values()) for name, last in self._last.items()}
        self._rejected = {name: graph.rejected(then, name) for name in self._nodes}
        self.asking = graph.asking_at(then)

    def note(self, unit: Unit, status: str, rejected: bool) -> list[str]:
        """Returns the nodes whose state may have changed."""
        if unit.node not in self._nodes:
            return []
        if before := self._last[unit.node].get(unit.key):
            self._ended[unit.node][before] -= 1
        self._last[unit.node][unit.key] = status
        self._ended[unit.node][status] += 1
        (set.add if rejected else set.discard)(self._rejected[unit.node], unit.key)
        is_news = self._gaps.note(unit, status) or status in BEHIND
        return [unit.node, *(self._gaps.below(unit.node) if is_news else ())]

    def of(self, names: list[str] | None = None) -> Iterator[Object]:
        for name in self._nodes if names is None else names:
            ended, missing, rejections = self._ended[name], self._gaps.missing(name), len(self._rejected[name])
            yield graph.shown_state(self._nodes[name], ended, missing, rejections, name in self.asking)


def _canonicalizers(nodes: tuple[Node, ...]) -> dict[str, Canonicalizer]:
    return {node.name: Canonicalizer(node) for node in nodes}
