"""What Reactor has written outside its state directory, and so may replace."""

import os
from pathlib import Path

from reactor.core.jsonvalue import digest
from reactor.project.project import Project


class Written:
    """The files and columns that Reactor cannot tell by their look. Each has a mark in the state directory.

    A file that `notify` keeps is known by its path, and is put right if it is edited. Any other is known by its
    content, and a column by its name.
    """

    def __init__(self, project: Project) -> None:
        self._marks, self._root = project.state / "written", project.root.resolve()

    def __contains__(self, thing: Path | bytes) -> bool:
        return self._mark(thing).exists()

    def add(self, thing: Path | bytes) -> None:
        """Before it is written, so that a crash between the two leaves nothing unaccounted for."""
        self._marks.mkdir(0o700, exist_ok=True)
        self._mark(thing).touch(0o600)

    def discard(self, thing: Path | bytes) -> None:
        self._mark(thing).unlink(missing_ok=True)

    def _mark(self, thing: Path | bytes) -> Path:
        if isinstance(thing, Path):  # by its place in the project, which may be moved
            thing = os.fsencode(thing.relative_to(self._root) if thing.is_relative_to(self._root) else thing)
        return self._marks / digest(thing)[:32]
