"""Opens the embedded DuckDB instances, and words DuckDB's errors as Plait's."""

import contextlib
import functools
import re
from collections.abc import Iterator

import duckdb
import pyarrow as pa

from plait import errors, forking

Instance = duckdb.DuckDBPyConnection

# By the words that begin a message, since an error that comes through an Arrow stream has lost its class.
_CLASSES: dict[str, type[errors.Error]] = {
    **dict.fromkeys(("Conversion", "Invalid Input", "Out of Range", "Divide by Zero", "Decimal"), errors.DataError),
    **dict.fromkeys(("IO", "Out of Memory", "INTERRUPT", "Connection", "TransactionContext"), errors.OperationalError),
    **dict.fromkeys(("Permission", "Not implemented"), errors.NotSupportedError),
    **dict.fromkeys(("INTERNAL", "FATAL"), errors.InternalError),
}
FAILURES = (duckdb.Error, OSError, pa.ArrowException)
"""What running a query and reading its Arrow stream can raise."""
OPENING = forking.Gate()
"""For opening an instance and for attaching or detaching a file, of which DuckDB keeps lists for the whole process."""


def open_instance(*, timezone: str = "UTC", **config: str | bool | int) -> Instance:
    """A private in-memory database that downloads nothing and sees no Python variable.

    It reads no file unless `enable_external_access` is passed, and spills nowhere unless `temp_directory` is.
    """
    try:
        instance = _spares().pop()
    except IndexError:
        instance = _connected()
    return _configured(instance, timezone, **config)


def open_ahead(count: int) -> None:
    """Opens the shared instance, and spare ones for `open_instance`.

    Each takes some 20 ms without the interpreter's lock, so a thread can do it while another imports modules.
    """
    _shared(True)
    while len(_spares()) < count:
        _spares().append(_connected())


@forking.cache
def _spares() -> list[Instance]:
    return []


def _connected(**config: str | bool | int) -> Instance:
    config |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    # In an interactive process DuckDB turns a progress bar on for the first connection, and in Jupyter without
    # ipywidgets it refuses to turn the bar off. A further connection has no bar, and keeps the instance open alone.
    with OPENING.calling():
        return duckdb.connect(config={**config, "python_enable_replacements": False}).cursor()


def _configured(
    instance: Instance, timezone: str, enable_external_access: object = False, **config: object
) -> Instance:
    # Once external access is off, DuckDB refuses to change `temp_directory`.
    config |= {"TimeZone": timezone, "Calendar": "gregorian"}
    config |= {} if enable_external_access else {"enable_external_access": False}
    instance.execute("; ".join(f"SET GLOBAL {name} = {quote_text(str(value))}" for name, value in config.items()))
    return instance


def scratch(*, timezone: str | None = None, lossless: bool = True) -> Instance:
    """A new connection to an instance that parses, binds and converts for the whole process. It holds no data."""
    cursor = _shared(lossless).cursor()
    if timezone is not None:
        cursor.execute(f"SET SESSION TimeZone = {quote_text(timezone)}")
    return cursor


@forking.cache
def _shared(lossless: bool) -> Instance:
    """It holds nothing that a bug in DuckDB could spoil, so one query that meets such a bug need not end all others."""
    instance = _connected(arrow_lossless_conversion=lossless, threads=1, disable_database_invalidation=True)
    _configured(instance, "UTC")
    # DuckDB sets up its keywords when it first prints a name. A child that is forked meanwhile would wait for ever.
    with OPENING.calling():
        instance.execute("SELECT abs(1)").fetchall()
    return instance


@functools.cache
def reserved_words() -> frozenset[str]:
    """In lower case. As a name, each needs quotes."""
    with scratch() as cursor:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        return frozenset(word for (word,) in cursor.execute(query).fetchall())


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def message_of(error: BaseException) -> str:
    """DuckDB's message on one line, without its kind and its excerpt of a query that the user did not write."""
    text = re.split(r"\n+(?:LINE \d+:|Stack Trace:|Possible solutions:)", str(error))[0]
    return " ".join(re.sub(r"^(?:[A-Za-z ]+ Error: )+", "", text).split())


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """For DuckDB's work in the user's own thread."""
    try:
        yield
    except (*FAILURES, RuntimeError) as error:
        # DuckDB answers Ctrl-C with an error of its own, worded by whether it was running or calling Python.
        if re.search(r"^Query interrupted$| failed: KeyboardInterrupt:", str(error)):
            raise KeyboardInterrupt from None
        raise (translate(error) if isinstance(error, FAILURES) else error) from None


def translate(error: BaseException, source: str | None = None) -> errors.Error:
    kind = _CLASSES.get(
        str(error).partition(" Error: ")[0],
        errors.ProgrammingError if isinstance(error, duckdb.Error) else errors.OperationalError,
    )
    return kind(f"{source}: {message_of(error)}" if source else message_of(error), source)
