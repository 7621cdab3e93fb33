"""Fields, materiality, computed fields and postconditions."""

import pytest
from blake3 import blake3

from reactor import EvidenceError

ITEMS = ["`items` from `feed`"]
ECHO = ['`seen` = `values(inputs["feed.items"])[0]`']


@pytest.mark.parametrize(
    ("rule", "first", "alike", "unlike", "seen"),
    [
        ("`v` (any)", "e\u0301\r\nx ", "é\nx", "é x", "é\nx"),
        ("`v` (number)", 1.0, 1, 1.5, 1),
        ("`v` (any)", 1, 1.0, True, 1),
        ("`v` (integer)", 2**63 + 1, 2**63 + 1, 2**63 + 2, 2**63 + 1),
        ("unordered: `v`", [10, 9, "a"], ["a", 9, 10], [9, 9, 10, "a"], [9, 10, "a"]),
        ("case-insensitive: `v`", "Straße", "STRASSE", "Strasse 2", "strasse"),
        ("spacing-insensitive: `v`", "a \n b", "a b", "ab", "a b"),
        ("exact: `v`", " a", " a", "a", " a"),
        ("`v` to the nearest 0.1", 0.15, 0.24, 0.14, 0.2),
        ("`v.n` to the nearest 5", [{"n": 12.4}], [{"n": 8}], [{"n": 12.5}], [{"n": 10}]),
        ("material: `v.a`", {"a": 1, "b": 1}, {"a": 1, "b": 2}, {"a": 2}, {"a": 1}),
        ("material: `v.a`, `v`", {"a": 1, "b": 1}, {"b": 1, "a": 1}, {"a": 1, "b": 2}, {"a": 1, "b": 1}),
        ("immaterial: `v.at`", [{"at": 1, "n": 1}], [{"at": 2, "n": 1}], [{"n": 2}], [{"n": 1}]),
        ("immaterial everywhere: `at`", {"x": {"at": 1}}, {"at": 5, "x": {}}, {"x": {"n": 1}}, {"x": {}}),
        ("`v` (string)", "a\0b", "a\0b", "a\0c", "a\0b"),
    ],
)
async def test_what_counts_as_a_change(project, rule, first, alike, unlike, seen):
    project.gateway(maintains=["#### items", rule])
    project.node("echo", requires=ITEMS, maintains=ECHO)
    async with project.open() as r:
        await r.ingest("feed", {"id": "x", "v": first})
        assert r.truth("echo") == {"seen": {"id": "x", "v": seen}}
        assert "echo" not in (await r.ingest("feed", {"id": "x", "v": alike})).rendered
        assert "echo" in (await r.ingest("feed", {"id": "x", "v": unlike})).rendered


async def test_a_fingerprint_is_the_hash_of_the_documented_encoding(project):
    project.node("fixed")
    value = {"z": [1.0, -0.0, 1e21, 1e-7, 0.00001, 2**64], "é": 'q"\n\x01', "a": None}
    written = '{"a":null,"z":[1,0,1000000000000000000000,1e-7,0.00001,18446744073709551616],"é":"q\\"\\n\\u0001"}'
    async with project.open(renders={"fixed": lambda ctx: value}) as r:
        assert r.ledger.all()[0]["fingerprints"]["@atomic"] == blake3(written.encode()).hexdigest()


@pytest.mark.parametrize(
    ("field", "good", "bad", "complaint"),
    [
        ("`v` (integer)", 3.0, 3.5, "`v` must be of type integer, not 3.5"),
        ("`v` (boolean): on or off", False, 2, "`v`.*true or false"),
        ("`v` (date)", "2026-02-28", "2026-02-30", '`v`: "2026-02-30" is not a date'),
        ("`v` (one of low, very high)", "very high", "high", "`v` must be one of"),
        ("`v` (list of number)", [1, 2.5], [1, "two"], '`v`: "two" is not a number'),
        ("`v` (list of number)", [1], [1, {}], "`v.1` must be of type number"),
        ("`v` (string, optional)", None, [5], "`v` must be of type string"),
        ("`v.deep` (string)", {"deep": "x"}, {}, "`v.deep` is missing"),
        ("`v` (list of object)\n  - `n` (integer)", [{"n": 1}], [{}], "`v.0.n` is missing"),
        ("`v` (any)", 1, float("nan"), "nan is not a JSON number"),
        ("`v` (any)", "x", "\ud800", "lone surrogate"),
        ("`v` (any)", [], {1, 2}, "a set is not JSON"),
    ],
)
async def test_evidence_is_held_to_its_declared_fields(project, field, good, bad, complaint):
    project.gateway(maintains=["#### items", field])
    async with project.open() as r:
        await r.ingest("feed", {"id": "a", "v": good, "undeclared": 1})
        with pytest.raises(EvidenceError, match=f"item 2: .*{complaint}"):
            await r.ingest("feed", [{"id": "b", "v": good}, {"id": "c", "v": bad}])
        assert r.truth("feed") == {"items": {"a": {"id": "a", "v": good, "undeclared": 1}}}


async def test_a_json_schema_goes_deeper_and_fetches_nothing(project, endpoint):
    schema = """
        #### items
        ```yaml
        schema:
          type: object
          properties:
            size: {$ref: "#/$defs/small"}
            far: {$ref: "URL/schema"}
          $defs: {small: {type: integer, maximum: 9}}
        ```"""
    project.gateway(maintains=schema.replace("URL", endpoint.url))
    async with project.open() as r:
        await r.ingest("feed", {"id": "a", "size": 9})
        with pytest.raises(EvidenceError, match="`size` is 10, which breaks `maximum: 9`"):
            await r.ingest("feed", {"id": "a", "size": 10})
        with pytest.raises(EvidenceError, match="leads nowhere"):
            await r.ingest("feed", {"id": "a", "far": 1})


@pytest.mark.parametrize(
    ("cel", "value"),
    [
        ("item.price * 2", 5),
        ("2 * item.price - 1 + 0.5 / 2", 4.25),
        ("item.n / 2", 3.5),
        ("item.n / 2.0", 3.5),
        ("size(item.tags) > 1.5 ? 'many' : null", "many"),
        ("item.tags.map(k, k)", list("abcdefgh")),
        ("item.tags.filter(k, item.tags[k] > 5).map(k, k + '.map(')", ["g.map(", "h.map("]),
        ("sum(values(item.tags).map(n, n * 0.1))", 2.8),
        ("key.upperAscii() + string(math.greatest(values(item.tags)))", "X7"),
        ("timestamp('2026-01-31T00:00:00Z') + duration('24h')", "2026-02-01T00:00:00Z"),
    ],
)
async def test_cel_gives_one_answer(project, cel, value):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], maintains=[f"`v` = `{cel}`"])
    async with project.open() as r:
        await r.ingest("feed", {"id": "x", "price": 2.5, "n": 7.0, "tags": {k: n for n, k in enumerate("abcdefgh")}})
        assert r.truth("out", key="x") == {"v": value}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("postcondition: `truth.missing > 0`", "there is no field `missing`"),
        ("postcondition: `truth.v`", "gave 1, not true or false"),
        ("`w` = `1.0 / double(truth.v - 1)`", "divides by zero"),
        ("`w` (string) = `truth.v`", "must be of type string"),
        ("`w` = `sum([truth.v, 'a'])`", "sum() takes numbers"),
    ],
)
async def test_an_expression_that_fails_commits_nothing(project, line, complaint):
    project.node("out", maintains=["`v` = `1`", line])
    async with project.open() as r:
        assert r.truth("out") is None
        assert complaint in r.ledger.all()[0]["reason"]


async def test_a_postcondition_can_compare_with_the_prior_truth(project):
    project.gateway()
    rules = ['`n` = `size(inputs["feed.items"])`', "postcondition: `prior == null || truth.n >= prior.n`"]
    project.node("count", requires=ITEMS, maintains=rules)
    async with project.open() as r:
        await r.ingest("feed", [{"id": 1}, {"id": 2}])
        assert (await r.ingest("feed", [{"id": 1}], snapshot=True)).failed == ["count"]
        assert r.truth("count") == {"n": 2}
        assert (await r.ingest("feed", {"id": 2})).skipped == ["count"]
    assert project.cli("status", "--json").json["failures"] == []
    assert project.replays()


async def test_a_subscriber_wakes_only_for_its_own_facet(project):
    project.gateway()
    item = 'inputs["feed.items"].x'
    project.node(
        "split", requires=ITEMS, maintains=["#### left", f"`v` = `{item}.a`", "#### right", f"`v` = `{item}.b`"]
    )
    for side in ("left", "right"):
        project.node(side + "-reader", requires=[f"`split.{side}`"], maintains=[f'`v` = `inputs["split.{side}"].v`'])
    async with project.open() as r:
        await r.ingest("feed", {"id": "x", "a": 1, "b": 1})
        assert (await r.ingest("feed", {"id": "x", "a": 1, "b": 2})).rendered == ["feed", "split", "right-reader"]


async def test_a_render_can_publish_a_collection(project):
    project.gateway()
    project.node("tags", requires=ITEMS, maintains=["#### all", "keyed by `tag.name`", "`size` = `size(key)`"])
    project.node("each-tag", requires=["each `all` from `tags`"], maintains=["`size` = `item.size`"])

    def tags(ctx):
        return {"all": [{"tag": {"name": tag}} for item in ctx.inputs["feed.items"].values() for tag in item["tags"]]}

    async with project.open(renders={"tags": tags}) as r:
        await r.ingest("feed", {"id": "x", "tags": ["ab", "c"]})
        report = await r.ingest("feed", {"id": "x", "tags": ["ab", "def"]})
        assert report.rendered == ["feed", "tags", "each-tag[def]"]
        assert r.truth("each-tag") == {"ab": {"size": 2}, "def": {"size": 3}}
        assert [e for e in r.ledger.all() if e["node"] == "tags"][-1]["moved"]["all"] == ["c", "def"]
    assert project.replays()
