"""The project's model, for compile and for renders. It loads and starts nothing until it is asked."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.loading import load
from reactor.core.records import FREE, Cost
from reactor.core.render import Funds
from reactor.models.cassettes import Cassettes
from reactor.models.local.choices import as_call, as_choice
from reactor.models.local.server import LocalServer
from reactor.models.prompt import Prompt, Unrecorded, read_answer
from reactor.models.settings import LOCAL, Endpoint
from reactor.models.strict import is_strict

if TYPE_CHECKING:
    from reactor.models.exchange import Exchange
    from reactor.models.wire import Wire


@dataclass(frozen=True, slots=True)
class Answer:
    """A call that ends in an `error` may still have had a cost."""

    value: Json
    cost: Cost
    error: ModelError | None = None


class Models:
    def __init__(self, endpoint: Endpoint, cassettes: Cassettes | None, offline: bool) -> None:
        self.endpoint, self.cassettes = endpoint, cassettes
        self.live = not offline and not (cassettes and cassettes.mode == "replay")
        self._offline = offline
        self._local = LocalServer(endpoint.gguf, endpoint.context or 0) if endpoint.provider == LOCAL else None
        self._wires: list[Wire] = []  # at most one, which copies share
        self._refused_forms: set[tuple[str, str]] = set()
        self._funds: Funds | None = None

    @property
    def may_answer(self) -> bool:
        return self.live or self.cassettes is not None

    def require_ready(self) -> None:
        """Raises at once where every call would fail for want of a key or a package."""
        if self.live and not (self.cassettes and self.cassettes.mode == "auto"):
            self.require_callable()

    def require_callable(self) -> None:
        """Raises if a live call could not be made, whether or not one may be. Nothing is sent or fetched."""
        (self._local or self.endpoint).require_ready()

    def within(self, funds: Funds | None) -> "Models":
        """These models, for a caller whose every call draws on `funds`."""
        if funds is None:
            return self
        limited = copy(self)
        limited._funds = funds
        return limited

    async def ask(
        self,
        prompt: Prompt,
        model: str,
        *,
        fresh: bool = False,
        scrub: Callable[[str], str] | None = None,
        recorded_only: bool = False,
    ) -> Answer:
        """With `fresh`, a cassette answers only if no model may be called."""
        if not self.may_answer:
            return Answer(None, FREE, self._unrecorded())
        await load("reactor.models.sdk")
        from reactor.models.refusals import SchemaRefused
        from reactor.models.sdk import run_call

        form, cost = (model, fingerprint(prompt.schema)), FREE
        native = self._takes(prompt.schema) and form not in self._refused_forms
        while True:
            exchange = self._exchange(fresh, scrub, recorded_only)
            try:
                text = await run_call(prompt, model, self.endpoint, exchange, native)
            except ModelError as error:
                cost += exchange.cost
                # A cassette may hold the call as it was made after such a refusal.
                if not native or not isinstance(error, SchemaRefused | Unrecorded):
                    return Answer(None, cost, error)
                native = False
                self._refused_forms |= {form} if isinstance(error, SchemaRefused) else set()
            else:
                return Answer(read_answer(text), cost + exchange.cost)

    async def turn(
        self, request: Object, answer: Object, *, fresh: bool = False, scrub: Callable[[str], str] | None = None
    ) -> Answer:
        """The model's next message in a conversation with tools, which is to end in the schema `answer`."""
        exchange = self._exchange(fresh, scrub)
        try:
            message = await exchange.message(
                msgspec.json.encode(as_choice(request, answer) if self._local else request)
            )
        except ModelError as error:
            return Answer(None, exchange.cost, error)
        return Answer(as_call(message) if self._local else message, exchange.cost)

    async def close(self) -> None:
        for wire in self._wires:
            await wire.close()
        if self._local:
            await self._local.stop()

    def _takes(self, schema: Object) -> bool:
        """Anthropic's route refuses a response format that is not strict."""
        stated = self.endpoint.settings.json_schema
        return self.endpoint.provider != "anthropic" or is_strict(schema) if stated is None else stated

    def _exchange(self, fresh: bool, scrub: Callable[[str], str] | None, recorded_only: bool = False) -> "Exchange":
        from reactor.models.exchange import Exchange
        from reactor.models.wire import Wire

        if not self._wires:
            self._wires.append(Wire(self.endpoint, self._require_live, self._locate))
        replay = not self.live or not (fresh or (self.cassettes and self.cassettes.mode == "record"))
        wire = Wire(self.endpoint, self._refuse, self._locate) if recorded_only else self._wires[0]
        return Exchange(self.endpoint, wire, self.cassettes, replay, scrub, self._funds)

    def _require_live(self) -> None:
        if not self.live:
            self._refuse()
        self.require_callable()

    def _refuse(self) -> None:
        raise self._unrecorded()

    async def _locate(self) -> tuple[str, str]:
        return await self._local.start() if self._local else (self.endpoint.base_url, self.endpoint.key)

    def _unrecorded(self) -> Unrecorded:
        remedy = "Run without --offline" if self._offline else "Set `cassettes.mode` to `auto`"
        return Unrecorded(f"this needs a model, and no cassette holds the call. {remedy}.")
