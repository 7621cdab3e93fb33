"""Telling of long work while it goes on."""

import logging
import sys
import time

from reactor.cli.command import Shared
from reactor.cli.output import badge, say


class Progress(logging.Handler):
    """Lines on stderr while long work goes on, and the library's warnings."""

    def __init__(self, shared: Shared) -> None:
        super().__init__(logging.WARNING)
        self._quiet = shared.json and not sys.stderr.isatty()
        self._last, self._said = time.monotonic(), ""
        logging.getLogger("reactor").handlers = [self]

    def __call__(self, message: str, *, every: float = 0) -> None:
        if not self._quiet and message != self._said and time.monotonic() - self._last >= every:
            self._last, self._said = time.monotonic(), message
            say((message, "dim"), err=True)

    def emit(self, record: logging.LogRecord) -> None:
        say(badge("warning"), f": {record.getMessage()}", err=True)
