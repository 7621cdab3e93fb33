"""Its state as entries of our kind, for the commands that read. Nothing here is signed, or meant to be kept.

Receipts keep their hashes and are numbered from 1. The plan is entry 0, and published files come last.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

import msgspec

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, digest, encode, normal
from reactor.core.plan import ATOMIC, Body, Need, Node, Plan
from reactor.core.published import pack
from reactor.core.records import Compiled, Cost, Entry, File, Patch, Receipt, Wake
from reactor.ledger.format import Mismatch, Record
from reactor.openprose.hashing import structured, well_formed
from reactor.openprose.state import Edge, State, Tokens, Topology, Versions, Written, shaped


def records(state: State) -> Iterator[Record]:
    """A receipt that rendered has no data where its version is absent, damaged, or cannot be told."""
    receipts = [shaped(receipt, f"receipt {seq}") for seq, receipt in enumerate(state.receipts(), 1)]
    plan, stored = _plan(state.topology(), receipts), state.stored()
    plan_hash, needs = plan.hash, {node.name: node.needs for node in plan.nodes}
    yield _record(_compiled(state.manifest()), plan)
    standing = {written.node: written for written in receipts if written.status == "rendered"}
    before: dict[str, dict[str, str]] = {}
    contents: dict[str, bytes] = {}
    for seq, written in enumerate(receipts, 1):
        receipt = _receipt(written, needs[written.node], plan_hash, seq)
        files = None
        if written.status == "rendered":
            was, now = before.get(written.node, {}), written.fingerprints
            receipt.moved = {facet: [] for facet in was | now if was.get(facet) != now.get(facet)}
            before[written.node] = now
            files = _files(stored.get(written.node), written, written is standing[written.node])
        for name, content in (files or {}).items():
            receipt.files[name] = digest(content)
            contents[receipt.files[name]] = content
        yield _record(receipt, None if files is None else Patch(_truth(files)))._replace(hash=written.content_hash)
    for seq, (content_hash, content) in enumerate(contents.items(), len(receipts) + 1):
        yield _record(File(content_hash, seq=seq), pack(content))


def _record(entry: Entry, data: object) -> Record:
    payload = None if data is None else encode(data)
    entry.data = digest(payload) if payload else ""
    return Record(encode(entry), digest(encode(entry)), "", payload)


def _compiled(manifest: Object) -> Compiled:
    tokens, cost = Tokens(0, 0), manifest.get("cost")
    with suppress(msgspec.ValidationError):
        tokens = msgspec.convert(cost.get("tokens", cost) if isinstance(cost, dict) else {}, Tokens)
    model, when = (well_formed(str(manifest.get(name) or "")) for name in ("model", "compiled_at"))
    return Compiled(Cost(model=model, fresh=tokens.fresh, reused=tokens.reused), as_of=when)


def _receipt(written: Written, needs: tuple[Need, ...], plan: str, seq: int) -> Receipt:
    inputs, cost = written.input_fingerprints, written.cost
    names = [need.name for need in needs] if len(needs) == len(inputs) else map(str, range(1, len(inputs) + 1))
    return Receipt(
        seq=seq,
        node=written.node,
        status=written.status,
        plan=plan,
        contract=written.contract_fingerprint,
        wake=Wake(written.wake.source, written.wake.refs),
        pinned=seq - 1,
        prev=written.prev or "",
        inputs=dict(zip(names, inputs, strict=True)),
        fingerprints=written.fingerprints,
        reason=well_formed(str(written.semantic_diff.get("failure_reason") or "")),
        cost=Cost(cost.provider, cost.model, 0, cost.tokens.fresh, cost.tokens.reused),
    )


def _files(versions: Versions | None, written: Written, is_standing: bool) -> dict[str, bytes] | None:
    with suppress(Mismatch):
        if versions and is_standing and versions.published and versions.published.version in versions.names:
            return versions.files(versions.published.version)
        if versions and (found := versions.of(written)):
            return versions.files(found[0])
    return None


def _truth(files: dict[str, bytes]) -> Object:
    """The JSON that its fingerprints are taken from. Failing that, the text of each file."""
    with suppress(Rejected):
        value = normal(structured(files))
        if value != {}:
            return value if isinstance(value, dict) else {"value": value}
    return {name: content.decode(errors="replace") for name, content in files.items()}


def _plan(topology: Topology, receipts: list[Written]) -> Plan:
    """Evidence comes in through nodes that the topology may lack. Their edges are read off who woke whom."""
    listed = {node.node: (node.contract_fingerprint, node.wake_source) for node in topology.nodes}
    owner, edges = {written.content_hash: written.node for written in receipts}, dict.fromkeys(topology.edges)
    wired = {(edge.subscriber, edge.producer) for edge in edges}
    seen: dict[str, tuple[str, str]] = {}
    facets: dict[str, Object] = defaultdict(dict)
    for written in receipts:
        seen[written.node] = written.contract_fingerprint, written.wake.source
        facets[written.node] |= {facet: {} for facet in written.fingerprints if facet != ATOMIC}
        for producer in filter(None, map(owner.get, written.wake.refs)):
            if producer not in listed and producer != written.node and (written.node, producer) not in wired:
                edges[Edge(written.node, producer)] = None
    needs: dict[str, list[Need]] = {name: [] for name in seen | listed}
    for edge in edges:
        name = edge.producer if edge.facet == ATOMIC else f"{edge.producer}.{edge.facet}"
        needs.setdefault(edge.producer, [])
        needs.setdefault(edge.subscriber, []).append(Need(name, edge.producer, edge.facet))
    order = list(needs)
    with suppress(CycleError):
        order = list(TopologicalSorter({name: [n.node for n in its] for name, its in needs.items()}).static_order())

    def node(name: str) -> Node:
        contract, woken_by = listed.get(name) or seen.get(name, ("", "external"))
        schema, gateway = {"type": "object", "properties": facets[name]}, woken_by == "external"
        return Node(name, Body("model"), schema, {}, gateway, needs=tuple(needs[name]), fingerprint=contract)

    return Plan(tuple(map(node, order)))
