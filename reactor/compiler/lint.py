"""Faults that show only in a whole node or a whole plan: rules and subscriptions that can do nothing."""

from reactor.compiler.draft import Draft, Part
from reactor.compiler.fields import declared_fields, misspelt
from reactor.compiler.headings import check_headings
from reactor.compiler.reads import check_reads
from reactor.core.errors import suggest
from reactor.core.plan import ATOMIC, Node, Rule
from reactor.dataflow.canonical import Canonicalizer
from reactor.dataflow.cel import expression


def lint(draft: Draft, node: Node, plan: dict[str, Node]) -> None:
    check_headings(draft, plan)
    check_reads(draft, plan)
    _routes(draft, plan)
    if draft.top.key:
        draft.error("bad_form", draft.top.line, "`keyed by` makes a facet a collection. Put it under a `####` heading.")
    for part in draft.parts.values():
        for rule, line in part.rules:
            _rule(draft, node, part, rule, line)
        for path in filter(None, (part.key if part.key_stated else (), node.latest_by.get(part.name))):
            known = declared_fields(node, part.path + path[:-1])
            if path[-1] != "id" and (meant := misspelt(path[-1], known)):
                line = next(
                    (b.line for b in draft.contract.section("Maintains") if f"by {path[0]}" in b.plain), part.line
                )
                draft.error("unknown_field", line, f"there is no field `{path[-1]}`. Did you mean `{meant}`?")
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


def _routes(draft: Draft, plan: dict[str, Node]) -> None:
    taken = {f"/trigger/{name}": n for n in plan.values() for name in (n.name, n.id) if name and n.name != draft.name}
    for route in taken.keys() & draft.routes:
        line = next(block.line for block in draft.contract.section("Receives") if route in block.plain)
        draft.error("bad_route", line, f"`{route}` is the route of `{taken[route].name}`. Choose another.")


def _rule(draft: Draft, node: Node, part: Part, rule: Rule, line: int) -> None:
    if rule.kind == "immaterial everywhere":
        return
    path = rule.part + rule.path
    for depth in range(len(rule.part), len(path)):
        known = declared_fields(node, path[:depth])
        if draft.gateway:
            inside = path[len(rule.part) : depth]
            known |= {
                p[len(inside)] for name in draft.sample if (p := tuple(name.split(".")))[:-1][: len(inside)] == inside
            }
        if not known or path[depth] in known:
            continue
        hint, name = suggest(path[depth], known), ".".join(rule.path)
        message = f"the rule names `{name}`, which is no field of `{part.name or node.name}`. {hint}"
        # Evidence and functions may bring fields that nobody declared, and a shape in prose may not be whole.
        outlined = any(field.outlined and field.path[1:] for _, field in draft.fields())
        if misspelt(path[depth], known):
            draft.error("unknown_field", line, message)
        elif node.body.kind in ("model", "computed"):
            draft.report(
                "error" if rule.kind == "material" and not outlined else "warning", "unknown_field", line, message
            )
        elif hint.startswith("Did") or (draft.sample and rule.kind == "material"):
            draft.warn("unknown_field", line, message)
        return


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
    fields = dict.fromkeys(declared_fields(producer, (facet,)))
    return bool(fields) and not canonical.item(facet, fields)
