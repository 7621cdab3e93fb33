"""Where standing truths came from: the model behind each, and whether it was made under an earlier contract."""

from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.dataflow.kept import kept_under
from reactor.learning.figures import figures
from reactor.ledger.reader import Reader
from reactor.queries.truths import plan_or_empty


def origins(ledger: Reader, node: Node, key: str | None = None) -> Object:
    """`models` has the number of truths behind which each stands, and `earlier` of those that an edit has kept."""
    found = {"models": models_behind(ledger, node, key), "earlier": made_earlier(ledger, node, key)}
    found["learning"] = figures(ledger, node)
    return {name: value for name, value in found.items() if value}


def models_behind(ledger: Reader, node: Node, key: str | None = None) -> dict[str, int]:
    if not (node.keyed and key):
        return ledger.made_by(node.name) if node.spends else {}
    standing = ledger.head("truth", Unit(node.name, key))
    return {model: 1} if standing and (model := standing[0].model or standing[0].cost.model) else {}


def models_by_node(ledger: Reader, name: str | None = None, key: str | None = None) -> Object:
    nodes = (node for node in plan_or_empty(ledger).nodes if name in (None, node.name))
    return {node.name: models for node in nodes if (models := models_behind(ledger, node, key))}


def made_earlier(ledger: Reader, node: Node, key: str | None = None) -> int:
    kept = ledger.head("kept", Unit(node.name))
    contracts = kept_under(kept[0], node.fingerprint) if kept else ()
    if not (contracts and node.keyed and key):
        return ledger.made_under(node.name, contracts) if contracts else 0
    standing = ledger.head("truth", Unit(node.name, key))
    return int(standing is not None and standing[0].contract in contracts)
