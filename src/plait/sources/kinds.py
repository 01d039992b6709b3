"""Finds the wrapper for a URL. A wrapper's driver is imported only when a source needs it."""

import functools
import importlib.util
import pkgutil
import re
from collections.abc import Callable
from typing import Any

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.session import LookAlike, Session, Workspace

Connect = Callable[[SourceConfig, Workspace], Session]

ENTRY_POINTS = "plait.sources"
_WRAPPERS = {
    **dict.fromkeys(("postgresql", "postgres"), "postgres.session:PostgresSession"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql.session:MySQLSession"),
    "sqlite": "sqlite.session:SQLiteSession",
    "duckdb": "duckdb.database:DuckDBFileSession",
    "mongodb": "mongodb.session:MongoSession",
    "s3": "files.s3:connect",
    "file": "files.lakes.session:connect",
    **dict.fromkeys(("http", "https"), "files.web:connect"),
    "iceberg": "files.lakes.catalogs:CatalogSession",
}
_PROTOCOLS = {
    **dict.fromkeys(("postgresql", "postgres"), "protocols:PostgresProtocol"),
    **dict.fromkeys(("mysql", "mariadb"), "protocols:MySQLProtocol"),
}
_EXTRAS = {
    **dict.fromkeys(("pymongo", "bson"), "mongodb"),
    **dict.fromkeys(("pyiceberg", "requests"), "iceberg"),
    "fsspec": "s3",
    "adbc_driver_manager": "adbc",
}
"""The extra of Plait that installs each of these modules."""
# SQLAlchemy's URLs name a driver after a plus sign. Plait's own wrappers bring theirs.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9_-]+)((?:\+\w+)*):(/*)")


def wrapper_for(config: SourceConfig) -> Connect:
    """Plait's own kinds come first, then those of other packages, and then SQLAlchemy's."""
    scheme = _SCHEME.match(config.url)
    kind, slashes = (scheme[1].lower(), scheme[3]) if scheme else ("", "")
    if kind in _WRAPPERS and len(slashes) < 2:
        raise config.wrong_url(f'must begin "{kind}://".')
    if scheme and len(slashes) >= 2 and kind not in _WRAPPERS:
        return _other(config, kind, scheme[2])
    if kind not in _WRAPPERS and re.search(r"(?i):.*@|password=|pwd=", config.url):
        # Such a text is a server's URL with a slip in it, and an error about a missing file would show its password.
        raise config.wrong_url()
    connect: Connect = _imported(_WRAPPERS.get(kind, _WRAPPERS["file"]), config)
    return functools.partial(_or_generic, connect, _PROTOCOLS[kind]) if kind in _PROTOCOLS else connect


def _or_generic(connect: Connect, protocol: str, config: SourceConfig, workspace: Workspace) -> Session:
    try:
        return connect(config, workspace)
    except LookAlike:
        return _generic(protocol, config)(config, workspace)


def _imported(name: str, config: SourceConfig) -> Any:
    try:
        return pkgutil.resolve_name(f"plait.sources.{name}")
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        raise config.lacks(extra) from None


def _generic(driver: str, config: SourceConfig) -> Connect:
    return functools.partial(
        _imported("generic.session:GenericSession", config), _imported(f"generic.{driver}", config)
    )


def _other(config: SourceConfig, kind: str, driver: str) -> Connect:
    if kind == "adbc":
        return _generic("adbc:ADBCDriver", config)
    if kind == "generic" and driver[1:] in _PROTOCOLS:
        return _generic(_PROTOCOLS[driver[1:]], config)
    # This import takes as long as a small query.
    from importlib import metadata

    added = {each.name.lower(): each for each in metadata.entry_points(group=ENTRY_POINTS)}
    if kind in added:
        try:
            reader = added[kind].load()
        except Exception as error:
            message = f'Source "{config.name}" needs {added[kind].value}, which cannot be loaded: {error}.'
            raise config.error(errors.ProgrammingError, message) from None
        return functools.partial(_imported("readers.session:ReaderSession", config), reader)
    has_sqlalchemy = importlib.util.find_spec("sqlalchemy") is not None
    scheme = (kind + driver).removeprefix("sqlalchemy+")
    if has_sqlalchemy and scheme.count("+") < 2 and _imported("generic.alchemy:has_dialect", config)(scheme):
        return _generic("alchemy:AlchemyDriver", config)
    known = [*_WRAPPERS, *added]
    needed = "its dialect for SQLAlchemy." if has_sqlalchemy else errors.extra("sqlalchemy")
    hint = errors.suggestion(kind, known) or f" Use {errors.either(known)}, or the path of files."
    hint += f" Any other database needs {needed}"
    raise config.error(
        errors.ProgrammingError, f'Source "{config.name}" is of the unknown kind "{kind}{driver}".{hint}'
    )
