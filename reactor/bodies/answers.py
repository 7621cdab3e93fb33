"""A request is paid for once: its answer is filed in the journal under the request."""

from contextlib import suppress
from dataclasses import dataclass, replace

from reactor.bodies.model import Brief
from reactor.bodies.steps import flight
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import fingerprint, normal
from reactor.core.records import FREE
from reactor.core.render import Journal, Outcome, Render, RenderBody, Rendered
from reactor.models.prompt import without_recall


@dataclass(frozen=True, slots=True)
class AnsweredOnce:
    """It stands before the gate, so an answer is judged anew each time, and one that was refused is kept too.

    `answerer` is the identity of the endpoint. Only a `pure` node's answers serve another render.
    """

    body: RenderBody
    brief: Brief
    answerer: str
    pure: bool

    async def __call__(self, render: Render) -> Outcome:
        if not (journal := render.journal):
            return await self.body(render)
        async with flight(address := self._address(render)):
            if render.reuses and (earlier := await journal.recall(address)):
                notes = tuple(earlier.get("notes", ()))
                return Rendered(earlier["output"], fault=earlier.get("fault", ""), notes=notes)
            outcome = await self.body(render)
            if self.pure and isinstance(outcome, Rendered) and outcome.reusable:
                _file(journal, address, outcome)
                return replace(outcome, stepped=True)
            if not self.pure and render.repair and not isinstance(outcome, Rendered):
                # The next try goes straight to the repair.
                refused = Rendered(render.repair.output, fault=render.repair.reason)
                _file(journal, self._address(replace(render, repair=None)), refused)
            return outcome

    def _address(self, render: Render) -> str:
        prompt = self.brief.prompt(render)
        request = [self.brief.model, prompt.instructions, without_recall(prompt.message), prompt.schema]
        return fingerprint(["answer", self.answerer, request, None if self.pure else render.scope])


def _file(journal: Journal, address: str, answer: Rendered) -> None:
    with suppress(Rejected):  # it is no JSON, which the gate will say
        more = {name: value for name, value in (("fault", answer.fault), ("notes", list(answer.notes))) if value}
        journal.note(
            address, "answer", {"output": normal(answer.output)} | more, FREE if answer.stepped else answer.cost
        )
