"""One client. The driver's calls cannot be interrupted, so each runs in a thread, and the wait for it can be."""

import concurrent.futures
import contextlib
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar
from urllib.parse import quote

import pymongo
from pymongo import common, monitoring
from pymongo.client_session import ClientSession
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, PyMongoError

from plait import errors
from plait.cancellation import POLL_SECONDS, in_thread
from plait.sources.config import SourceConfig
from plait.sources.session import CANCEL_SECONDS, GRACE_SECONDS

_TIMED_OUT, _SNAPSHOT_TOO_OLD = 50, 239
_SERVER_LEAVES = frozenset({91, 189, 10107, 11600, 11602, 13435, 13436})
"""The codes with which a server says that it shuts down, or is no longer the primary."""
_FILE_OPTIONS = ("tlscafile", "tlscertificatekeyfile", "tlscrlfile")

_Result = TypeVar("_Result")
Explain = Callable[[str], errors.Error | None]


class _Heartbeats(monitoring.ServerHeartbeatListener):
    """The driver goes on trying servers that refuse it. This tells at once that all of them do."""

    def __init__(self) -> None:
        self.failures: dict[object, tuple[float, Exception]] = {}

    def started(self, event: monitoring.ServerHeartbeatStartedEvent) -> None:
        pass

    def succeeded(self, event: monitoring.ServerHeartbeatSucceededEvent) -> None:
        self.failures.pop(event.connection_id, None)

    def failed(self, event: monitoring.ServerHeartbeatFailedEvent) -> None:
        self.failures[event.connection_id] = time.monotonic(), event.reply


class Link:
    def __init__(self, config: SourceConfig) -> None:
        self._config, self._heartbeats = config, _Heartbeats()
        self._running: dict[Future[Any], Any] = {}
        """The calls that are under way, each with the name of its logical session."""
        self._latest: Any = None
        """The name of the last call's logical session, which may still have a cursor open."""
        self._is_connected = self._is_cancelled = self._is_broken = False
        self.client = _client(config, self._heartbeats)
        try:
            self.hello = self.wait(in_thread(lambda: self.client.admin.command("hello")), brief=True)
        except BaseException:
            self.close()
            raise
        self._is_connected = True

    def ask(self, work: Callable[[ClientSession], _Result], *, brief: bool = False) -> _Result:
        """Outside any snapshot. A `brief` answer is due within the connect timeout."""
        session = self.client.start_session(causal_consistency=False)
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
                raise self._lost(f"it timed out after {patience:g} seconds without an answer")
        self._check_cancelled()
        try:
            return future.result()
        except PyMongoError as error:
            raise self._translated(error, explain) from None

    def cancel(self) -> None:
        self._is_cancelled = True
        self.stop_statements()

    def stop_statements(self) -> None:
        """A statement that has not reached the server yet outlives the first attempt."""
        give_up = time.monotonic() + CANCEL_SECONDS
        while (running := self._unfinished()) and not self._is_broken and time.monotonic() < give_up:
            self._kill(list(running.values()))
            concurrent.futures.wait(running, POLL_SECONDS)

    def is_usable(self) -> bool:
        return not (self._is_cancelled or self._is_broken or self._unfinished())

    def close(self) -> None:
        is_cut_short = self._latest is not None and not self.is_usable()
        self.cancel()
        if is_cut_short:
            # A cursor outlives its connection by ten minutes. The server may be gone, so nothing waits for this.
            in_thread(lambda: self._kill([self._latest])).add_done_callback(lambda _: self._close_client())
        else:
            self._close_client()

    def _kill(self, sessions: list[Any]) -> None:
        with contextlib.suppress(PyMongoError), pymongo.timeout(CANCEL_SECONDS):
            self.client.admin.command("killSessions", sessions, read_preference=self.client.read_preference)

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

    def _check_cancelled(self) -> None:
        if self._is_cancelled:
            raise self._config.cancelled()

    def _lost(self, why: str) -> errors.Error:
        self._is_broken, config = True, self._config
        return config.lost(why) if self._is_connected else config.unconnected(config.address().place, why)

    def _translated(self, error: PyMongoError, explain: Explain | None) -> errors.Error:
        code, name = error.code if isinstance(error, OperationFailure) else None, self._config.name
        if isinstance(error, ConnectionFailure) or code in _SERVER_LEAVES or not self._is_connected:
            return self._lost(_reason(error))
        if explain and (explained := explain(_message(error))):
            return explained
        if code == _TIMED_OUT:
            message = f'Source "{name}" timed out: {_reason(error)}.'
        elif code == _SNAPSHOT_TOO_OLD:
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
    """Without the driver's account of its settings, or the server's copy of the command."""
    text = _message(error).rpartition(":: caused by :: ")[2]
    for rest in (" (configured timeouts", ", Timeout: ", " to execute command {"):
        text = text.partition(rest)[0]
    return text.rstrip(".")


def _client(config: SourceConfig, heartbeats: _Heartbeats) -> pymongo.MongoClient[Any]:
    address, milliseconds = config.address(), math.ceil(config.connect_timeout * 1000)
    options: dict[str, Any] = {
        "appname": "plait",
        "connecttimeoutms": milliseconds,
        "serverselectiontimeoutms": milliseconds,
        # Streaming would hold one more connection to each server.
        "servermonitoringmode": "poll",
        # The driver's second try would leave the cursor of its first one open. Plait starts the query again itself.
        "retryreads": False,
    }
    for name, value in address.options.items():
        if name.lower() not in common.URI_OPTIONS_VALIDATOR_MAP:
            raise config.unknown_option(name, common.URI_OPTIONS_VALIDATOR_MAP)
        options[name.lower()] = str(config.folder / value) if name.lower() in _FILE_OPTIONS else value
    if address.user:
        options |= {"username": address.user, "password": address.password or None}
    scheme = "mongodb+srv" if config.url.lower().startswith("mongodb+srv:") else "mongodb"
    hosts = ",".join(
        (f"[{host}]" if ":" in host else quote(host, safe="")) + (port and f":{port}") for host, port in address.hosts
    )
    try:
        return pymongo.MongoClient(
            f"{scheme}://{hosts}/{quote(address.database, safe='')}", event_listeners=[heartbeats], **options
        )
    except (ConfigurationError, ValueError, TypeError, OSError) as error:
        raise config.wrong_url(f"is wrong: {error}") from None
