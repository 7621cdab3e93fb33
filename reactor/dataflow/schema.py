"""JSON Schema validation, with messages that name the field."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief
from reactor.core.plan import EDITION, Path
from reactor.dataflow.numbers import exact, is_number

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object", list: "array"}
_PLAIN = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
_PLAIN |= {"description", "title", "$defs"}


class Schema:
    def __init__(self, schema: Object, edition: int = EDITION) -> None:
        self._schema, self._edition = schema, edition
        self._takes_any_object = schema in ({}, {"type": "object"})

    @cached_property
    def _validator(self) -> Any:
        return _validators(self._edition)(self._schema)

    def require(self, value: Json, at: Path = ()) -> None:
        """Raises `Rejected` unless `value`, which stands at `at`, conforms."""
        if (self._takes_any_object and type(value) is dict) or _plainly_fits(value, self._schema):
            return
        from referencing.exceptions import Unresolvable

        try:
            errors = sorted(self._validator.iter_errors(value), key=lambda e: (str(e.path), e.message))
        except (Unresolvable, RecursionError):
            raise Rejected("a `$ref` in the schema leads nowhere; use `#/$defs/name`") from None
        if errors:
            faults = dict.fromkeys(fault for error in errors[:20] for fault in _describe(error, at))
            raise Rejected("; ".join(list(faults)[:5]))


def _plainly_fits(value: Json, schema: Json) -> bool:
    """A quick yes for the schemas that exact forms make. A no leaves it to the library, which is far slower."""
    if not isinstance(schema, dict) or not _PLAIN.issuperset(schema):
        return schema is True
    kind = _TYPES.get(type(value), "null" if value is None else "")
    if (wanted := schema.get("type", kind)) != kind:
        kinds = [wanted] if isinstance(wanted, str) else wanted
        if kind not in kinds and not (kind == "integer" and "number" in kinds):
            return False
    if "enum" in schema and not (kind in ("string", "null") and value in schema["enum"]):
        return False
    if "anyOf" in schema and not any(_plainly_fits(value, choice) for choice in schema["anyOf"]):
        return False
    if kind == "array":
        return "items" not in schema or all(_plainly_fits(element, schema["items"]) for element in value)
    if kind != "object":
        return bool(kind)
    declared, others = schema.get("properties", {}), schema.get("additionalProperties", True)
    for name in value if declared or others is not True else ():
        if not _plainly_fits(value[name], declared.get(name, others)):
            return False
    return all(map(value.__contains__, schema.get("required", ())))


def schema_fault(schema: Json) -> str | None:
    """What is wrong with an author's schema, if anything."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"at `{'.'.join(map(str, error.path)) or 'schema'}`, {error.message}"
    return None


@cache
def _validators(edition: int) -> Callable[[Object], Any]:
    # Imported late: most projects need it only to refuse something, and it takes 0.1 s.
    from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
    from referencing import Registry

    def multiple_of(validator: Any, step: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
        """In binary, 19.99 is no multiple of 0.01."""
        if is_number(value) and exact(value) % exact(step):
            yield ValidationError("multipleOf")

    extend: Callable[..., Any] = validators.extend
    validator = extend(Draft202012Validator, {"multipleOf": multiple_of} if edition > 2 else {})
    formats = FormatChecker(formats=())
    formats.checks("date", ValueError)(lambda v: not isinstance(v, str) or bool(datetime.fromisoformat(v)))
    # An empty registry keeps a `$ref` from fetching anything.
    return lambda schema: validator(schema, format_checker=formats, registry=Registry())


def _describe(error: Any, at: Path) -> list[str]:
    path = (*at, *map(str, error.absolute_path))
    wanted, found = error.validator_value, brief(error.instance)
    if error.validator == "required":
        return [f"`{'.'.join((*path, name))}` is missing" for name in wanted if name not in error.instance]
    name = f"`{'.'.join(path)}`" if path else "it"
    if error.validator == "type":
        return [f"{name} must be of type {wanted if isinstance(wanted, str) else wanted[0]}, not {found}"]
    if error.validator == "enum":
        return [f"{name} must be one of {brief(wanted, 200)}, not {found}"]
    if error.validator == "format":
        return [f"{name} must be a date such as 2026-01-31, not {found}"]
    if error.validator == "additionalProperties":
        return [f"{name} has fields that the schema forbids: {error.message[:200]}"]
    return [f"{name} is {found}, which breaks `{error.validator}: {brief(wanted)}`"]
