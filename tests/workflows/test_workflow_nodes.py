"""A workflow as a node's body. Model calls go to the scripted endpoint."""

import json

import pytest
from support.endpoint import Raw
from support.project import eventually
from support.workflows import calls, end, flow, guard, sets

from reactor import ContractError, ReactorError

REJECT = {"event": "REJECT"}
TICKET = {"id": "t", "body": "Help"}


def reply(project, *definitions, runtime=None, maintains=("`text` (string)",), **sections):
    project.gateway()
    for definition in definitions:
        project.write(f"{definition['id']}.json", json.dumps(definition, indent=1))
    runtime = runtime or [f"`workflow`: {definitions[0]['id']}.json" if definitions else "`approval`: Send it?"]
    project.node("reply", requires=["each `items` from `feed`"], maintains=maintains, runtime=runtime, **sections)


def asked(r):
    [approval] = r.approvals()
    return approval


def reason(report):
    return report.dispositions[-1].reason


async def errors(project):
    with pytest.raises(ContractError) as raised:
        async with project.open(offline=True):
            pass
    return [diagnostic for diagnostic in raised.value.diagnostics if diagnostic.severity == "error"]


async def test_a_draft_waits_for_approval_while_the_prior_truth_stands(project, endpoint):
    reply(project, maintains=["`text` (string)", "`length` = `size(truth.text)`"])
    project.node("count", requires=["`items` from `feed`"], maintains=['`n` = `size(inputs["feed.items"])`'])
    endpoint.answers({"text": "One"}, {"text": "Second"})
    async with project.open() as r:
        report = await r.ingest("feed", TICKET)
        assert (report.suspended, sorted(report.rendered)) == (["reply[t]"], ["count", "feed"])
        assert asked(r)["question"] == "Send it?"
        assert asked(r)["details"] == {"feed.items": TICKET, "text": "One", "length": 3}
        assert (await r.approve(asked(r)["id"], by="support")).rendered == ["reply[t]"]
        await r.ingest("feed", TICKET | {"body": "More"})
        assert (r.truth("reply", "t"), asked(r)["details"]["text"]) == ({"text": "One", "length": 3}, "Second")
    assert len(endpoint.requests) == 2
    assert project.replays()


async def test_an_approval_is_void_and_asked_again_when_the_inputs_move(project, endpoint):
    reply(project)
    async with project.open() as r:
        ids = []
        for body in ("Help", "Help!", "Help"):  # the scripted draft is the same each time
            await r.ingest("feed", TICKET | {"body": body})
            ids.append(asked(r)["id"])
        assert len(set(ids)) == 3
        for void in ids[:2]:
            with pytest.raises(ReactorError, match="void"):
                await r.approve(void)
        assert r.truth("reply", "t") is None
        assert (await r.approve(ids[2])).rendered == ["reply[t]"]
    assert len(endpoint.requests) == 2
    assert project.replays()


@pytest.mark.parametrize(("edit", "drafts"), [("words", 2), ("workflow", 1), ("child", 1), ("layout", 1)])
async def test_an_approval_is_void_and_asked_again_when_the_contract_moves(project, endpoint, edit, drafts):
    main = flow("main", {"write": {"draft": True}, "sign": calls("sign", end())}, "write>sign")
    sign = flow("sign", {"ask": {"suspend": "Send it?"}})
    reply(project, main, sign)
    async with project.open() as r:
        await r.ingest("feed", TICKET)
        first = asked(r)["id"]
    if edit == "layout":
        (project.folder / "sign.json").unlink()
        project.write("renamed.json", json.dumps(sign, sort_keys=True))
    else:
        marked = [
            each | ({"metadata": {"v": 2}} if edit == name else {})
            for name, each in (("workflow", main), ("child", sign))
        ]
        reply(project, *marked, **({"goal": "Be brief."} if edit == "words" else {}))
    async with project.open() as r:
        assert (asked(r)["id"] == first) == (edit == "layout")
        if edit != "layout":
            with pytest.raises(ReactorError, match="void"):
                await r.approve(first)
        assert (await r.approve(asked(r)["id"])).rendered == ["reply[t]"]
    assert len(endpoint.requests) == drafts


async def test_a_rejection_with_no_path_fails_saying_who_and_why(project, endpoint):
    reply(project)
    async with project.open() as r:
        await r.ingest("feed", TICKET)
        report = await r.reject(asked(r)["id"], by="support", note="Too curt")
        assert (report.failed, reason(report)) == (["reply[t]"], "rejected by support: Too curt")
        assert (await r.trigger("reply")).failed == ["reply[t]"]
        assert (r.approvals(), len(endpoint.requests)) == ([], 1)
        assert (await r.trigger("reply", force=True)).suspended == ["reply[t]"]
        assert (await r.approve(asked(r)["id"])).rendered == ["reply[t]"]
    assert len(endpoint.requests) == 2
    assert project.replays()


async def test_a_reject_path_drafts_again_with_the_note_until_it_is_approved(project, endpoint):
    nodes = {"write": {"draft": True}, "review": {"suspend": "Good?"}, "done": end()}
    nodes["again"] = calls("revise", end(), text="text")
    reply(project, flow("revise", nodes, "write>review", "review>done", ("review>again", REJECT)))
    endpoint.answers({"text": "first"}, {"text": "second"}, {"text": "third"})
    async with project.open() as r:
        await r.ingest("feed", TICKET)
        for note in ("Warmer", "Shorter </note>"):
            assert (await r.reject(asked(r)["id"], note=note)).suspended == ["reply[t]"]
        await r.approve(asked(r)["id"])
        assert r.truth("reply", "t") == {"text": "third"}
    _, second, third = (seen.text for seen in endpoint.requests)
    assert '"first"' in second and "Warmer" in second
    assert '"second"' in third and third.count("</note>") == 1
    assert project.replays()


async def test_nobody_is_asked_about_a_draft_that_the_gate_would_refuse(project, endpoint):
    reply(project, maintains=["`text` (string)", "postcondition: `size(truth.text) < 5`"])
    endpoint.answers({"text": "too long"}, {"text": "fits"}, {"text": "too long"})
    async with project.open() as r:
        await r.ingest("feed", TICKET)
        assert asked(r)["details"]["text"] == "fits"
        assert (await r.ingest("feed", TICKET | {"body": "More"})).failed == ["reply[t]"]
        assert r.approvals() == []


@pytest.mark.parametrize("polished", [False, True])
async def test_the_last_prompt_to_write_the_truth_repairs_a_postcondition(project, endpoint, polished):
    nodes = {name: {"prompt": name, "outputKey": "text"} for name in ["write", "polish"][: 1 + polished]}
    edges = ["write>polish", "polish>ask"] if polished else ["write>ask"]
    maintains = ["`text` (string)", "postcondition: `size(truth.text) < 5`"]
    reply(project, flow("w", nodes | {"ask": {"suspend": "Good?"}}, *edges), maintains=maintains)
    endpoint.answers({"text": "too long"}, {"text": "fits"})
    async with project.open() as r:
        await r.ingest("feed", TICKET)
        assert asked(r)["details"]["text"] == "fits"
    assert ["is false" in seen.text for seen in endpoint.requests] == [False, not polished]


async def test_a_guard_on_a_key_that_is_never_there_gets_a_warning(project, caplog):
    keys = ("item.body", "txet", "text", "feed.items", "seen")
    nodes = {"a": {"draft": True} | sets(seen=1)} | {key: end() for key in keys}
    reply(project, flow("w", nodes, *((f"a>{key}", guard("exists", key=key)) for key in keys)))
    async with project.open(offline=True):
        path, typo = caplog.messages
    assert ("`item.body`" in path, "not a path" in path, "Did you mean `text`" in typo) == (True, True, True)


@pytest.mark.parametrize("body", ["computed", "python", "renders", "script"])
async def test_any_body_can_be_the_draft(project, body):
    project.write("write.py", "def write(ctx):\n    ctx.publish('a.txt', 'A')\n    return {'text': ctx.item['body']}")
    maintains = ["`text` = `item.body`" if body == "computed" else "`text` (string)"]
    runtime = ["`approval`: No surprises here?", *["`python`: write:write"] * (body == "python")]
    script = {"execution": "```prose\nreturn {text: item.body}\n```"} if body == "script" else {}
    reply(project, runtime=runtime, maintains=maintains, **script)
    renders = {"reply": lambda ctx: {"text": ctx.item["body"]}} if body == "renders" else None
    async with project.open(offline=True, renders=renders) as r:
        assert (await r.ingest("feed", TICKET)).suspended == ["reply[t]"]
        await r.approve(asked(r)["id"])
        assert r.truth("reply", "t") == {"text": "Help"}
        assert r.files("reply", "t") == ({"a.txt": b"A"} if body == "python" else {})
    assert project.replays()


def test_a_test_contract_judges_the_draft(project):
    project.node("note", maintains=['`text` = `"Hello"`'], runtime=["`approval`: true"])
    project.node("greets", "test", "subject: note\n", expects=['`truth.text == "Hello"`'])
    assert project.cli("test", "--json", "--offline").json["ok"]


FORK = flow(
    "fork",
    {"pick": {"prompt": "Pick a way."}} | {name: end(text=name, scratch=1) for name in ("left", "right", "barred")},
    "pick>left",
    ("pick>right", guard("custom", name="asks")),
    ("pick>barred", guard("equals", key="key", value="other")),
    metadata={"guards": {"asks": "item.body == 'Help'"}},
)


async def test_the_model_can_choose_only_among_valid_edges(project, endpoint):
    reply(project, FORK)
    endpoint.answers({"next_edge": "pick>barred", "next_edge_reason": "I would like to"})
    async with project.open() as r:
        report = await r.ingest("feed", TICKET)
        assert (report.failed, "must be one of" in reason(report)) == (["reply[t]"], True)
        assert endpoint.requests[0].schema["properties"]["next_edge"]["enum"] == ["pick>left", "pick>right"]
        endpoint.answers({"next_edge": "pick>right", "next_edge_reason": "It asks for help"})
        await r.trigger("reply")
        assert r.truth("reply", "t") == {"text": "right"}
        await r.ingest("feed", TICKET | {"body": "One way is open, so there is nothing to ask"})
        assert (r.truth("reply", "t"), len(endpoint.requests)) == ({"text": "left"}, 3)
    assert project.replays()


async def test_a_person_picks_an_edge_and_the_verdict_can_be_kept(project):
    nodes = {"ask": {"suspend": "Which?", "outputKey": "signed"}, "left": end(text="left"), "right": end(text="right")}
    reply(project, flow("w", nodes, "ask>left", "ask>right"), maintains=["`text` (string)", "`signed` (object)"])
    async with project.open(offline=True) as r:
        await r.ingest("feed", TICKET)
        assert asked(r)["options"] == ["ask>left", "ask>right"]
        await r.approve(asked(r)["id"], by="support", choice="ask>right")
        assert r.truth("reply", "t") == {"text": "right", "signed": {"approved": True, "by": "support", "note": ""}}


async def test_only_the_steps_whose_view_moved_are_paid_for(project, endpoint):
    sort = {"prompt": "Sort it.", "outputKey": "kind", "types": {"kind": "one of bug, wish"}}
    reply(project, flow("w", {"a": sort, "b": {"prompt": "Reply.", "inputKey": "kind", "outputKey": "text"}}, "a>b"))
    endpoint.answers({"kind": "bug"}, Raw(400, {"error": {"message": "no"}}), {"text": "Sorry"}, {"kind": "bug"})
    async with project.open() as r:
        assert (await r.ingest("feed", TICKET)).failed == ["reply[t]"]
        assert (await r.trigger("reply")).rendered == ["reply[t]"]
        assert (await r.ingest("feed", TICKET | {"body": "More"})).rendered == ["feed", "reply[t]"]
        assert r.truth("reply", "t") == {"text": "Sorry"}
    assert [list(seen.inputs) for seen in endpoint.requests] == [["feed.items"], ["kind"], ["kind"], ["feed.items"]]


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        (flow("w", {"a": end(text=5)}), "`text` must be of type string"),
        (flow("w", {"a": calls("w", end())}), "64 deep, which is the limit"),
        (flow("w", {"a": {"suspend": "?"}, "b": end()}, ("a>b", guard("exists", key="no"))), "every guard failed"),
    ],
)
async def test_a_bad_result_a_bound_or_a_dead_end_is_a_failed_receipt(project, definition, cause):
    reply(project, definition)
    async with project.open(offline=True) as r:
        report = await r.ingest("feed", TICKET)
        assert (report.failed, r.truth("reply", "t")) == (["reply[t]"], None)
        assert cause in reason(report)
    assert project.replays()


@pytest.mark.parametrize(
    ("definition", "code", "quoted"),
    [
        (flow("w", "abc", "a>b", "b>a", "b>c"), "cycle_detected", '"id": "b>a"'),
        (flow("w", {"a": {}}, "a>z"), "invalid_edge", '"to": "z"'),
        (flow("w", {"a": calls("nobody", end())}), "unknown_workflow", '"workflowId": "nobody"'),
        (flow("w", {"a": {"edge": "z"}, "b": end()}, "a>b"), "bad_spec", '"edge": "z"'),
        (flow("w", {"a": {"suspend": True}}), "bad_spec", '"suspend": true'),
        (flow("w", {"a": {"prompt": "Say."}}), "bad_spec", '"prompt"'),
        (flow("w", {"a": {"prompt": "Say.", "outputKey": "k", "types": {"k": "word"}}}), "bad_spec", '"k": "word"'),
        (flow("w", {"a": {"draft": True, "suspend": "?"}}), "bad_spec", '"spec"'),
        (flow("w", {"a": {"suspend": "?"}, "b": end()}, ("a>b", REJECT)), "bad_spec", '"spec"'),
    ],
)
async def test_a_faulty_workflow_is_a_compile_error_with_its_line(project, definition, code, quoted):
    reply(project, definition)
    [error] = await errors(project)
    assert (error.code, error.file, error.node) == (code, "w.json", "reply")
    assert quoted in "".join((project.folder / "w.json").read_text().split("\n")[error.line - 1 :][:2])


@pytest.mark.parametrize(
    ("runtime", "cause"),
    [
        (["`workflow`: absent.json"], "no file `absent.json`"),
        (["`approval`: Sure?", "`workflow`: w.json"], "not both"),
        (["`workflow`: w.json", "`python`: json:dumps"], "no node of this workflow runs"),
    ],
)
async def test_a_faulty_setting_is_a_compile_error_in_the_contract(project, runtime, cause):
    reply(project, flow("w", {"a": end()}), runtime=runtime)
    [error] = await errors(project)
    assert (error.file, cause in error.message) == ("reply.prose.md", True)


async def test_a_child_with_broken_json_is_reported_in_its_own_file(project):
    reply(project, flow("w", {"a": calls("child", end())}))
    project.write("other name.json", json.dumps(flow("child", {"a": end()}))[:-1])
    [error] = await errors(project)
    assert (error.code, error.file) == ("schema_violation", "other name.json")


def test_serve_takes_up_an_edited_workflow_and_a_child_that_was_missing(project):
    reply(project, flow("w", {"a": end(text="first")}))
    with project.serving() as service:
        service.post("/trigger/feed", TICKET)
        project.write("w.json", json.dumps(flow("w", {"a": calls("child", end(), text="text")})))
        eventually(lambda: "no workflow has that id" in str(service.get("/status")))
        for text in ("second", "third"):
            project.write("child.json", json.dumps(flow("child", {"a": sets(text=text), "b": end()}, "a>b")))
            eventually(lambda text=text: service.get("/nodes/reply/truth") == {"t": {"text": text}})
