"""The workflow engine, through its Python interface."""

import asyncio
import json
import random

import pytest
from support.workflows import calls, end, flow, guard, sets

from reactor.workflows import Advance, Complete, Engine, EngineError, Registry, Suspend, Workflow, by_rule

WAITS = flow("waits", {"w": {"suspend": "wait"}})


def started(*definitions, decider=by_rule, seeds=(), guards=None, **limits):
    engine = Engine(Registry(*(Workflow(definition, guards) for definition in definitions)), decider, **limits)
    engine.heard = []
    engine.on("*", lambda event: engine.heard.append(event.name))
    engine.init(definitions[0]["id"], seeds)
    return engine


def heard(engine):
    names, engine.heard = " ".join(engine.heard), []
    return names


@pytest.mark.parametrize(
    ("kind", "value", "passes_on"),
    [
        ("exists", ..., [None, False, True, 1, 1.0, "1"]),
        ("not-exists", ..., ["absent"]),
        ("equals", 1, [1, 1.0]),
        ("equals", True, [True]),
        ("equals", None, [None]),
        ("not-equals", None, ["absent", False, True, 1, 1.0, "1"]),
        ("not-equals", 1.0, ["absent", None, False, True, "1"]),
    ],
)
async def test_guards_compare_strictly(kind, value, passes_on):
    edge = "a>b", guard(kind, key="k", **({} if value is ... else {"value": value}))
    passed = [
        held
        for held in ["absent", None, False, True, 1, 1.0, "1"]
        if not (
            await started(flow("w", {"a": {}, "b": {}}, edge), seeds={} if held == "absent" else {"k": held}).step()
        ).error
    ]
    assert repr(passed) == repr(passes_on)


async def test_custom_guards_are_python_or_cel_and_run_before_the_writes():
    edges = [(f"a>{name}", guard("custom", name=name)) for name in ("odd", "big", "late")]
    cel = {"guards": {"big": "truth.n > 2", "late": "has(truth.late)"}}
    definition = flow("w", ("a", "odd", "big", "late"), *edges, metadata=cel)
    offered = []

    def decider(turn):
        offered.append([edge.target for edge in turn.valid_edges])
        return Suspend("again", {"late": True, "n": 2})

    engine = started(definition, decider=decider, seeds={"n": 3}, guards={"odd": lambda board: board.get("n") % 2 == 1})
    await engine.step()
    await engine.step()
    assert offered == [["odd", "big"], ["late"]]


async def test_the_blackboard_reads_outward_and_only_mapped_local_values_return():
    child = flow("child", {"a": sets(x="inner", y=1), "b": sets(y=2), "c": end(secret=1)}, "a>b", "b>c")
    parent = flow("parent", {"a": calls("child", end(), got="y", inherited="z", none="absent")})
    engine = started(parent, child, seeds={"x": "outer", "z": [0]})
    for _ in range(3):
        await engine.step()
    board = engine.blackboard
    assert (board.keys(), board.values()) == (["x", "y", "z"], {"x": "inner", "y": 2, "z": [0]})
    assert [(e.value, e.source.node_id, e.source.stack_depth) for e in board.get_all("x")] == [
        ("inner", "a", 1),
        ("outer", "__init__", 0),
    ]
    assert [e.value for e in board.entries()] == ["inner", 1, 2, "outer", [0]]
    assert [[e.value for e in board.entries_from(c)[0]] for c in (-1, 2, 9)] == [["inner", 1, 2], [2], []]
    assert board.cursor() == board.entries_from(9)[1] == len(board.local()) == 3
    board.get("z").append("a reader's edit")
    assert (await engine.run()).status == "completed"
    assert engine.blackboard.values() == {"x": "outer", "z": [0], "got": 2}
    source = engine.blackboard.local()[-1].source
    assert (source.workflow_id, source.node_id, source.stack_depth) == ("parent", "a", 0)


async def test_each_step_tells_its_events_in_order():
    parent = flow("parent", {"a": sets(k=1), "b": calls("child", p="x", q="y"), "c": end(k=2)}, "a>b", "b>c")
    engine = started(parent, flow("child", {"a": end(x=1, y=2)}), seeds={"s": 0})
    assert heard(engine) == "blackboard:write node:enter"
    assert [((await engine.step()).status, heard(engine)) for _ in range(5)] == [
        ("advanced", "node:exit edge:traverse blackboard:write node:enter"),
        ("invoked", "execution:record workflow:push node:enter"),
        ("popped", "blackboard:write blackboard:write blackboard:write workflow:pop node:enter"),
        ("advanced", "node:exit edge:traverse node:enter"),
        ("completed", "blackboard:write engine:complete"),
    ]
    for finished in (engine, Engine(Registry())):
        with pytest.raises(EngineError):
            await finished.step()


@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (lambda: Advance("a>c", {"k": 1}), "not a valid edge"),
        (lambda: Complete({"k": 1}), "cannot complete"),
        (lambda: Advance("a>b", {"k": 1, "bad": {1}}), "not JSON"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: "a>b", "must give Advance"),
    ],
)
async def test_a_fault_suspends_in_place_writes_nothing_and_can_be_retried(decide, cause):
    answers = [decide, lambda: Advance("a>b"), Complete]
    definition = flow("w", "abc", "a>b", ("a>c", guard("exists", key="k")))
    engine = started(definition, decider=lambda turn: answers.pop(0)())
    result = await engine.run()
    assert (result.status, engine.status, engine.node.id, engine.blackboard.keys()) == ("error", "suspended", "a", [])
    assert cause in result.reason
    assert heard(engine) == "node:enter engine:error"
    assert (await engine.run()).status == "completed"


async def test_a_guard_that_raises_or_gives_no_boolean_opens_nothing():
    definition = flow("w", {"a": {}, "b": end()}, ("a>b", guard("custom", name="g")))
    for predicate in (lambda board: board.nothing, lambda board: "false"):
        assert "the guard of `a>b` failed" in (await started(definition, guards={"g": predicate}).run()).reason
    stated = definition | {"metadata": {"guards": {"g": "item.amount > 1"}}}
    assert "reads `item`, which is not set" in (await started(stated).run()).reason


async def test_a_missing_child_only_warns_until_it_is_reached(caplog):
    registry = Registry(Workflow(flow("parent", {"a": calls("child", end())})))
    assert "invokes `child`" in caplog.text
    (engine := Engine(registry)).init("parent")
    assert (await engine.run()).status == "error"
    registry.register(Workflow(flow("child", {"a": end()})))
    assert (await engine.run()).status == "completed"


async def test_resuming_at_a_node_whose_child_returned_does_not_run_it_again():
    engine = started(flow("parent", {"a": calls("child", {"suspend": "look"})}), flow("child", {"a": end()}))
    for _ in range(2):
        assert (await engine.run()).reason == "look"
        engine.restore(engine.snapshot())
    assert [record.status for record in engine.invocations] == ["completed"]


async def test_recursion_leaves_its_ancestors_valid_and_is_bounded():
    def countdown(turn):
        n = turn.blackboard.get("n")
        return Advance("a>again" if n else "a>out", {"n": n - 1}) if turn.node.id == "a" else Complete()

    loop = flow("loop", {"a": {}, "again": calls("loop"), "out": {}}, "a>again", "a>out")
    engine = started(loop, decider=countdown, seeds={"n": 5}, max_depth=5)
    assert (await engine.run()).status == "completed"
    assert [record.status for record in engine.invocations] == ["completed"] * 5
    assert "5 deep" in (await started(loop, decider=countdown, seeds={"n": 6}, max_depth=5).run()).reason
    doubling = [flow(f"w{n}", {"a": calls(f"w{n + 1}"), "b": calls(f"w{n + 1}", end())}, "a>b") for n in range(40)]
    assert "10,000 steps" in (await started(*doubling, flow("w40", {"a": end()})).run()).reason


async def test_push_and_pop_map_keys_and_leave_the_status():
    engine = started(WAITS, flow("aside", {"a": sets(out=2), "b": {}}, "a>b"), seeds={"given": 1})
    await engine.run()
    engine.push("aside", inputs={"in": "given", "not": "absent"}, returns={"result": "out"})
    assert engine.status == "suspended"
    assert [(e.key, e.source.node_id) for e in engine.blackboard.local()] == [("in", "__push__")]
    await engine.step()
    engine.pop()
    assert (engine.status, engine.node.id, engine.blackboard.values()) == ("running", "w", {"given": 1, "result": 2})
    with pytest.raises(EngineError, match="no caller"):
        engine.pop()
    heard(engine)
    engine.push("aside")
    assert heard(engine) == "execution:invalidate execution:record workflow:push node:enter"
    assert [record.status for record in engine.invocations] == ["invalidated", "active"]
    assert engine.blackboard.get("result") == 2


@pytest.mark.parametrize("reinvoke", [False, True])
async def test_unwinding_drops_frames_and_invalidates_their_records(reinvoke):
    middle = flow("middle", {"a": calls("quick", sets(k=1)), "b": calls("waits")}, "a>b")
    engine = started(flow("root", {"a": calls("middle", end(), k="k")}), middle, flow("quick", {"a": end()}), WAITS)
    with pytest.raises(EngineError, match="suspended"):
        engine.unwind(0)
    await engine.run()
    assert [frame.workflow.id for frame in engine.stack] == ["middle", "root"]
    with pytest.raises(EngineError, match="from 0 to 2"):
        engine.unwind(3)
    heard(engine)
    engine.unwind(2)
    engine.unwind(0, reinvoke=reinvoke)
    assert heard(engine) == "execution:invalidate stack:unwind"
    assert [record.status for record in engine.invocations] == ["invalidated"] * 3
    assert (engine.stack, engine.blackboard.keys()) == ((), [])
    assert (await engine.step()).status == ("invoked" if reinvoke else "completed")


async def test_only_one_step_is_under_way_at_a_time():
    async def slow(turn):
        await asyncio.sleep(0)
        return Complete()

    engine = started(WAITS, decider=slow)
    first, second = await asyncio.gather(engine.step(), engine.step(), return_exceptions=True)
    assert (first.status, type(second)) == ("completed", EngineError)


async def test_a_snapshot_is_refused_for_other_definitions_and_needs_no_additions():
    parent = flow("parent", {"a": calls("waits")})
    engine = started(parent, WAITS)
    await engine.run()
    snapshot = engine.snapshot()
    assert list(snapshot["stack"][0]) == ["workflowId", "currentNodeId", "returnMap", "blackboard"]
    plain = {key: value for key, value in snapshot.items() if key not in ("fingerprints", "moves", "executionTree")}
    edited = flow("waits", {"w": end()})
    for definitions, given, cause in [
        ([parent], snapshot, "no workflow `waits`"),
        ([parent, edited], snapshot, "was edited"),
        ([parent, flow("waits", {"other": {}})], plain, "`w` of `waits`"),
        ([parent, WAITS], snapshot | {"stack": 1}, "not a snapshot"),
    ]:
        with pytest.raises(EngineError, match=cause):
            started(*definitions).restore(given)
    (restored := started(parent, edited)).restore(plain | {"version": "1"})
    assert ((await restored.step()).status, restored.invocations) == ("popped", [])


def random_workflows(chance):
    for n in range(4):
        nodes = {
            name: calls(f"w{chance.randrange(n + 1, 4)}", x="y") if n < 3 and chance.random() < 0.4 else {}
            for name in "abcde"
        }
        guards = [{}, guard("exists", key="x"), guard("not-equals", key="y", value=1)]
        skips = [(ends, chance.choice(guards)) for ends in ("a>c", "b>e", "c>e")]
        yield flow(f"w{n}", nodes, "a>b", "b>c", "c>d", "d>e", *skips)


async def walk(seed, restoring):
    chance = random.Random(seed)
    definitions, trace = list(random_workflows(chance)), []

    def decider(turn):
        writes = {chance.choice("xyz"): chance.randrange(3)}
        if chance.random() < 0.2:
            return Suspend("pause", writes)
        return Advance(chance.choice(turn.valid_edges).id, writes) if turn.valid_edges else Complete(writes)

    engine = started(*definitions, decider=decider)
    while engine.status != "completed":
        if restoring:
            snapshot = json.loads(json.dumps(engine.snapshot()))
            (engine := started(*definitions, decider=decider)).restore(snapshot)
        heard(engine)
        if engine.status == "suspended" and (roll := chance.random()) < 0.4:
            if roll < 0.1:
                engine.push("w3", returns={"z": "x"})
            else:
                engine.unwind(chance.randint(0, len(engine.stack)), reinvoke=roll < 0.25)
        status = (await engine.step()).status
        statuses = [record.status for record in engine.invocations]
        assert statuses.count("active") == len(engine.stack)
        written = [(entry.key, entry.value, entry.source) for entry in engine.blackboard.entries()]
        trace.append((status, heard(engine), engine.node.id, written, statuses))
    return trace


async def test_a_run_restored_before_every_step_is_the_run_that_never_stopped():
    traces = [await walk(seed, restoring=False) for seed in range(40)]
    assert [await walk(seed, restoring=True) for seed in range(40)] == traces
    assert any("stack:unwind" in step[1] for trace in traces for step in trace)
