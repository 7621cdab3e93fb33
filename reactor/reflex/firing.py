"""A match as it is sent: what was bound, and hop by hop why."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from reactor.core.jsonvalue import Object, fingerprint
from reactor.core.plan import Node
from reactor.reflex.graph import Cause, Entity, Graph, Marks, Walker
from reactor.reflex.program import Absence, Binding, Link, Total, Vertex, Watch, difference, lookup
from reactor.reflex.search import Proof, Witness

Rank: TypeAlias = tuple[int, list[tuple[int, object]]]  # hops, and what met each goal


class Firing(NamedTuple):
    """`body` has all but `related_decisions`, which do not follow from the truths."""

    body: Object
    suppressed: bool


@dataclass(slots=True)
class Found:
    """A binding that holds. Unless it is `live`, it rests on spent transitions. It fires if it has a `witness`."""

    binding: Binding
    live: bool = False
    uses: set[str] = field(default_factory=set)
    witness: Witness | None = None
    _rank: Rank | None = None

    def offer(self, witness: Witness, walker: Walker) -> None:
        """Most have one witness, which needs no ranking."""
        if self.witness is not None:
            self._rank, rank = self._rank or _preference(self.witness), _preference(witness)
            walker.spend(rank[0] + len(rank[1]))
            if rank >= self._rank:
                return
            self._rank = rank
        self.witness = witness


def _preference(witness: Witness) -> Rank:
    """Of several witnesses, the one to tell of is the shortest, and then the first by id."""
    proofs = sorted(witness.proofs, key=lambda proof: proof.order)
    hops = [hop for proof in proofs for hop in proof.hops]
    return len(hops), [(proof.order, _rank(proof)) for proof in proofs]


def _rank(proof: Proof) -> object:
    if isinstance(proof.goal, Link):
        return [(hop.right.id, hop) for hop in proof.hops]
    return (
        proof.found[::-1] if isinstance(proof.goal, Vertex) else proof.found.seq if isinstance(proof.goal, Watch) else 0
    )


def firing_body(node: Node, binding: Binding, witness: Witness, cause: Cause, graph: Graph, marks: Marks) -> Object:
    proofs = sorted(witness.proofs, key=lambda proof: proof.order)
    chain = [{"motif": proof.goal.motif} | item for proof in proofs for item in _items(proof, cause, graph, marks)]
    first = next((item for item in chain if item["kind"] == "transition"), None)
    delta = first and {name: first[name] for name in ("entity", "property", "from")} | {"to": first["value"]}
    entities = dict.fromkeys(entity for proof in proofs for entity in _entities(proof))
    return {
        "id": fingerprint([node.fingerprint, binding, cause.hash]),
        "reflex": node.name,
        "fired_at": cause.at,
        "commit": cause.hash,
        "bindings": binding,
        "affected_entities": [entity._asdict() for entity in entities],
        "reasoning_chain": chain,
        "previous_value": delta["from"] if delta else None,
        "change_delta": delta and delta | {"delta": difference(delta["from"], delta["to"])},
        "payload": node.body.program.get("payload"),
    }


def _entities(proof: Proof) -> list[Entity]:
    return [proof.found] if isinstance(proof.goal, Vertex) else [hop.right for hop in proof.hops]


def _items(proof: Proof, cause: Cause, graph: Graph, marks: Marks) -> Iterator[Object]:
    goal, found = proof.goal, proof.found
    if isinstance(goal, Vertex):
        item = {"kind": "node", "entity": found.id, "source": marks.of(found).source}
        paths = dict.fromkeys(test.path for test in goal.tests)
        yield from [item | {"property": ".".join(p), "value": lookup(graph.props(found), p)} for p in paths] or [item]
    elif isinstance(goal, Watch):
        change = {"property": ".".join(goal.after.path), "from": found.before, "value": found.after}
        yield {"kind": "transition", "entity": found.id, "source": found.source} | change
    elif isinstance(goal, Absence):
        yield {"kind": "absence", "source": cause.hash}
    elif isinstance(goal, Total):
        added = {"property": ".".join(goal.test.path)} if goal.test.path else {}
        yield {"kind": "aggregate", "value": found, "source": cause.hash} | added
    for edge in (hop.edge for hop in proof.hops):
        ends = {"from": edge.origin.id, "type": edge.type, "to": edge.target}
        yield {"kind": "edge", "edge": ends, "source": marks.of(edge).source}
