"""A session's folder, and what the sandbox shows beside it."""

import json
import random
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support.sessions import needs_bubblewrap

from reactor import ReactorError
from reactor.core.secrets import Secrets
from reactor.tools.sandbox import bubblewrap_view
from reactor.tools.workspace import Workspace, temporary_folder


async def test_a_live_sessions_folder_is_not_swept():
    async with temporary_folder() as first, temporary_folder() as second:
        assert first.is_dir() and second.is_dir()
    assert not first.parent.exists()


@needs_bubblewrap
def test_a_project_that_lies_among_the_systems_files_stays_hidden():
    folder = next(
        path for path in sorted(Path("/usr/share").iterdir()) if not path.is_symlink() and any(path.glob("*"))
    )
    for private in ([], [folder]):
        command = ["bwrap", *bubblewrap_view([], [], private, False), "ls", "-A", folder]
        assert bool(subprocess.check_output(command)) != bool(private)


def test_kept_changes_rebuild_a_workspace(tmp_path):
    def contents(workspace):
        return {name: (mode, at and workspace.read(name)) for name, (mode, _, at) in workspace.survey().items()}

    chance = random.Random(2)
    for name in ("first", "again"):
        (tmp_path / name).mkdir()
    first, again = Workspace(tmp_path / "first"), Workspace(tmp_path / "again")
    for step in range(150):
        before = first.survey()
        for _ in range(chance.randint(1, 4)):
            name = "/".join(chance.choices(["a", "b", "a b"], k=chance.randint(1, 3)))
            if chance.random() < 0.4:
                shutil.rmtree(first.root / name, ignore_errors=True)
                with suppress(OSError):
                    (first.root / name).unlink()
            with suppress(ReactorError):
                first.write(chance.choice([name, f"{name}/a"]), chance.randbytes(step), chance.random() < 0.5)
        again.restore(json.loads(json.dumps(first.changes(before, Secrets({})).files)))
        assert contents(again) == contents(first)
    with pytest.raises(ReactorError, match="not inside"):
        again.restore({"../first/a": None})
