"""The entries of `notify`, checked against the plan."""

import re
from typing import NamedTuple

from reactor.core.addresses import url_fault
from reactor.core.errors import NotFoundError, ReactorError, suggest
from reactor.core.plan import ATOMIC, Node, Plan
from reactor.project.config import Notify
from reactor.project.project import Project
from reactor.targets.file import KEY, Wanted, path_fault, take_over

EVENTS = ("moves", "fails", "over_budget", "approval", "partial")
_SPELLINGS = {
    "moves": "move moved change changes changed node.moved",
    "fails": "fail failed failure node.failed",
    "over_budget": "budget over-budget node.over_budget",
    "approval": "approvals approval.requested",
    "partial": "node.partial node.complete",
}
_MEANT = {word: event for event, words in _SPELLINGS.items() for word in words.split()}


class Rule(NamedTuple):
    """With no `node`, it is about every node."""

    written: Notify
    node: Node | None
    facet: str
    events: frozenset[str]

    @property
    def origin(self) -> str:
        return f"notify {self.written.node}".strip()


class _Wrong(ReactorError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def rules_of(project: Project, plan: Plan, writing: bool = False) -> list[Rule]:
    """Raises `ContractError` at the first entry that is wrong. If `writing`, so is one whose file is not Reactor's."""
    stated, rules = project.config.notify, list[Rule]()
    for number, written in enumerate(stated if isinstance(stated, list) else [stated]):
        try:
            rules.append(_rule(written, project, plan))
            if written.path and any(written.path == earlier.written.path for earlier in rules[:-1]):
                raise _Wrong("path", "an entry above writes to it too. Give each its own.")
            if written.path and writing:
                _take_over(rules[-1], project)
        except _Wrong as wrong:
            place = ("notify", number) if isinstance(stated, list) else ("notify",)
            raise project.config_file.error((*place, wrong.key) if wrong.key else place, str(wrong)) from None
    return rules


def _rule(written: Notify, project: Project, plan: Plan) -> Rule:
    given = [key for key in ("url", "slack", "path") if getattr(written, key)]
    if len(given) != 1:
        raise _Wrong("", "give one of `url`, `slack` and `path`. For several receivers, write an entry each.")
    if written.facet and not written.node:
        raise _Wrong("facet", "say with `node` whose facet it is.")
    node, facet = _subject(f"{written.node}.{written.facet}" if written.facet else written.node, plan)
    events = [_MEANT.get(word, word) for word in ([written.on] if isinstance(written.on, str) else written.on)]
    for event in events:
        if event not in EVENTS:
            raise _Wrong("on", f"`{event}` is not an event. {suggest(event, EVENTS)}")
    rule = Rule(written, node, facet, frozenset(events or (EVENTS[:1] if node else EVENTS[1:4])))
    if written.path:
        _check_path(rule, project)
    elif fault := url_fault(written.url or written.slack):
        raise _Wrong(given[0], f"{fault}.")
    elif written.file:
        raise _Wrong("file", "a published file can only be written to a `path`.")
    elif written.secret_env and (not re.fullmatch(r"\w+", written.secret_env) or written.secret_env[:6] == "whsec_"):
        raise _Wrong("secret_env", "give the name of a variable, such as OPS_SECRET, and not the secret.")
    return rule


def _subject(name: str, plan: Plan) -> tuple[Node | None, str]:
    """A node's own name may hold a dot."""
    if not name:
        return None, ATOMIC
    whole = "." not in name or any(name in (node.name, node.id) for node in plan.nodes)
    before, _, facet = (name, "", ATOMIC) if whole else name.rpartition(".")
    try:
        node = plan.node(before)
    except NotFoundError as error:
        raise _Wrong("node", str(error)) from None
    if not whole and node.facets and facet not in node.facets:
        raise _Wrong("node", f"`{node.name}` has no facet `{facet}`. {suggest(facet, node.facets)}")
    return node, facet


def _check_path(rule: Rule, project: Project) -> None:
    written, node = rule.written, rule.node
    if node is None:
        raise _Wrong("path", "say with `node` whose truth to write.")
    if rule.events != {"moves"}:
        raise _Wrong("on", "a `path` follows the truth, and takes no other event. Use `url` or `slack`.")
    if written.file and rule.facet != ATOMIC:
        raise _Wrong("file", f"a file is published by a whole node. Write `node: {node.name}`.")
    if KEY in written.path and not node.keyed:
        raise _Wrong("path", f"`{node.name}` is not keyed, so there is no `{KEY}`. Leave it out.")
    if KEY not in written.path and node.keyed and written.file:
        raise _Wrong("path", f"each instance of `{node.name}` has its own files. Put `{KEY}` in the path.")
    if fault := path_fault(written.path, project):
        raise _Wrong("path", fault)


def _take_over(rule: Rule, project: Project) -> None:
    assert rule.node
    try:
        take_over(project, rule.written.path, Wanted(rule.node.name, rule.facet, rule.written.file))
    except ReactorError as error:
        raise _Wrong("path", str(error)) from None
