"""What follows a reflex's receipt, in its transaction: its firings, and their messages."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from reactor.core.addresses import as_stored
from reactor.core.jsonvalue import Object
from reactor.core.records import Fired, Unit
from reactor.dataflow.world import World
from reactor.engine.commit import Commit, Observer
from reactor.ledger.outbox import Message
from reactor.ledger.writer import Writer
from reactor.reflex.body import Reflexes

if TYPE_CHECKING:
    from reactor.reflex.catalogue import Declared

Decisions: TypeAlias = Callable[[Iterable[str]], list[Object]]  # those in the memory that are about these subjects


def record_firings(declared: Mapping[str, "Declared"], ledger: Writer, decisions: Decisions) -> Observer:
    def observe(commit: Commit) -> None:
        reflexes = Reflexes.of(commit.world)
        while reflexes.firings:
            firing, suppressed = reflexes.firings.popleft()
            body, reflex = with_decisions(firing, commit.world, decisions), declared[firing["reflex"]]
            ledger.append(Fired(body["id"], suppressed, node=reflex.name), body)
            if reflex.url and not suppressed:
                target = as_stored(reflex.url)
                ledger.outbox.enqueue(Message(body["id"], f"reflex {reflex.name}", target, body, reflex.secret_env))

    return observe


def with_decisions(firing: Object, world: World, decisions: Decisions) -> Object:
    """A decision may be linked to an entity's key, or to its place as `node[key]`."""
    sources, subjects = world.nodes[firing["reflex"]].body.program.get("sources", ()), []
    for entity in firing["affected_entities"]:
        subjects += [
            entity["id"],
            *(str(Unit(s["node"], entity["id"])) for s in sources if s["type"] == entity["type"]),
        ]
    return firing | {"related_decisions": decisions(subjects)}
