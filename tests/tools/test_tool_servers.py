"""Sessions that use a real MCP server."""

import os
import socket
import subprocess
import sys

import pytest
from support.endpoint import calls
from support.project import ROOT
from support.sessions import rendered, stored, worker

SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/stock_server.py")]}


async def test_only_the_declared_server_is_offered_and_it_gets_only_declared_variables(
    project, endpoint, monkeypatch, caplog, capfd
):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("TOKEN", "a-secret-value")
    monkeypatch.setenv("UNDECLARED", "not-for-servers")
    servers = {"stock": SERVER | {"env": {"AUTH": "Bearer ${TOKEN}"}}, "other": {"command": "never-started"}}
    project.configure(endpoint, mcp=servers)
    worker(project, tools=["`mcp:stock`: the warehouse"], environment=["TOKEN"])
    endpoint.works(
        *(calls(f"stock__{tool}") for tool in ("variables", "crash_once", "process")),
        *(calls("stock__count", part=part) for part in ("nut", "bolt")),
    )
    assert (await rendered(project))["truth"] == {"said": "417"}
    variables, back, process, wrong, _ = endpoint.requests[-1].results
    assert "AUTH=Bearer ${TOKEN}" in variables and "UNDECLARED" not in variables
    assert back == "back" and wrong.startswith("Error: ") and len(endpoint.requests) == 6
    offered = [name for name in endpoint.requests[0].tools if "__" in name]
    assert offered == [f"stock__{name}" for name in ("count", "crash_once", "process", "variables")]
    assert "a-secret-value" not in f"{stored(project.state)}{caplog.text}{capfd.readouterr()}"
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)


async def test_a_server_over_http(project, endpoint):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        command = [sys.executable, *SERVER["args"], str(listening.fileno())]
        with subprocess.Popen(command, pass_fds=[listening.fileno()]) as server:
            try:
                project.configure(
                    endpoint, mcp={"stock": {"url": f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"}}
                )
                worker(project, tools=["mcp:stock"])
                endpoint.works(calls("stock__count", part="bolt"))
                assert (await rendered(project))["truth"] == {"said": "417"}
            finally:
                server.kill()


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"command": "no-such-program"}, "No such file"),
        ({"command": "sh", "args": ["-c", "echo bad key $TOKEN >&2"]}, "Its last words: bad key ${TOKEN}."),
        ({"command": "sh", "env": {"KEY": "${OTHER}"}}, "uses `OTHER`. Declare it under Environment"),
    ],
)
async def test_a_server_that_cannot_start_fails_the_render_at_no_cost(project, endpoint, monkeypatch, server, words):
    monkeypatch.setenv("TOKEN", "a-secret-value")
    project.configure(endpoint, mcp={"stock": server})
    worker(project, tools=["mcp:stock"], environment=["TOKEN"])
    assert words in (await rendered(project))["reason"]
    assert not endpoint.requests
