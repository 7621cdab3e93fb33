"""What a script asks of the model itself. Each question is a node, so it is gated, repaired and reused as any call."""

from collections.abc import Mapping, Sequence

from reactor.core.jsonvalue import Object
from reactor.core.plan import Body, Node
from reactor.scripts.tree import Function

FILLED = "filled_in"
_BOOLEAN = {"type": "boolean"}


def verdict_on(statement: str) -> Function:
    words = {"Goal": f"Say whether this is true of the inputs: {statement}", "Maintains": "- `answer` (boolean)"}
    return Function(_node("condition", words, {"answer": _BOOLEAN}), judges=True)


def choice_of(criteria: str, options: Sequence[str]) -> Function:
    words = {"Goal": f"Choose by this, from the inputs: {criteria}"}
    words["Maintains"] = "- `answer`: one of these\n" + "\n".join(f"  - {option}" for option in options)
    return Function(_node("choice", words, {"answer": {"type": "string", "enum": list(options)}}), judges=True)


def session(name: str, words: Mapping[str, str], model: str, filled: bool, yes_or_no: bool) -> Function:
    """What fills a prompt's braces may be evidence, so it is sent as data and the prompt as it was written."""
    kind = "boolean" if yes_or_no else "string"
    words = {**words, "Maintains": f"- `answer` ({kind}): the result"}
    if filled:
        words["Goal"] += f"\n\nThe input `{FILLED}` is this text with a value in place of each name in braces."
    return Function(_node(name, words, {"answer": {"type": kind}}, model))


def attestation(node: Node) -> Function | None:
    claims = {f"holds_{n}": check.words for n, check in enumerate((c for c in node.checks if not c.cel), 1)}
    words = {"Goal": "Say of each statement whether it is true of the input `truth`."}
    words["Maintains"] = "\n".join(f"- `{name}` (boolean): {claim}" for name, claim in claims.items())
    return Function(_node("postconditions", words, dict.fromkeys(claims, _BOOLEAN)), judges=True) if claims else None


def completion(node: Node, missing: Sequence[str]) -> Function:
    listed = ", ".join(f"`{name}`" for name in missing)
    words = node.words | {"Execution": f"The work is done, and is in the input `result`. From it, write only {listed}."}
    members = {name: node.schema["properties"][name] for name in missing}
    schema = node.schema | {"properties": members, "required": list(missing)}
    collections = {name: key for name, key in node.collections.items() if name in missing}
    return Function(Node("completion()", Body("model"), schema, words, collections=collections).sealed(), judges=True)


def _node(name: str, words: Mapping[str, str], members: Object, model: str = "") -> Node:
    schema = {"type": "object", "properties": members, "required": list(members)}
    return Node(f"{name}()", Body("model", model=model), schema, dict(words)).sealed()
