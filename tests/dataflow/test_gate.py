"""An answer of the wrong shape never commits."""

import random

import jsonschema
import pytest

from reactor import EvidenceError
from reactor.core.errors import Rejected
from reactor.dataflow.schema import Schema

ITEMS = ["`items` from `feed`"]


async def test_a_misnamed_field_fails_the_render_and_is_named(project):
    project.gateway()
    project.node("total", requires=ITEMS, maintains=["`count` (integer)"])
    async with project.open(renders={"total": lambda ctx: {"cnt": 3}}) as r:
        report = await r.ingest("feed", {"id": "x"})
        assert report.failed == ["total"]
        assert "`count` is missing" in report.dispositions[-1].reason
        assert r.truth("total") is None
    assert project.replays()


async def test_a_canonicalizer_that_matches_no_field_cannot_go_unnoticed(project):
    project.gateway(maintains=["#### items", "material: `id`, `count`"])
    project.node("total", requires=ITEMS, maintains=["material: `count`"])
    async with project.open(renders={"total": lambda ctx: {"cnt": 3}}) as r:
        with pytest.raises(EvidenceError, match=r"none of the material fields \(`count`\)"):
            await r.ingest("feed", {"id": "x", "cnt": 3})
        report = await r.ingest("feed", {"id": "x", "count": 3})
        assert report.failed == ["total"]
        assert "`count`" in report.dispositions[-1].reason


@pytest.mark.parametrize(
    "maintains",
    [
        ["`open_count` (integer)", "postcondition: `truth.open_count >= 0`"],
        ["`open_count` (integer): never negative"],
        ["`open_count` (integer)", "postcondition: the open count is never negative"],
    ],
)
async def test_a_negative_count_never_commits(project, endpoint, maintains):
    project.gateway()
    project.node("tally", requires=ITEMS, maintains=maintains)
    endpoint.answers({"open_count": 1}, {"open_count": -5})
    async with project.open() as r:
        await r.ingest("feed", {"id": "x"})
        assert (await r.ingest("feed", {"id": "y"})).failed == ["tally"]
        assert r.truth("tally") == {"open_count": 1}
    assert len(endpoint.requests) == 3
    assert project.replays()


def test_a_schema_passes_just_what_the_library_passes():
    rng, kinds = random.Random(1), ["string", "integer", "number", "boolean", "null", "object", "array"]

    def value(depth=2):
        nested = [[value(depth - 1) for _ in range(rng.randrange(3))]] if depth else []
        nested += [{name: value(depth - 1) for name in rng.sample("ab", rng.randrange(3))}] if depth else []
        return rng.choice([None, True, 0, 1, 1.5, "", "a", *nested, *nested])

    def schema(depth=2):
        words = {"type": rng.choice([rng.choice(kinds), rng.sample(kinds, 3)]), "enum": [value(0), value(0)]}
        words |= {"required": ["a"], "minimum": 1}
        if depth:
            words |= {"properties": {"a": schema(depth - 1)}, "items": schema(depth - 1)}
            words |= {"anyOf": [schema(0), schema(0)], "additionalProperties": rng.choice([False, schema(0)])}
        return dict(rng.sample(sorted(words.items()), rng.randrange(3)))

    for _ in range(1500):
        wanted, given = schema(), value()
        try:
            passes = Schema(wanted).require(given) is None
        except Rejected:
            passes = False
        assert passes == jsonschema.Draft202012Validator(wanted).is_valid(given), (wanted, given)
