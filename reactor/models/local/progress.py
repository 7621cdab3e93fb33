"""Notices and progress on stderr: a bar on a terminal, and an occasional line in a log."""

import sys
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Progress(tqdm):
    """Counts bytes. It is a tqdm because that is what huggingface_hub reports to."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self._terminal = sys.stderr.isatty()
        options.update(disable=False, unit="B", unit_scale=True, position=0)
        if not self._terminal:
            options.update(
                bar_format="{desc}: {n_fmt}B of {total_fmt}B after {elapsed}",
                mininterval=SECONDS_BETWEEN_LINES,
                miniters=1,
            )
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if self._terminal:
            super().display(msg, pos)
        elif msg is None and self.n:
            say(str(self))

    def update_transfer(self, count: int) -> None:
        """Without this and the next method, a Xet download opens a second bar for its network traffic."""

    def set_transfer_postfix_str(self, *args: Any, **options: Any) -> None:
        pass

    def close(self) -> None:
        if not self.disable and not self._terminal:
            self.display()
            # tqdm would finish with carriage returns and a blank line.
            self.disable: bool = True
        super().close()
