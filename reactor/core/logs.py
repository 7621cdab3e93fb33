"""Reactor's log. No line of it holds a secret, nor does one of the libraries that quote addresses."""

import logging

from reactor.core.secrets import scrub

log = logging.getLogger("reactor")


def _scrub_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = scrub(record.getMessage()), ()
    if record.exc_info:
        record.exc_text, record.exc_info = scrub(logging.Formatter().formatException(record.exc_info)), None
    return True


for _logger in (log, logging.getLogger("httpx2"), logging.getLogger("uvicorn.error")):
    _logger.addFilter(_scrub_record)
