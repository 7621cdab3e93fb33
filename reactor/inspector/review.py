"""Reviewing a node's answers: which come next, what share was found right, and one answer with its fields."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from reactor.core.jsonvalue import Object, fingerprint, member_at
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.dataflow.answers import answer_in, answered_fields, is_required, schema_at
from reactor.dataflow.corrections import read_inputs
from reactor.inspector.entries import row
from reactor.inspector.fields import declared_fields
from reactor.inspector.judgements import is_learned, judgement
from reactor.inspector.question import Question
from reactor.inspector.table import Sheets, Subject
from reactor.ledger.history import AsOf
from reactor.ledger.sheet import Wanted
from reactor.queries.scores import interval

_AHEAD = 12
_JUDGED = {"confirmed", "corrected"}
_UNSAMPLED = {"lapsed", "failed", "suspended", "rejected"}


def queue(sheets: Sheets, then: AsOf, question: Question) -> Object:
    """Lapsed corrections, and then the rows that nobody has judged, at random.

    `offset` is how many rows the page has opened already, which it leaves out.
    """
    with sheets.of(then, Subject.of(then, question)) as sheet:
        marks, most = sheet.counts(Wanted()).marks, question.offset + _AHEAD
        lapsed = [row.key for row in sheet.rows(Wanted(marks=["lapsed"]), 0, most)] if marks.get("lapsed") else []
        unjudged = (key for key, own in sheet.shuffled() if (_JUDGED | _UNSAMPLED).isdisjoint(own))
        listed = chain(((key, True) for key in lapsed), ((key, False) for key in unjudged))
        rows = [{"key": key, "lapsed": has_lapsed} for key, has_lapsed in islice(listed, most)]
        judged = sum(marks.get(mark, 0) for mark in _JUDGED)
        sample, size = sample_of((own for _, own in sheet.shuffled()), judged), sheet.size
    return {"rows": rows, "all": size, "lapsed": marks.get("lapsed", 0), "judged": judged, "sample": sample}


def sample_of(shuffled: Iterable[list[str]], judged: int) -> Object:
    """The judged rows in the longest start of the random order in which half or more are judged.

    Rows that someone sought out are mostly wrong ones, and lie anywhere in that order, so they are left out. Rows that
    were skipped, or have come since, leave gaps in it.
    """
    seen, gaps, found = Counter[str](), 0, (0, 0)
    for marks in shuffled:
        if verdict := _JUDGED.intersection(marks):
            seen.update(verdict)
            found = (seen["confirmed"], seen.total()) if seen.total() >= gaps else found
        else:
            gaps += _UNSAMPLED.isdisjoint(marks)
        if gaps > judged or seen.total() == judged:
            break
    return {"right": found[0], "of": found[1], "interval": interval(*found)}


def answer_to_judge(then: AsOf, node: Node, key: str) -> Object:
    """`seen` is the receipt that a correction is checked against, and `read` moves with that receipt's inputs."""
    last, truth = then.receipt(node.name, key), then.truths(node.name, key).get(Unit(node.name, key))
    if last is None or last.retired:
        return {"gone": True}
    seen = then.versions(node.name, key, 1)[0] if truth and last.status == "skipped" else last
    whole = truth.value() if truth else {}
    answer, order = answer_in(whole, node), list(declared_fields(node))
    asked = sorted(answered_fields(node), key=lambda path: order.index(path[0]))
    paths = asked or [(name,) for name in answer] or [("text",)]
    return {
        "seen": seen.seq,
        "read": fingerprint(read_inputs(seen.inputs)),
        "last": row(then, last),
        "asks": last.status == "suspended" and bool(last.approval),
        "fields": [
            {"path": path, "schema": schema_at(node.schema, path) or {}, "value": member_at(answer, path)}
            | {"required": is_required(node.schema, path)}
            for path in paths
        ],
        "computed": {name: whole[name] for name in order if name in whole and name not in answer},
        "judgement": judgement(then, node, key),
        "learned": is_learned(then, node, key),
    }
