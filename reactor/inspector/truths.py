"""A unit's truth, one of its items, and its changes a page at a time.

A value comes with `counted`, its canonical form, from which the page tells which fields are immaterial.
"""

from collections.abc import Iterator

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.core.truth import Truth
from reactor.dataflow.canonical import Canonicalizer
from reactor.inspector.entries import row
from reactor.inspector.graph import gaps_at
from reactor.inspector.judgements import is_learned, judgement
from reactor.inspector.question import Clipper, Question, page_of
from reactor.inspector.table import Subject, as_fields
from reactor.ledger.history import AsOf
from reactor.queries.truths import difference

VERSIONS = 50
_FEW = 1000
_FIELDS_ROOM, _CHANGE_ROOM = 60_000, 12_000


def standing_truth(then: AsOf, node: Node, key: str, clip: Clipper) -> Object:
    """Its plain facets. Its collections are only named."""
    last, version = then.receipt(node.name, key), next(iter(then.versions(node.name, key, 1)), None)
    found: Object = {"last": last and row(then, last), "version": None}
    found |= {"judgement": judgement(then, node, key), "learned": is_learned(then, node, key)}
    if version is None or version.retired or (outline := then.outline(Unit(node.name, key))) is None:
        return found
    fields = clip(outline.fields, _FIELDS_ROOM)
    return found | {
        "version": row(then, version),
        "fields": fields,
        "counted": Canonicalizer(node).fields(fields),
        "collections": sorted(outline.collections),
        "files": sorted(version.files.items()),
    }


def lacks(then: AsOf, node: Node, key: str) -> Object:
    """What one instance lacks, which may be less than its node does."""
    return gaps_at(then).missing(node.name, key)


def item(then: AsOf, subject: Subject, name: str, clip: Clipper) -> Object:
    node, key, facet = subject
    if key:
        found = then.truths(node.name, key).get(Unit(node.name, key), Truth()).collections.get(facet, {}).get(name)
    else:
        found = then.item(node.name, facet, name)
    value = None if found is None else clip(as_fields(found), _FIELDS_ROOM)
    return {"value": value, "counted": value and Canonicalizer(node).item(facet, value)}


def changes(then: AsOf, node: Node, question: Question, clip: Clipper) -> Object:
    """Material ones first. By default they are the last version's, or for all instances the last wave's.

    Where the version to compare with is gone, the entry up to which all is `pruned` stands in for it.
    """
    key, since = question.key if node.keyed else "", question.since
    versions = then.versions(node.name, key, VERSIONS)
    if not versions:
        return page_of([], 0) | {"versions": []}
    until = versions[0].seq
    if since is None or since >= until:
        since = (until if key is not None else then.history.as_of(until).wave or until) - 1
    pruned = horizon if since < (horizon := then.history.horizon) else None
    since = pruned or since
    found = _differences(then, node, key, since, max(since, until))
    page = page_of(sorted(found, key=lambda change: not change["material"]), question.offset)
    rows = [
        change | {"about": about}
        for change, about in zip(page["rows"], _about(then, node, key, page["rows"]), strict=True)
    ]
    return page | {
        "rows": [{name: clip(part, _CHANGE_ROOM) for name, part in change.items()} for change in rows],
        "material": sum(change["material"] for change in found),
        "from": since,
        "to": until,
        "pruned": pruned,
        "versions": [row(then, version) for version in versions if version.seq >= then.horizon],
    }


def _differences(then: AsOf, node: Node, key: str | None, since: int, until: int) -> list[Object]:
    """Where few instances have run since, only those are read."""
    ran = [] if key is not None else list(then.units(node.name, after=since, limit=_FEW))
    if key is not None or len(ran) == _FEW:
        return list(difference(then.ledger, node, key or None, since, until)["changes"])
    each = ((k, difference(then.ledger, node, k, since, until)["changes"]) for k, *_ in ran if k)
    return [change | {"path": [k, *change["path"]]} for k, changed in each for change in changed]


def _about(then: AsOf, node: Node, key: str | None, changed: list[Object]) -> Iterator[Json]:
    """The instance or the item that each change is in, by which the page names it."""
    if key is None:
        outlines = (then.outline(Unit(node.name, change["path"][0])) for change in changed)
        yield from (held and held.fields for held in outlines)
        return
    truth = then.truths(node.name, key).get(Unit(node.name, key), Truth()) if node.collections else Truth()
    for facet, *inner in (change["path"] for change in changed):
        item = truth.collections.get(facet, {}).get(inner[0]) if inner else None
        yield Canonicalizer(node).item(facet, item)
