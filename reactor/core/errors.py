"""The one error family. A message gives the place, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

from msgspec import Struct


class ReactorError(Exception):
    """A failure that the user can act on. It is shown without a traceback."""


class UsageError(ReactorError):
    """The command itself is wrong."""


class NotFoundError(ReactorError):
    """No such node, key or receipt."""


class EvidenceError(ReactorError):
    """Evidence was refused, and none of it was stored."""


class ConflictError(ReactorError):
    """An idempotency key came back with other evidence."""


class StateError(ReactorError):
    """The state directory or the signing key cannot be used."""


class ModelError(ReactorError):
    """A model call gave no answer. If `transient`, the same call may work later, but not within `retry_after`."""

    def __init__(self, message: str, *, transient: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.transient, self.retry_after = transient, retry_after


class Rejected(ReactorError):
    """A value breaks a rule: it is not JSON, or fails a schema, an expression or a postcondition."""


class Diagnostic(Struct, frozen=True):
    code: str
    severity: Literal["error", "warning", "note"]
    node: str | None
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message} [{self.code}]"


class ContractError(ReactorError):
    """The contracts do not compile. `diagnostics` holds everything found in the run."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__("\n".join(str(d) for d in self.diagnostics if d.severity == "error"))


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a name that matches nothing: the nearest one, or the first few."""
    names = sorted(known)
    if near := get_close_matches(word, names, n=1):
        return f"Did you mean `{near[0]}`?"
    if not names:
        return "There are none."
    return "Known: " + ", ".join(f"`{name}`" for name in names[:8]) + (", …" if len(names) > 8 else ".")
