"""The exception classes of PEP 249, and the wording that errors share."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plait.algebra.tables import Table


class Warning(UserWarning):
    """Something about a result that its reader should know, such as a stray word that makes text of a column."""


class PartialResultWarning(Warning):
    """The result lacks the rows of sources that are down, as `on_unavailable = "partial"` allows."""


class Error(Exception):
    """The base of every error that Plait raises. `source` names the source that caused it, if one did."""

    def __init__(self, message: str = "", source: str | None = None) -> None:
        super().__init__(message)
        self.source = source


class InterfaceError(Error):
    """The driver was misused, for instance after `close`."""


class DatabaseError(Error):
    """The base of the errors that concern a query, a source or the federation."""


class DataError(DatabaseError):
    """A value does not fit its type, or an expression fails on it."""


class Widened(DataError):
    """A value does not fit a type that was learned from data, and a wider type holds it. See `sources.learning`."""

    def __init__(self, message: str, source: str | None = None, tables: "tuple[Table, Table] | None" = None) -> None:
        super().__init__(message, source)
        self.tables = tables
        """The table as the query had it, and the wider one."""


class OperationalError(DatabaseError):
    """A source cannot be reached or read, a resource ran out, or the query timed out or was cancelled."""


class Cancelled(OperationalError):
    def __init__(self, message: str = "The query was cancelled.", source: str | None = None) -> None:
        super().__init__(message, source)


class TimedOut(OperationalError):
    """A query took longer than its timeout."""


class SchemaChanged(OperationalError):
    """A table is no longer as its source described it. The query may succeed once the table is described again."""


class TooLarge(OperationalError):
    """A source refused a statement for one of its own limits, such as that on columns. Smaller ones may succeed."""


class OverScanLimit(OperationalError):
    """A plan would scan more rows than a source's `max_scan_rows`."""


class Misestimated(OperationalError):
    """A kept plan met far more rows than it was made for. The query is planned again."""


class Shortfall(OperationalError):
    """Too few of the rows within a speculative limit have reached the result. The query asks for more."""


class MemoryContention(OperationalError):
    """A query ran out of the memory that other queries had left. It may succeed when it has all of it."""


class Unwanted(OperationalError):
    """Stops the steps whose rows the result can do without."""

    def __init__(self, message: str = "The result needs no more rows.", source: str | None = None) -> None:
        super().__init__(message, source)


class Outage(OperationalError):
    """The connection to a source was lost. Another attempt, or a replica, may succeed."""


class Unreachable(Outage):
    """No connection to a source could be made."""


class Elsewhere(Outage):
    """A source is down, and what could stand in for it is near another worker."""


class WorkerLost(Outage):
    """A worker of the cluster has died, or does not answer."""


class IntegrityError(DatabaseError):
    """Required by PEP 249. Plait writes nothing, so it violates no constraint."""


class InternalError(DatabaseError):
    """A fault in Plait or DuckDB."""


class ProgrammingError(DatabaseError):
    """A mistake or an ambiguity in a query, its parameters or the federation."""


class InvalidSyntax(ProgrammingError):
    """A text is not SQL. It may still be a conceptual or an OPM query."""


class UnknownTable(ProgrammingError):
    """A table or a source does not exist, or the user may not see it."""


class UnknownColumn(ProgrammingError):
    """A query names a column that its tables lack."""


class TooDeep(ProgrammingError):
    def __init__(self, message: str = "The query is nested too deeply.", source: str | None = None) -> None:
        super().__init__(message, source)


class NotSupportedError(ProgrammingError):
    """A statement that Plait refuses, such as one that would write."""


class ReadOnly(NotSupportedError):
    """A statement that would write."""


class NotAllowed(NotSupportedError):
    """A statement that would show a user of the server more than their tables."""


def is_mistake(error: Error) -> bool:
    """Whether the query does not fit the federation as Plait knows it, which may have changed meanwhile."""
    return isinstance(error, ProgrammingError) and not isinstance(error, NotSupportedError)


@contextlib.contextmanager
def needing_dask(subject: str) -> Iterator[None]:
    """Wraps an import of `plait.cluster`, to name the extra that installs Dask if that is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("dask", "distributed"):
            raise
        raise ProgrammingError(f"{subject} needs {extra('cluster')}") from None


def extra(name: str) -> str:
    """Names an optional part of Plait, and how to install it. Plait is on no package index, so that takes its path."""
    return f"""the extra "{name}". In Plait's folder, run: pip install '.[{name}]'"""


def nearest(wrong: str, known: Iterable[str]) -> str | None:
    by_folded = {name.lower(): name for name in known}
    return next((by_folded[name] for name in difflib.get_close_matches(wrong.lower(), by_folded, n=1)), None)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, with a leading blank; empty if none is near."""
    return f' Did you mean "{name}"?' if (name := nearest(wrong, known)) else ""


def either(choices: Iterable[str]) -> str:
    """`a`, `a or b`, `a, b or c`."""
    *rest, last = choices
    return f"{', '.join(rest)} or {last}" if rest else last
