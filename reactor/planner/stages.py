"""The stages of a compile, in order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reactor.compiler.assemble import assemble
from reactor.compiler.cadence import settle_cadence
from reactor.compiler.checks import settle_checks
from reactor.compiler.draft import Draft
from reactor.compiler.gateways import order_versions, shape_gateway
from reactor.compiler.grants import read_grant, without_idle_grant
from reactor.compiler.graph import in_order
from reactor.compiler.headings import misspelt_headings
from reactor.compiler.instances import settle_instances
from reactor.compiler.lint import lint
from reactor.compiler.materiality import settle_materiality
from reactor.compiler.questions import Oracle
from reactor.compiler.read import read_draft
from reactor.compiler.shapes import place_rules, shape_facets, type_fields
from reactor.compiler.wiring import wire
from reactor.contract.parse import Contract
from reactor.core.errors import ContractError, Diagnostic
from reactor.core.plan import Body, Node, Plan
from reactor.scripts.cases import Case
from reactor.scripts.compile import Scripts
from reactor.tools.host import Host
from reactor.workflows.compile import WorkflowFiles

if TYPE_CHECKING:
    from reactor.reflex.compile import ReflexNodes


@dataclass(frozen=True, slots=True)
class Sources:
    """What a compile reads. `samples` and `id_fields` are by gateway."""

    contracts: list[Contract]
    diagnostics: list[Diagnostic]
    python: Callable[[str], Body]
    host: Host
    workflows: WorkflowFiles
    samples: Mapping[str, dict[str, str]] = field(default_factory=dict)
    id_fields: Mapping[str, str] = field(default_factory=dict)
    reflexes: "ReflexNodes | None" = None


@dataclass(frozen=True, slots=True)
class Compilation:
    """`drafts` has those of the nodes, and of the functions that they call."""

    plan: Plan
    diagnostics: list[Diagnostic]
    drafts: list[Draft]


async def compile_plan(sources: Sources, oracle: Oracle, cases: list[Case] | None = None) -> Compilation:
    """Raises `ContractError` with every diagnostic, if any is an error. Given `cases`, it puts the tests there."""
    diagnostics = list(sources.diagnostics)
    contracts = _distinct(sources.contracts, diagnostics)
    diagnostics += [fault for contract in contracts for fault in misspelt_headings(contract)]
    if reflexes := sources.reflexes:
        contracts += reflexes.contracts(contracts, diagnostics)
    grants = {id(contract): read_grant(contract, sources.host, diagnostics) for contract in contracts}
    drafts = [read_draft(contract, diagnostics, sources.python) for contract in contracts if contract.is_node]
    workflows = {draft.name: found for draft in drafts if (found := sources.workflows.read(draft))}
    scripts = Scripts(
        contracts,
        diagnostics,
        oracle,
        read=lambda contract, found: read_draft(contract, found, sources.python),
        assemble=lambda draft, contract: assemble(draft).granted(grants[id(contract)]),
    )
    scripts.expect(drafts)
    # Stage by stage and not node by node, so that questions of one kind follow each other into a prompt cache.
    for draft in drafts:
        if draft.gateway:
            # A contract in exact forms needs no sample, and its plan must not change when evidence arrives.
            if any(part.prose for part in draft.parts.values()):
                draft.sample = sources.samples.get(draft.name, {})
            await shape_gateway(draft, sources.id_fields.get(draft.name), oracle)
        order_versions(draft)
        place_rules(draft)
    for stage in (shape_facets, type_fields):
        for draft in drafts:
            await stage(draft, oracle)
    await (reflexes.wire if reflexes else wire)(drafts, oracle)
    drafts = in_order(drafts)
    by_name: dict[str, Draft] = {draft.name: draft for draft in drafts}
    for draft in drafts:
        await settle_instances(draft, by_name, oracle)
    await scripts.link(drafts)
    for stage in (settle_materiality, settle_checks, settle_cadence):
        for draft in drafts:
            await stage(draft, oracle)
    nodes: dict[str, Node] = {draft.name: await scripts.node(draft) for draft in drafts}
    nodes |= {name: sources.workflows.apply(by_name[name], nodes[name], found) for name, found in workflows.items()}
    for draft in drafts:
        lint(draft, nodes[draft.name], nodes)
    if cases is not None:
        cases[:] = await scripts.cases(by_name, nodes)
    if reflexes:
        reflexes.lint(nodes)
    diagnostics = sorted(dict.fromkeys(diagnostics), key=lambda d: (d.file, d.line))
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        raise ContractError(diagnostics)
    return Compilation(Plan(tuple(map(without_idle_grant, nodes.values()))), diagnostics, drafts + scripts.functions)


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
