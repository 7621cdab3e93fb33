"""Reaching one of the user's own databases by its URL, for a source or a target."""

from pathlib import Path
from typing import TYPE_CHECKING

from reactor.core.errors import ReactorError
from reactor.core.secrets import scrub

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

# A URL that names no driver gets one that installs without a compiler.
_DRIVERS = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql", "mariadb": "mariadb+pymysql"}
_PACKAGES = {"psycopg": '"psycopg[binary]"', "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}


def database_url(written: str, base: Path) -> "URL":
    """A SQLite file's path starts from `base`."""
    from sqlalchemy import exc, make_url

    try:
        url = make_url(written)
    except (exc.ArgumentError, ValueError):
        raise ReactorError("A database's URL is written as in postgresql://USER@HOST/NAME or sqlite:///FILE.") from None
    if url.password and "@" in f"{url.host}{url.database}":  # the rest of the password would be looked up as a host
        raise ReactorError("A password in a database's URL must have `%40` for each `@`.")
    url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
    if url.get_backend_name() == "sqlite" and url.database and not url.database.startswith(("file:", ":")):
        return url.set(database=str(base.resolve() / Path(url.database).expanduser()))
    return url


def engine_for(url: "str | URL", base: Path, timeout: float = 30) -> "Engine":
    """It keeps no connection between uses. Raises `ReactorError` for a bad URL or a driver that is not installed."""
    from sqlalchemy import NullPool, create_engine, exc

    url = database_url(url, base) if isinstance(url, str) else url
    backend, seconds = url.get_backend_name(), max(round(timeout), 1)
    try:
        name = {"pysqlite": "timeout", "psycopg": "connect_timeout", "pymysql": "connect_timeout"}.get(
            url.get_driver_name()
        )
        waits = {name: seconds} if name and name not in url.query else {}
        return create_engine(url, poolclass=NullPool, connect_args=waits, hide_parameters=True)
    except exc.NoSuchModuleError:
        raise ReactorError(
            f"SQLAlchemy has no dialect for `{url.drivername}` databases. Check the URL, or install the dialect that "
            f"the makers of {backend} name."
        ) from None
    except ImportError as error:
        module = (error.name or url.get_driver_name()).partition(".")[0]
        package = _PACKAGES.get(module, module)
        raise ReactorError(f"The driver for {backend} is not installed. Run: pip install {package}") from None


def cause_of(error: BaseException) -> str:
    """The driver's own words, without the statement, its values or a secret."""
    said = str(getattr(error, "orig", None) or error).strip()
    return scrub(said.partition("\n")[0].rstrip(". ")) or type(error).__name__
