"""Finds the wrapper for a URL. A wrapper's driver is imported only when a source needs it."""

import importlib
import re
from collections.abc import Callable

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.session import Session, Workspace

Connect = Callable[[SourceConfig, Workspace], Session]

_WRAPPERS = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
    "duckdb": "duckdb_file",
    "mongodb": "mongodb",
}
_EXTRAS = {"pymongo": "mongodb", "bson": "mongodb"}
"""By the modules that they install."""
# SQLAlchemy's URLs name a driver after a plus sign. Plait brings its own.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]+)(?:\+\w+)?:(/*)")


def wrapper_for(config: SourceConfig) -> Connect:
    module = "files"
    if scheme := _SCHEME.match(config.url):
        kind, slashes = scheme[1].lower(), scheme[2]
        if kind in _WRAPPERS and len(slashes) < 2:
            raise config.error(errors.ProgrammingError, f'The URL of source "{config.name}" must begin "{kind}://".')
        if kind in _WRAPPERS:
            module = _WRAPPERS[kind]
        elif len(slashes) >= 2:
            hint = errors.suggestion(kind, _WRAPPERS) or f" Use {errors.either(_WRAPPERS)}, or the path of files."
            raise config.error(
                errors.ProgrammingError, f'Source "{config.name}" is of the unknown kind "{kind}".{hint}'
            )
    if module == "files" and re.search(r":.*@|password=", config.url):
        # Such a text is a server's URL with a slip in it, and an error about a missing file would show its password.
        raise config.error(
            errors.ProgrammingError,
            f'The URL of source "{config.name}" is not of the form kind://user:password@host:port/database.',
        )
    try:
        connect: Connect = importlib.import_module(f"plait.sources.{module}").connect
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        message = f'Source "{config.name}" needs the extra "{extra}": pip install "plait[{extra}]".'
        raise config.error(errors.ProgrammingError, message) from None
    return connect
