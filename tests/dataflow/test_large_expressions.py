"""Expressions over more items than one evaluation takes: tallies that are kept up, and loops in stretches."""

import random
from decimal import Decimal

import pytest

from reactor.core.errors import Rejected
from reactor.dataflow.cel import expression

N = 11_000
ITEMS = {f"k{n}": {"v": n, "price": n / 100, "at": f"2026-01-01T00:{n % 60:02}:00Z"} for n in range(N)}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("this.filter(k, this[k].v < 3)", ["k0", "k1", "k2"]),
        ("values(this).filter(x, x.v % 2 == 0).map(x, x.v).sort()[5000]", 10_000),
        ("this.all(k, this[k].v >= 0) && !this.exists(k, k == 'none')", True),
        ("values(this).exists_one(x, x.v == 10999)", True),
        ("values(this).exists(x, x.v == 10999 || x.nothing)", True),
        ("sum(values(this).map(x, x.price / 3))", N * (N - 1) / 600),
        ("values(this).sortBy(x, -x.v)[0].v", N - 1),
        ("string(values(this).filter(x, x.v < 70).map(x, timestamp(x.at)).sort()[69])", "2026-01-01T00:59:00Z"),
        ("[1, 2].map(n, size(values(this).filter(x, x.v >= n)))", [N - 1, N - 2]),
        ("size(lists.range(150).filter(a, lists.range(150).exists(b, b == 149 && a < 7)))", 7),
        ("this.all(k, true) ? 1 : size(values(this).map(x, x.nothing))", 1),
        ("{'a': this.all(k, k != 'k7'), 'b': [this.exists(k, k == 'k10999')]}", {"a": False, "b": [True]}),
    ],
)
def test_a_long_loop_gives_what_a_short_one_would(source, value):
    assert expression(source)({"this": ITEMS}) == value


@pytest.mark.parametrize(
    ("source", "edition", "words"),
    [
        ("size(values(this).map(x, x.v < 10990 ? 1 : x.nothing))", 3, "no field `nothing`"),
        ("values(this).all(x, x.v != 10990 || x.nothing)", 3, "no field `nothing`"),
        ("lists.range(90000).all(a, lists.range(20000).all(b, true))", 3, "ten million iterations"),
        ("this.all(k, true)", 2, "10,000 iterations"),
    ],
)
def test_a_long_loop_fails_by_name(source, edition, words):
    with pytest.raises(Rejected, match=words):
        expression(source, edition)({"this": ITEMS})


TALLIES = {
    "count": ("size(ALL)", len),
    "open": ("size(ALL.filter(k, ALL[k].open))", lambda items: sum(item["open"] for item in items)),
    "total": ("sum(values(ALL).map(x, x.price))", lambda items: float(sum(prices(items)))),
    "taxed": (
        "sum(values(ALL).filter(x, x.open).map(x, x.price * 1.2))",
        lambda items: float(sum(prices(item for item in items if item["open"])) * Decimal("1.2")),
    ),
    "spread": (
        "size(ALL) == 0 ? 0 : max(values(ALL).map(x, x.price)) - min(ALL.map(k, ALL[k].price))",
        lambda items: float(max(prices(items), default=0) - min(prices(items), default=0)),
    ),
}


def prices(items):
    return [Decimal(str(item["price"])) for item in items]


@pytest.mark.parametrize("seed", range(3))
async def test_tallies_of_a_collection_and_of_its_groups_are_exact_after_any_history(project, small_cache, seed):
    rng, items = random.Random(seed), {}
    project.gateway()
    for name, need, source in (
        ("all", "`feed.items`", "inputs['feed.items']"),
        ("by", "each `feed.items` by `item.g`", "item"),
    ):
        fields = [f"`{field}` = `{cel.replace('ALL', source)}`" for field, (cel, _) in TALLIES.items()]
        project.node(name, requires=[need], maintains=fields)

    def expected(some):
        return {field: reckon(some) for field, (_, reckon) in TALLIES.items()}

    for _restart in range(3):
        async with project.open() as r:
            for _ in range(4):
                keys = rng.sample(range(120), rng.choice([1, 3, 60]))
                new = [{"id": k, "g": rng.randrange(3), "open": rng.random() < 0.5} for k in keys]
                new = [item | {"price": rng.randrange(-9999, 9999) / 100} for item in new]
                gone = [key for key in items if key not in keys and rng.random() < 0.3]
                items = {key: item for key, item in items.items() if key not in gone} | {i["id"]: i for i in new}
                await r.ingest("feed", [*new, *({"id": key, "_deleted": True} for key in gone)])
                assert r.truth("all") == expected(list(items.values()))
                groups = {item["g"] for item in items.values()}
                assert r.truth("by") == {str(g): expected([i for i in items.values() if i["g"] == g]) for g in groups}
    assert project.replays()


@pytest.mark.parametrize("values", [[1 / 3, 1 / 7000], [2**62, 2**62, 2**70], [1e-30, 5]])
async def test_a_total_with_more_digits_than_a_float_is_what_plain_cel_gives(project, values):
    project.gateway()
    tally = "sum(values(inputs['feed.items']).map(x, x.v))"
    fields = {"alone": tally, "listed": f"[{tally}]", "half": f"{tally} / 2", "most": tally.replace("sum", "max")}
    project.node("all", requires=["`feed.items`"], maintains=[f"`{name}` = `{cel}`" for name, cel in fields.items()])
    items = {str(n): {"id": n, "v": v} for n, v in enumerate(values)}
    async with project.open() as r:
        await r.ingest("feed", list(items.values()))
        assert r.truth("all") == {
            name: expression(cel)({"inputs": {"feed.items": items}}) for name, cel in fields.items()
        }


async def test_a_tally_names_the_item_that_it_cannot_take_and_recovers(project):
    project.gateway()
    project.node(
        "all", requires=["`feed.items`"], maintains=["`total` = `sum(values(inputs['feed.items']).map(x, x.v))`"]
    )
    async with project.open() as r:
        report = await r.ingest("feed", [{"id": "a", "v": 1}, {"id": "b"}])
        assert 'item "b"' in report.dispositions[-1].reason
        assert "no field `v`" in report.dispositions[-1].reason
        await r.ingest("feed", {"id": "b", "v": 2})
        assert r.truth("all") == {"total": 3}
    assert project.replays()


async def test_a_tally_changes_the_value_of_no_expression(project):
    cases = [
        ("['bug', 'ask'].map(type, size(values(ALL).filter(x, x.type == type)))", [2, 0]),
        ("size(values(ALL).filter(x, type(x.open) == bool))", 2),
        ("[size(ALL), size(inputs)]", [2, 2]),
        ("[max(values(ALL).map(x, x.open)), min(values(ALL).map(x, x.open))]", [True, False]),
        ("[size(ALL), inputs['feed.items'].map(k, k)]", [2, ["a"]]),
    ]
    project.gateway()
    for n, (cel, _) in enumerate(cases):
        needs = ["`items` from `feed` where `item.open`", "`feed`"]
        project.node(f"case-{n}", requires=needs, maintains=[f"`v` = `{cel.replace('ALL', 'inputs.feed.items')}`"])
    async with project.open() as r:
        await r.ingest("feed", [{"id": "a", "type": "bug", "open": True}, {"id": "b", "type": "bug", "open": False}])
        assert [r.truth(f"case-{n}") for n in range(len(cases))] == [{"v": value} for _, value in cases]
        report = await r.ingest("feed", {"id": "c", "type": "bug", "open": "yes"})
        assert "case-3" in report.failed
