"""Which rows of a table are items, and which columns need a type."""

import json
import random

import pytest
from support.evidence import command, ingest
from support.reflexes import reflex
from support.scripts import scripted
from support.workflows import end, flow, guard

FIELDS = ["#### items", "keyed by `id`", "`amount` (number, optional)"]
WIDE, NARROW = "id,shop,amount\na,North,10.5\nb,South,20\n", "id,amount\na,10.5\nb,20\n"


@pytest.mark.parametrize(
    "content",
    [
        WIDE + "Total,,30.5",
        WIDE + ",Grand total:,30.50",
        NARROW + "Summe,30.5",
        "id,shop,amount\na,North,10.5\nSubtotal,,10.5\nb,South,20\nSubtotal,,20\nTotal,,30.5",
        "id,shop,amount\n,,(EUR)\na,North,10.5\nb,South,20",
        "id,shop,amount\n-,-,kg\na,North,10.5\nb,South,20",
        "Details,Values\n" + NARROW,
        ",id,amount\n0,a,10.5\n1,b,20",
    ],
    ids=range(8),
)
def test_totals_units_and_titles_are_not_items(project, content):
    project.gateway(maintains=FIELDS)
    assert {key: item["amount"] for key, item in ingest(project, "t.csv", content).items()} == {"a": 10.5, "b": 20}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (WIDE + "Total,,31", "t.csv:4: it looks like a total"),
        (NARROW + "Total,31", "t.csv:4: it looks like a total"),
        (NARROW + "Jumla,30.5", "t.csv:4: it looks like a total"),
        (WIDE + "Σύνολο,,30.5", "t.csv:4: it looks like a total"),
        ("id,amount\nA-1,2\nA-2,3\nUkupno,5", "t.csv:4: it looks like a total"),
        ("id,amount\nOslo,10\nRome,20\nBern,5\nKopā,35", "t.csv:5: it looks like a total"),
        (WIDE + ",,30.5", "t.csv:4: it looks like a total"),
        (WIDE + "Total for May,,30.5", "t.csv:4: it looks like a total"),
        ("id,amount\nShell,10\nTotal,10\nBP,7", "t.csv:3: it looks like a total"),
        (WIDE + "\nSource: the tills", "t.csv:5: it looks like a note"),
        ("z,5\n" + NARROW, "t.csv:1: it fills every column"),
        (NARROW + "c,#DIV/0!", 't.csv:4: `amount`: "#DIV/0!" is not a number'),
    ],
    ids=range(12),
)
def test_a_row_in_doubt_is_named(project, content, words):
    project.gateway(maintains=FIELDS)
    assert words in ingest(project, "t.csv", content)


@pytest.mark.parametrize(
    "content",
    [
        "id,amount\nShell,10\nTotal,12\nBP,7",
        "id,amount\nHeat,1990\nAlien,1979\nTotal Recall,1990",
        "id,note,amount\na,x,1\nb,y,2\nc,,3",
        "id,title\n1,Heat\n2,Alien\n3,",
        "id,title\n1,Heat\n2,Alien\n3,Total Recall",
        "id,amount\na,N/A\nb,\nc,-",
    ],
    ids=range(6),
)
def test_an_item_that_resembles_a_total_is_kept(project, content):
    project.gateway(maintains=FIELDS)
    assert len(ingest(project, "t.csv", content)) == 3


def test_no_row_of_a_random_table_is_lost_or_added(project):
    project.gateway(maintains=FIELDS)
    for rng in map(random.Random, range(12)):
        amounts = {f"k{n}": rng.randint(1, 900_000) / 4 for n in range(rng.randint(2, 6))}
        rows = [[key, rng.choice(["North", "Total Recall", "a; b"]), f"{n:,.2f}"] for key, n in amounts.items()]
        total = [["Total", "", f"{sum(amounts.values()):,.2f}"]] * rng.randint(0, 1)
        table = [["Report"], []] * rng.randint(0, 1) + [["ID", "Shop", "Amount"], *rows, *total]
        separator, marks = rng.choice([(",", {}), ("\t", {}), (";", str.maketrans(",.", ".,"))])
        saved = "\r\n".join(separator.join(f'"{cell.translate(marks)}"' for cell in row) for row in table)
        items = ingest(project, "t.csv", saved, "--snapshot")
        assert {key: item["amount"] for key, item in items.items()} == amounts, saved


def test_a_table_of_text_needs_a_header_that_the_contract_knows(project):
    project.gateway(maintains=["#### items"], runtime=["`fold`: upsert"])
    assert "t.csv:1: this row names no field" in ingest(project, "t.csv", "Ann,Paris\nBob,Rome\n")
    assert len(ingest(project, "t.csv", "name,age\nAnn,30\nBob,40\n")) == 2
    project.gateway(maintains=["#### items", "`city` (string, optional)"])
    assert len(ingest(project, "t.csv", "name,city\nAnn,Paris\nBob,Rome\nCy,Oslo\n", "--snapshot")) == 3


def test_the_points_of_a_blank_are_no_decimal_marks(project):
    project.gateway(maintains=FIELDS)
    assert ingest(project, "t.csv", "id,amount\na,1.234\nb,n.a.\n")["a"]["amount"] == 1.234


def test_a_serial_date_is_named_with_both_its_readings(project):
    project.gateway(maintains=["#### items", "`due` (date)"])
    said = ingest(project, "t.csv", "id,due\na,46053\n")
    assert 't.csv:2: `due`: "46053" is a spreadsheet\'s serial number for 2026-01-31 or 2030-02-01' in said


ROW = "id,a,b,zip\nx,9,10,01234\n"


@pytest.mark.parametrize(
    ("cel", "value"),
    [("item.a + item.b", 19), ("item.a > item.b", False), ("item.a == 9", True), ('item["a"] in [9]', True)],
)
def test_a_column_that_is_calculated_with_must_be_declared(project, cel, value):
    computed = f"`out` = `{cel}`"
    project.gateway(maintains=["#### items", computed])
    assert "Declare the column in the gateway's contract, as in `a` (number)" in ingest(project, "t.csv", ROW)
    project.gateway(maintains=["#### items", "`a` (number)", "`b` (number)", computed])
    assert ingest(project, "t.csv", ROW)["x"] == {"id": "x", "a": 9, "b": 10, "zip": "01234", "out": value}


def test_a_column_is_followed_through_the_nodes_that_copy_it(project):
    project.gateway()
    project.node("copy", requires=["each `items` from `feed`"], maintains=["`n` = `item.a`", "`b` = `int(item.b)`"])
    project.node("last", requires=["each `copy`"], maintains=["`big` = `item.b > 5`"])
    assert ingest(project, "t.csv", ROW)["x"]["b"] == "10"
    project.node("last", requires=["each `copy`"], maintains=["`nine` = `item.n == 9`"])
    assert "`item.n == 9` uses the column `a`" in ingest(project, "t.csv", ROW)


def test_a_column_that_is_used_as_text_needs_no_type(project):
    project.gateway()
    requires = ['each `items` from `feed` where `item.zip == "01234"`']
    project.node("label", requires=requires, maintains=['`text` = `item.zip + "-" + item.a`'])
    ingest(project, "t.csv", ROW)
    assert command(project, "show", "label", "--key", "x") == {"text": "01234-9"}


def in_a_script(project):
    scripted(project, "let out = 0\nfor row in items:\n  let n = row.a\n  out = out + n * 2\nreturn { out }")


def in_a_reflex(project):
    project.gateway(maintains=["#### items", "keyed by `id`", "entity: `row`"])
    reflex(project, "(r:row @a: 9)")


def in_a_workflow(project):
    project.gateway()
    walk = flow("walk", {"a": {}, "b": end(big=True)}, ("a>b", guard("custom", name="big")))
    project.write("walk.json", json.dumps(walk | {"metadata": {"guards": {"big": "item.a > 5"}}}))
    project.node("job", requires=["each `items` from `feed`"], maintains=["`big`"], runtime=["`workflow`: walk.json"])


@pytest.mark.parametrize("use", [in_a_script, in_a_reflex, in_a_workflow])
def test_a_column_that_a_program_calculates_with_must_be_declared(project, use):
    use(project)
    assert "uses the column `a`, which has no type" in ingest(project, "t.csv", ROW)
