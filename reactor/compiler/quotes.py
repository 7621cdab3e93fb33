"""Checks that each `quote of` names text that its node is given."""

from reactor.compiler.draft import Draft, Field
from reactor.core.errors import Rejected, suggest
from reactor.core.plan import Node
from reactor.dataflow.cel import expression
from reactor.dataflow.quotes import sources_in


def quoted_sources(draft: Draft, node: Node) -> list[tuple[str, int]]:
    """Those that can be read, each with its line. The others are reported."""
    found = []
    wholes = [Field(part.path, "", part.line, part.schema) for part in draft.parts.values()]
    for field in [*wholes, *(field for _, field in draft.fields())]:
        for source in sorted(sources_in(field.schema)):
            if fault := _fault(source, field, node):
                draft.error("bad_form", field.line, fault)
            else:
                found.append((source, field.line))
    return found


def _fault(source: str, field: Field, node: Node) -> str | None:
    if field.cel or node.gateway:
        return f"only a render can give a quote, and {'a computed field' if field.cel else 'a gateway'} cannot."
    names = [need.name for need in node.needs]
    try:
        path = expression(source).path
    except Rejected:
        path = ()
    if path[:1] == ("item",):
        return None if node.keyed else f"`{node.name}` is not keyed, so it has no `item`. {_written(node)}"
    if path[:1] != ("inputs",):
        return f"`{source}` names no input to quote. {_written(node)}"
    if path[1:] and path[1] not in names:
        return f"there is no input `{path[1]}`. {suggest(path[1], names)} {_written(node)}"
    return None


def _written(node: Node) -> str:
    example = "item.text" if node.keyed else f'inputs["{node.needs[0].name if node.needs else "node.facet"}"].text'
    return f"Write a path, as in `` quote of `{example}` ``."
