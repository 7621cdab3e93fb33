"""What the engine is given to run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from reactor.core.plan import Cadence, Plan
from reactor.core.records import Unit
from reactor.core.render import RenderBody
from reactor.dataflow.world import Derivations
from reactor.engine.budget import Budget
from reactor.engine.commit import Observer


@dataclass(frozen=True, slots=True)
class Program:
    """A plan, and how to run it. `bodies` has the nodes that are not derived. `record` enters it in the ledger.

    `models` has, for each node that spends, a fingerprint of what answers it and within which limits.
    `model_names` has the name of its model.
    """

    plan: Plan
    record: Callable[[], str]
    bodies: Mapping[str, RenderBody]
    derivations: Derivations
    concurrency: int
    budget: Budget = field(default_factory=Budget)
    cadences: Mapping[str, tuple[Cadence, ...]] = field(default_factory=dict)
    debounce: bool = True
    observers: Sequence[Observer] = ()
    models: Mapping[str, str] = field(default_factory=dict)
    model_names: Mapping[str, str] = field(default_factory=dict)
    show_running: Callable[[list[Unit]], None] = lambda units: None
