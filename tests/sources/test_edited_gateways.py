"""What a gateway has stored, and what its sources hold, when its contract is edited."""

import pytest
from support.sources import KEYED, connect, keys, put

NUMBERS = ["`a` (number)", "`b` (number)"]


def ingest_table(project, table, code=0):
    return project.cli("ingest", "feed", project.write("t.csv", table), code=code)


def test_stored_text_is_converted_once_its_type_is_declared(project):
    project.gateway()
    ingest_table(project, 'id;a;b;due\nx;12;"1,5";31/01/2026\ny;1.234;2;01/02/2026\n')
    project.gateway(maintains=[*KEYED, *NUMBERS, "`due` (date)", "`total` = `item.a + item.b`"])
    project.cli("run")
    assert project.show("feed")["items"] == {
        "x": {"id": "x", "a": 12, "b": 1.5, "due": "2026-01-31", "total": 13.5},
        "y": {"id": "y", "a": 1234, "b": 2, "due": "2026-02-01", "total": 1236},
    }
    assert project.replays()


def test_stored_text_that_could_be_two_numbers_fails_until_it_is_sent_again(project):
    project.gateway()
    ingest_table(project, "id;a;b\nx;1.234;2\n")
    project.gateway(maintains=[*KEYED, *NUMBERS])
    assert "1.234" in project.cli("run", code=1).text
    ingest_table(project, "id;a;b\nx;1234;2\n")
    assert project.show("feed")["items"]["x"]["a"] == 1234
    assert project.replays()


@pytest.mark.parametrize("key", [["keyed by `id`"], []], ids=["keyed", "not keyed"])
def test_a_row_that_goes_as_its_type_is_declared_is_removed(project, key):
    project.gateway(maintains=["#### items", "`name` (string)", *key])
    connect(project, {"type": "folder", "dir": "in"})
    column = "id" if key else "ref"
    put(project, "in/t.csv", f"{column},name,a,b\nx,Ann,1,2\ny,Bob,3,4\n")
    project.cli("run")
    project.gateway(maintains=["#### items", "`name` (string)", *key, *NUMBERS])
    put(project, "in/t.csv", f"{column},name,a,b\nx,Ann,1,2\n")
    project.cli("run")
    assert list(project.show("feed")["items"].values()) == [{column: "x", "name": "Ann", "a": 1, "b": 2}]
    assert project.replays()


def test_what_was_computed_before_a_prune_is_not_taken_for_evidence(project):
    project.gateway(maintains=[*KEYED, "`twice` = `item.v * 2`"])
    connect(project, {"type": "folder", "dir": "in"})
    put(project, "in/a.json", [{"id": "a", "v": 1}, {"id": "b", "v": 1}])
    project.cli("run")
    assert "Dropped" in project.cli("prune", "--older-than", "1ms").out
    project.gateway()
    put(project, "in/a.json", [{"id": "a", "v": 1}])
    project.cli("run")
    assert project.show("feed")["items"] == {"a": {"id": "a", "v": 1}}
    assert project.replays()


def test_a_replaced_item_with_a_list_for_the_new_key_holds_nothing_up(project):
    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    for code in ([1], "x"):
        put(project, "in/a.json", [{"id": "a", "code": code}])
        project.cli("run")
    project.gateway(maintains=["#### items", "keyed by `code`"])
    project.cli("run")
    assert keys(project) == ["x"]
    assert "must be text or a number" in project.ingest("feed", {"code": [2]}, code=1).text
    assert project.replays()


def test_a_latest_truth_whose_collection_was_a_list_fails_a_new_rule_and_recovers(project):
    project.gateway(runtime=["`fold`: latest"])
    project.ingest("feed", {"items": [{"id": "a", "v": 0}]})
    project.gateway(maintains=[*KEYED, "postcondition: `item.v > 0`"], runtime=["`fold`: latest"])
    assert "`item.v > 0`" in project.cli("run", code=1).text
    project.ingest("feed", {"items": [{"id": "a", "v": 1}]})
    assert project.show("feed") == {"items": {"a": {"id": "a", "v": 1}}}
    assert project.replays()


def test_an_expression_that_is_added_over_stored_text_asks_for_a_type(project):
    project.gateway()
    ingest_table(project, "id,a,b,due\nx,12,3,2026-01-31\n")
    project.node("late", requires=["each `items` from `feed`"], maintains=['`late` = `item.due < "2026-02-01"`'])
    project.node("total", requires=["each `items` from `feed`"], maintains=["`total` = `item.a + item.b`"])
    for _ in range(2):
        assert "Declare the column in the gateway's contract, as in `a` (number)" in project.cli("run", code=1).text
    project.gateway(maintains=[*KEYED, *NUMBERS])
    project.cli("run")
    assert (project.show("total[x]"), project.show("late[x]")) == ({"total": 15}, {"late": True})
    assert project.replays()
