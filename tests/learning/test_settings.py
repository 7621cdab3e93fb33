"""Which nodes may have `learn` and `examples`, and how they are written."""

import json

import pytest
from support.learning import KIND, sorter

from reactor.core.errors import ContractError
from reactor.planner.planner import Planner
from reactor.project.project import Project


async def compiled(project):
    await (planner := Planner(Project(project.folder))).draft()
    return planner.plan.node("sorter")


@pytest.mark.parametrize(
    ("line", "learn", "examples"),
    [
        ("`learn`: 98%", 0.98, 0),
        ("learn: 0.98", 0.98, 0),
        ("`Learn`: `99.5%` (it is dear)", 0.995, 0),
        ("`learn`: 99,5%", 0.995, 0),
        ("`learn`: 98 %", 0.98, 0),
        ("`learn`: false", 0, 0),
        ("`examples`: 5", 0, 5),
    ],
)
async def test_as_people_write_them(project, line, learn, examples):
    sorter(project, line, fields=[KIND, "`angry` (boolean, optional)", "`n` = `size(item.text)`"])
    node = await compiled(project)
    assert (node.learn, node.examples) == (learn, examples)


@pytest.mark.parametrize(
    ("runtime", "options", "said"),
    [
        (["`learn`: 100%"], {}, "under 100%"),
        (["`learn`: 9.8%"], {}, "at least 50%"),
        (["`learn`: true"], {}, "such as 98%"),
        (["`examples`: many"], {}, "up to 50"),
        (["`learn`: 98%"], {"fields": [KIND, "`summary` (string)"]}, "`summary` is no closed choice"),
        (["`learn`: 98%"], {"fields": ["`n` = `size(item.text)`"]}, "no model renders it"),
        (["`learn`: 98%"], {"fields": [KIND, "postcondition: the kind is fair"]}, "only the model can attest"),
        (["`learn`: 98%"], {"requires": ["`items` from `feed`"]}, "it is not keyed"),
        (["`examples`: 3"], {"requires": ["`items` from `feed`"]}, "it is not keyed"),
        (["`learn`: 98%", "`approval`: Fine?"], {}, "an approval renders it"),
        (["`learn`: 98%", "`memory`: true"], {}, "tools, skills or memory"),
    ],
)
async def test_elsewhere_it_is_an_error_that_says_why(project, runtime, options, said):
    file = sorter(project, *runtime, **options)
    with pytest.raises(ContractError) as raised:
        await compiled(project)
    (fault,) = (found for found in raised.value.diagnostics if found.severity == "error")
    assert said in fault.message
    assert runtime[0] in file.read_text().splitlines()[fault.line - 1]


def test_a_node_without_them_keeps_no_trace_of_them(project, endpoint):
    sorter(project)
    project.ingest("feed", {"id": "a", "text": "Hello"})
    project.cli("receipts", "export", export := project.folder / "ledger.jsonl")
    said = export.read_text() + json.dumps(endpoint.requests[0].body)
    assert not any(word in said for word in ("learn", "lesson", "examples"))
    assert "no other option" in project.cli("eval", "sorter", "--learn", "98%", "--sample", 3, code=2).err
