"""An edit that is only for what moves from now on."""

from reactor.core.records import Kept
from reactor.dataflow.corrections import but_for_correction
from reactor.dataflow.skip import MemoKey


def under_earlier(kept: Kept | None, now: MemoKey, standing: MemoKey | None) -> MemoKey:
    """The memo key names the earlier contract for as long as nothing else calls for a new answer."""
    if kept and standing and kept.contract == now.contract and standing.contract in kept.earlier:
        earlier = now._replace(contract=standing.contract)
        return earlier if but_for_correction(standing, earlier) else now
    return now
