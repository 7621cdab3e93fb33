"""From what was read to what is offered to a gateway."""

from reactor.core.bulk import uncollected
from reactor.core.errors import EvidenceError
from reactor.core.jsonvalue import brief, member_at
from reactor.core.plan import Node
from reactor.core.records import Delivery
from reactor.dataflow.gate import Gate
from reactor.dataflow.intake import Offered, accept
from reactor.sources.evidence import read_values
from reactor.sources.guide import Guide
from reactor.sources.items import Items


def offers(found: Items, name: str = "", origin: str = "") -> list[Offered]:
    """`name` is what held the items, and `origin` their file in a watched folder."""
    places = found.places or [f"{name}, item {n + 1}".removeprefix(", ") for n in range(len(found.items))]
    offered = [
        Offered(place, item, origin, "", False, found.are_normal)
        for place, item in zip(places, found.items, strict=True)
    ]
    return offered + [Offered(bad.place, bad.item, origin, bad.cause, unread=True) for bad in found.refused]


def given(evidence: object, guide: Guide) -> Items:
    """One item or a list, as a program passes them."""
    listed = evidence if isinstance(evidence, list | tuple) else [evidence]
    found = read_values(listed, guide)
    return Items(
        found.items, found.places, listed is not evidence and not found.refused, found.refused, are_normal=True
    )


@uncollected()
def delivery_for(gate: Gate, found: Items, snapshot: bool, order: tuple[str, ...] = ()) -> Delivery:
    """For a caller who gets all or nothing. Raises `EvidenceError`."""
    require_gateway(gate.node)
    if snapshot:
        require_list(found, Guide(gate.node), "The snapshot")
    return accept(gate, offers(found), Delivery([], snapshot, order=order))


def require_gateway(node: Node) -> None:
    if not node.gateway:
        producers = ", ".join(dict.fromkeys(f"`{need.node}`" for need in node.needs))
        remedy = f"It reads {producers}; send the evidence upstream." if producers else "Make it `kind: gateway`."
        raise EvidenceError(f"`{node.name}` is not a gateway, so it takes no evidence. {remedy}")


def require_list(found: Items, guide: Guide, name: str) -> None:
    """A lone object with no key is an error message or a wrapper, which must not take the place of all the items."""
    if found.single and found.items and guide.collects and not names_items(found.items[0], guide):
        raise EvidenceError(
            f"{name} is one object with no key, and not a list: {brief(found.items[0], 200)}. "
            "Nothing was stored. If the items are inside it, say where with `select`."
        )


def names_items(item: object, guide: Guide) -> bool:
    """Whether an object has a key, or is an envelope that names its facets."""
    if not isinstance(item, dict):
        return False
    collections = guide.node.collections if guide.node else {}
    enveloped = item and all(name in collections and isinstance(item[name], list) for name in item)
    keys = collections.values() or [("id",)]
    return bool(enveloped) or any(member_at(item, key) not in (None, "") for key in keys)
