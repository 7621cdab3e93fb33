"""The inspector's list of entries. Calls go to the scripted endpoint."""

from support.browser import devtools


def test_a_models_answer_is_left_out_of_the_activity_and_can_still_be_opened(project, endpoint):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], maintains=["`line` (string)"])
    project.ingest("feed", [{"id": f"k{n}"} for n in range(60)])
    with devtools(project.state) as service:
        head = service.get("/inspector/views/pulse")["head"]
        first = service.get("/inspector/views/entries")
        second = service.get(f"/inspector/views/entries?at={first['rows'][-1]['seq'] - 1}")
        assert (len(first["rows"]), first["more"], second["more"]) == (50, True, False)
        listed = [row["seq"] for row in first["rows"] + second["rows"]]
        assert listed == sorted(set(listed), reverse=True)
        left_out = [service.get(f"/inspector/views/entry?ref={seq}") for seq in {*range(1, head + 1)} - {*listed}]
        assert [(entry["kind"], entry["note"]) for entry in left_out] == [("step", "answer")] * 60
