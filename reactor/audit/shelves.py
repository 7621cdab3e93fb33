"""Checks that what reflexes remember in a state directory is what its entries add up to."""

from reactor.core.jsonvalue import Object, text
from reactor.ledger.format import Mismatch
from reactor.ledger.reader import Reader
from reactor.ledger.working_state import stored_working_state


def stored_shelves(ledger: Reader) -> set[tuple[str, str, str]] | None:
    """None if there are none, and no plan has had a reflex."""
    rows = stored_working_state(ledger)
    return rows if rows or ledger.ever_planned("reflex") else None


def check_shelves(stored: set[tuple[str, str, str]], derived: dict[str, Object]) -> None:
    if wrong := stored ^ {(name, key, text(value)) for name, items in derived.items() for key, value in items.items()}:
        owner, _, purpose = min(str(name) for name, *_ in wrong).rpartition("/")
        cause = f"what reflexes remember for `{owner}` ({purpose}) is not what the entries add up to"
        raise Mismatch(cause, node=owner)
