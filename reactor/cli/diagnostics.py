"""What a command says on standard error: progress, warnings, diagnostics and how it failed."""

import logging
import os
import re
import sys
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from reactor.cli.output import badge, count, emit, say
from reactor.core.addresses import receiver
from reactor.core.errors import ContractError, Diagnostic, ReactorError, UsageError
from reactor.core.files import read_text
from reactor.core.logs import log
from reactor.core.secrets import scrub

_ADDRESS = re.compile(r"""\w+://[^\s"']+""")


class Progress(logging.Handler):
    """Lines on stderr while long work goes on, and the library's warnings."""

    def __init__(self, json: bool) -> None:
        super().__init__(logging.WARNING)
        self._quiet = json and not sys.stderr.isatty()
        self._last, self._said = time.monotonic(), ""
        log.handlers = [self]

    def __call__(self, message: str, *, every: float = 0) -> None:
        if not self._quiet and message != self._said and time.monotonic() - self._last >= every:
            self._last, self._said = time.monotonic(), message
            say((message, "dim"), err=True)

    def emit(self, record: logging.LogRecord) -> None:
        say(badge("warning"), f": {record.getMessage()}", err=True)


def show_diagnostics(diagnostics: Iterable[Diagnostic], folder: Path) -> None:
    for diagnostic in diagnostics:
        path, number = folder / diagnostic.file, diagnostic.line
        place = (f"{path}:{number}: ", "bold")
        say(
            place,
            badge(diagnostic.severity),
            f": {scrub(diagnostic.message)} ",
            (f"[{diagnostic.code}]", "dim"),
            err=True,
        )
        with suppress(ReactorError, IndexError):
            if line := read_text(path, 16 << 20).split("\n")[number - 1].rstrip():
                line = scrub(_ADDRESS.sub(lambda address: receiver(address[0]), line))
                say((f"{number:>5} | ", "dim"), line[:200], err=True)


def report_error(error: Exception, json: bool, folder: Path) -> int:
    """Returns the exit code."""
    if os.environ.get("DEBUG"):
        say(scrub("".join(traceback.format_exception(error))), err=True)
    if isinstance(error, UnicodeEncodeError):
        error = UsageError("An argument is not valid UTF-8. Check the terminal's encoding.")
    known = isinstance(error, ReactorError)
    message = scrub(str(error) if known else f"Unexpected {type(error).__name__}: {error}. DEBUG=1 shows where.")
    diagnostics = error.diagnostics if isinstance(error, ContractError) else []
    diagnostics = [msgspec.structs.replace(found, message=scrub(found.message)) for found in diagnostics]
    if json:
        found = {"status": "error", "ok": False, "message": message} | ({} if known else {"error": message})
        emit(found | ({"diagnostics": diagnostics} if diagnostics else {}))
    elif diagnostics:
        show_diagnostics(diagnostics, folder)
        say(f"{count(sum(d.severity == 'error' for d in diagnostics), 'error')}. Nothing was changed.", err=True)
    else:
        say(badge("error"), f": {message}", err=True)
    return 2 if isinstance(error, UsageError) else 1
