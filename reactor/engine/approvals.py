"""Whether a render is waiting for a person, and whether a verdict still answers it."""

from reactor.core.errors import ConflictError, NotFoundError, ReactorError, suggest
from reactor.core.records import Receipt, Unit, Verdict
from reactor.dataflow.skip import Action
from reactor.dataflow.world import Work, World
from reactor.ledger.format import decode_ask
from reactor.ledger.reader import Reader


def last_asked(work: Work, world: World) -> Receipt | None:
    """The unit's last receipt, if it asked a person about just what `work` sees."""
    last = world.head(work.unit).unfinished
    return last if last and last.approval and last.scope == world.scope(work) else None


def is_waiting(work: Work, world: World, ledger: Reader) -> Receipt | None:
    """The receipt that asked, if running `work` could only ask the same again."""
    if (last := last_asked(work, world)) and not ledger.filed("verdict", last.approval):
        asked = ledger.filed("receipt", last.approval)
        return last if asked and asked.data else None
    return None


def answered_by(verdict: Verdict, world: World, ledger: Reader) -> Unit:
    """The unit that waits for `verdict`. Raises `ReactorError` if none does."""
    approval = verdict.approval
    last = ((unit, world.head(unit).unfinished) for unit, _ in world.gaps.behind())
    waiting = {receipt.approval: unit for unit, receipt in last if receipt and receipt.approval}
    require_unanswered(approval, ledger)
    if not (asked := ledger.filed("receipt", approval)) or asked.entry.approval != approval:
        hint = suggest(approval, waiting) if waiting else "Nothing is waiting."
        raise NotFoundError(f"There is no approval `{approval}`. {hint}")
    unit = waiting.get(approval)
    work = world.work(unit) if unit and unit.node in world.nodes else None
    if not (work and work.action is Action.RENDER and asked.data and is_waiting(work, world, ledger)):
        raise ConflictError(
            f"`{approval}` is void: the contract or inputs of `{asked.entry.unit}` have moved since it was asked. "
            "`reactor approvals` shows what is asked now."
        )
    check_choice(verdict, decode_ask(asked.data).options)
    return work.unit


def require_unanswered(approval: str, ledger: Reader) -> None:
    if earlier := ledger.filed("verdict", approval):
        said = "approved" if earlier.entry.approved else "rejected"
        raise ConflictError(f"`{approval}` was already {said} by {earlier.entry.by} at {earlier.entry.as_of}.")


def check_choice(verdict: Verdict, options: tuple[str, ...]) -> None:
    if verdict.approved and len(options) == 1 and not verdict.choice:
        verdict.choice = options[0]
    if verdict.choice not in (options if verdict.approved and options else ("",)):
        wanted = f"one of {', '.join(f'`{o}`' for o in options)} as its choice" if verdict.approved and options else ""
        raise ReactorError(f"This answer to `{verdict.approval}` takes {wanted or 'no choice'}.")
