"""A function as a tool: its definition comes from its signature and its docstring."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from reactor.core.errors import Rejected, UsageError
from reactor.core.jsonvalue import Json, Object, encode, normal
from reactor.dataflow.schema import Schema

Function: TypeAlias = Callable[..., Awaitable[Json]]

_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
_LARGEST = 100_000  # bytes of an answer, past which its long lists and mappings are cut
_KEPT = 50


class Tool:
    """`function` is a plain async function with a signature. It takes its arguments by name, and checks them."""

    def __init__(self, function: Function, *, reads: bool, only_adds: bool = False) -> None:
        parameters = inspect.signature(function).parameters.values()
        self.name: str = function.__name__
        self.description = " ".join((function.__doc__ or "").split())
        self.parameters: Object = {
            "type": "object",
            "properties": {parameter.name: _schema(parameter.annotation) for parameter in parameters},
            "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
            "additionalProperties": False,
        }
        self._reads, self._only_adds = reads, only_adds

        @functools.wraps(function)
        async def checked(*values: Json, **named: Json) -> Json:
            named |= dict(zip(self.parameters["properties"], values, strict=False))
            try:
                # Under a strict schema, a model writes null for what it leaves out.
                arguments = normal({name: value for name, value in named.items() if value is not None})
                Schema(self.parameters).require(arguments)
            except Rejected as error:
                raise UsageError(f"The arguments of `{self.name}` are wrong: {error}.") from None
            answer = await function(**arguments)
            return _cut(answer) | {"truncated": True} if isinstance(answer, dict) and _is_large(answer) else answer

        self.function: Function = checked

    @property
    def definition(self) -> Object:
        """As an MCP server lists it."""
        hints = {"readOnlyHint": self._reads} | ({} if self._reads else {"destructiveHint": not self._only_adds})
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.parameters,
            "annotations": hints,
        }

    @property
    def chat_definition(self) -> Object:
        """As chat completions take it under `tools`."""
        named = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": named}

    def __repr__(self) -> str:
        return f"Tool({self.name})"


def _schema(annotation: Any) -> Object:
    """By hand, so that no upgrade of a library can move the hash of a definition."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _schema(arguments[0]) | {"description": arguments[1]}
    if origin in (Union, UnionType):
        first, *others = (_schema(member) for member in arguments if member is not NoneType)
        return {"anyOf": [first, *others]} if others else first
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    found: Object = {"type": _TYPES[origin or annotation]}
    if origin is list:
        found["items"] = _schema(arguments[0])
    elif origin is dict and arguments[1] is not Any:
        found["additionalProperties"] = _schema(arguments[1])
    return found | ({"minimum": 0, "maximum": 10**9} if annotation is int else {})


def _is_large(answer: Object) -> bool:
    return len(encode(answer)) > _LARGEST and _cut(answer) != answer


def _cut(value: Json) -> Json:
    if isinstance(value, list):
        return [*map(_cut, value[:_KEPT]), *[f"… and {len(value) - _KEPT:,} more"] * (len(value) > _KEPT)]
    if isinstance(value, dict):
        kept = {name: _cut(member) for name, member in islice(value.items(), _KEPT)}
        return kept | ({"…": f"and {len(value) - _KEPT:,} more"} if len(value) > _KEPT else {})
    return value
