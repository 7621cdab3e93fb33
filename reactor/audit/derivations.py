"""The code behind each kind of body that is derived. The engine is given the table that replay uses."""

from reactor.rules.reflex.reflexes import Reflexes
from reactor.rules.refold import Gateways
from reactor.rules.world import Derivation, Derivations

DERIVATIONS: Derivations = {"upsert": Gateways, "latest": Gateways, "computed": Derivation, "reflex": Reflexes}
