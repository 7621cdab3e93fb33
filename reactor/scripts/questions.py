"""What a script asks of the model itself. Each question is a node, so it is gated, repaired and reused as any call."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from reactor.bodies.attempt import attested
from reactor.core.errors import Rejected, suggest
from reactor.core.jsonvalue import Object, text
from reactor.core.plan import Body, Node
from reactor.scripts import tree
from reactor.scripts.names import Names, as_formula
from reactor.scripts.syntax import BadScript, NotScript, setting, template, written
from reactor.scripts.tree import Call, Function, Name, Term, Text, Value

_FILLED = "filled_in"
_BOOLEAN = {"type": "boolean"}
_CONDUCT = ("Invariants", "Strategies", "Shape")
_LOOKS_LIKE_CODE = re.compile(r"[=!<>]=|&&|\|\||\s[<>]\s")


class ScriptQuestions:
    """Makes a call of each part of a script that only a model can do.

    `enter` puts a question in the program and gives its key. `words` are those of the script's contract.
    """

    def __init__(
        self,
        names: Names,
        words: Mapping[str, str],
        enter: Callable[[Function], str],
        warn: Callable[[int, str], None],
    ) -> None:
        self._names, self._enter, self._warn = names, enter, warn
        self._conduct = {name: words[name] for name in _CONDUCT if name in words}

    def condition(self, condition: tree.Condition, also: Iterable[str] = ()) -> tuple[tree.Formula | Call, list[str]]:
        """It, and the names that it reads. A model that judges it is shown `also` too."""
        try:
            formula = as_formula(condition.words, self._names)
        except Rejected as error:
            if _LOOKS_LIKE_CODE.search(condition.words):
                self._warn(condition.line, f"the model judges `{condition.words}`, because {error}.")
            call = self._about(verdict_on(condition.words), condition.words)
            reads = list(call.arguments)
            call.arguments |= _by_name(also)
            return call, reads
        return formula, [name.name for name in formula.names]

    def choice(self, choice: tree.Choose) -> Call:
        labels = list(dict.fromkeys(label for label, _ in choice.options))
        if len(labels) < max(len(choice.options), 1):
            raise BadScript("a `choice` needs options, each with a label of its own.", choice.line)
        return self._about(_choice_of(choice.criteria, labels), choice.criteria)

    def session(self, call: Call, agents: Mapping[str, dict[str, Term]], yes_or_no: bool) -> Call:
        """Its arguments are still to be resolved."""
        if call.target and call.target not in agents:
            raise BadScript(f"there is no agent `{call.target}`. {suggest(call.target, agents)}", call.line)
        agent, own = agents.get(call.target, {}), dict(call.arguments)
        if beyond := agent.keys() & {"persist", "skills"}:
            raise NotScript(f"an agent here has no `{min(beyond)}`", call.line)
        prompts = [_as_text(p, call.line) for p in (agent.get("prompt"), own.pop("prompt", None)) if p is not None]
        if not prompts:
            raise BadScript("this session has no prompt. Give it or its agent a `prompt:`.", call.line)
        prompt = Text([part for n, each in enumerate(prompts) for part in (*["\n\n"][:n], *each.parts)])
        filled = any(isinstance(part, Name) for part in prompt.parts)
        model, context = setting(own.pop("model", agent.get("model"))), own.pop("context", agent.get("context"))
        if context is not None:
            own |= _context(context)
        elif not filled and not own:
            own = _by_name(self._names.everything())
        words = self._conduct | {"Goal": template(prompt)}
        words |= {"Shape": text(setting(agent["shape"]))} if "shape" in agent else {}
        name = " ".join(filter(None, ["session", call.target, str(model or "")]))
        key = self._enter(_session(name, words, str(model or ""), filled, yes_or_no))
        return Call(key, own | ({_FILLED: prompt} if filled else {}), call.retry, call.backoff)

    def _about(self, question: Function, words: str) -> Call:
        return Call(self._enter(question), _by_name(self._names.mentioned(words) or self._names.everything()))


def verdict_on(statement: str) -> Function:
    words = {"Goal": f"Say whether this is true of the inputs: {statement}", "Maintains": "- `answer` (boolean)"}
    return Function(_node("condition", words, {"answer": _BOOLEAN}), judges=True)


def attestation(node: Node) -> Function | None:
    claims = attested(node)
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


def _choice_of(criteria: str, options: Sequence[str]) -> Function:
    words = {"Goal": f"Choose by this, from the inputs: {criteria}"}
    words["Maintains"] = "- `answer`: one of these\n" + "\n".join(f"  - {option}" for option in options)
    return Function(_node("choice", words, {"answer": {"type": "string", "enum": list(options)}}), judges=True)


def _session(name: str, words: Mapping[str, str], model: str, filled: bool, yes_or_no: bool) -> Function:
    """What fills a prompt's braces may be evidence, so it is sent as data and the prompt as it was written."""
    kind = "boolean" if yes_or_no else "string"
    words = {**words, "Maintains": f"- `answer` ({kind}): the result"}
    if filled:
        words["Goal"] += f"\n\nThe input `{_FILLED}` is this text with a value in place of each name in braces."
    return Function(_node(name, words, {"answer": {"type": kind}}, model))


def _node(name: str, words: Mapping[str, str], members: Object, model: str = "") -> Node:
    schema = {"type": "object", "properties": members, "required": list(members)}
    return Node(f"{name}()", Body("model", model=model), schema, dict(words)).sealed()


def _as_text(prompt: Term, line: int) -> Text:
    if isinstance(prompt, Value) and isinstance(prompt.value, str):
        return Text([prompt.value])
    if isinstance(prompt, Name):
        return Text([prompt])
    if not isinstance(prompt, Text):
        raise BadScript("a prompt is text in quotes, or a name.", line)
    return prompt


def _by_name(names: Iterable[str]) -> dict[str, Term]:
    return {name: Name(name) for name in names}


def _context(context: Term) -> dict[str, Term]:
    if isinstance(context, tree.Record):
        return context.members
    items = context.items if isinstance(context, tree.Items) else [context]
    named: dict[str, Term] = {written(item): item for item in items if isinstance(item, Name)}
    return named if len(named) == len(items) else {"context": context}
