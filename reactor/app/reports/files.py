"""Reading the files that were published with a truth."""

from reactor.core.errors import NotFoundError, suggest
from reactor.core.jsonvalue import decode, digest
from reactor.core.plan import Node
from reactor.core.published import unpack
from reactor.core.records import Unit
from reactor.ledger.history import History
from reactor.ledger.reader import Reader, damaged


def published(ledger: Reader, node: Node, key: str | None, at: int | None = None) -> dict[str, str]:
    """Name → hash, for the standing truth or the one at entry `at`."""
    if node.keyed and key is None:
        raise NotFoundError(f"`{node.name}` is keyed, and each instance has its own files. Give a key.")
    unit = Unit(node.name, key if node.keyed and key else "")
    if at is None:
        standing = ledger.head("truth", unit)
        return dict(standing[0].files) if standing else {}
    return next((version.files for version in History(ledger).as_of(at).versions(*unit, 1)), {})


def named_file(ledger: Reader, node: Node, key: str | None, name: str, at: int | None = None) -> bytes:
    files = published(ledger, node, key, at)
    if name not in files:
        hint = suggest(name, files) if files else "Its truth came with none."
        raise NotFoundError(f"`{Unit(node.name, key or '')}` has published no file `{name}`. {hint}")
    return read_file(ledger, files[name])


def read_file(ledger: Reader, content: str) -> bytes:
    stored = ledger.filed("file", content)
    if not (stored and stored.data):
        raise NotFoundError("That file was pruned. Look in an export from before then.")
    if digest(data := unpack(decode(stored.data))) != content:
        raise damaged(ledger.state, f"the file in entry {stored.entry.seq} does not match its hash")
    return data
