"""A pure node's request is paid for once: its answer is filed in the journal under the request."""

from dataclasses import dataclass

from reactor.bodies.model import Brief
from reactor.bodies.steps import flight
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, fingerprint, normal
from reactor.core.records import FREE
from reactor.core.render import Outcome, Render, RenderBody, Rendered
from reactor.models.prompt import without_recall


@dataclass(frozen=True, slots=True)
class AnsweredOnce:
    """It stands before the gate, so an answer is judged anew each time, and one that was refused is kept too.

    `answerer` is the identity of the endpoint.
    """

    body: RenderBody
    brief: Brief
    answerer: str

    async def __call__(self, render: Render) -> Outcome:
        if not render.journal:
            return await self.body(render)
        prompt = self.brief.prompt(render)
        request = [prompt.instructions, without_recall(prompt.message), prompt.schema]
        address = fingerprint(["answer", self.answerer, self.brief.model, request])
        async with flight(address):
            if render.reuses and (earlier := await render.journal.recall(address)):
                return Rendered(
                    earlier["output"], fault=earlier.get("fault", ""), notes=tuple(earlier.get("notes", ()))
                )
            outcome = await self.body(render)
            if isinstance(outcome, Rendered) and outcome.reusable:
                try:
                    answer: Object = {"output": normal(outcome.output)}
                except Rejected:
                    return outcome
                answer |= {"fault": outcome.fault} if outcome.fault else {}
                answer |= {"notes": list(outcome.notes)} if outcome.notes else {}
                render.journal.note(address, "answer", answer, FREE if outcome.stepped else outcome.cost)
            return outcome
