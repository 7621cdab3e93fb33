"""From a finished draft to its entry in the plan."""

from copy import deepcopy

from reactor.compiler.draft import Draft, Field, Part
from reactor.core.jsonvalue import Object, encode
from reactor.core.plan import Body, Computed, Node, Path, Rule
from reactor.models.strict import nullable


def assemble(draft: Draft) -> Node:
    return Node(
        name=draft.name,
        id=draft.contract.id,
        gateway=draft.gateway,
        body=_body(draft),
        pure=draft.keyed if draft.pure is None else draft.pure and not draft.gateway,
        words=draft.words,
        needs=tuple(link.need for link in draft.links),
        schema=_schema(draft),
        collections={part.name: part.key for part in draft.facets if part.key},
        declared_keys=tuple(part.name for part in draft.facets if draft.upserts and part.key_stated),
        canonicalizer=_rules(draft),
        computed=tuple(field for part in draft.parts.values() for field in _computed(part)),
        checks=tuple(dict.fromkeys(draft.checks)),
        cadences=tuple(draft.cadences),
        memory=draft.memory,
        latest_by=draft.latest_by,
        complete=draft.complete,
        debounce=draft.debounce,
        timeout=draft.timeout,
        unwired=() if draft.links else tuple(dict.fromkeys(draft.unwired)),
        routes=tuple(dict.fromkeys(draft.routes)),
        decisions=tuple(dict.fromkeys(draft.decisions)),
        answers=draft.answers,
        sample=draft.sample,
    ).sealed()


def _computed(part: Part) -> list[Computed]:
    fields = [Computed(part.path + f.path, f.cel, _typed(f)) for f in part.fields if f.cel]
    return [Computed(part.path, part.cel), *fields] if part.cel else fields


def _body(draft: Draft) -> Body:
    if draft.python:
        return draft.python
    if draft.by_model:
        return Body("model", model=draft.model)
    return Body("latest" if draft.fold == "latest" else "upsert" if draft.gateway else "computed")


def _schema(draft: Draft) -> Object:
    """The schema of what the body gives. Computed fields carry their own."""
    top = draft.top
    own = [] if draft.upserts else [f for f in top.fields if not _only_names_a_facet(draft, f)]
    schema: Object = _with_fields(top.schema, own, draft) | {"type": "object"}
    for name in sorted(set(draft.read_by_others)):
        _declare(schema, name, {}, optional=False)
    computed = {(name,) for name in draft.computed}
    for part in draft.facets:
        authored = part.schema is not None or not part.fields or any(not f.cel for f in part.fields)
        if not part.key and (not authored or part.path in computed):
            continue
        facet = _with_fields(part.schema or schema.get("properties", {}).get(part.name), part.fields, draft)
        if definitions := facet.pop("$defs", None):
            schema["$defs"] = schema.get("$defs", {}) | definitions
        if part.key:
            # A schema may describe the list, the mapping, or one item.
            mapping = "properties" not in facet and isinstance(facet.get("additionalProperties"), dict)
            item = (
                facet.get("items", {})
                if facet.get("type") == "array"
                else facet["additionalProperties"]
                if mapping
                else facet
            )
            facet = {"type": "object", "additionalProperties": item if isinstance(item, dict) else {}}
        _declare(schema, part.name, facet, part.optional or part.path in computed)
    return schema


def _only_names_a_facet(draft: Draft, field: Field) -> bool:
    part = draft.parts.get(field.path[0])
    return bool(part and (field.loose if not field.path[1:] else field.outlined and (part.fields or part.schema)))


def _with_fields(base: Object | None, fields: list[Field], draft: Draft) -> Object:
    schema = {name: value for name, value in deepcopy(base or {}).items() if name not in ("$schema", "$id")}
    for field in sorted(fields, key=lambda f: len(f.path)):
        # Evidence is held only to what is declared with a type.
        if not field.cel and not (field.loose and draft.gateway and not draft.by_model):
            _declare(_holder(schema, field.path[:-1]), field.path[-1], deepcopy(field.schema or {}), field.optional)
    return schema


def _holder(schema: Object, path: Path) -> Object:
    """The object schema in which a dotted field stands. Lists are transparent."""
    while "array" in schema.get("type", ()):
        schema = schema.setdefault("items", {})
    schema.setdefault("type", "object")
    if not path:
        return schema
    if not isinstance(schema.get("properties", {}).get(path[0]), dict):
        _declare(schema, path[0], {}, optional=False)
    return _holder(schema["properties"][path[0]], path[1:])


def _declare(holder: Object, name: str, schema: Object, optional: bool) -> None:
    holder.setdefault("properties", {})[name] = nullable(schema) if optional else schema
    required = [other for other in holder.get("required", ()) if other != name]
    holder["required"] = required if optional else [*required, name]


def _typed(field: Field) -> Object | None:
    return nullable(field.schema) if field.schema and field.optional else field.schema or None


def _rules(draft: Draft) -> tuple[Rule, ...]:
    rules = {rule for part in draft.parts.values() for rule, _ in part.rules}
    if named := {rule.path[0] for rule in rules if rule.kind == "material" and not rule.part}:
        # A list above the facets speaks for the fields beside it. A facet that it leaves out still counts.
        rules |= {Rule("material", (), part.path) for part in draft.facets if part.name not in named}
    whole = {(rule.part, rule.path) for rule in rules if rule.kind == "material"}
    covered = {
        r for r in rules if r.kind == "material" and any((r.part, r.path[:n]) in whole for n in range(len(r.path)))
    }
    return tuple(sorted(rules - covered, key=encode))
