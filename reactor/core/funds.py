"""What passes between a budget and a call to a model."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from reactor.core.errors import ModelError

ANSWER_ROOM = 8192  # tokens set aside for an answer at first. Nearly every model can write that many


class OverBudget(ModelError):
    """A call does not fit. It would fit `tomorrow`, or else needs a higher limit."""

    def __init__(self, message: str, *, tomorrow: bool = False) -> None:
        super().__init__(message)
        self.tomorrow = tomorrow


@dataclass(slots=True)
class Hold:
    """The `tokens` that a call may spend. The caller sets what it `spent`, unless it is cut short."""

    tokens: int
    spent: int


class Funds(Protocol):
    def hold(self, least: int, wanted: int) -> AbstractAsyncContextManager[Hold]:
        """Sets `wanted` tokens aside, or all that is left. Raises `OverBudget` if that is under `least`."""
