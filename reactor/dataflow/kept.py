"""An edit that is only for what moves from now on."""

from reactor.core.records import Kept
from reactor.dataflow.corrections import but_for_correction
from reactor.dataflow.skip import MemoKey

EVERYTHING, FROM_NOW_ON = "everything", "from-now-on"  # what the approver of an edit may choose


def kept_under(kept: Kept | None, contract: str) -> tuple[str, ...]:
    """The earlier contracts whose truths stay while a node has this one."""
    line = (*kept.earlier, kept.contract) if kept else ()
    return line[: line.index(contract)] if contract in line else ()


def under_earlier(kept: Kept | None, now: MemoKey, standing: MemoKey | None) -> MemoKey:
    """The memo key names the earlier contract for as long as nothing else calls for a new answer."""
    if standing and standing.contract in kept_under(kept, now.contract):
        earlier = now._replace(contract=standing.contract)
        return earlier if but_for_correction(standing, earlier) else now
    return now
