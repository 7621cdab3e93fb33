"""The command line, run in this process: starting one of its own would be most of a command's cost."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from subprocess import CompletedProcess
from unittest.mock import patch

from typer.testing import CliRunner

from reactor import Clock
from reactor.cli.main import app
from support.project import Result


def invoke(*arguments, clock=None):
    """On a thread, since a command starts its own event loop. It may end with any code, and sees `clock`'s time."""
    command = list(map(str, arguments))
    with patch.object(Clock, "now", lambda _: clock.time) if clock else nullcontext(), ThreadPoolExecutor(1) as thread:
        done = thread.submit(CliRunner().invoke, app, command, catch_exceptions=False).result()
    return Result(CompletedProcess(command, done.exit_code, done.stdout, done.stderr))


def ask(project, *arguments, code=0, clock=None):
    result = invoke("--project", project.folder, *arguments, clock=clock)
    assert result.code == code, result.text
    return result


def audit(ledger, *, replay):
    """The verdict on a state directory or an export."""
    result = invoke(*(["replay"] if replay else ["receipts", "verify"]), ledger, "--json")
    assert result.code == (0 if result.json["ok"] else 1), result.text
    return result.json


def prune(project, age, clock):
    return ask(project, "prune", "--older-than", age, "--json", clock=clock).json["status"]


def recording(ledger, page):
    """All that the inspector's single page knows of a ledger."""
    assert (written := invoke("devtools", ledger, "--html", page)).code == 0, written.text
    return json.loads(re.search(r'id="recording">(.*?)</script>', page.read_text(encoding="utf-8"))[1])
