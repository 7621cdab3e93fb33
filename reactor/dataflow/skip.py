"""The skip decision. The engine acts on it, and replay checks that the engine did."""

from enum import Enum
from typing import NamedTuple

from reactor.core.jsonvalue import fingerprint


class MemoKey(NamedTuple):
    contract: str
    inputs: dict[str, str]
    epoch: int

    def address(self, key: str) -> str:
        """Where the result for one instance is filed for reuse."""
        return fingerprint([*self, key])


class Action(Enum):
    WAIT = "wait"
    SKIP = "skip"
    RENDER = "render"
    RETIRE = "retire"


def decide(
    now: MemoKey, standing: MemoKey | None, *, wanted: bool, alive: bool, fed: bool, mail: bool, held: bool
) -> Action:
    """What to do about a unit whose truth, if it has one, was rendered under `standing`.

    `wanted`: its item exists. `alive`: it has a receipt and is not retired.
    `fed`: something that it reads is published. `mail`: it is a gateway with evidence yet to take.
    `held`: it must be complete, and what it reads is partial.
    """
    if not wanted:
        return Action.RETIRE if alive else Action.WAIT
    if held or (standing is None and not fed):
        return Action.WAIT
    return Action.SKIP if now == standing and not mail else Action.RENDER
