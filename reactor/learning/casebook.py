"""A node's corrections, found by how near their inputs are to an instance's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.dataflow.corrections import applicable
from reactor.dataflow.operators import cut_down
from reactor.learning.cases import KEPT, Wording
from reactor.learning.index import Index, Near, Vector
from reactor.learning.vectors import Vectors
from reactor.ledger.corrections import Filing, in_force
from reactor.ledger.history import History
from reactor.ledger.lessons import corrected_since
from reactor.ledger.reader import Reader


class Entered(NamedTuple):
    """The correction in entry `seq`. `inputs` has the instance's own, and `shared` the fingerprint of the others."""

    seq: int
    key: str
    text: str
    inputs: Object
    shared: str
    values: Object


class Casebook:
    """It has those in force, standing or lapsed, which the ledger files under `name`."""

    def __init__(self, node: Node, name: str, wording: Wording, ledger: Reader) -> None:
        self._node, self._name, self._wording, self._ledger = node, name, wording, ledger
        self._index, self._vectors = Index[Entered](KEPT), Vectors(ledger.state, [node.identity, "corrections"])
        self._read_to: int | None = None

    def news(self) -> Callable[[], None]:
        """Reads what is new in the ledger, and gives the job that takes it in. That must be run `aside`."""
        if self._read_to is None:
            filings = sorted(in_force(History(self._ledger), self._name), key=lambda filing: filing.entry.seq)[-KEPT:]
        else:
            filings = [Filing(*filed) for filed in corrected_since(self._ledger, self._name, self._read_to)]
        self._read_to = self._ledger.end()
        return partial(self._take, filings)

    def nearest(self, vector: Vector) -> Iterator[Near[Entered]]:
        return self._index.nearest(vector, KEPT)

    def _take(self, filings: list[Filing]) -> None:
        cases = {filing.hash: case for filing in filings if (case := self._entered(filing))}
        vectors = dict(zip(cases, self._vectors.of([case.text for case in cases.values()]), strict=True))
        for entry, entry_hash, _ in filings:
            self._index.drop(entry.replaces)
            if entry_hash in cases:
                self._index.put(entry_hash, cases[entry_hash], vectors[entry_hash])

    def _entered(self, filing: Filing) -> Entered | None:
        """None for a withdrawal, and where the contract no longer has room for the values."""
        if not filing.data or not (values := applicable(self._node, (case := filing.case).values)):
            return None
        inputs, key, wording = dict(case.inputs), filing.entry.key, self._wording
        if (driver := self._node.driver) and driver.name not in inputs and case.each in inputs:
            inputs[driver.name] = inputs[case.each]  # its producer has another name now
        # An edit may have kept fields from the model since the correction was made.
        inputs = {need.name: cut_down(inputs[need.name], need) for need in self._node.needs if need.name in inputs}
        own, shared = wording.own(inputs), wording.shared(inputs)
        return Entered(filing.entry.seq, key, wording.text(inputs, key), own, shared, values) if own else None
