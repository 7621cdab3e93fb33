"""A table as a download."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from tempfile import TemporaryFile
from typing import BinaryIO

from starlette.responses import Response, StreamingResponse

from reactor.ledger.reader import Reader
from reactor.queries.table_files import format_named
from reactor.queries.tables import Table
from reactor.web.messages import download


async def table_download(
    reading: Callable[[], AbstractContextManager[Reader]], table_in: Callable[[Reader], Table], ending: str
) -> Response:
    """A thread writes it to a temporary file, so it holds up nothing, and a slow client keeps no snapshot open."""
    form = format_named(ending)

    def written() -> Response:
        with ExitStack() as unless_sent, reading() as ledger:
            file, table = unless_sent.enter_context(TemporaryFile()), table_in(ledger)
            file.writelines(form.write(table))
            headers = dict(download(f"{table.name}.{ending.lower()}", b"").headers)
            headers |= {"content-type": form.media, "content-length": str(file.tell())}
            headers |= {"reactor-state": "partial"} if table.is_partial else {}
            unless_sent.pop_all()
        return StreamingResponse(_chunks(file), headers=headers)

    return await asyncio.to_thread(written)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(1 << 18), b"")
