"""Evidence files as people save them."""

import json

import pytest
from support.evidence import command, ingest
from support.sources import put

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
        ("fenced.csv", f"```csv\n{CLEAN}```\n"),
        ("fenced.yaml", f"```yaml\n{YAML}\n```"),
        ("pasted.yaml", YAML.replace("id: ", "id:\xa0")),
        ("commented.json", "// exported\n" + json.dumps(list(ITEMS.values()), indent=1)[:-2] + ", /* end */\n]"),
        ("in-a-row.json", "".join(json.dumps(item, indent=1) for item in ITEMS.values())),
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
        (CLEAN.encode("cp1252"), "rows.csv:2: this is not UTF-8 text. Save it as UTF-8, or set `encoding`"),
        (CLEAN.replace("é", "e").encode("utf-16-le"), "rows.csv:1: it holds NUL bytes"),
        (CLEAN.replace("é", "e").encode("utf-16-be"), "rows.csv:1: it holds NUL bytes"),
        (b"PK\x03\x04", "rows.csv: it cannot be read as a workbook"),
    ],
    ids=range(13),
)
def test_what_is_wrong_or_ambiguous_is_named_by_line(project, content, words):
    project.gateway(maintains=["#### items", *FIELDS])
    assert words in ingest(project, "rows.csv", content)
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


@pytest.mark.parametrize(("text", "encoding"), [("Łódź", "windows-1250"), ("東京", "shift_jis"), ("Łódź", "utf-16le")])
def test_text_is_read_in_the_encoding_that_is_named_and_in_no_other(project, text, encoding):
    project.gateway()
    saved, items = f"id,city\na,{text}\n", {"a": {"id": "a", "city": text}}
    assert "set `encoding`" in ingest(project, "rows.csv", saved.encode(encoding))
    assert "`klingon` is not an encoding" in ingest(project, "rows.csv", saved, "--encoding", "klingon")
    assert ingest(project, "rows.csv", saved.encode(encoding), "--encoding", encoding) == items
    assert ingest(project, "marked.csv", saved.encode("utf-8-sig"), "--encoding", encoding) == items


def test_a_contract_that_is_not_utf_8_is_refused(project):
    contract = project.gateway(goal="The café.")
    contract.write_bytes(contract.read_text().encode("cp1252"))
    assert "this is not UTF-8 text" in json.dumps(command(project, "compile", "--offline"))


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("deep.yaml", "[" * 200_000, "nested more than 64 levels"),
        ("deep.yaml", "- " * 200_000, "nested more than 64 levels"),
        ("itself.yaml", "&a [*a]", "holds itself"),
        ("bomb.yaml", BOMB, "expands to more than"),
        ("bomb.yaml", f"a: &a {'x' * 100_000}\nb: [{'*a,' * 2000}]", "expands to more than"),
        ("deep.json", "[" * 200_000, "nested more than 64 levels"),
        ("cut.json", '[\n{"id": "a"},\n{"id": "b"}', "cut.json:3: this is not valid JSON"),
    ],
    ids=range(7),
)
def test_a_document_past_the_limits_is_refused(project, name, content, words):
    project.gateway()
    assert words in ingest(project, name, content)


def test_a_watched_folder_keeps_the_good_rows_and_lines_of_a_file(project):
    project.gateway(maintains=["#### items", "keyed by `id`", "`n` (number)"])
    project.configure(gateways=[{"node": "feed", "connector": {"type": "folder", "dir": "in"}}])
    put(project, "in/a.csv", "id,n\na,1\nb,lots\nc,5\n")
    put(project, "in/b.jsonl", '{"id": "d", "n\n{"id": "e", "n": 1}\n{"id": "f", "n": NaN}\n{"id": "g", "n": "2"}\n')
    put(project, "in/c.yaml", "- id: h\n  n: 1\n- id: i\n  n: few\n")
    said = json.dumps(command(project, "run"))
    assert all(place in said for place in ("a.csv:3", "b.jsonl:1", "b.jsonl:3", "c.yaml:3")), said
    assert list(command(project, "show", "feed")["items"]) == ["a", "c", "e", "g", "h"]
