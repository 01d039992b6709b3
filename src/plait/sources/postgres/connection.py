"""One libpq connection, driven without blocking so that a wait can be cancelled and can time out.

Statements use the simple query protocol. It sends several statements in one round trip. Behind a pooler, where the next
transaction may get another server process, nothing is left in the process.
"""

import contextlib
import functools
import hashlib
import selectors
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from plait import errors
from plait.cancellation import POLL_SECONDS
from plait.sources.config import SourceConfig
from plait.sources.generic.facts import named_in
from plait.sources.postgres import login
from plait.sources.postgres.rows import HEADER_BYTES, TRAILER, Rows
from plait.sources.server import Refusal
from plait.sources.session import BATCH_BYTES, CANCEL_SECONDS, GRACE_SECONDS

_SESSION_ENDED = ("08", "57P01", "57P02", "57P03")
_OTHERS_PARAMETERS = ("crdb_version", "padb_version", "crate_version", "mz_version")
_OLDEST_VERSION = 90500
_MOST_PREPARED = 1000
_LARGE_ROW_BYTES = 1 << 20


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
        """For how many seconds the server may stay silent."""
        self._is_direct: bool | None = None
        """Whether one server process serves this connection alone. None until the first read has shown it."""
        self._prepared: dict[str, str] = {}

    @property
    def version(self) -> int:
        return self._pg.server_version

    def parameter(self, name: str) -> str:
        return (self._pg.parameter_status(name.encode()) or b"").decode()

    def is_look_alike(self) -> bool:
        """Whether another database is behind the protocol, by what it has said at the login. Redshift says 8.0."""
        is_named = named_in(self.parameter("server_version")) or any(map(self.parameter, _OTHERS_PARAMETERS))
        return bool(is_named) or self.version < _OLDEST_VERSION

    def values(self, statements: Sequence[str]) -> list[bytes]:
        """The first value of every row of all the statements. They are due within the connect timeout."""
        with self._exchange(statements, self._config.connect_timeout):
            return [result.get_value(row, 0) or b"" for result in self._results() for row in range(result.ntuples)]

    def columns(self, query: str) -> list[tuple[str, int, int]]:
        """The name, the type's OID and its modifier for each column of a single statement, which is not run."""
        with self._exchange(
            functools.partial(self._pg.send_prepare, b"", query.encode()), self._config.connect_timeout
        ):
            list(self._results())
        with self._exchange(functools.partial(self._pg.send_describe_prepared, b""), self._config.connect_timeout):
            [it] = self._results()
        return [((it.fname(at) or b"").decode(), it.ftype(at), it.fmod(at)) for at in range(it.nfields)]

    def prepared(self, checks: Iterable[str]) -> list[str]:
        """What to pass to the next `copy` for queries that recur and give no rows, so that they are planned only once.

        A pooler makes up the process id that it gives its client, so the server's own answer tells if there is one.
        """
        if not self._is_direct:
            return [*checks, *["SELECT pg_backend_pid()"] * (self._is_direct is None)]
        statements = []
        for check in checks:
            if check not in self._prepared and len(self._prepared) < _MOST_PREPARED:
                name = f"plait_{hashlib.sha256(check.encode()).hexdigest()[:32]}"
                statements.append(f"PREPARE {name} AS {check}")
                self._prepared[check] = f"EXECUTE {name}"
            statements.append(self._prepared.get(check, check))
        return statements

    def copy(self, statements: Sequence[str]) -> Generator[Rows, None, None]:
        """The rows of a binary COPY, in batches."""
        with self._exchange(statements, self._config.statement_timeout):
            for result in self._results():
                if result.status == pq.ExecStatus.COPY_OUT:
                    yield from self._copied()
                elif self._is_direct is None and result.ntuples:
                    self._is_direct = int(result.get_value(0, 0) or 0) == self._pg.backend_pid

    def post(self, statement: str) -> None:
        with self._exchange([statement], self._config.connect_timeout):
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
    def _exchange(self, statements: Sequence[str] | Callable[[], None], limit: float | None) -> Iterator[None]:
        self._patience = limit and limit + GRACE_SECONDS
        try:
            self._settle()
            self._check_cancelled()
            if callable(statements):
                statements()
            else:
                self._pg.send_query("; ".join(statements).encode())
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
                refusal = refusal or _refusal(result)
            else:
                yield result
        if refusal is not None:
            # The server has skipped the later statements, among which may have been a PREPARE.
            self._is_direct = False
            if not refusal.code or str(refusal.code).startswith(_SESSION_ENDED):
                raise self._config.lost(str(refusal) or "it closed unexpectedly")
            raise refusal

    def _copied(self) -> Iterator[Rows]:
        """Each message is one row. The header comes with the first, and the trailer takes the place of the last."""
        take, data, starts = self._pg.get_copy_data, bytearray(), [HEADER_BYTES]
        while True:
            size, row = take(1)
            if size > _LARGE_ROW_BYTES and not data:
                # A packed answer is one large row, which need not be copied.
                yield Rows(row, starts)
                starts = [0]
                continue
            if size > 0:
                data += row
                starts.append(len(data))
                continue
            if size < 0 or len(data) > BATCH_BYTES:
                starts.pop()
                if starts and data.startswith(TRAILER, starts[-1]):
                    starts.pop()
                if starts:
                    yield Rows(data, starts)
                data, starts = bytearray(), [0]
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


def _refusal(result: PGresult) -> Refusal:
    state, message = map(result.error_field, (pq.DiagnosticField.SQLSTATE, pq.DiagnosticField.MESSAGE_PRIMARY))
    return Refusal((state or b"").decode(), (message or b"").decode(errors="replace"))
