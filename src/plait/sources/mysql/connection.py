"""One asyncmy connection behind blocking calls that can time out and be cancelled.

Its event loop turns only during a call, so a reader that pauses holds the server back instead of filling memory.
"""

import asyncio
import contextlib
import os
import secrets
import ssl
import threading
import time
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from asyncmy.constants import COMMAND
from asyncmy.errors import MySQLError

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.mysql.login import read_login
from plait.sources.session import BATCH_BYTES, CANCEL_SECONDS, GRACE_SECONDS

_BATCH_VALUES = 200_000
"""Each value is a Python object for a moment, and many times its size on the wire."""
_UNKNOWN_DATABASE = 1049
_KILL_ATTEMPTS = 16
"""Behind a balancer, each new connection may reach another server."""
_LOST = frozenset({1053, 1927, 4031, *range(2000, 3000)})
"""A shutdown, a session that was ended, and the client's own errors."""

Rows = Sequence[tuple[bytes | None, ...]]
_Result = TypeVar("_Result")


class Refusal(Exception):
    """The server answered a statement with an error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message.rstrip("."))
        self.code = code


class MySQLConnection:
    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._login = read_login(config)
        self._loop = asyncio.new_event_loop()
        self._turning = threading.RLock()
        self._driver: Any = None
        self._cancelled = False
        self._running = False
        self._unanswered = False
        self._lock_name: str | None = None
        """The random name of a lock that this session holds, which tells it from every other on any server."""
        try:
            self._driver = _complete(self._loop, self._open())
        except BaseException:
            self.close()
            raise
        self.version: str = self._driver.get_server_info()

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
        return self._call(self._answers(statements, self._config.connect_timeout + GRACE_SECONDS), None)

    def stream(self, statements: Sequence[str], check: Callable[[list[Rows]], None]) -> Generator[Rows, None, None]:
        """The rows of the last statement, in batches. `check` first sees the rows of those others that return any."""
        limit = self._config.statement_timeout
        step, waited = self._first_batch(statements, check), 0.0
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
        """Send a statement whose answer is of no interest, without waiting for it."""
        self._abandon()
        with contextlib.suppress(errors.Error, Refusal):
            self._call(self._post(statement), self._config.connect_timeout)

    def is_usable(self) -> bool:
        with self._turning:
            if self._cancelled or self._loop.is_closed():
                return False
            _complete(self._loop, _take_in())
            return not self._running and not self._driver._stream_broken

    def cancel(self) -> None:
        self._cancelled = True
        self.close()

    def close(self) -> None:
        running, self._running = self._running, False
        if running:
            self._cancelled = True
            self._kill()
        with contextlib.suppress(RuntimeError):  # the loop is closed already
            self._loop.call_soon_threadsafe(self._stop_waiting)
        with self._turning:
            if not self._loop.is_closed():
                _complete(self._loop, self._hang_up(politely=not running))
                self._loop.close()

    def _call(self, step: Coroutine[Any, Any, _Result], patience: float | None) -> _Result:
        name = self._config.name
        with self._turning:
            if self._cancelled or self._loop.is_closed():
                step.close()
                raise self._ended()
            try:
                result = _complete(self._loop, _within(patience, step))
            except TimeoutError:
                self.close()
                message = f'Source "{name}" timed out: the server has stopped answering.'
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

        async def kill() -> None:
            other = await self._login.connect()
            try:
                await other.query(f"KILL QUERY IS_USED_LOCK('{self._lock_name}')")
            finally:
                await other.quit()

        async def kill_on_own_server() -> None:
            for _ in range(_KILL_ATTEMPTS):
                with contextlib.suppress(MySQLError, OSError):
                    await kill()
                    return

        if self._lock_name is not None:
            with contextlib.closing(asyncio.new_event_loop()) as loop, contextlib.suppress(TimeoutError):
                _complete(loop, _within(CANCEL_SECONDS, kill_on_own_server()))

    def _stop_waiting(self) -> None:
        if self._cancelled and self._driver is not None:
            self._driver.close()

    def _ended(self) -> errors.Error:
        return self._config.cancelled() if self._cancelled else self._config.lost()

    # On the loop

    async def _open(self) -> Any:
        limit, hint = self._config.connect_timeout, ""
        try:
            return await _within(limit, self._login.connect())
        except TimeoutError:
            reason = f"it timed out after {limit:g} seconds without an answer"
        except (MySQLError, OSError, ValueError) as error:
            reason, hint = _reason(error), self._login.advice(error)
            if error.args[:1] == (_UNKNOWN_DATABASE,):
                with contextlib.suppress(MySQLError, OSError):
                    hint = errors.suggestion(self._login.database, await _within(limit, self._databases()))
        raise self._config.unconnected(self._login.place, reason, hint)

    async def _databases(self) -> list[str]:
        other = await replace(self._login, database="").connect()
        try:
            await other.query("SHOW DATABASES")
            return [name.decode() for (name,) in other._result.rows]
        finally:
            await other.abort()

    async def _send(self, statements: Sequence[str]) -> None:
        if self._unanswered:
            self._unanswered = False
            await self._driver.next_result()
        await self._driver._execute_command(COMMAND.COM_QUERY, "; ".join(statements).encode())

    async def _post(self, statement: str) -> None:
        await self._send([statement])
        self._unanswered = True

    async def _answers(self, statements: Sequence[str], patience: float) -> list[Rows]:
        self._running = True
        await _within(patience, self._send(statements))
        answers = await self._results(len(statements), patience)
        self._running = False
        return answers

    async def _results(self, count: int, patience: float | None) -> list[Rows]:
        answers = []
        for _ in range(count):
            await _within(patience, self._driver.next_result())
            if self._driver._result.field_count:
                answers.append(self._driver._result.rows)
        return answers

    async def _first_batch(self, statements: Sequence[str], check: Callable[[list[Rows]], None]) -> Rows:
        self._running = True
        await self._send(statements)
        check(await self._results(len(statements) - 1, None))
        await self._driver.next_result(unbuffered=True)
        return await self._batch()

    async def _batch(self) -> Rows:
        """Rows are taken one receive buffer at a time: `fetchmany` counts them, and cannot tell how wide they are."""
        result, size = self._driver._result, 0
        rows: list[tuple[bytes | None, ...]] = []
        while size < BATCH_BYTES and len(rows) * result.field_count < _BATCH_VALUES:
            if (row := await result._read_rowdata_packet_unbuffered()) is None:
                self._running = False
                break
            rows.append(row)
            rows += result._take_pending_rows()
            size += max(self._driver._proto.pos, sum(map(len, filter(None, row))))
        return rows

    async def _drain(self) -> None:
        while self._running:
            await self._batch()

    async def _hang_up(self, *, politely: bool) -> None:
        if interrupted := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in interrupted:
                task.cancel()
            await asyncio.gather(*interrupted, return_exceptions=True)
        if self._driver is not None:
            await (self._driver.quit() if politely else self._driver.abort())


def _complete(loop: asyncio.AbstractEventLoop, step: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # One thread cannot turn two loops, and a notebook's thread turns one already.
        with ThreadPoolExecutor(1, "plait-mysql") as other_thread:
            return other_thread.submit(loop.run_until_complete, step).result()
    return loop.run_until_complete(step)


async def _within(seconds: float | None, step: Coroutine[Any, Any, _Result]) -> _Result:
    async with asyncio.timeout(seconds or None):
        return await step


async def _take_in() -> None:
    """Let the loop see what has arrived: a last answer, a server's farewell and the end of the stream."""
    for _ in range(3):
        await asyncio.sleep(0)


def _refusal(error: Exception) -> Refusal | None:
    match error.args:
        case (int(code), str(message)) if isinstance(error, MySQLError) and code and code not in _LOST:
            return Refusal(code, message)
    return None


def _reason(error: BaseException) -> str:
    match error.__cause__ or error:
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
