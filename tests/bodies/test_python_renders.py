"""A Python render follows the code that it imports, and can hold nothing up."""

import runpy
import shutil

import pytest
from support.project import Project, eventually, until
from support.temporal import free_address, temporal_server, worker

TOTAL = "import pricing\n\n\ndef total(ctx):\n    return {'total': pricing.price()}\n"


def python_node(project, name, function, *runtime, needs="`items` from `feed`"):
    project.node(name, requires=[needs], maintains=["`total` (number)"], runtime=[f"`python`: {function}", *runtime])


def priced(project, rate):
    project.gateway()
    python_node(project, "bill", "renders:total")
    project.write("renders.py", TOTAL)
    project.write("pricing.py", "def price():\n    from shop.tax import rates\n\n    return rates.RATE\n")
    project.write("shop/tax/rates.py", "from ..base import RATE\n")
    project.write("shop/base.py", f"RATE = {rate}\n")


def test_an_edit_at_any_depth_of_imports_renders_again_and_no_other_edit_does(project):
    priced(project, 2)
    project.ingest("feed", {"id": "a"})
    for rate in (3, 4):
        project.write("shop/base.py", f"RATE = {rate}\n")
        assert project.cli("run", "--json").named("rendered") == ["bill"]
        assert project.show("bill") == {"total": rate}
    project.write("shop/base.py", "RATE  =  4  # for now\n")
    project.write("shop/unused.py", "RATE = 5\n")
    assert project.cli("run", "--json").named("rendered") == []


@pytest.mark.parametrize(
    "imports",
    [
        "import importlib\npricing = importlib.import_module('pricing')",
        "import importlib\npricing = importlib.import_module('pri' + 'cing')",
        "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/shop')\nimport base, pricing",
    ],
)
def test_imports_that_are_made_as_the_code_runs_are_followed(project, imports):
    priced(project, 2)
    project.write("renders.py", TOTAL.replace("import pricing", imports))
    project.ingest("feed", {"id": "a"})
    project.write("shop/base.py", "RATE = 3\n")
    project.cli("run")
    assert project.show("bill") == {"total": 3}


def test_serve_takes_up_an_edit_of_a_module_that_a_render_or_a_connector_imports(project):
    priced(project, 2)
    project.write("source.py", "import names\n\n\ndef poll(asked):\n    return [{'id': names.NAME}]\n")
    project.write("names.py", "NAME = 'a'\n")
    project.configure(gateways=[{"node": "feed", "connector": {"type": "python", "function": "source:poll"}}])
    with project.serving():
        eventually(lambda: project.cli("status", "--json").json["nodes"][-1]["state"] == "ok")
        project.write("shop/base.py", "RATE = 3\n")
        eventually(lambda: project.show("bill") == {"total": 3})
        project.write("names.py", "NAME = 'b'\n")
        eventually(lambda: "b" in project.show("feed")["items"])


async def test_a_program_that_opens_projects_runs_the_modules_that_each_has_now(tmp_path):
    first, second = Project(tmp_path / "first"), Project(tmp_path / "second")
    for project, rate in ((first, 2), (first, 3), (second, 4), (first, 5)):
        priced(project, rate)
        async with project.open(offline=True) as r:
            await r.ingest("feed", {"id": "a"})
            assert r.truth("bill") == {"total": rate}


async def test_projects_that_are_open_together_each_import_their_own_modules(tmp_path):
    first, second = Project(tmp_path / "first"), Project(tmp_path / "second")
    priced(first, 2)
    priced(second, 3)
    async with first.open(offline=True) as one, second.open(offline=True) as other:
        for n in "ab":
            await one.ingest("feed", {"id": n})
            await other.ingest("feed", {"id": n})
            assert (one.truth("bill"), other.truth("bill")) == ({"total": 2}, {"total": 3})


async def test_a_worker_refuses_a_render_until_its_imports_are_the_plans(project, tmp_path):
    priced(project, 2)
    with temporal_server(free_address()) as address:
        project.configure(executor={"type": "temporal", "address": address})
        copy = Project(shutil.copytree(project.folder, tmp_path / "copy"))
        project.write("shop/base.py", "RATE = 3\n")
        with worker(copy.folder):
            async with project.open() as r:
                assert (await r.ingest("feed", {"id": "a"})).failed == ["bill"]
                copy.write("shop/base.py", "RATE = 3\n")
                await until(lambda: r.truth("bill"))
                assert r.truth("bill") == {"total": 3}


async def test_a_tool_that_a_program_passes_follows_its_imports(project, endpoint, monkeypatch):
    project.node("quote", maintains=["`total` (number)"])
    project.write("quoting.py", "def rate() -> int:\n    import own_rates\n\n    return own_rates.RATE\n")
    monkeypatch.syspath_prepend(project.folder)
    tool, contracts = runpy.run_path(str(project.folder / "quoting.py"))["rate"], []
    for rate in (2, 2, 3):
        project.write("own_rates.py", f"RATE = {rate}\n")
        async with project.open(tools={"quote": [tool]}, offline=True):
            contracts.append(project.cli("topology", "--json").json["nodes"][0]["contract_fingerprint"])
    assert contracts[0] == contracts[1] != contracts[2]


HANGS = """
    import asyncio, threading, time

    def waits(ctx): threading.Event().wait()
    async def blocks(ctx): time.sleep(3600)
    async def delegates(ctx): await asyncio.to_thread(time.sleep, 3600)
    def spins(ctx):
        while True: pass
    def works(ctx): return {"total": 1}
"""


@pytest.mark.parametrize("function", ["waits", "blocks", "delegates", "spins"])
def test_a_function_that_hangs_fails_by_its_timeout_and_the_command_ends(project, function):
    project.gateway()
    project.write("hangs.py", HANGS)
    python_node(project, "stuck", f"hangs:{function}", "`timeout`: 1s")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("support.forks._servers", [])  # a fork ends without waiting for its threads
        failed = project.ingest("feed", {"id": "a"}, code=1).json["dispositions"][-1]
    assert (failed["node"], failed["disposition"]) == ("stuck", "failed")
    assert "timed out" in failed["reason"]
    assert project.replays()


def test_renders_that_hang_are_shown_as_running_and_other_nodes_go_on(project):
    project.gateway()
    project.gateway("other")
    project.write("hangs.py", HANGS)
    python_node(project, "stuck", "hangs:waits", needs="each `items` from `feed`")
    python_node(project, "unrelated", "hangs:works", needs="`items` from `other`")

    def states(nodes):
        return {node["node"]: node["state"] for node in nodes}

    with project.serving() as service:
        service.request("POST", "/trigger/feed?wait=false", [{"id": n} for n in range(12)])
        eventually(lambda: states(service.get("/status")["states"])["stuck"] == "running")
        service.post("/trigger/other", {"id": "a"})
        seen = states(project.cli("status", "--json").json["nodes"])
        assert (seen["stuck"], seen["unrelated"]) == ("running", "ok")
        assert len(service.get("/status")["rendering"]) == 8
        service.process.kill()
    assert "running" not in states(project.cli("status", "--json").json["nodes"]).values()


def test_an_async_function_that_blocks_holds_up_no_other(project):
    project.gateway()
    project.write(
        "both.py",
        """
        import threading

        blocked, freed = threading.Event(), threading.Event()

        async def block(c):
            blocked.set()
            return {"n": int(freed.wait(60))}

        def after(c):
            return {"n": int(blocked.wait(60))}

        async def free(c):
            freed.set()
            return {"n": 1}
        """,
    )
    for name, needs in [("block", "`items` from `feed`"), ("after", "`items` from `feed`"), ("free", "`after`")]:
        project.node(name, requires=[needs], maintains=["`n` (integer)"], runtime=[f"`python`: `both:{name}`"])
    project.ingest("feed", {"id": "a"})
    assert project.show("block") == {"n": 1}


async def test_renders_from_one_factory_are_told_apart(project):
    def make(factor):
        return lambda ctx: {"v": ctx.item["v"] * factor}

    project.gateway()
    for name in ("left", "right"):
        project.node(name, requires=["each `items` from `feed`"])
    async with project.open(renders={"left": make(2), "right": make(3)}) as r:
        await r.ingest("feed", {"id": "x", "v": 10})
        assert (r.truth("left", key="x"), r.truth("right", key="x")) == ({"v": 20}, {"v": 30})
        count = len(r.ledger.all())
    async with project.open(renders={"left": make(3), "right": make(3)}) as r:
        assert r.truth("left", key="x") == {"v": 30}
        assert [e["node"] for e in r.ledger.all()[count:]] == ["left[x]"]


def test_a_module_that_is_edited_while_it_loads_is_loaded_again(project):
    (project.folder / "names.py").write_text(
        "import pathlib\nNAME = 'old'\npathlib.Path(__file__).write_text(\"NAME = 'new'\\n\")\n"
    )
    (project.folder / "naming.py").write_text("import names\n\ndef render(ctx):\n    return {'name': names.NAME}\n")
    project.node("out", maintains=["`name` (string)"], runtime=["`python`: naming:render"])
    project.cli("run")
    assert project.show("out") == {"name": "new"}
