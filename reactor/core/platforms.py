"""Where Reactor runs. It relies on process groups, signals and file modes."""

import sys

from reactor.core.errors import ReactorError


def require_posix() -> None:
    if sys.platform == "win32":
        raise ReactorError("Reactor does not run on Windows. Run it in WSL, or in a Linux container.")
