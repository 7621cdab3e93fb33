"""The stages of a compile, in order."""

from collections.abc import Callable
from typing import NamedTuple

from reactor.compiler.cadence import settle_cadence
from reactor.compiler.draft import Draft
from reactor.compiler.drafting import read_draft
from reactor.compiler.feature import Compile, Feature
from reactor.compiler.gateways import order_versions, shape_gateway
from reactor.compiler.grants import read_grant, without_idle_grant
from reactor.compiler.graph import in_order
from reactor.compiler.headings import misspelt_headings
from reactor.compiler.instances import settle_instances
from reactor.compiler.lint import lint
from reactor.compiler.materiality import settle_materiality
from reactor.compiler.postconditions import settle_checks
from reactor.compiler.schemas import shape_facets, type_fields
from reactor.compiler.shapes import place_rules
from reactor.compiler.wiring import wire
from reactor.contract.parse import Contract
from reactor.core.errors import ContractError, Diagnostic
from reactor.core.plan import Plan
from reactor.learning.compile import Learning
from reactor.reflex.discovery import reflex_feature
from reactor.scripts.compile import Scripts
from reactor.workflows.compile import Workflows

# By kind of body. A workflow comes after a script, since it may run one.
FEATURES: dict[str, Callable[[Compile], Feature | None]] = {
    "script": Scripts,
    "workflow": Workflows,
    "reflex": reflex_feature,
    "model": Learning,
}


class Compilation(NamedTuple):
    """`drafts` has those of the nodes, and of the functions that they call."""

    plan: Plan
    diagnostics: list[Diagnostic]
    drafts: list[Draft]
    features: dict[str, Feature]


async def compile_plan(compile: Compile) -> Compilation:
    """Raises `ContractError` with every diagnostic, if any is an error."""
    diagnostics, questions = compile.diagnostics, compile.questions
    contracts = compile.contracts = _distinct(compile.contracts, diagnostics)
    diagnostics += [fault for contract in contracts for fault in misspelt_headings(contract)]
    by_kind = {kind: feature for kind, make in FEATURES.items() if (feature := make(compile))}
    features = by_kind.values()
    for feature in features:
        contracts += feature.contracts()
    compile.grants = {id(contract): read_grant(contract, compile.host, diagnostics) for contract in contracts}
    drafts = [read_draft(contract, diagnostics, compile.python) for contract in contracts if contract.is_node]
    for feature in features:
        feature.after_reading(drafts)
    # Stage by stage and not node by node, so that questions of one kind follow each other into a prompt cache.
    for draft in drafts:
        if draft.gateway:
            # A contract in exact forms needs no sample, and its plan must not change when evidence arrives.
            if any(part.prose for part in draft.parts.values()):
                draft.sample = compile.samples.get(draft.name, {})
            await shape_gateway(draft, compile.id_fields.get(draft.name), questions)
        order_versions(draft)
        place_rules(draft)
    for stage in (shape_facets, type_fields):
        for draft in drafts:
            await stage(draft, questions)
    for feature in features:
        feature.before_wiring(drafts)
    await wire(drafts, questions)
    for feature in features:
        feature.after_wiring(drafts)
    drafts = in_order(drafts)
    by_name: dict[str, Draft] = {draft.name: draft for draft in drafts}
    for draft in drafts:
        await settle_instances(draft, by_name, questions)
    for feature in features:
        await feature.before_checks(drafts)
    for stage in (settle_materiality, settle_checks, settle_cadence):
        for draft in drafts:
            await stage(draft, questions)
    nodes = {draft.name: compile.assemble(draft, draft.contract) for draft in drafts}
    for feature in features:
        nodes = {draft.name: await feature.node(draft, nodes[draft.name]) for draft in drafts}
    for draft in drafts:
        lint(draft, nodes[draft.name], nodes)
    for feature in features:
        await feature.finish(by_name, nodes)
    diagnostics = sorted(dict.fromkeys(diagnostics), key=lambda d: (d.file, d.line))
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        raise ContractError(diagnostics)
    plan = Plan(tuple(map(without_idle_grant, nodes.values())))
    return Compilation(plan, diagnostics, drafts + compile.inner, by_kind)


def _distinct(contracts: list[Contract], diagnostics: list[Diagnostic]) -> list[Contract]:
    """One contract for each name and id, in order of name, so that where files lie changes nothing."""
    taken: dict[tuple[str, str], Contract] = {}
    distinct = []
    for contract in contracts:
        # A helper function is private to its file.
        labels = [("name", contract.name), ("id", contract.id)] if contract.is_node else []
        for label in labels:
            if label[1] and (first := taken.setdefault(label, contract)) is not contract:
                message = f"the {label[0]} `{label[1]}` is already used in {first.file}:{first.line}. Change one."
                diagnostics.append(
                    Diagnostic("duplicate", "error", contract.name, contract.file, contract.line, message)
                )
                break
        else:
            distinct.append(contract)
    return sorted(distinct, key=lambda contract: contract.name)
