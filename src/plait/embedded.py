"""Opens the embedded DuckDB instances, and words DuckDB's errors as Plait's."""

import re

import duckdb

from plait import errors

Instance = duckdb.DuckDBPyConnection

_CLASSES: tuple[tuple[type[Exception], type[errors.Error]], ...] = (
    (duckdb.PermissionException, errors.NotSupportedError),
    (duckdb.InvalidInputException, errors.DataError),
    (duckdb.DataError, errors.DataError),
    (duckdb.OperationalError, errors.OperationalError),
    (duckdb.InterruptException, errors.OperationalError),
    (duckdb.NotSupportedError, errors.NotSupportedError),
    (duckdb.InternalError, errors.InternalError),
    (duckdb.FatalException, errors.InternalError),
)


def open_instance(*, timezone: str = "UTC", **config: str | bool | int) -> Instance:
    """A private in-memory database that downloads nothing and sees no Python variable.

    It reads no file unless `enable_external_access` is passed, and spills nowhere unless `temp_directory` is.
    """
    base: dict[str, str | bool | int] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
    }
    external = config.pop("enable_external_access", False)
    instance = duckdb.connect(config={**base, **config})
    instance.execute(
        f"SET GLOBAL TimeZone = {quote_text(timezone)}; SET GLOBAL Calendar = 'gregorian'; "
        f"SET enable_progress_bar = false; {'' if external else 'SET enable_external_access = false'}"
    )
    return instance


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def message_of(error: BaseException) -> str:
    """DuckDB's message on one line, without its kind and its excerpt of a query that the user did not write."""
    text = re.split(r"\n+(?:LINE \d+:|Stack Trace:|Possible solutions:)", str(error))[0]
    return " ".join(re.sub(r"^(?:[A-Za-z ]+ Error: )+", "", text).split())


def translate(error: BaseException, source: str | None = None) -> errors.Error:
    kind = next((ours for theirs, ours in _CLASSES if isinstance(error, theirs)), errors.ProgrammingError)
    return kind(f"{source}: {message_of(error)}" if source else message_of(error), source)
