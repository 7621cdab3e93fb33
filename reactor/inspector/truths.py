"""A node's truth, its instances, its items and its changes, each a page at a time.

A value comes with `counted`, its canonical form, from which the page tells which fields are immaterial.
"""

from collections.abc import Iterator, Sequence

from reactor.core.jsonvalue import Json, Object, decode
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.core.truth import Truth
from reactor.dataflow.canonical import Canonicalizer
from reactor.inspector.entries import clip, row
from reactor.ledger.history import AsOf
from reactor.queries.truths import difference

PAGE, VERSIONS = 25, 50
_FEW = 1000
_FIELDS_ROOM, _ITEM_ROOM, _GLIMPSE_ROOM = 60_000, 12_000, 1000


def standing_truth(then: AsOf, node: Node, key: str) -> Object:
    """Its plain facets. Its collections are only named."""
    last, version = then.receipt(node.name, key), next(iter(then.versions(node.name, key, 1)), None)
    found: Object = {"last": last and row(then, last), "version": None}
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


def items(then: AsOf, node: Node, key: str, facet: str, search: str, offset: int) -> Object:
    held = then.items(Unit(node.name, key), facet)
    matching = [pair for pair in held if not search or _matches(search, *pair)]
    canonical, page = Canonicalizer(node), _page(matching, offset)
    values = [(name, clip(decode(value), _ITEM_ROOM)) for name, value in page["rows"]]
    return page | {"rows": [{"key": name, "value": v, "counted": canonical.item(facet, v)} for name, v in values]}


def instances(then: AsOf, node: Node, search: str, status: str, offset: int) -> Object:
    """A search looks in keys and in truths."""
    found = then.units(node.name, *filter(None, [status]))
    units = [(key, ended) for key, _, ended in found if key and ended != "retired"]
    if search:
        inside = {key for key, held in then.texts(node.name) if _matches(search, "", held)}
        units = [(key, ended) for key, ended in units if key in inside or _matches(search, key, "")]
    page = _page(units, offset)
    outlines = [(key, ended, then.outline(Unit(node.name, key)) or Truth()) for key, ended in page["rows"]]
    rows = [{"key": key, "status": ended, "value": clip(t.fields, _GLIMPSE_ROOM)} for key, ended, t in outlines]
    return page | {"rows": rows}


def changes(then: AsOf, node: Node, key: str | None, since: int | None, offset: int) -> Object:
    """Material ones first. By default they are the last version's, or for all instances the last wave's."""
    versions = then.versions(node.name, key, VERSIONS)
    if not versions:
        return _page([], 0) | {"versions": []}
    until = versions[0].seq
    if since is None or since >= until:
        since = (until if key is not None else then.history.as_of(until).wave or until) - 1
    since = max(since, then.horizon) if then.horizon > 1 else since
    found = _differences(then, node, key, since, max(since, until))
    page = _page(sorted(found, key=lambda change: not change["material"]), offset)
    rows = [
        change | {"about": about}
        for change, about in zip(page["rows"], _about(then, node, key, page["rows"]), strict=True)
    ]
    return page | {
        "rows": [{name: clip(part, _ITEM_ROOM) for name, part in change.items()} for change in rows],
        "material": sum(change["material"] for change in found),
        "from": since,
        "to": until,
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


def _matches(search: str, key: str, value: str) -> bool:
    return search.lower() in f"{key}\n{value}".lower()


def _page(found: Sequence[Json], offset: int) -> Object:
    offset = min(offset, max(0, len(found) - 1) // PAGE * PAGE)
    return {"total": len(found), "offset": offset, "size": PAGE, "rows": found[offset : offset + PAGE]}
