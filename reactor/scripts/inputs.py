"""The names by which a node's script knows its inputs."""

from collections import defaultdict
from collections.abc import Iterable

from reactor.compiler.draft import Draft
from reactor.contract.forms import label_of
from reactor.core.plan import ATOMIC, Need
from reactor.scripts.tree import Name, Record, Term, Value


def input_named(name: str) -> Name:
    return Name("inputs", [Value(name)])


def aliases(needs: Iterable[tuple[Need, str]]) -> dict[str, Term]:
    """Each need goes by its node, its facet and the label of its line. A name that two would share goes to neither."""
    facets: dict[str, list[Need]] = defaultdict(list)
    labels: dict[str, list[Need]] = defaultdict(list)
    nodes: dict[str, list[Need]] = defaultdict(list)
    for need, words in needs:
        for table, name in ((facets, need.facet), (labels, label_of(words)), (nodes, need.node)):
            table[name].append(need)
    found: dict[str, Term] = {}
    for name, group in nodes.items():
        whole = next((need for need in group if need.facet == ATOMIC), None)
        found[name] = input_named(whole.name) if whole else Record({n.facet: input_named(n.name) for n in group})
    for name, group in labels.items():
        if len(group) == 1 and not (name == group[0].node and group[0].facet == ATOMIC):
            found[name] = input_named(group[0].name)
        elif name not in facets and name not in nodes:
            found[name] = Record({need.name: input_named(need.name) for need in group})
    found |= {name: input_named(group[0].name) for name, group in facets.items() if len(group) == 1}
    return {name: term for name, term in found.items() if name and name != ATOMIC}


def given_to(draft: Draft) -> dict[str, Term]:
    if draft.gateway:
        return {"evidence": input_named("evidence")}
    linked = {link.block.line for link in draft.links}
    # A label under Maintains that is no member names the whole truth, and a need that nothing provides is null.
    own = (label_of(b.text) for b in draft.contract.section("Maintains") if b.kind == "bullet" and b.text[:1] == "`")
    fields = {field.name for _, field in draft.fields()} | set(draft.members)
    unwired = (b for b in draft.contract.section("Requires") if b.kind != "paragraph" and b.line not in linked)
    given: dict[str, Term] = {name: Name("prior") for name in own if name and name not in fields}
    given |= {name: Value() for block in unwired if block.depth in (1, 4) and (name := label_of(block.text))}
    return given | aliases((link.need, link.block.text) for link in draft.links)
