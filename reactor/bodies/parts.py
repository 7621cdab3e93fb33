"""A reduction: a node's body is applied to parts of one input, and then to their results.

A part is the items whose keys hash to one prefix, so a change in one item moves one part and what stands above it.
Every part is a step, which the journal answers for as long as the part stays the same.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec.structs import replace as replace_in

from reactor.bodies.attempt import gated
from reactor.bodies.steps import MOST_STEPS, Steps, Stopped
from reactor.core.jsonvalue import Json, Object, encode, fingerprint
from reactor.core.merkle import path_of
from reactor.core.plan import Need, Node
from reactor.core.render import Context, Failed, Outcome, Render, RenderBody, Rendered

PART_BYTES = 6000
_FEW, _LARGEST = 8, 24_000  # so few items stay together, unless they have more bytes than that
_BITS = 4  # of a hash for each level, so that up to 16 results are combined at once


class _Part(NamedTuple):
    """It has `items`, or else the parts `below` it by name."""

    covers: int
    items: Object
    below: dict[str, "_Part"]

    @property
    def steps(self) -> int:
        return 1 + sum(part.steps for part in self.below.values())


def steps_for(node: Node, context: Context) -> int:
    """How many times a render runs the node's body, if no part has been answered before."""
    need = next((need for need in node.needs if need.parts), None)
    return _whole(context.inputs.get(need.name) or {}).steps if need else 1


def _whole(items: Object) -> _Part:
    return _split([(int(path_of(k), 16), len(k) + len(encode(item)), k, item) for k, item in items.items()])


def _split(sized: list[tuple[int, int, str, Json]], depth: int = 0) -> _Part:
    """Takes each item's hash, bytes, key and value."""
    below = _below(sized, depth, depth + _BITS)
    if len(below) == 1:
        return next(iter(below.values()))
    return _Part(len(sized), {}, below)


def _below(sized: list[tuple[int, int, str, Json]], depth: int, until: int, name: str = "") -> dict[str, _Part]:
    size = sum(each[1] for each in sized)
    if len(sized) < 2 or size <= PART_BYTES or (len(sized) <= _FEW and size <= _LARGEST):
        return {name: _Part(len(sized), {key: value for *_, key, value in sized}, {})} if sized or not depth else {}
    if depth == until:
        return {name: _split(sized, depth)}
    zeros, ones = ([each for each in sized if each[0] >> depth & 1 == bit] for bit in (0, 1))
    return _below(zeros, depth + 1, until, name + "0") | _below(ones, depth + 1, until, name + "1")


@dataclass(frozen=True, slots=True)
class InParts:
    """`body` gives the node's answer from the last results. `body_for` gives what renders a part."""

    node: Node
    need: Need
    body: RenderBody
    body_for: Callable[[Node], RenderBody]
    at_once: int

    async def __call__(self, render: Render) -> Outcome:
        whole = _whole(render.context.inputs[self.need.name] or {})
        if not whole.below:
            return await self.body(render)
        if whole.steps > MOST_STEPS:
            remedy = "Name the fields that matter with `only`, or group the items with `by`."
            return Failed(f"it would take {whole.steps:,} parts, and the limit is {MOST_STEPS:,}. {remedy}")
        steps = Steps(render)
        parts = await steps.run(lambda: _Reduction(self, render.context, steps).context_of(whole, is_last=True))
        if not (isinstance(parts, Rendered) and isinstance(parts.output, Context)):
            return parts
        last = await self.body(replace(render, context=parts.output))
        if isinstance(last, Rendered):
            last = replace(last, reusable=last.reusable and parts.reusable, verdicts=parts.verdicts + last.verdicts)
        return replace(last, cost=parts.cost + last.cost)


class _Reduction:
    """One try. Once a part has failed no other is begun, and those under way are kept."""

    def __init__(self, of: InParts, context: Context, steps: Steps) -> None:
        self._name, self._context, self._steps = of.need.name, context, steps
        self._is_item = of.need is of.node.driver
        # Computed fields and postconditions are about all the items, so they are for the last answer alone.
        self._node = replace_in(of.node, computed=(), checks=(), canonicalizer=()).sealed()
        self._body = gated(self._node, of.body_for(of.node))
        self._others = fingerprint([context.key, {n: v for n, v in context.inputs.items() if n != self._name}])
        self._room, self._stopped = asyncio.Semaphore(of.at_once), list[Exception]()

    async def context_of(self, part: _Part, *, is_last: bool = False) -> Context:
        results = await asyncio.gather(*map(self._result, part.below.values()), return_exceptions=True)
        if errors := [*self._stopped, *(result for result in results if isinstance(result, BaseException))]:
            raise errors[0]
        named = {f"part {name}": result for name, result in zip(part.below, results, strict=True)}
        told: Object = {"input": self._name, "last": is_last}
        told |= {"covers": {f"part {name}": below.covers for name, below in part.below.items()}} if named else {}
        whole, seen = self._context, named or part.items
        context = replace(whole, inputs=whole.inputs | {self._name: seen}, part=told, changes={})
        context = replace(context, item=seen) if self._is_item else context
        return context if is_last else replace(context, prior=None, missing={})

    async def _result(self, part: _Part) -> Json:
        context = await self.context_of(part)
        identity = fingerprint([self._node.fingerprint, self._others, context.part, context.inputs[self._name]])
        async with self._room:
            if self._stopped:
                raise self._stopped[0]
            try:
                return await self._steps.once(f"a part of {part.covers:,} items", identity, self._body, context)
            except Stopped as stopped:
                self._stopped.append(stopped)
                raise
