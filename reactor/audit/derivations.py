"""The code behind each kind of body that is derived. The engine is given the table that replay uses."""

from reactor.dataflow.gateways import Gateways
from reactor.dataflow.world import Derivation, Derivations
from reactor.reflex.body import Reflexes

DERIVATIONS: Derivations = {"upsert": Gateways, "latest": Gateways, "computed": Derivation, "reflex": Reflexes}
