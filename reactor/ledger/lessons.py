"""Reading what a node learns from. Each question takes an index, or only the entries since it was last asked."""

from reactor.core.records import Receipt, Unit
from reactor.ledger.format import decode_entry
from reactor.ledger.reader import Filed, Reader

VECTORS = "vectors-*.bin"  # in the state directory. They follow from the entries' data, so a prune removes them


def lessons(ledger: Reader, course: str, after: int, most: int) -> list[Filed]:
    """The latest, oldest first."""
    query = "SELECT body, hash, data FROM entries WHERE memo = ? AND seq > ? AND kind = 'lesson' ORDER BY seq DESC"
    rows = ledger._rows(query + " LIMIT ?", [course, after, most])
    return [Filed(decode_entry(body), *rest) for body, *rest in rows][::-1]


def last_learning(ledger: Reader, node: str) -> Receipt | None:
    """The node's last receipt that has a tally."""
    return head[0] if (head := ledger.head("learning", Unit(node))) else None


def corrected_since(ledger: Reader, node: str, after: int) -> list[Filed]:
    """Corrections and withdrawals, oldest first. The index by node would give all its entries, so it is not used."""
    query = "SELECT body, hash, data FROM entries WHERE seq > ? AND kind = 'correction' AND +node = ? ORDER BY seq"
    return [Filed(decode_entry(body), *rest) for body, *rest in ledger._rows(query, [after, node])]


def answered_last(ledger: Reader, node: str, most: int) -> list[tuple[str, str]]:
    """The keys whose truths are newest, oldest first, each with the model behind it."""
    query = "SELECT key, status FROM heads WHERE kind = 'truth' AND node = ? ORDER BY seq DESC LIMIT ?"
    return list(ledger._rows(query, [node, most]))[::-1]
