"""What the sessions on SQL servers share: one transaction for each snapshot, and the errors for refused statements."""

import contextlib
from collections.abc import Collection, Generator, Iterator
from typing import Protocol

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import Table
from plait.sources.config import SourceConfig
from plait.sources.session import Session, Warn


class Refusal(Exception):
    """The server answered a statement with an error. `code` is its SQLSTATE, or the server's own number for it."""

    def __init__(self, code: str | int, message: str) -> None:
        super().__init__(message.rstrip("."))
        self.code = code


class ServerConnection(Protocol):
    def post(self, statement: str) -> None:
        """Send a statement whose answer is of no interest, without waiting for it."""

    def cancel(self) -> None: ...

    def is_usable(self) -> bool: ...

    def close(self) -> None: ...


class ServerSession(Session):
    """A subclass gives the statements that begin and end a transaction, reads rows, and sorts its server's errors."""

    _connection: ServerConnection
    _ROLLBACK = "ROLLBACK"
    _TIMED_OUT: Collection[str | int] = ()
    _CHANGED: Collection[str | int] = ()
    """The codes that say that a table, a column or its type is not what the statement expects."""

    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._pending: list[str] = []
        """Statements that wait to be sent with the next one, which saves their round trip."""
        self._checked: set[Table] = set()
        """The tables whose columns have been compared with the server's on this snapshot."""
        self._has_joined = False

    def begin(self, snapshot: str | None = None) -> None:
        self._pending, self._has_joined = self._beginning(snapshot), snapshot is not None
        self._checked.clear()

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        return self._read(query, "", is_last=False)

    def read_last(self, query: Select, warn: Warn, text: str = "") -> Generator[pa.RecordBatch, None, None]:
        return self._read(query, text, is_last=True)

    def end(self) -> None:
        if not self._pending:
            self._connection.post(self._ROLLBACK)
        self._pending = []

    def cancel(self) -> None:
        self._connection.cancel()

    def is_usable(self) -> bool:
        return self._connection.is_usable()

    def close(self) -> None:
        self._connection.close()

    def _read(self, query: Select, text: str, *, is_last: bool) -> Generator[pa.RecordBatch, None, None]:
        tables = [scan.table for scan in query.scans()]
        is_alone = is_last and bool(self._pending) and not self._has_joined and all(map(self._is_plain, tables))
        try:
            yield from self._batches(query, text, tables, is_alone=is_alone)
        except Refusal as refusal:
            with self._refusals():
                error = self._bad_value(refusal, query)
            raise error or self._translated(refusal) from None

    def _unchecked(self, tables: Collection[Table]) -> list[Table]:
        """The tables whose columns the caller must now check. Values travel as text, which hides a changed type."""
        unchecked = [table for table in dict.fromkeys(tables) if table not in self._checked]
        self._checked.update(unchecked)
        return unchecked

    def _with_pending(self, *statements: str) -> list[str]:
        pending, self._pending = self._pending, []
        return [*pending, *statements]

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise self._translated(refusal) from None

    def _translated(self, refusal: Refusal) -> errors.Error:
        if refusal.code in self._CHANGED:
            return self._config.changed(str(refusal))
        if refusal.code in self._TIMED_OUT:
            return self._failure(errors.OperationalError, refusal, "timed out")
        return self._other_error(refusal)

    def _failure(self, kind: type[errors.Error], refusal: Refusal, how: str = "failed") -> errors.Error:
        return self._config.error(kind, f'Source "{self._config.name}" {how}: {refusal}.')

    # What subclasses decide

    def _beginning(self, snapshot: str | None) -> list[str]:
        """The statements that start a read-only transaction, on a new snapshot or on the named one."""
        raise NotImplementedError

    def _is_plain(self, table: Table) -> bool:
        """Whether reading the table runs no code of its owner's, and reaches no other table."""
        raise NotImplementedError

    def _batches(
        self, query: Select, text: str, tables: list[Table], *, is_alone: bool
    ) -> Generator[pa.RecordBatch, None, None]:
        """Read the rows of a query, given the table of each of its scans. Raises `Refusal`.

        A read that `is_alone` is the only statement of its snapshot, and reads only plain tables. It ends its own
        transaction and leaves the pending statements unsent, so `end` has nothing to roll back.
        """
        raise NotImplementedError

    def _bad_value(self, refusal: Refusal, query: Select) -> errors.Error | None:
        """The error for a stored value that made one of the dialect's guards fail, if that is what happened."""
        raise NotImplementedError

    def _other_error(self, refusal: Refusal) -> errors.Error:
        raise NotImplementedError
