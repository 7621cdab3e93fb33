"""What one reflex remembers between evaluations, in its working state."""

from reactor.rules.reflex.matches import Turns
from reactor.rules.reflex.program import Trigger, Vertex, every_goal
from reactor.rules.reflex.tallies import tallies_in
from reactor.rules.reflex.transitions import Transitions
from reactor.rules.working_state import StateMap

MAPS = ("changed", "fired", "cooling", "seen", "turns", "tallies")
SPENT = "spent"


class Memory:
    """`changed` has what moved since the last evaluation, and `cooling` the time of each subject's last firing.

    `fired` has the transitions that each match has fired on, or `SPENT` if it rests only on spent ones.
    """

    def __init__(self, trigger: Trigger, working_state: dict[str, StateMap]) -> None:
        self.changed, self.fired, self.cooling, self.seen = (working_state[name] for name in MAPS[:4])
        self.transitions = Transitions((g for g in every_goal(trigger.goals) if isinstance(g, Vertex)), self.seen)
        self.turns = Turns(working_state["turns"])
        self.tallies = {own.goal.order: own for own in tallies_in(trigger.goals, set(), working_state["tallies"])}
