"""State holds all the evidence, so it is for its owner alone."""

import re
import stat
from contextlib import suppress
from pathlib import Path

_USUAL = ".reactor"
_OURS = re.compile(r"ledger\.(sqlite(-\w+)?|jsonl)|writer\.(lock|json|new)|(answers|spent-.*)\.jsonl|blobs|written")


def keep_private(state: Path) -> None:
    """Closes Reactor's files to everyone else. It closes their folder too, unless that is also for other things."""
    with suppress(OSError):  # only their owner can, and some file systems have no modes
        if state.name == _USUAL and not (state / ".gitignore").exists():
            (state / ".gitignore").touch(0o600)
            (state / ".gitignore").write_text("*\n")  # or `git add .` would publish it
        entries = list(state.iterdir())
        ours = [path for path in entries if _OURS.fullmatch(path.name) and not path.is_symlink()]
        others = [path for path in entries if path not in ours and not path.name.startswith(".")]
        is_shared = state.name != _USUAL and (others or state.stat().st_mode & stat.S_ISVTX)
        for path in ours if is_shared else [state, *ours]:
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
