"""One connection to MySQL, with calls that can time out and be cancelled."""

import contextlib
import os
import secrets
import ssl
import threading
import time
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any, TypeVar

from asyncmy.constants import COMMAND
from asyncmy.errors import MySQLError

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.mysql.driver import Driver
from plait.sources.mysql.login import Login
from plait.sources.server import Refusal
from plait.sources.session import BATCH_BYTES, CANCEL_SECONDS, GRACE_SECONDS

_BATCH_VALUES = 200_000
"""Limits the values of a batch, because each is first a Python object, of many times its size on the wire."""
_UNKNOWN_DATABASE = 1049
_KILL_ATTEMPTS = 16
"""Behind a balancer, each new connection may reach another server."""
_LOST = frozenset({1053, 1927, 4031, *range(2000, 3000)})
"""A shutdown, a session that was ended, and the client's own errors."""

Rows = Sequence[tuple[bytes | None, ...]]
_Result = TypeVar("_Result")


class MySQLConnection:
    def __init__(self, config: SourceConfig) -> None:
        self._config, self._login = config, Login(config)
        self._driver = self._open()
        self._client = self._driver.client
        self.version: str = self._client.get_server_info()
        self._in_use = threading.RLock()
        self._cancelled = False
        self._running = False
        self._unanswered = False
        self._lock_name: str | None = None
        """The random name of a lock that this session holds, which tells it from every other on any server."""

    def introduce(self, statements: Sequence[str]) -> list[Rows]:
        """The `answers` to a session's first statements. It also takes the lock by which `_kill` finds it."""
        name = f"plait {secrets.token_hex(16)}"
        try:
            answers = self.answers([*statements, f"DO GET_LOCK('{name}', 0)"])
        except Refusal:
            # Some Galera clusters refuse named locks. A statement there is stopped only by hanging up.
            return self.answers(statements)
        self._lock_name = name
        return answers

    def answers(self, statements: Sequence[str]) -> list[Rows]:
        """The rows of those statements that return any, in one round trip. Each is due within the connect timeout."""
        return self._call(self._answers(statements, len(statements)), self._config.connect_timeout + GRACE_SECONDS)

    def fields(self, statements: Sequence[str]) -> list[Any]:
        """The driver's descriptions of the columns of the last statement."""
        self.answers(statements)
        return list(self._client._result.fields)

    def stream(
        self, statements: Sequence[str], check: Callable[[list[Rows]], None], after: Sequence[str] = ()
    ) -> Generator[Rows, None, None]:
        """The rows of the last statement, in batches. `check` first sees the rows of those others that return any.

        The statements `after` it are sent in the same message.
        """
        limit = self._config.statement_timeout
        step, waited = self._first_batch([*statements, *after], len(statements) - 1, check), 0.0
        while True:
            began = time.monotonic()
            rows = self._call(step, limit and limit + GRACE_SECONDS)
            waited += time.monotonic() - began
            if not self._running and limit and waited >= limit:
                # MySQL may end a statement that ran out of time as if it had succeeded, with made-up values.
                message = f'Source "{self._config.name}" timed out after {limit:g} seconds.'
                raise self._config.error(errors.OperationalError, message)
            try:
                if rows:
                    yield rows
            except GeneratorExit:
                self._abandon()
                raise
            if not self._running and not self._cancelled:
                return
            step = self._batch()

    def post(self, statement: str) -> None:
        self._abandon()
        with contextlib.suppress(errors.Error, Refusal):
            self._call(self._send([statement]), self._config.connect_timeout)
            self._unanswered = True

    def is_usable(self) -> bool:
        try:
            if self._unanswered:
                self._call(self._settle(), self._config.connect_timeout)
        except (errors.Error, Refusal):
            return False
        return not (self._cancelled or self._running or self._driver.compresses_in_vain) and self._driver.is_quiet()

    def cancel(self) -> None:
        self._cancelled = True
        self.close()

    def close(self) -> None:
        running, self._running = self._running, False
        if running:
            self._cancelled = True
            self._kill()
        if self._cancelled:
            self._driver.interrupt()
        with self._in_use:
            self._driver.quit()

    def _call(self, step: Coroutine[Any, Any, _Result], patience: float | None) -> _Result:
        with self._in_use:
            if self._cancelled or self._driver.is_closing():
                step.close()
                raise self._ended()
            try:
                result = self._driver.run(step, patience)
            except TimeoutError:
                self.close()
                message = f'Source "{self._config.name}" timed out: the server has stopped answering.'
                raise self._config.error(errors.Outage, message) from None
            except (MySQLError, OSError) as error:
                if self._cancelled:
                    raise self._ended() from None
                self._running = False
                if (refusal := _refusal(error)) is not None:
                    raise refusal from None
                self.close()
                raise self._config.lost() from None
            except BaseException:
                self.close()
                raise
            # A killed statement may end as if it had succeeded.
            if self._cancelled:
                raise self._ended()
            return result

    def _abandon(self) -> None:
        """Stop a statement whose rows are no longer wanted, but keep the session and its snapshot if possible."""
        if self._running and not self._cancelled:
            self._kill()
            with contextlib.suppress(errors.Error, Refusal):
                self._call(self._drain(), CANCEL_SECONDS)

    def _kill(self) -> None:
        """Stop the running statement through another connection.

        A session's number means another session on another server, or after a restart. So the server that is reached
        looks the number up by the lock, and refuses if nobody there holds it.
        """
        give_up = time.monotonic() + CANCEL_SECONDS
        for _ in range(_KILL_ATTEMPTS if self._lock_name else 0):
            if (seconds := give_up - time.monotonic()) > 0:
                with contextlib.suppress(MySQLError, OSError):
                    _ask_once(self._login, f"KILL QUERY IS_USED_LOCK('{self._lock_name}')", seconds)
                    return

    def _ended(self) -> errors.Error:
        return self._config.cancelled() if self._cancelled else self._config.lost()

    def _open(self) -> Driver:
        limit, hint = self._config.connect_timeout, ""
        try:
            return self._login.connect(limit, compress=self._login.compress)
        except TimeoutError:
            reason = f"it timed out after {limit:g} seconds without an answer"
        except (MySQLError, OSError, ValueError) as error:
            reason, hint = _reason(error), self._login.advice(error)
            if error.args[:1] == (_UNKNOWN_DATABASE,):
                unknown, self._login.database = self._login.database, ""
                with contextlib.suppress(MySQLError, OSError):
                    databases = _ask_once(self._login, "SHOW DATABASES", limit)
                    hint = errors.suggestion(unknown, [name.decode() for (name,) in databases])
        raise self._config.unconnected(self._login.place, reason, hint)

    # The steps that `_call` runs

    async def _settle(self) -> None:
        """Take the answer to the statement that was posted."""
        self._unanswered = False
        await self._client.next_result()

    async def _send(self, statements: Sequence[str]) -> None:
        if self._unanswered:
            await self._settle()
        await self._client._execute_command(COMMAND.COM_QUERY, "; ".join(statements).encode())

    async def _answers(self, statements: Sequence[str], count: int) -> list[Rows]:
        """Send the statements, and take the answers to the first `count`."""
        self._running = True
        await self._send(statements)
        answers = []
        for _ in range(count):
            await self._client.next_result()
            if self._client._result.field_count:
                answers.append(self._client._result.rows)
        self._running = count < len(statements)
        return answers

    async def _first_batch(self, statements: Sequence[str], before: int, check: Callable[[list[Rows]], None]) -> Rows:
        check(await self._answers(statements, before))
        await self._client.next_result(unbuffered=True)
        return await self._batch()

    async def _batch(self) -> Rows:
        """Rows are taken one receive buffer at a time: `fetchmany` counts them, and cannot tell how wide they are."""
        result, size = self._client._result, 0
        rows: list[tuple[bytes | None, ...]] = []
        while size < BATCH_BYTES and len(rows) * result.field_count < _BATCH_VALUES:
            if (row := await result._read_rowdata_packet_unbuffered()) is None:
                while self._client._result.has_next:
                    await self._client.next_result()
                self._running = False
                break
            rows.append(row)
            rows += result._take_pending_rows()
            size += max(self._client._proto.pos, sum(map(len, filter(None, row))))
        return rows

    async def _drain(self) -> None:
        give_up = time.monotonic() + CANCEL_SECONDS
        while self._running:
            if time.monotonic() > give_up:
                raise TimeoutError
            await self._batch()


def _ask_once(login: Login, statement: str, seconds: float) -> Any:
    """The rows of one statement, over a connection that is opened for it."""
    driver = login.connect(seconds, compress=False)
    try:
        driver.run(driver.client.query(statement), seconds)
        return driver.client._result.rows
    finally:
        driver.quit()


def _refusal(error: Exception) -> Refusal | None:
    match error.args:
        case (int(code), str(message)) if isinstance(error, MySQLError) and code and code not in _LOST:
            return Refusal(code, message)
    return None


def _reason(error: BaseException) -> str:
    match error:
        case ssl.SSLCertVerificationError() as cause:
            return f"its certificate is not trusted ({cause.verify_message.rstrip('.')})"
        case ssl.SSLError() as cause:
            return f"TLS failed ({(cause.reason or 'no reason given').lower().replace('_', ' ')})"
        case OSError(errno=int(number)) as cause:
            return os.strerror(number) if number > 0 else str(cause.strerror)
        case MySQLError(args=(2006 | 2013, *_)) | OSError(args=()):
            return "the server closed the connection"
        case MySQLError(args=(str(),)):
            return "what answers there is not a MySQL server"
        case cause:
            return str(cause.args[-1]).rstrip(".")
