"""What a reader of a truth is told when a source above it has refused a row."""

from support.sources import KEYED, connect, put


def test_show_names_a_row_that_was_refused_above_it(project):
    project.gateway(maintains=[*KEYED, "`rent` (number)"])
    project.node("flat", requires=["each `feed.items`"], maintains=["`rent` = `item.rent`"])
    connect(project, {"type": "folder", "dir": "in"})
    put(project, "in/flats.csv", "id,rent\na,5\n")
    project.cli("run")
    assert project.cli("show", "flat").err == ""
    put(project, "in/flats.csv", "id,rent\na,tbc\n")
    project.cli("run", code=1)
    shown = project.cli("show", "flat", "--format", "csv")
    assert "a,5" in shown.out
    assert "flats.csv:2" in shown.err
