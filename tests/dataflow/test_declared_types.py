"""A declared type converts in JSON and YAML as it does in a table."""

import json

import pytest
from support.evidence import ingest


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("number", ["12.5", "$1,200.00", "(3)", "4-", "１２．５"], [12.5, 1200, -3, -4, 12.5]),  # noqa: RUF001
        ("number", ["1.234", "2,5"], [1234, 2.5]),
        ("number, optional", ["N/A", "", "7"], [None, None, 7]),
        ("boolean", ["Yes", "0"], [True, False]),
        ("date", ["31/01/2026", "01/02/2026", "3 Feb 2026"], ["2026-01-31", "2026-02-01", "2026-02-03"]),
        ("date", ["1/31/2026 0:00", "2/1/2026 1:30 PM"], ["2026-01-31", "2026-02-01T13:30:00"]),
        ("list", ["a; b"], [["a", "b"]]),
    ],
    ids=range(7),
)
def test_every_format_gives_the_same_value(project, kind, cells, values):
    project.gateway(maintains=["#### items", f"`v` ({kind})"])
    files = {
        "t.csv": "id,v\n" + "".join(f'k{n},"{cell}"\n' for n, cell in enumerate(cells)),
        "t.json": json.dumps([{"id": f"k{n}", "v": cell} for n, cell in enumerate(cells)]),
        "t.yaml": "".join(f'- id: k{n}\n  v: "{cell}"\n' for n, cell in enumerate(cells)),
    }
    for name, content in files.items():
        assert [item.get("v") for item in ingest(project, name, content).values()] == values, name


def test_a_number_that_is_declared_as_text_keeps_how_it_was_written(project):
    project.gateway(maintains=["#### items", "`v` (string)"])
    items = ingest(project, "t.yaml", "- {id: a, v: +4930123}\n- {id: b, v: 1.10}\n- {id: c, v: 12e3}\n")
    assert [item["v"] for item in items.values()] == ["+4930123", "1.10", "12e3"]
    assert ingest(project, "t.json", '{"id": "d", "v": 2.50}')["d"]["v"] == "2.50"


def test_a_value_that_fits_is_left_as_it_is(project):
    project.gateway(maintains=["#### items", "`due` (date)", "`name` (string, optional)", "`n` (number, optional)"])
    item = {"id": "a", "due": "2026-01-31T00:00:00", "name": " N/A ", "n": None, "other": "12"}
    assert ingest(project, "t.json", json.dumps(item)) == {"a": item}


def test_what_is_ambiguous_is_named_by_its_line(project):
    project.gateway(maintains=["#### items", "`due` (date)"])
    rows = json.dumps({"rows": [{"id": "a", "due": "2026-01-31"}, {"id": "b", "due": "01/02/2026"}]}, indent=1)
    assert 't.json:7: `due`: "01/02/2026" could have the day' in ingest(project, "t.json", rows, "--select", "$.rows")
    assert "t.json:1: `due`: it holds a lone surrogate" in ingest(project, "t.json", r'{"id": "a", "due": "\ud800"}')


def test_nested_fields_and_envelopes_convert(project):
    orders = ["#### orders", "keyed by `order`", "`price.net` (number)", "`sizes` (list of number)"]
    project.gateway(maintains=[*orders, "#### users", "keyed by `user`", "`active` (boolean)"])
    order, user = {"order": "o", "price": {"net": "12.5"}, "sizes": ["1", 2]}, {"user": "u", "active": "yes"}
    sent = [{"orders": [order], "users": [user]}, {"user": "v", "active": "no"}]
    assert ingest(project, "t.json", json.dumps(sent), facet=None) == {
        "orders": {"o": {"order": "o", "price": {"net": 12.5}, "sizes": [1, 2]}},
        "users": {"u": {"user": "u", "active": True}, "v": {"user": "v", "active": False}},
    }


def test_the_latest_item_converts(project):
    project.gateway(maintains=["`level` (number)"], runtime=["`fold`: latest"])
    assert ingest(project, "t.json", '{"level": "3.5"}', facet=None) == {"level": 3.5}


def test_the_mark_of_a_removal_is_a_boolean(project):
    project.gateway(maintains=["#### items", "`n` (number)"])
    ingest(project, "t.csv", "id,n\na,1\nb,1\nc,1\nd,1\n")
    assert '`_deleted`: "maybe" is not true or false' in ingest(project, "t.json", '{"id": "a", "_deleted": "maybe"}')
    marks = [{"id": "a", "_deleted": "true", "n": "gone"}, {"items": [{"id": "b", "_deleted": 1}]}]
    kept = ingest(project, "t.json", json.dumps([*marks, {"id": "c", "n": 2, "_deleted": "false"}]))
    assert kept == {"c": {"id": "c", "n": 2}, "d": {"id": "d", "n": 1}}
    assert list(ingest(project, "t.csv", "id,n,_deleted\nd,gone,TRUE\n")) == ["c"]
