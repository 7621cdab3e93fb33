"""Faults that show only in a whole node or a whole plan: rules and subscriptions that can do nothing."""

from reactor.compiler.draft import Draft, Part
from reactor.core.errors import suggest
from reactor.core.jsonvalue import Json
from reactor.core.plan import ATOMIC, Node, Path, Rule
from reactor.rules.canonical import Canonicalizer
from reactor.rules.cel import expression


def lint(draft: Draft, node: Node, plan: dict[str, Node]) -> None:
    if draft.top.key:
        draft.error("bad_form", draft.top.line, "`keyed by` makes a facet a collection. Put it under a `####` heading.")
    for part in draft.parts.values():
        for rule, line in part.rules:
            _rule(draft, node, part, rule, line)
    for _, field in draft.fields():
        if field.cel and node.pure and "prior" in expression(field.cel).reads:
            draft.warn(
                "pure_prior", field.line, "this node is pure, so `prior` is null. Add ``- `pure`: false`` to Runtime."
            )
    for link in draft.links:
        producer = plan.get(link.need.node)
        if producer and _inert(producer, link.need.facet):
            remedy = f"Change what is material in `{producer.name}`, or drop this need."
            draft.error(
                "nothing_material",
                link.block.line,
                f"nothing in `{link.need.name}` is material, so it can never wake this node. {remedy}",
            )


def _rule(draft: Draft, node: Node, part: Part, rule: Rule, line: int) -> None:
    if rule.kind == "immaterial everywhere":
        return
    path = rule.part + rule.path
    for depth in range(len(rule.part), len(path)):
        known = _members(node, path[:depth])
        if draft.gateway:
            inside = path[len(rule.part) : depth]
            known |= {
                p[len(inside)] for name in draft.sample if (p := tuple(name.split(".")))[:-1][: len(inside)] == inside
            }
        if not known or path[depth] in known:
            continue
        hint, name = suggest(path[depth], known), ".".join(rule.path)
        message = f"the rule names `{name}`, which is no field of `{part.name or node.name}`. {hint}"
        # Evidence and functions may bring fields that nobody declared.
        if node.body.kind in ("model", "computed"):
            draft.report("error" if rule.kind == "material" else "warning", "unknown_field", line, message)
        elif hint.startswith("Did") or (draft.sample and rule.kind == "material"):
            draft.warn("unknown_field", line, message)
        return


def _members(node: Node, path: Path) -> set[str]:
    """The fields known to stand at `path`."""
    schema: Json = node.schema
    for depth, name in enumerate(path):
        schema = schema.get("properties", {}).get(name, {})
        schema = schema["additionalProperties"] if depth == 0 and name in node.collections else schema
        while isinstance(schema, dict) and "items" in schema:
            schema = schema["items"]
        schema = schema if isinstance(schema, dict) else {}
    computed = {f.path[len(path)] for f in node.computed if f.path[:-1][: len(path)] == path}
    return set(schema.get("properties", ())) | computed


def _inert(producer: Node, facet: str) -> bool:
    if not producer.canonicalizer:
        return False
    canonical = Canonicalizer(producer)
    if facet != ATOMIC and not canonical.counts(facet):
        return True
    if producer.body.kind not in ("model", "computed") or facet in producer.collections:
        return False
    if facet == ATOMIC:
        return bool(producer.facets) and all(_inert(producer, name) for name in producer.facets)
    fields = dict.fromkeys(_members(producer, (facet,)))
    return bool(fields) and not canonical.item(facet, fields)
