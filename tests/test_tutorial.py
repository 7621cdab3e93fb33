"""The tutorial's numbered steps, with the commands and files on its page, from its cassettes."""

import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from support import forks
from support.project import REACTOR, ROOT, Project
from support.tables import sheet_rows


def blocks():
    parts = re.split(r"^## ", (ROOT / "docs/tutorial.md").read_text(), flags=re.MULTILINE)
    steps = "".join(part for part in parts if part[0].isdigit())
    return re.findall(r"^```(\w+)\n(.*?)^```$", steps, re.DOTALL | re.MULTILINE)


def in_a_terminal(arguments):
    """What a reader sees, since `show` prints columns only there."""
    screen, line = os.openpty()
    with os.fdopen(line, "w") as terminal:
        process = forks.Fork([*REACTOR, *arguments], [terminal] * 3)
    seen = b""
    with os.fdopen(screen, "rb", buffering=0) as output, suppress(OSError):  # which is how a terminal ends
        while more := output.read(4096):
            seen += more
    text = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", seen.decode())
    assert process.wait() == 0, text
    assert not re.search("warning|error:", text), text
    return text


def typed(commands, monkeypatch):
    said = ""
    for part in filter(str.strip, re.split(r"^((?:reactor|cd) .*)$", commands, flags=re.MULTILINE)):
        if part.startswith("reactor "):
            said += in_a_terminal(shlex.split(part)[1:])
        elif part.startswith("cd "):
            monkeypatch.chdir(part.removeprefix("cd "))
        else:
            subprocess.run(["bash", "-ec", part], check=True)
    return said


def unseen(shown, said):
    """The lines on the page that were not printed. `…` stands for any words, and renders may end in any order."""
    lines = [line.rstrip() for line in said.splitlines()]
    patterns = {line: ".*".join(map(re.escape, line.split("…"))) for line in shown.splitlines()}
    return [line for line, pattern in patterns.items() if not any(re.fullmatch(pattern, one) for one in lines)]


def test_each_step_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("REACTOR_OFFLINE", "1")
    said = ""
    for language, text in blocks():
        if language == "sh":
            said = typed(text, monkeypatch)
        elif language == "text":
            assert unseen(text, said) == [], said
        else:
            assert any(text in path.read_text() for path in Path().iterdir() if path.is_file())
    desk = Project(tmp_path / "desk")
    assert [row["key"] for row in sheet_rows((desk.folder / "out/duty.xlsx").read_bytes()) if row["call_now"]] == [
        "t1",
        "t4",
    ]
    # Each cassette is used, and none is paid for twice.
    calls = desk.cli("receipts", "cost", "--json").json["bySurpriseCause"].values()
    assert sum(cost["calls"] for cost in calls) == len(list((desk.folder / "cassettes").iterdir()))
