"""A load: a large file that a caller sends, stored as several deliveries in one transaction, so all or nothing."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import msgspec

from reactor.core.errors import ConflictError, EvidenceError
from reactor.core.jsonvalue import decode, encode
from reactor.core.records import Delivery
from reactor.core.truth import Truth
from reactor.dataflow.gate import Gate
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.intake import accept, examine, refusal
from reactor.engine.calls import Call
from reactor.engine.reconciler import Reconciler, Sent
from reactor.sources.evidence import read_in_pieces
from reactor.sources.guide import Guide
from reactor.sources.items import SIZE_LIMIT
from reactor.sources.offers import offers, require_gateway, require_list
from reactor.sources.pace import Pace
from reactor.sources.spool import Lines, Spool, bucket_of, from_line, scratch_file

LOAD_LIMIT = 16 << 30
_TOO_LARGE = f"is larger than the limit of {LOAD_LIMIT >> 30} GiB. Split it. Nothing was stored."
_WITHDRAWN_AT_ONCE, _NAMED = 5000, 100


def append(copy: IO[bytes], chunk: bytes) -> None:
    """To the copy of what comes by a pipe or a request, and has no size beforehand."""
    if copy.tell() + len(chunk) > LOAD_LIMIT:
        raise EvidenceError(f"The input {_TOO_LARGE}")
    copy.write(chunk)


class Load:
    """Making one reads and checks all of `file`, and raises `EvidenceError`. What it accepts waits on disk."""

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        guide: Guide,
        how: Mapping[str, str | None],
        snapshot: bool,
        state: Path,
        pace: Pace,
    ) -> None:
        assert guide.node
        require_gateway(guide.node)
        self._gate, self._name, self._state, self._pace = Gate(guide.node), name, state, pace
        self._accepted, self._keys = scratch_file(state), Lines(self._gate, state)
        spool, size = Spool(self._gate, state), file.seek(0, io.SEEK_END)
        if size > LOAD_LIMIT:
            raise EvidenceError(f"{name} {_TOO_LARGE}")
        for piece in read_in_pieces(file, name, guide, **how):
            if snapshot:
                require_list(piece, guide, "The snapshot")
            spool.extend(offers(piece))
            if size > SIZE_LIMIT and not spool.divisible:
                raise EvidenceError(
                    f"{name} is larger than the limit of {SIZE_LIMIT >> 20} MiB for `{guide.node.name}`. Only a "
                    "gateway with one collection, whose rules read one item at a time, takes more. Nothing was stored."
                )
            pace(f"reading {name}", file.tell(), size)
        self._removes = snapshot and spool.divisible
        if spool.divisible:
            self._check_parts(spool)
        else:
            self._keep(accept(self._gate, list(spool), Delivery([], snapshot)))

    def __del__(self) -> None:
        if hasattr(self, "_accepted"):
            self._accepted.close()

    def store(self, reconciler: Reconciler, call: Call, source: str) -> None:
        """Raises `ReactorError` before anything is written."""
        node, world = self._gate.node, reconciler.world
        if (now := world.nodes.get(node.name)) != node:
            raise ConflictError(f"`{node.name}` was edited while {self._name} was being read. Send it again.")
        for removal in world.cache.in_turn(
            self._removals(Gateways.of(world).ahead(node.name)) if self._removes else ()
        ):
            self._keep(removal)
        size = self._accepted.tell()
        self._accepted.seek(0)
        for line in self._accepted:
            reconciler.deliver(call, [Sent(now, msgspec.json.decode(line, type=Delivery))], source)
            self._pace(f"storing {self._name}", self._accepted.tell(), size)

    def _keep(self, delivery: Delivery) -> None:
        self._accepted.write(encode(delivery) + b"\n")

    def _check_parts(self, spool: Spool) -> None:
        faults: list[str] = []
        for part in range(parts := spool.parts):
            self._pace(f"checking {self._name}", part, parts)
            found = examine(self._gate, map(from_line, spool.lines(part, parts)))
            faults += ("" if faults[_NAMED:] else str(one) for one in found if one.cause)  # the rest are only counted
            if not faults:
                self._keep(Delivery([one.item for one in found], False, checked=True))
                for _, key in (address for one in found if self._removes for address in one.addresses):
                    self._keys.add(encode(key) + b"\n", bucket_of(key))
        if faults:
            raise refusal(self._gate, faults)

    def _removals(self, truth: Truth) -> Iterator[Delivery]:
        """Of the stored items that the snapshot lacks. Both sides' keys are compared a part at a time."""
        (facet,) = self._gate.node.collections
        held, stored = truth.collections.get(facet, {}), Lines(self._gate, self._state)
        for key in held:
            stored.add(encode(key) + b"\n", bucket_of(key))
        parts = max(stored.parts, self._keys.parts)
        for part in range(parts):
            self._pace(f"comparing {self._name}", part, parts)
            gone = sorted(map(decode, set(stored.lines(part, parts)).difference(self._keys.lines(part, parts))))
            for start in range(0, len(gone), _WITHDRAWN_AT_ONCE):
                items = {key: held[key] for key in gone[start : start + _WITHDRAWN_AT_ONCE]}
                yield Delivery([], False, Truth({}, {facet: items}).as_delivery(self._gate.node).items, checked=True)
