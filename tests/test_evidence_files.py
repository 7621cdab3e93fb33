"""Evidence files as people save them."""

import json

import pytest
from typer.testing import CliRunner

from reactor.cli.main import app

FIELDS = ["`id` (string)", "`name` (string)", "`unit_price` (number)", "`due` (date, optional)", "`paid` (boolean)"]
CLEAN = 'id,name,unit_price,due,paid\n007,Café,1234.5,2026-01-31,true\n008,"Nuts, salted",2,2026-02-01,false\n'
ITEMS = {
    "007": {"id": "007", "name": "Café", "unit_price": 1234.5, "due": "2026-01-31", "paid": True},
    "008": {"id": "008", "name": "Nuts, salted", "unit_price": 2, "due": "2026-02-01", "paid": False},
}
GERMAN = "Preisliste;;;\r\n\r\nID;Name;Unit Price;DUE;Paid;\r\n007;Café;1.234,50 €;31.01.2026;WAHR;\r\n;;;;\r\n"
GERMAN += "008; Nuts, salted ;2,00;01.02.2026;FALSCH;\r\n"
SLASHES = 'sep=|\npaid|id|name|unit-price|due\nyes|="007"|Café|1,234.50|1/31/2026\nno|008|Nuts, salted|2|2/1/2026'
YAML = "id: 007\nname: Café\nunit_price: 1234.5\ndue: 2026-01-31\npaid: true\n---\n" + json.dumps(ITEMS["008"])


def ingest(project, name, content):
    """In this process, for speed."""
    (project.folder / name).write_bytes(content)
    options = ["--project", str(project.folder), "--json"]
    done = json.loads(CliRunner().invoke(app, [*options, "ingest", "feed", str(project.folder / name)]).stdout)
    return done.get("message") or json.loads(CliRunner().invoke(app, [*options, "show", "feed"]).stdout)["items"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN.encode()),
        ("no-ending", CLEAN.encode("utf-8-sig")),
        ("german.CSV", GERMAN.encode()),
        ("slashes.csv", SLASHES.encode()),
        ("unicode.txt", CLEAN.replace(",", "\t").replace("\t s", ", s").encode("utf-16")),
        ("items.yaml", YAML.encode()),
        ("items.json", json.dumps(list(ITEMS.values()), ensure_ascii=False).encode("utf-8-sig")),
        ("items.jsonl", "\r\n\r\n".join(map(json.dumps, ITEMS.values())).encode("utf-16")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_gives_what_the_clean_file_gives(project, name, content):
    project.gateway(maintains=["#### items", *FIELDS])
    assert ingest(project, name, content) == ITEMS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id;name;unit_price;paid\n1;a;1.234;yes", 'rows.csv:2: `unit_price`: "1.234" could be 1.234 or 1234'),
        ("id,name,unit_price,paid,due\n1,a,1,yes,01/02/2026", 'rows.csv:2: `due`: "01/02/2026" could have the day or'),
        (CLEAN + "\n009,x,lots,,true", 'rows.csv:5: `unit_price`: "lots" is not a number'),
        (CLEAN + "009,x,,,true", "rows.csv:4: `unit_price` is missing"),
        (CLEAN + "009,x,1,5,,true", "rows.csv:4: it has a cell under no header"),
        (CLEAN + '009,"x,1,,true', "rows.csv:4: a quote is out of place"),
        (CLEAN.replace("unit_price", "cost"), "rows.csv:1: there is no column `unit_price`"),
        (CLEAN.replace("due", "Name"), "two columns are both `name`"),
        (CLEAN.replace("Café", "Привет").encode("cp1251"), "rows.csv:2: this is not UTF-8"),
        (b"PK\x03\x04", "this is a workbook"),
    ],
    ids=range(10),
)
def test_what_is_wrong_or_ambiguous_is_named_by_line(project, content, words):
    project.gateway(maintains=["#### items", *FIELDS])
    assert words in ingest(project, "rows.csv", content if isinstance(content, bytes) else content.encode())
    assert not project.state.exists()


def test_a_document_is_one_item(project):
    project.gateway(maintains=["#### items", "`title` (string)", "`body` (string)"])
    item = {"id": "plan", "title": "The plan", "body": "# The plan\nShip it."}
    assert ingest(project, "plan.md", b"# The plan\r\nShip it.\r\n") == {"plan": item}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a,1\nb,2\n", "rows.csv:1: this row holds numbers"),
        (b",id,y\na,b,c\nd,e,f\n", "rows.csv:2: it has a cell under"),
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(project, content, words):
    project.gateway()
    assert words in ingest(project, "rows.csv", content)


def test_only_spaces_outside_quotes_are_dropped(project):
    project.gateway()
    assert ingest(project, "rows.csv", b'id,t\n"a"  ,"say ""hi"" , ok" \n') == {"a": {"id": "a", "t": 'say "hi" , ok'}}
