"""Putting `learn` and `examples` before the bodies of a program."""

from dataclasses import replace

from reactor.bodies.model import AnsweredOnce
from reactor.core.jsonvalue import Object
from reactor.core.records import LEARNED, Unit
from reactor.engine.commit import Annotator, Commit
from reactor.engine.program import Program
from reactor.learning.casebook import Casebook
from reactor.learning.cases import Wording
from reactor.learning.course import Learns
from reactor.learning.examples import Showing
from reactor.ledger.writer import Writer


class Learners(Annotator):
    """Says on each receipt how its answer was come by, and keeps the lessons."""

    def __init__(self, program: Program, ledger: Writer, manner: str, offline: bool) -> None:
        self._learns: dict[str, Learns] = {}
        self._showing: dict[str, Showing] = {}
        bodies = dict(program.bodies)
        for node in (node for node in program.plan.nodes if node.spends and (node.learn or node.examples)):
            name, wording = node.name, Wording(node, program.plan)
            body, book = bodies[name], Casebook(node, name, wording, ledger.read)
            if node.learn and isinstance(body, AnsweredOnce):
                model = program.model_names[name]
                body = self._learns[name] = Learns(
                    node, body, body.has_answered, book, wording, ledger, model=model, manner=manner, offline=offline
                )
            if node.examples:
                body = self._showing[name] = Showing(body, node.examples, book, wording, offline=offline)
            bodies[name] = body
        self.program = replace(program, bodies=bodies, observers=(self, *program.observers))

    def members(self, unit: Unit, truth: Object | None) -> Object:
        members = learns.members(unit.key, truth) if (learns := self._learns.get(unit.node)) else {}
        if (showing := self._showing.get(unit.node)) and truth is not None and members.get("model") != LEARNED:
            members["examples"] = tuple(case.seq for case in showing.shown[unit.key])
        return members

    def __call__(self, commit: Commit) -> None:
        if learns := self._learns.get(commit.receipt.node):
            learns.observe(commit)
        if showing := self._showing.get(commit.receipt.node):
            showing.shown.pop(commit.receipt.key, None)
