"""`verify` and `replay` over a state directory or an export, with their verdict."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from reactor.audit.verify import Verified, Verifier, find_start
from reactor.core.errors import UsageError
from reactor.core.jsonvalue import Object, text
from reactor.core.records import FREE
from reactor.ledger.cursors import stored_working_state
from reactor.ledger.export import Export, read_checkpoint
from reactor.ledger.format import Archive, Mismatch
from reactor.ledger.loading import check_tables
from reactor.ledger.locating import find_ledger, is_openprose
from reactor.ledger.reader import Reader


def audit(
    target: Path,
    *,
    replay: bool,
    trust: Sequence[str] = (),
    checkpoint: Path | None = None,
    progress: Callable[[int], None] = lambda entries: None,
) -> Object:
    verifier = Verifier([_public_key(key) for key in trust], read_checkpoint(checkpoint) if checkpoint else None)
    target = find_ledger(target)
    if is_openprose(target):
        from reactor.openprose.verify import audit_openprose

        return audit_openprose(target, replay=replay, needs_signature=bool(trust or checkpoint))
    verdict: Object = {"ok": True, "ledger": str(target)}
    with ExitStack() as stack:
        archive: Archive
        if target.is_file():
            archive = Export(target)
        else:
            archive = stack.enter_context(stack.enter_context(closing(Reader(target))).snapshot())
        try:
            start = find_start(archive)
            verifier.pruned = start.until
            verdict["pruned"] = {"from": 1, "until": start.until} if start.until else None
            entries = _counted(verifier.read(archive), progress)
            if isinstance(archive, Reader):
                entries = check_tables(archive, entries, start.until, start.base())
            # Working state is not signed. It follows from the entries, so it is checked by deriving it.
            stored = _working_state(archive) if isinstance(archive, Reader) else None
            if replay or stored is not None:
                from reactor.audit.replay import Replay

                again = Replay(archive, start)
                again.run(entries)
                if stored is not None:
                    _check_working_state(stored, again.world.working_state.dump())
                if replay:
                    verdict |= {"learning": found} if (found := again.tallies.figures(again.world)) else {}
                    verdict["unsettled"] = sorted(str(unit) for unit in again.world.due())
            else:
                deque(entries, maxlen=0)
        except Mismatch as error:
            verdict |= {"ok": False, "error": {"seq": error.seq, "node": error.node, "message": str(error)}}
    return verdict | _summary(verifier, verdict.get("error"))


def _working_state(ledger: Reader) -> set[tuple[str, str, str]] | None:
    """None if there are none, and no plan has had a reflex."""
    rows = stored_working_state(ledger)
    return rows if rows or ledger.ever_planned("reflex") else None


def _check_working_state(stored: set[tuple[str, str, str]], derived: dict[str, Object]) -> None:
    if wrong := stored ^ {(name, key, text(value)) for name, items in derived.items() for key, value in items.items()}:
        owner, _, purpose = min(str(name) for name, *_ in wrong).rpartition("/")
        cause = f"what reflexes remember for `{owner}` ({purpose}) is not what the entries add up to"
        raise Mismatch(cause, node=owner)


def _counted(entries: Iterable[Verified], progress: Callable[[int], None]) -> Iterator[Verified]:
    for verified in entries:
        if verified.entry.seq % 1000 == 0:
            progress(verified.entry.seq)
        yield verified


def _public_key(given: str) -> str:
    """A key in hex, or a file that holds one in hex or PEM."""
    content = given
    if not re.fullmatch(r"[0-9a-fA-F]{64}", given):
        try:
            content = Path(given).read_text(encoding="utf-8-sig").strip()
            if content.startswith("-----") and isinstance(
                key := load_pem_public_key(content.encode()), Ed25519PublicKey
            ):
                content = key.public_bytes_raw().hex()
        except (OSError, ValueError):
            content = ""
    if not re.fullmatch(r"[0-9a-fA-F]{64}", content):
        raise UsageError(
            f"--trust takes a public key as 64 hex digits, or a file that holds one; `{given}` is neither."
        )
    return content.lower()


def _summary(verifier: Verifier, error: Object | None) -> Object:
    blamed = error["node"].partition("[")[0] if error else None
    nodes = [
        {
            "node": name,
            "receipts": chain.receipts,
            "ok": name != blamed,
            "head": chain.head,
            "errors": [error["message"]] if error and name == blamed else [],
            "cost": {"fresh": chain.cost.fresh, "reused": chain.cost.reused},
        }
        for name, chain in sorted(verifier.chains.items())
    ]
    cost = sum((chain.cost for chain in verifier.chains.values()), FREE)
    return {
        "entries": verifier.seq,
        "receipts": sum(chain.receipts for chain in verifier.chains.values()),
        "head": verifier.head,
        "signers": list(dict.fromkeys(verifier.signers)),
        "nodes": nodes,
        "cost": {"fresh": cost.fresh, "reused": cost.reused},
    } | ({"empty": True} if error and not verifier.seq and error["seq"] is None else {})
