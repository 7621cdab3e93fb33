"""The kinds of target, and the entries of `notify`, checked against the plan."""

from reactor.core.errors import NotFoundError, suggest
from reactor.core.plan import ATOMIC, Node, Plan
from reactor.project.config import Notify
from reactor.project.project import Project
from reactor.queries.tables import subject
from reactor.targets.file import File
from reactor.targets.slack import Slack
from reactor.targets.sql import Sql
from reactor.targets.target import Rule, Target, Wrong
from reactor.targets.webhook import Webhook

# By the key that names each in `notify`. The first of a `kind` sends the messages of that kind.
TARGETS: dict[str, type[Target]] = {"url": Webhook, "slack": Slack, "path": File, "sql": Sql}

EVENTS = ("moves", "fails", "over_budget", "approval", "partial")
_SPELLINGS = {
    "moves": "move moved change changes changed node.moved",
    "fails": "fail failed failure node.failed",
    "over_budget": "budget over-budget node.over_budget",
    "approval": "approvals approval.requested",
    "partial": "node.partial node.complete",
}
_MEANT = {word: event for event, words in _SPELLINGS.items() for word in words.split()}


def rules_of(project: Project, plan: Plan, writing: bool = False) -> list[Rule]:
    """Raises `ContractError` at the first entry that is wrong. If `writing`, so is one whose file is not Reactor's."""
    stated, rules = project.config.notify, list[Rule]()
    for number, written in enumerate(project.notify):
        try:
            rule = _rule(written, plan)
            rule.target.check(rule, rules, project, writing)
            rules.append(rule)
        except Wrong as wrong:
            place = ("notify", number) if isinstance(stated, list) else ("notify",)
            raise project.config_file.error((*place, wrong.key) if wrong.key else place, str(wrong)) from None
    return rules


def _rule(written: Notify, plan: Plan) -> Rule:
    given = [key for key in TARGETS if getattr(written, key)]
    if len(given) != 1:
        *keys, last = (f"`{key}`" for key in TARGETS)
        raise Wrong("", f"give one of {', '.join(keys)} and {last}. For several receivers, write an entry each.")
    if written.table and not written.sql:
        raise Wrong("table", "say with `sql` which database it is in.")
    if written.facet and not written.node:
        raise Wrong("facet", "say with `node` whose facet it is.")
    node, facet = _subject(f"{written.node}.{written.facet}" if written.facet else written.node, plan)
    events = [_MEANT.get(word, word) for word in ([written.on] if isinstance(written.on, str) else written.on)]
    for event in events:
        if event not in EVENTS:
            raise Wrong("on", f"`{event}` is not an event. {suggest(event, EVENTS)}")
    return Rule(written, TARGETS[given[0]](), node, facet, frozenset(events or (EVENTS[:1] if node else EVENTS[1:4])))


def _subject(name: str, plan: Plan) -> tuple[Node | None, str]:
    try:
        return subject(plan, name) if name else (None, ATOMIC)
    except NotFoundError as error:
        raise Wrong("node", str(error)) from None
