"""The settings `learn` and `examples`, and which nodes may have them."""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from reactor.compiler.draft import Draft
from reactor.compiler.feature import Feature
from reactor.contract.forms import setting_form
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.dataflow.answers import answered_fields, schema_at

_MOST_EXAMPLES = 50
_CLOSED = "Declare it as `(one of: a, b)` or `(boolean)`, or move it to another node."


class Learning(Feature):
    async def node(self, draft: Draft, node: Node) -> Node:
        for name, value, line in _stated(draft):
            try:
                node = replace(node, learn=_learn(value)) if name == "learn" else replace(node, examples=_count(value))
            except Rejected as error:
                draft.error("bad_runtime", line, str(error))
        return node.sealed() if node.learn or node.examples else node

    async def finish(self, drafts: Mapping[str, Draft], nodes: Mapping[str, Node]) -> None:
        for draft in drafts.values():
            for name, _, line in _stated(draft):
                node, why_not = nodes[draft.name], why_not_learn if name == "learn" else _why_no_examples
                if getattr(node, name) and (reason := why_not(node)):
                    draft.error("bad_runtime", line, f"`{name}` is not for this node: {reason}")


def promised(share: float) -> float:
    """Raises `Rejected` unless a node can promise that."""
    if not 0.5 <= (share := round(share, 6)) < 1:
        raise Rejected("the agreement to keep must be at least 50% and under 100%, which only the model itself has.")
    return share


def why_not_learn(node: Node) -> str | None:
    if reason := _why_no_examples(node):
        return reason
    if (node.grant and (node.grant.tools or node.grant.skills)) or node.memory:
        return "its model has tools, skills or memory, and a learned answer would use none of them."
    if claim := next((check.words for check in node.checks if not check.cel), None):
        return f"only the model can attest “{claim[:80]}”. Write that postcondition in CEL."
    if not (fields := answered_fields(node)):
        return "its model writes free text. Declare fields that are closed choices or booleans."
    if free := next((path for path in fields if not _is_closed(schema_at(node.schema, path) or {})), None):
        return f"`{'.'.join(free)}` is no closed choice or boolean, so there is no answer to repeat. {_CLOSED}"
    return None


def _why_no_examples(node: Node) -> str | None:
    if node.body.kind in ("script", "workflow"):
        return "a script, a workflow or an approval renders it, and not one answer of a model's."
    if node.body.kind != "model":
        return "no model renders it."
    if not node.keyed:
        return "it is not keyed, so it has no like cases. Give it an `each` under Requires."
    if any(need.parts for need in node.needs):
        return "it reads `in parts`, so no call sees a whole case."
    return None


def _is_closed(schema: Object) -> bool:
    kinds = schema.get("type", "")
    return "enum" in schema or set([kinds] if isinstance(kinds, str) else kinds) - {"null"} == {"boolean"}


def _stated(draft: Draft) -> Iterator[tuple[str, str, int]]:
    for block in draft.contract.section("Runtime"):
        name, value, stray = setting_form(block.marked) or ("", "", "")
        if name in ("learn", "examples") and not stray:
            yield name, value.lower(), block.line


def _learn(value: str) -> float:
    if value == "false":
        return 0
    if not (match := re.fullmatch(r"([0-9]{0,3}[.,]?[0-9]{1,9}) ?(%?)", value)):
        raise Rejected(f"`learn` is the share of answers that must agree with the model, such as 98%, not `{value}`.")
    number = float(match[1].replace(",", "."))
    return promised(number / 100 if match[2] or number > 1 else number)


def _count(value: str) -> int:
    if value == "false":
        return 0
    if not re.fullmatch("[0-9]{1,2}", value) or int(value) > _MOST_EXAMPLES:
        raise Rejected(f"`examples` is how many corrected cases to show, up to {_MOST_EXAMPLES}, not `{value}`.")
    return int(value)
