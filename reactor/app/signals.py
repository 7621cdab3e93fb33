"""Stopping a command that stays."""

import asyncio
import signal
from contextlib import suppress


def cancel_on_signals() -> None:
    """Ctrl-C and SIGTERM will cancel the current task."""
    this = asyncio.current_task()
    assert this is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(RuntimeError):  # Windows, where Ctrl-C cancels the main task anyway
            asyncio.get_running_loop().add_signal_handler(number, this.cancel)
