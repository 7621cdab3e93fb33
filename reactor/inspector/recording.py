"""All that the page needs to answer its own questions, for the file that `--html` writes.

`page/recording.js` answers from it as `views` does from a ledger.
"""

from contextlib import suppress
from itertools import takewhile

from reactor.app.reports.files import read_file
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.core.published import pack
from reactor.core.records import Patch, Receipt, Unit
from reactor.inspector import entries, graph, truths
from reactor.inspector.attention import attention, signals
from reactor.inspector.causes import causes
from reactor.inspector.moment import Moment
from reactor.inspector.spend import spend
from reactor.inspector.subject import Subject
from reactor.inspector.views import pulse
from reactor.ledger.format import decode_entry, decode_patch
from reactor.rules.canonical import Canonicalizer

MOST_ENTRIES = 10_000
_MOST_EXPLAINED = 100
_NO_WASTE = {"note": "This file holds a part of the ledger. `reactor waste` reads the whole."}


def recording(subject: Subject) -> Object:
    """The last entries in full. Of those before, it has only where each unit stood."""
    with subject.reading() as ledger:
        now, project = Moment(ledger), subject.project and subject.project()
        start = Moment(ledger, max(now.horizon, now.head - MOST_ENTRIES))
        shortened = start.at > now.horizon
        later = [Moment(ledger, entry.seq) for entry, _ in ledger.compiles() if entry.seq > start.at]
        reel = _Reel(now)
        reel.begin(start)
        reel.follow(start, {moment.at: moment for moment in later})
        return {
            "answers": {
                "pulse": pulse(subject, now) | {"horizon": start.at, "shortened": shortened},
                "series": subject.series.of(now),
                "spend": spend(now, project),
                "attention": attention(now, project),
                "signals": signals(now),
                "proof": subject.proof.now(now.head),
                "waste": _NO_WASTE if shortened else subject.waste.now(now.head),
            },
            "limits": {"entries": entries.PAGE, "page": truths.PAGE, "versions": truths.VERSIONS},
            "plans": [_plan(moment) for moment in (start, *later)],
            "waves": [*takewhile(lambda seq: seq > start.at, now.waves()), start.wave],
            "entries": [reel.entries[seq] for seq in sorted(reel.entries)],
            "whys": {
                str(unit): causes(now, unit.node, unit.key or None)
                for unit in _explained(now, 0 if shortened else _MOST_EXPLAINED)
            },
            "files": reel.files,
            "gaps": reel.gaps,
        }


def _explained(now: Moment, most: int) -> list[Unit]:
    """Every node, and the instances that ran last."""
    instances = now.ledger.rows(
        "SELECT node, key FROM heads WHERE kind = 'truth' AND key != '' ORDER BY seq DESC LIMIT ?", [most]
    )
    return [*(Unit(node.name) for node in now.plan.nodes), *map(Unit._make, instances)]


def _plan(moment: Moment) -> Object:
    contracts = [graph.contract(moment, node) for node in moment.plan.nodes]
    return {"seq": moment.compiled_at, "shape": graph.shape(moment), "contracts": contracts}


class _Reel:
    """An entry that set a truth has its `patch`, and the patch's canonical form as `counted` where that differs.

    `gaps` has what each partial node lacks, from each entry at which that changed.
    """

    def __init__(self, now: Moment) -> None:
        self._now = now
        self.entries: dict[int, Object] = {}
        self.files: Object = {}
        self.gaps: list[tuple[int, Object]] = []

    def begin(self, start: Moment) -> None:
        for node in start.plan.nodes:
            last = {key: start.entry(seq) for key, seq in list(start.units(node.name, "key, seq"))}
            self.entries |= {receipt.seq: entries.row(start, receipt) for receipt in last.values()}
            canonical = Canonicalizer(node)
            for (_, key), truth in start.truths(node.name, None).items():
                version = last[key] if last[key].status == "rendered" else start.versions(node.name, key, 1)[0]
                self.entries[version.seq] = entries.row(start, version)
                self._add_truth(version, truth.whole(), canonical)

    def follow(self, start: Moment, compiles: dict[int, Moment]) -> None:
        now, rules = self._now, _canonicalizers(start.plan.nodes)
        gaps = graph.gaps_at(start)
        self.gaps.append((start.at, gaps.partial()))
        query = "SELECT body, data FROM entries WHERE seq BETWEEN ? AND ? ORDER BY seq"
        for body, data in now.ledger.rows(query, [start.at if start.at > 1 else 0, now.head]):
            entry = decode_entry(body)
            rules = _canonicalizers(compiles[entry.seq].plan.nodes) if entry.seq in compiles else rules
            self.entries[entry.seq] = found = self.entries.get(entry.seq, {}) | entries.in_full(now, entry)
            if entry.seq in compiles:
                gaps = graph.gaps_at(compiles[entry.seq])
            elif entry.seq > start.at and isinstance(entry, Receipt):
                gaps.note(Unit(found["node"], entry.key), entry.status)
            if (partial := gaps.partial()) != self.gaps[-1][1]:
                self.gaps.append((entry.seq, partial))
            if entry.seq > start.at and found.get("status") == "rendered" and data and found["node"] in rules:
                self._add_truth(entry, decode_patch(data), rules[found["node"]])

    def _add_truth(self, receipt: Receipt, patch: Patch, canonical: Canonicalizer) -> None:
        put = {facet: {k: canonical.item(facet, item) for k, item in held.items()} for facet, held in patch.put.items()}
        counted = Patch(canonical.fields(patch.fields), {f: put[f] for f in put if canonical.counts(f)}, patch.drop)
        self.entries[receipt.seq] |= {"patch": patch, "files": sorted(receipt.files.items())}
        if counted != patch:
            self.entries[receipt.seq]["counted"] = counted
        for content in receipt.files.values():
            with suppress(NotFoundError):
                self.files[content] = pack(read_file(self._now.ledger, content))


def _canonicalizers(nodes: tuple[Node, ...]) -> dict[str, Canonicalizer]:
    return {node.name: Canonicalizer(node) for node in nodes}
