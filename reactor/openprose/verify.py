"""`verify` and `replay` over the TypeScript Reactor's state, which is unsigned and has one chain for each node."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import ATOMIC
from reactor.ledger.format import Mismatch
from reactor.openprose.hashing import HASH, token, well_formed
from reactor.openprose.state import State, Versions, Written, shaped

_UNSIGNED = (
    "The TypeScript Reactor wrote this ledger, and it is unsigned: "
    "its hashes show damage, but whoever can edit it can make them again."
)


class Checker:
    """`faults` holds all that was found, first things first. `chains` has each node's receipts with their numbers."""

    def __init__(self, path: Path, replay: bool) -> None:
        self._state, self._replay = State(path), replay
        self.faults: list[Mismatch] = []
        self.chains: dict[str, list[tuple[int, Written]]] = defaultdict(list)
        self.notes = [_UNSIGNED]
        self.blobs = self._untold = 0
        self._hashes: set[str] = set()

    def run(self) -> None:
        with self._noting():
            receipts = self._state.receipts()
            if not receipts:
                raise Mismatch("the ledger is empty")
            for seq, receipt in enumerate(receipts, 1):
                node = receipt.get("node") if isinstance(receipt, dict) else None
                with self._noting(well_formed(node) if isinstance(node, str) else "", seq):
                    self._check_receipt(seq, receipt)
            if self._state.has_versions:
                self._check_stored()
            else:
                self.notes.append("The blobs are absent, so only the receipts were checked, and no truth can be shown.")

    @contextmanager
    def _noting(self, node: str = "", seq: int | None = None) -> Iterator[None]:
        try:
            yield
        except Mismatch as fault:
            self.faults.append(Mismatch(well_formed(str(fault)), fault.seq or seq, node))
        except RecursionError:
            self.faults.append(Mismatch("it is nested too deeply", seq, node))

    def _check_receipt(self, seq: int, receipt: Json) -> None:
        written = shaped(receipt)
        chain = self.chains[written.node]
        before = chain[-1][1] if chain else None
        chain.append((seq, written))
        self._hashes.add(written.content_hash)
        if token({name: value for name, value in receipt.items() if name != "content_hash"}) != written.content_hash:
            raise Mismatch("its content does not match its hash")
        if written.prev != (before.content_hash if before else None):
            raise Mismatch("it does not follow the node's previous receipt: one was changed, removed or moved")
        if written.wake.source == "input" and not self._hashes.issuperset(written.wake.refs):
            raise Mismatch("the receipt that woke it does not come before it: that one was changed, removed or moved")
        if fault := _malformed(written) or (self._replay and _underivable(written, before)):
            raise Mismatch(fault)

    def _check_stored(self) -> None:
        stored, listed = self._state.stored(), {node.node for node in self._state.topology().nodes}
        for node in sorted(stored.keys() | self.chains.keys()):
            rendered = [(seq, written) for seq, written in self.chains.get(node, ()) if written.status == "rendered"]
            with self._noting(node):
                if node in stored and node in listed and stored[node].published and not rendered:
                    raise Mismatch("it has a published truth, and no receipt of a render: its receipts were removed")
                if node in stored:
                    self._check_versions(stored[node], rendered)
                elif rendered and node in listed:
                    raise Mismatch("it rendered, and none of its blobs is there", rendered[0][0])
                else:
                    self._untold += len(rendered)
        if self._untold:
            count = f"{self._untold:,} of the receipts that rendered"
            self.notes.append(f"For {count}, the fingerprint does not tell which blob is theirs.")

    def _check_versions(self, versions: Versions, rendered: list[tuple[int, Written]]) -> None:
        for version in versions.names:
            versions.files(version)
            self.blobs += 1
        published = versions.published
        if published and published.version not in versions.names:
            raise Mismatch(f"the published blob {published.version} is missing")
        if not rendered:
            return
        if not published:
            raise Mismatch("it rendered, and its published.json is missing", rendered[-1][0])
        # With no compiled canonicalizer a fingerprint is its blob's hash, unless code that is not here made it.
        by_hash = not versions.spec and published.fingerprints.get(ATOMIC) in versions.names
        for seq, written in rendered:
            if not versions.of(written):
                if by_hash and HASH.fullmatch(atomic := written.fingerprints.get(ATOMIC, "")):
                    raise Mismatch(f"its blob {atomic} is missing", seq)
                self._untold += 1
        seq, last = rendered[-1]
        atomic, own = last.fingerprints.get(ATOMIC, ""), versions.of(last)
        differs = HASH.fullmatch(atomic) and any(
            published.fingerprints.get(facet) != fingerprint for facet, fingerprint in last.fingerprints.items()
        )
        if differs or (own and published.version not in own):
            raise Mismatch("it is the node's last render, and another truth is published: a receipt may be lost", seq)


def audit_openprose(path: Path, *, replay: bool, needs_signature: bool) -> Object:
    """The verdict has the members of one on our own ledger."""
    checker = Checker(path, replay)
    checker.run()
    faults = checker.faults
    if needs_signature:
        faults.append(Mismatch("it is unsigned, so no key or checkpoint can vouch for it"))
    errors: dict[str, list[str]] = defaultdict(list)
    for fault in faults:
        errors[fault.node].append(str(fault))
    nodes = [_node(name, checker.chains[name], errors[name]) for name in sorted({*checker.chains, *errors} - {""})]
    receipts = sum(node["receipts"] for node in nodes)
    verdict: Object = {"ok": not faults, "ledger": str(path), "format": "openprose", "signed": False, "signers": []}
    verdict |= {"entries": receipts, "receipts": receipts, "blobs": checker.blobs, "head": "", "pruned": None}
    verdict |= {"nodes": nodes, "cost": {kind: sum(n["cost"][kind] for n in nodes) for kind in ("fresh", "reused")}}
    if faults:
        verdict["error"] = {"seq": faults[0].seq, "node": faults[0].node, "message": str(faults[0])}
    return verdict | {"notes": checker.notes} | ({} if nodes else {"empty": True})


def _malformed(written: Written) -> str | None:
    if ATOMIC not in written.fingerprints:
        return f"it has no `{ATOMIC}` fingerprint"
    if written.cost.surprise_cause != written.wake.source:
        return "the cause of its cost is not what woke it"
    if written.status == "skipped" and written.cost.tokens.fresh:
        return "it was skipped, and spent fresh tokens"
    return None


def _underivable(written: Written, before: Written | None) -> str | None:
    if written.status != "rendered" and before and written.fingerprints != before.fingerprints:
        return "it did not render, and its fingerprints moved"
    if written.status == "skipped" and not (before and before.status != "failed" and _memo(before) == _memo(written)):
        return "it was skipped, though its contract or inputs had moved, or its last render had failed"
    return None


def _memo(written: Written) -> tuple[str, list[str]]:
    return written.contract_fingerprint, written.input_fingerprints


def _node(name: str, chain: list[tuple[int, Written]], errors: list[str]) -> Object:
    spent = [written.cost.tokens for _, written in chain]
    return {
        "node": well_formed(name),
        "receipts": len(chain),
        "ok": not errors,
        "head": well_formed(chain[-1][1].content_hash) if chain else "",
        "errors": errors,
        "cost": {"fresh": sum(tokens.fresh for tokens in spent), "reused": sum(tokens.reused for tokens in spent)},
    }
