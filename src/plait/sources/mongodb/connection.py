"""One client. The driver's calls cannot be interrupted, so each runs in a thread, and the wait for it can be."""

import concurrent.futures
import contextlib
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import pymongo
from pymongo import ReadPreference, monitoring
from pymongo.client_session import ClientSession
from pymongo.errors import ConnectionFailure, DocumentTooLarge, OperationFailure, PyMongoError

from plait import errors
from plait.cancellation import POLL_SECONDS, in_thread
from plait.sources.config import SourceConfig
from plait.sources.mongodb import clients
from plait.sources.session import CANCEL_SECONDS, GRACE_SECONDS

_TIMED_OUT, _NOT_THE_VIEWS_COLLATION, _SNAPSHOT_UNAVAILABLE = 50, 167, 246
_SNAPSHOT_ENDED = frozenset({239, 251, 290})
"""The codes with which a server says that a snapshot is too old, or that a transaction has expired."""
_TOO_LARGE = frozenset({15, 146, 292, 10334, 16389, 17419, 51156, 7749501})
"""The codes for the limits on nesting, a stage's memory, a document's size, a regex's steps and a pipeline's stages."""
_SERVER_LEAVES = frozenset({91, 189, 10107, 11600, 11602, 13435, 13436})
"""The codes with which a server says that it shuts down, or is no longer the primary."""

_Result = TypeVar("_Result")
Explain = Callable[[str], errors.Error | None]


class TimedOut(errors.OperationalError):
    """The server stopped a pipeline at its time limit."""


class _Heartbeats(monitoring.ServerHeartbeatListener):
    """Records the failed heartbeats, so that a call can fail at once if every server refuses. The driver would wait."""

    def __init__(self) -> None:
        self.failures: dict[object, tuple[float, Exception]] = {}

    def started(self, event: monitoring.ServerHeartbeatStartedEvent) -> None:
        pass

    def succeeded(self, event: monitoring.ServerHeartbeatSucceededEvent) -> None:
        self.failures.pop(event.connection_id, None)

    def failed(self, event: monitoring.ServerHeartbeatFailedEvent) -> None:
        self.failures[event.connection_id] = time.monotonic(), event.reply


class MongoConnection:
    def __init__(self, config: SourceConfig) -> None:
        self._config, self._heartbeats = config, _Heartbeats()
        self._running: dict[Future[Any], Any] = {}
        """The calls that are under way, each with the name of its logical session."""
        self._latest: Any = None
        """The name of the last call's logical session, which may still have a cursor open."""
        self.transaction: Any = None
        """The name of the logical session that has a transaction open, which `close` must end."""
        self._is_connected = self._is_cancelled = self._is_broken = False
        self.client = clients.client(config, self._heartbeats)
        try:
            self.hello = self.wait(in_thread(self.greet), brief=True)
        except BaseException:
            self.close()
            raise
        self._is_connected, self.is_sharded = True, self.hello.get("msg") == "isdbgrid"

    def greet(self) -> dict[str, Any]:
        """The state of the member that this client reads from. It blocks, so it belongs inside `start` or `ask`."""
        return self.client.admin.command("hello", read_preference=self.client.read_preference)

    def new_session(self) -> ClientSession:
        return self.client.start_session(causal_consistency=False)

    def ask(self, work: Callable[[ClientSession], _Result], *, brief: bool = False) -> _Result:
        """Run `work` outside any snapshot. A `brief` answer is due within the connect timeout."""
        session = self.new_session()
        found = self.wait(self.start(lambda: work(session), session), brief=brief)
        session.end_session()
        return found

    def start(self, work: Callable[[], _Result], session: ClientSession) -> Future[_Result]:
        self._check_cancelled()
        name = self._latest = session.session_id
        future = in_thread(work)
        self._running[future] = name
        future.add_done_callback(self._running.pop)
        return future

    def wait(self, future: Future[_Result], *, brief: bool = False, explain: Explain | None = None) -> _Result:
        began, limit = time.monotonic(), self._config.statement_timeout
        patience = self._config.connect_timeout if brief else (limit or math.inf) + GRACE_SECONDS
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            self._check_cancelled()
            if (refusal := self._refusal(began)) is not None:
                raise self._lost(refusal)
            if time.monotonic() - began > patience:
                raise self._lost(self._no_member() or f"it timed out after {patience:g} seconds without an answer")
        self._check_cancelled()
        try:
            return future.result()
        except PyMongoError as error:
            raise self._translated(error, explain) from None
        except DocumentTooLarge as error:
            raise self._too_large(error) from None

    def cancel(self) -> None:
        self._is_cancelled = True
        self.stop_statements()

    def stop_statements(self) -> None:
        """Kill the running calls, repeatedly, because one that has not reached the server yet survives a kill."""
        give_up = time.monotonic() + CANCEL_SECONDS
        while (running := self._unfinished()) and not self._is_broken and time.monotonic() < give_up:
            self._kill(list(running.values()))
            concurrent.futures.wait(running, POLL_SECONDS)

    def is_usable(self) -> bool:
        return not (self._is_cancelled or self._is_broken or self._unfinished())

    def close(self) -> None:
        open_ = [name for name in (None if self.is_usable() else self._latest, self.transaction) if name is not None]
        self.cancel()
        if open_:
            # A cursor outlives its connection by ten minutes. The server may be gone, so nothing waits for this.
            in_thread(lambda: self._kill(open_)).add_done_callback(lambda _: self._close_client())
        else:
            self._close_client()

    def _kill(self, sessions: list[Any]) -> None:
        """Every member suits `NEAREST`, so this reaches the one that the client keeps to, whatever its role is now."""
        with contextlib.suppress(PyMongoError), pymongo.timeout(CANCEL_SECONDS):
            self.client.admin.command("killSessions", sessions, read_preference=ReadPreference.NEAREST)

    def _close_client(self) -> None:
        # The driver takes leave of the server, and would wait for one that is gone.
        with pymongo.timeout(POLL_SECONDS if self._is_broken else CANCEL_SECONDS):
            self.client.close()

    def _unfinished(self) -> dict[Future[Any], Any]:
        return {future: name for future, name in dict(self._running).items() if not future.done()}

    def _refusal(self, since: float) -> str | None:
        servers = self.client.topology_description.server_descriptions()
        failures = [self._heartbeats.failures.get(address, (-math.inf, None)) for address in servers]
        is_new = failures and (not self._is_connected or max(moment for moment, _ in failures) >= since)
        return _reason(failures[0][1]) if is_new and all(error for _, error in failures) else None

    def _no_member(self) -> str | None:
        """The reason for a wait in vain, if members answer but the read preference allows none of them."""
        topology, preference = self.client.topology_description, self.client.read_preference
        if not topology.readable_servers or topology.has_readable_server(preference):
            return None
        return f"no member of its replica set that is up suits readPreference={preference.mongos_mode}"

    def _check_cancelled(self) -> None:
        if self._is_cancelled:
            raise self._config.cancelled()

    def _lost(self, why: str) -> errors.Error:
        self._is_broken, config = True, self._config
        if self._is_connected:
            return config.lost(why)
        return config.unconnected(config.address().place, why, clients.tls_advice(config, why))

    def _too_large(self, error: Exception) -> errors.Error:
        message = f'Source "{self._config.name}" refused a pipeline for its limits: {_reason(error)}.'
        return self._config.error(errors.TooLarge, message)

    def _translated(self, error: PyMongoError, explain: Explain | None) -> errors.Error:
        code, name = error.code if isinstance(error, OperationFailure) else None, self._config.name
        if isinstance(error, ConnectionFailure) or code in _SERVER_LEAVES or not self._is_connected:
            return self._lost((code is None and self._no_member()) or _reason(error))
        if explain and (explained := explain(_message(error))):
            return explained
        if code in _TOO_LARGE or "Pipeline length must be" in _message(error):
            return self._too_large(error)
        if code == _NOT_THE_VIEWS_COLLATION:
            return self._config.changed("a view has another collation")
        if code == _SNAPSHOT_UNAVAILABLE:
            return self._config.changed("a collection or an index was made or dropped during the query")
        if code == _TIMED_OUT:
            return self._config.error(TimedOut, f'Source "{name}" timed out: {_reason(error)}.')
        if code in _SNAPSHOT_ENDED:
            message = (
                f'Source "{name}" no longer keeps the snapshot that this query began on. '
                "To read without one, add readConcernLevel=local to its URL."
            )
        else:
            message = f'Source "{name}" failed: {_reason(error)}.'
        return self._config.error(errors.OperationalError, message)


def _message(error: Exception | None) -> str:
    details = error.details if isinstance(error, OperationFailure) else None
    return str(details["errmsg"] if details and "errmsg" in details else error)


def _reason(error: Exception | None) -> str:
    """The error's message, without the driver's list of its settings or the server's copy of the command."""
    text = _message(error).rpartition(":: caused by :: ")[2]
    for rest in (" (configured timeouts", ", Timeout: ", " to execute command {"):
        text = text.partition(rest)[0]
    return text.rstrip(".")
