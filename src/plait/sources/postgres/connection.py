"""One libpq connection, driven without blocking so that a wait can be cancelled and can time out.

Only the simple query protocol is used. It sends several statements in one round trip, and leaves nothing behind
that a pooler in transaction mode could lose.
"""

import contextlib
import selectors
import threading
import time
from collections.abc import Generator, Iterator

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from plait import errors
from plait.cancellation import POLL_SECONDS
from plait.sources.config import SourceConfig
from plait.sources.postgres import login
from plait.sources.session import BATCH_BYTES, CANCEL_SECONDS, GRACE_SECONDS

_SESSION_ENDED = ("08", "57P01", "57P02", "57P03")

Rows = list[tuple[bytes | None, ...]]


class Refusal(Exception):
    """The server answered a statement with an error."""

    def __init__(self, result: PGresult) -> None:
        super().__init__((result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"").decode(errors="replace"))
        self.state = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode()


class PostgresConnection:
    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._driver = login.connect(config)
        self._pg = self._driver.pgconn
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._pg.socket, selectors.EVENT_READ)
        self._closing = threading.Lock()
        self._cancelled = False
        self._unanswered = False
        self._patience: float | None = None

    @property
    def version(self) -> int:
        return self._pg.server_version

    def parameter(self, name: str) -> str:
        return (self._pg.parameter_status(name.encode()) or b"").decode()

    def rows(self, sql: str, *, brief: bool = False) -> Rows:
        """The rows of all the statements together. A `brief` answer is due within the connect timeout."""
        rows: Rows = []
        with self._exchange(sql, brief):
            for result in self._results():
                if result.status == pq.ExecStatus.TUPLES_OK:
                    fields = range(result.nfields)
                    rows += [tuple(result.get_value(row, field) for field in fields) for row in range(result.ntuples)]
        return rows

    def copy(self, sql: str, prefix: bytes = b"") -> Generator[bytearray, None, None]:
        """The output of a COPY in pieces that hold whole rows, each beginning with `prefix`."""
        with self._exchange(sql, brief=False):
            for result in self._results():
                if result.status == pq.ExecStatus.COPY_OUT:
                    yield from self._copied(prefix)

    def post(self, sql: str) -> None:
        """Send a statement whose answer is of no interest, without waiting for it."""
        with self._exchange(sql, brief=True):
            self._unanswered = True

    def is_usable(self) -> bool:
        try:
            self._patience = self._config.connect_timeout
            self._settle()
            # A server has nothing to say to an idle session, except that it ends it.
            return not (self._cancelled or self._pg.status != pq.ConnStatus.OK or self._selector.select(0))
        except (psycopg.Error, errors.Error, Refusal):
            return False

    def cancel(self) -> None:
        with self._closing:
            self._stop_statement()
            self._cancelled = True

    def close(self) -> None:
        with self._closing:
            self._stop_statement()
            self._selector.close()
            self._driver.close()

    def _stop_statement(self) -> None:
        if self._pg.transaction_status == pq.TransactionStatus.ACTIVE and not self._unanswered:
            with contextlib.suppress(psycopg.Error):
                self._driver.cancel_safe(timeout=CANCEL_SECONDS)

    @contextlib.contextmanager
    def _exchange(self, sql: str, brief: bool) -> Iterator[None]:
        limit = self._config.connect_timeout if brief else self._config.statement_timeout
        self._patience = limit and limit + GRACE_SECONDS
        try:
            self._settle()
            self._check_cancelled()
            self._pg.send_query(sql.encode())
            while self._pg.flush():
                self._selector.modify(self._pg.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                self._receive()
                self._selector.modify(self._pg.socket, selectors.EVENT_READ)
            yield
        except psycopg.Error as error:
            raise self._config.lost(str(error).partition("\n")[0]) from None

    def _settle(self) -> None:
        if self._unanswered:
            for _ in self._results():
                pass
            self._unanswered = False

    def _results(self) -> Iterator[PGresult]:
        refusal = None
        while True:
            try:
                while self._pg.is_busy():
                    self._receive()
            except psycopg.Error:
                # A server that ends the session says why first.
                if refusal is None:
                    raise
                break
            if (result := self._pg.get_result()) is None:
                break
            if result.status == pq.ExecStatus.FATAL_ERROR:
                refusal = refusal or Refusal(result)
            else:
                yield result
        if refusal is not None:
            if not refusal.state or refusal.state.startswith(_SESSION_ENDED):
                raise self._config.lost(str(refusal) or "it closed unexpectedly")
            raise refusal

    def _copied(self, prefix: bytes) -> Iterator[bytearray]:
        take, piece = self._pg.get_copy_data, bytearray(prefix)
        while True:
            size, row = take(1)
            if size > 0:
                piece += row
                continue
            if len(piece) > (BATCH_BYTES if size == 0 else len(prefix)):
                yield piece
                piece = bytearray(prefix)
            if size < 0:
                return
            self._receive()

    def _receive(self) -> None:
        since = time.monotonic()
        self._check_cancelled()
        while not self._selector.select(POLL_SECONDS):
            self._check_cancelled()
            if self._patience and time.monotonic() - since > self._patience:
                self._cancelled = True
                raise self._config.lost(f"it timed out after {self._patience:g} seconds without an answer")
        self._pg.consume_input()

    def _check_cancelled(self) -> None:
        if self._cancelled:
            raise self._config.cancelled()
