"""Files that are not text: what kind one is by its content, and how far it may unpack."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from reactor.core.errors import ReactorError

UNPACKED_LIMIT = 256 << 20

_ZIP, _COMPOUND, _PDF, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"\x1f\x8b"
_ODS = b"application/vnd.oasis.opendocument.spreadsheet"
_OTHER = "Save it as .xlsx, .ods, .docx or .pdf, or as CSV, JSON or text."


class FileError(ReactorError):
    """A file that cannot be read, where no line is to blame. The caller knows its name."""


def locked() -> FileError:
    return FileError("it is locked with a password. Save a copy with none.")


def too_large(limit: int = UNPACKED_LIMIT) -> FileError:
    return FileError(f"it unpacks to more than the limit of {limit >> 20} MiB. Split it.")


def is_packed(start: bytes) -> bool:
    return start.startswith((_ZIP, _COMPOUND, _PDF, _GZIP))


def packed_kind(data: bytes) -> str | None:
    """The usual ending of such a file, whatever it is called, or None if it may be text. Raises `FileError`."""
    if data.startswith(_PDF):
        return "pdf"
    if data.startswith(_GZIP):
        raise FileError("this is a compressed archive. Unpack it first.")
    if data.startswith(_COMPOUND):  # whose table of contents is in UTF-16
        names = {name for name in ("EncryptedPackage", "WordDocument", "Workbook", "Book") if _lists(data, name)}
        if "EncryptedPackage" in names:
            raise locked()
        if not names or names == {"WordDocument"}:
            raise FileError(f"this is an older Office file that is no workbook, such as .doc or .msg. {_OTHER}")
        return "xls"
    return _zipped_kind(data) if data.startswith(_ZIP) else None


@contextmanager
def reading(what: str) -> Iterator[None]:
    """A library may raise anything at a damaged file."""
    try:
        yield
    except ReactorError:
        raise
    except Exception as error:
        raise FileError(
            f"it cannot be read as {what}, and may be damaged or cut short ({type(error).__name__}). Save it again."
        ) from None


def _lists(data: bytes, stream: str) -> bool:
    return f"{stream}\0".encode("utf-16-le") in data


def _zipped_kind(data: bytes) -> str:
    with reading("a workbook or a document"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > UNPACKED_LIMIT:  # no member reads past its size
            raise too_large()
        names = set(archive.namelist())
        if "xl/workbook.xml" in names:
            return "xlsx"
        if any(name.startswith("word/document") for name in names):
            return "docx"
        if "mimetype" in names and archive.read("mimetype").startswith(_ODS):
            if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise locked()
            return "ods"
    raise FileError(f"this is an archive, or a kind of document that is not read. {_OTHER}")
