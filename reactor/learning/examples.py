"""`examples`: the model is shown the nearest corrected cases. They are in no memo key, so they wake nothing."""

from dataclasses import replace

from reactor.bodies.model import unanswered
from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Json
from reactor.core.render import Example, Outcome, Render, RenderBody
from reactor.learning.casebook import Casebook, Entered
from reactor.learning.cases import LONGEST, Wording
from reactor.learning.embedding import MODEL, aside, prepare

_MOST_ITEMS = 20


class Showing:
    """An instance is never shown its own correction. `on_trial`, nor is it shown one of the same text.

    `shown` has the examples of each render that has yet to end, by its key. A repair is shown the same.
    """

    def __init__(
        self, body: RenderBody, count: int, book: Casebook, wording: Wording, *, offline: bool, on_trial: bool = False
    ) -> None:
        self._body, self._count, self._book, self._wording = body, count, book, wording
        self._offline, self._on_trial = offline, on_trial
        self.shown: dict[str, list[Entered]] = {}

    async def __call__(self, render: Render) -> Outcome:
        context, key = render.context, render.context.key or ""
        # On trial, two cases of one instance may be under way at once.
        if self._on_trial or not render.repair:
            try:
                await prepare(self._offline)
            except ModelError as error:
                return unanswered(error)
            take_in = self._book.news()

            def choose() -> list[Entered]:
                take_in()
                return self._nearest(self._wording.text(context.inputs, key), key)

            self.shown[key] = await aside(choose)
        examples = tuple(Example(_shortened(case.inputs), case.values) for case in self.shown[key])
        return await self._body(replace(render, context=replace(context, examples=examples)))

    def _nearest(self, text: str, key: str) -> list[Entered]:
        """Of several with one text, the latest."""
        chosen: dict[str, Entered] = {}
        for _, case, _ in self._book.nearest(MODEL.embed(text)):
            if len(chosen) == self._count and case.text not in chosen:
                break
            is_its_own = case.key == key or (self._on_trial and case.text == text)
            if not is_its_own and case.seq >= chosen.get(case.text, case).seq:
                chosen[case.text] = case
        return list(chosen.values())


def _shortened(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _shortened(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [*map(_shortened, value[:_MOST_ITEMS]), *["…"] * (len(value) > _MOST_ITEMS)]
    return value[:LONGEST] + "…" if isinstance(value, str) and len(value) > LONGEST else value
