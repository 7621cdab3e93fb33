"""The files that Reactor wrote and cannot tell by how they start. Each has a mark in the state directory.

One that `notify` keeps is known by its path, and is put right if it is edited. Any other is known by its content.
"""

import os
from pathlib import Path

from reactor.app.project import Project
from reactor.core.jsonvalue import digest


class Written:
    def __init__(self, project: Project) -> None:
        self._marks, self._root = project.state / "written", project.root.resolve()

    def __contains__(self, file: Path | bytes) -> bool:
        return self._mark(file).exists()

    def add(self, file: Path | bytes) -> None:
        """Before the file is written, so that a crash between the two leaves no file unaccounted for."""
        self._marks.mkdir(0o700, exist_ok=True)
        self._mark(file).touch(0o600)

    def discard(self, file: Path | bytes) -> None:
        self._mark(file).unlink(missing_ok=True)

    def _mark(self, file: Path | bytes) -> Path:
        if isinstance(file, Path):  # by its place in the project, which may be moved
            file = os.fsencode(file.relative_to(self._root) if file.is_relative_to(self._root) else file)
        return self._marks / digest(file)[:32]
