"""What every target is given, what it must do, and how it says that it could not."""

from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from typing import ClassVar, NamedTuple

from reactor.core.clock import read_instant, stamp
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.ledger.outbox import Kind, Message, Queued
from reactor.project.config import Notify
from reactor.project.project import Project

_QUICK_PAUSES, _PAUSES = (0.25, 1, 2), (5, 15, 30, 60, 120, 300)
_PATIENCE = timedelta(days=3)


class Rule(NamedTuple):
    """An entry of `notify`. With no `node`, it is about every node."""

    written: Notify
    target: "Target"
    node: Node | None
    facet: str
    events: frozenset[str]

    @property
    def origin(self) -> str:
        return f"notify {self.written.node}".strip()


class Target(ABC):
    """A `Receiver` or a `Mirror`. `kind` marks its messages in the outbox."""

    kind: ClassVar[Kind]

    @abstractmethod
    def check(self, rule: Rule, earlier: list[Rule], project: Project, writing: bool) -> None:
        """Raises `Wrong`. If `writing`, the project is about to run, and its state directory is ours."""

    @abstractmethod
    async def send(self, message: Queued, project: Project) -> None:
        """Raises `Fault` unless it has arrived. It may be given the same message twice."""

    async def close(self) -> None:
        """Lets go of what `send` has opened."""
        return


class Receiver(Target):
    """Is told of each event."""

    @abstractmethod
    def message(self, rule: Rule, notice: Object) -> Message: ...


class Mirror(Target):
    """Is kept the same as a truth. Its message only names what to write, which is read when its turn comes."""

    @abstractmethod
    def message(self, rule: Rule, key: str | None) -> Message:
        """With no `key`, it is for every instance."""

    @abstractmethod
    def shows_state(self, rule: Rule) -> bool:
        """Whether it marks what is failed or partial, and so changes when a unit falls behind or catches up."""

    @staticmethod
    def node_of(rule: Rule, key: str) -> Node:
        """Raises `Wrong` at `key` unless the rule follows one node's truth."""
        if rule.node is None:
            raise Wrong(key, "say with `node` whose truth to write.")
        if rule.events != {"moves"}:
            raise Wrong("on", f"a `{key}` target follows the truth, and takes no other event. Use `url` or `slack`.")
        return rule.node


class Wrong(ReactorError):
    """A mistake in a rule, at its `key`."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Fault(ReactorError):
    """If `final`, trying again cannot help; unless `quick`, trying at once cannot.

    `wait` is the pause that the receiver asked for. `its_own` means that other messages may fare better.
    """

    def __init__(
        self, cause: str, *, final: bool = False, quick: bool = True, wait: float = 0, its_own: bool = False
    ) -> None:
        super().__init__(cause)
        self.final, self.quick, self.wait, self.its_own = final, quick, wait, its_own

    def pause(self, failures: int) -> float:
        pauses = (*_QUICK_PAUSES, *_PAUSES) if self.quick else _PAUSES
        return max(pauses[min(failures, len(pauses)) - 1], self.wait)

    def befall(self, message: Queued, now: datetime, pause: float) -> Queued:
        """The message as it stands after this. Through a quick pause it stays due."""
        since = read_instant(message.failing_since) or now
        message = message._replace(error=str(self), failing_since=stamp(since), due="")
        if self.final or now - since >= _PATIENCE:
            return message._replace(state="failed")
        return message if is_quick(pause) else message._replace(due=stamp(now + timedelta(seconds=pause)))


def is_quick(pause: float) -> bool:
    """Whether a command that is about to end waits through it."""
    return pause <= _QUICK_PAUSES[-1]
