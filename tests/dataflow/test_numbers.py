"""Numbers behave as on paper, and old receipts replay under the arithmetic that they had."""

import math
import random
import shutil
from fractions import Fraction

import pytest
from support.project import FORMATS

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import normal, same
from reactor.dataflow.cel import Expression

LONG = 12345678901234567720 * 1000
ITEM = {"prices": [9.99, 10, 2.5], "long": LONG, "next": LONG + 1, "mean": 10 / 3, "word": "abc", "two": 2}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("[7 / 2, 7 / 2 == 3.5, 3.5 in [7 / 2], size(item.prices) / 2]", [3.5, True, True, 1.5]),
        ("[0.1 + 0.2, 1.1 * 3, 100 / 3 * 3, sum(item.prices)]", [0.3, 3.3, 100, 22.49]),
        ("sum(item.prices.map(p, p / 3)) * 3", 22.49),
        ("[item.mean == 10 / 3, item.mean <= 10 / 3]", [True, True]),
        ("[1 / 3 in [1 / 3], item.mean + 0 in [item.mean], 1 / 3 != null, item.word + '' == 'abc']", [True] * 4),
        ("[[1, 2].map(n, n / 3)].map(all, all.filter(part, part == math.greatest(all)))", [[2 / 3]]),
        ("[div(7, 2), div(-7, 2), div(7.5, 2), -7 % 2, 7.5 % 2]", [3, -3, 3, -1, 1.5]),
        ("[math.round(2.0), math.round(item.two), math.round(-2.5), math.round(2.675 * 100) / 100]", [2, 2, -3, 2.68]),
        ("[math.sqrt(0.01), math.isNaN(item.two), math.greatest(item.prices)]", [0.1, False, 10]),
        ("[item.prices.sort(), item.prices.sortBy(p, -p)]", [[2.5, 9.99, 10], [10, 9.99, 2.5]]),
        ("int(dyn(true)) + 0.5", 1.5),
        ("5000000000 * 5000000000.0", 25 * 10**18),
        ("[item.long, item.next - item.long, item.long == item.next, item.long < item.next]", [LONG, 1, False, True]),
        ("[item.prices[4 / 2], item.word.substring(math.floor(1.5)), lists.range(2.0)]", [2.5, "bc", [0, 1]]),
        ("[string(item.next), string(1234567.891), string(0.00001)]", [str(LONG + 1), "1234567.891", "0.00001"]),
        ("'%.2f %d %s %s %x'.format([2.675, 4.0, 1234567.891, [1 / 2], 255])", "2.68 4 1234567.891 [0.5] ff"),
        ("[int('2.7'), double('0.1') + 0.2, timestamp(1.5)]", [2, 0.3, "1970-01-01T00:00:01.500000Z"]),
        ("[item.word + item.word, item.word < item.word, size(item.prices + item.prices)]", ["abcabc", False, 6]),
        ("[timestamp(5), timestamp(1)].sort()[0].getHours('-02:30')", 21),
        ("[timestamp(0)].all(t, [duration('90m')].all(d, string(t + d - d) == string(t) && t < t + d))", True),
    ],
)
def test_an_expression_gives_what_paper_does(source, value):
    assert same(Expression(source)({"item": ITEM}), value)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("1.5 / (item.two - 2)", "divides by zero"),
        ("item.word * 2", "'abc' is not a number"),
        ("item.word < 2", "cannot be put in order"),
        ("1e308 * 100", "more than 309 digits"),
        ("math.sqrt(-1)", "negative"),
        ("timestamp(0).getHours('localtime')", "not a time zone"),
        ("'a' + 1.5", "not valid CEL"),
    ],
)
def test_what_has_no_answer_is_refused(source, cause):
    with pytest.raises(Rejected, match=cause):
        Expression(source)({"item": ITEM})


def nearest(number):
    return round(number) if number.denominator == 1 or abs(number) >= 2**52 else normal(float(number))


RULES = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / {})": lambda a, b: a / b,
    "({} % {})": lambda a, b: a - b * math.trunc(a / b),
    "div({}, {})": lambda a, b: math.trunc(a / b),
    "sum([{}, {}, 0.1])": lambda a, b: a + b + Fraction(1, 10),
    "math.least({}, {})": min,
    "math.greatest([{}, {}])": max,
    "[{}, {}].sort()[1]": max,
    "[{}, {}].sortBy(n, -n)[4 / 4]": min,
    "({} < {} ? 1 : 0.5)": lambda a, b: 1 if nearest(a) < nearest(b) else Fraction(1, 2),
    "(dyn({}) == dyn({}) ? 2.0 : 3)": lambda a, b: 2 if a == b else 3,
    "math.round({})": lambda a: math.floor(abs(a) + Fraction(1, 2)) * (1 if a > 0 else -1),
    "math.floor({})": math.floor,
    "math.ceil({})": math.ceil,
    "math.abs({})": abs,
    "int({})": math.trunc,
    "double(string({}))": lambda a: Fraction(str(nearest(a))),
    "-({})": lambda a: -a,
}


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_exact_arithmetic(seed):
    chance = random.Random(seed)

    def grown(depth):
        if depth:
            template, rule = chance.choice(list(RULES.items()))
            sources, values = zip(*(grown(chance.randrange(depth)) for _ in range(template.count("{}"))), strict=True)
            return template.format(*sources), Fraction(rule(*values))
        digits, places = chance.choice([(1, 0), (1, 0), (2, 1), (4, 2), (12, 2), (10, 0), (19, 0), (24, 0)])
        number = Fraction(chance.randrange(-(10**digits), 10**digits), 10**places)
        if digits < 15 and chance.random() < 0.4:
            return f"({float(number) if chance.random() < 0.5 else nearest(number)})", number
        item.append(nearest(number))
        return f"item[{len(item) - 1}]", number

    for _ in range(250):
        item = []
        try:
            source, value = grown(4)
        except ZeroDivisionError:
            continue
        assert same(Expression(source)({"item": item}), nearest(value)), (source, item)


async def test_every_place_that_takes_cel_reckons_alike(project):
    project.gateway(maintains=["#### items", "keyed by `id`", "`share` = `item.paid / item.due`"])
    project.node(
        "groups",
        requires=["each `items` from `feed` where `item.paid / item.due > 0` by `item.paid / 20`"],
        maintains=["`ids` = `values(item).map(i, i.id)`", "postcondition: `size(truth.ids) / 2 == 0.5`"],
    )
    project.node("script", requires=["`items` from `feed`"], maintains=["`n` (number)"], execution=SCRIPT)
    async with project.open(offline=True) as r:
        await r.ingest("feed", [{"id": LONG, "paid": 50.0, "due": 200.0}, {"id": LONG + 1, "paid": 1, "due": 8}])
        assert [item["share"] for item in r.truth("feed")["items"].values()] == [0.25, 0.125]
        assert r.truth("groups") == {"2.5": {"ids": [LONG]}, "0.05": {"ids": [LONG + 1]}}
        assert r.truth("script") == {"n": 3.8}
    assert project.replays()


SCRIPT = "```prose\nlet seven = 7\nreturn seven / 2 + 0.1 + div(5, 2) / 10\n```"


def test_a_schema_counts_cents_exactly(project):
    project.gateway(maintains="#### offer\n\n```yaml\nschema: {properties: {price: {multipleOf: 0.01}}}\n```")
    project.ingest("feed", {"price": 19.99})
    assert "multipleOf" in project.ingest("feed", {"price": 19.995}, code=1).text


def test_an_upgrade_reckons_again_only_what_may_differ_and_all_of_it_replays(project, monkeypatch):
    shutil.copytree(FORMATS / "v2-numbers", project.folder, dirs_exist_ok=True)
    (project.folder / "state").rename(project.state)
    monkeypatch.setenv("TZDIR", str(project.folder / "missing"))
    assert project.show("share[a]") == {"share": 0, "fee": 3.3000000000000003, "hour": 2}
    assert project.replays()

    assert sorted(project.cli("run", "--json", "--offline").named("rendered")) == ["halves[b]", "share[a]", "share[b]"]
    assert project.show("share[a]") == {"share": 0.25, "fee": 3.3, "hour": 2}
    assert project.replays()
