"""Runs a query under a fault, and checks how it ends and what it leaves."""

import contextlib
import enum
import faulthandler
import functools
import math
import random
import re
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa

import plait
from hunt.faults import leftovers, queries
from hunt.faults.cluster import Cluster
from hunt.faults.kinds import Client, Failed, Fault, Scene
from hunt.faults.victims import Victim, victim_on
from plait.cancellation import in_thread
from plait.catalog.catalog import Catalog
from testbed.servers import Server

_HANG_SECONDS = 60
_Rows = list[tuple[Any, ...]]
_READERS: tuple[Callable[[plait.Cursor], _Rows], ...] = (
    plait.Cursor.fetchall,
    list,
    lambda cursor: [row for batch in cursor.fetch_record_batch() for row in _rows_of(batch)],
)
"""The ways to read a result. The last two get rows before the query ends, so a restart could give them rows twice."""


class Outcome(enum.Enum):
    RIGHT = "right"
    RETRIED = "retried"
    """The answer was right, after Plait had started the query again."""
    ERROR = "error"
    MISSED = "missed"
    """The query had ended before the fault came."""


class Campaign:
    """Injects one fault after another, on connections that it keeps open."""

    def __init__(self, victims: Sequence[Victim], folder: Path, clients: contextlib.ExitStack) -> None:
        self.victims, self._clients = victims, clients
        self.spilled, self._workers_folder = folder / "spilled", folder / "workers"
        self._urls = {each.name: each.url() for each in victims}
        self._connection = functools.cache(self._connect)
        self._cluster: Cluster | None = None
        self._sizes: dict[tuple[str, Victim], int] = {}

    def inject(self, fault: Fault, victim: Victim, seed: int) -> Outcome:
        """Runs a query under the fault, and returns how it ended. Raises `Failed` if it ended wrongly."""
        chance, con = random.Random(seed), self._connection(fault.client)
        query, other = chance.choice(fault.queries), chance.choice([it for it in self.victims if it is not victim])
        sql, strikes, has_ended = query.format(victim=victim.name, other=other.name), [], threading.Event()

        def during(action: Callable[[], object], within: float = 1) -> None:
            size = math.ceil(self._size(con, sql, query, victim) * within)
            # Early moments get extra weight: the bytes before the first row are few, but a fault there tests other
            # code.
            moment = chance.choice([chance.randrange(size), int(size ** chance.random()) - 1])
            strikes.append(_strike(victim, moment, action, has_ended))

        with fault.context(Scene(victim, other, con, self._started_cluster, chance, during)) as change:
            with _counted_attempts() as attempts:
                found = _asked(con, sql, chance.choice(_READERS))
            has_ended.set()
            is_hit = all(not each.cancel() and each.result(_HANG_SECONDS) for each in strikes)
        if isinstance(found, plait.Error):
            cause = fault.cause.format(victim=victim.name, folder=re.escape(str(self.spilled)))
            is_clear = is_hit and re.search(cause, str(found)) and not isinstance(found, plait.InternalError)
            if not is_clear or victim.server.password in str(found):
                raise Failed(f"An error that does not name the cause, or shows the password: {found!r} from {sql}")
        else:
            _check(found, query, sql, change or "")
        leftovers.await_none(lambda: self._leftovers([victim, other], fault.client))
        _check(_asked(con, sql), query, f"{sql}, afterwards")
        if isinstance(found, plait.Error):
            return Outcome.ERROR
        return Outcome.MISSED if not is_hit else Outcome.RETRIED if attempts.call_count > 1 else Outcome.RIGHT

    def _size(self, con: plait.Connection, sql: str, query: str, victim: Victim) -> int:
        """The number of bytes that the victim sends for the query, once Plait knows its tables."""
        for _ in range(0 if (query, victim) in self._sizes else 2):
            before = victim.relay.bytes_down
            _check(_asked(con, sql), query, f"{sql}, without a fault")
            self._sizes[query, victim] = victim.relay.bytes_down - before
        return self._sizes[query, victim]

    def _connect(self, client: Client) -> plait.Connection:
        if client == "clustered":
            settings: dict[str, Any] = {"cluster": self._started_cluster().address}
        else:
            settings = {"sources": self._urls} | ({"memory_limit": "100MB"} if client == "cramped" else {})
        return self._clients.enter_context(plait.connect(spill_directory=self.spilled, **settings))

    def _started_cluster(self) -> Cluster:
        if self._cluster is None:
            self._cluster = Cluster(self._urls, self._workers_folder)
            self._clients.callback(self._cluster.close)
        return self._cluster

    def _leftovers(self, victims: Sequence[Victim], client: Client) -> list[object]:
        on_workers = self._started_cluster().leftovers() if client == "clustered" else []
        return leftovers.of_queries(victims, self.spilled) + on_workers


@contextlib.contextmanager
def campaign(servers: Sequence[Server]) -> Iterator[Campaign]:
    """A campaign on two or more servers of different kinds. Raises `Failed` if a session outlives its connection."""
    with tempfile.TemporaryDirectory(prefix="plait-faults-") as folder, contextlib.ExitStack() as cleanup:
        victims = [cleanup.enter_context(victim_on(server)) for server in servers]
        with contextlib.ExitStack() as clients:
            yield Campaign(victims, Path(folder), clients)
        leftovers.await_none(lambda: [f"a session at {each.name}" for each in victims if each.relay.open_connections])


def _strike(victim: Victim, size: int, action: Callable[[], object], has_ended: threading.Event) -> Future[bool]:
    """Arranges for the action to happen once the victim has sent `size` bytes.

    The result tells whether that was before the query's end. It can be cancelled until the action begins.
    """
    strike: Future[bool] = Future()

    def come() -> None:
        if strike.set_running_or_notify_cancel():
            is_in_time = not has_ended.is_set()
            try:
                action()
                strike.set_result(is_in_time)
            except Exception as error:
                strike.set_exception(error)

    victim.relay.after(size, come)
    return strike


def _counted_attempts() -> contextlib.AbstractContextManager[mock.Mock]:
    return mock.patch.object(Catalog, "for_one_query", autospec=True, side_effect=Catalog.for_one_query)


def _asked(con: plait.Connection, sql: str, read: Callable[[plait.Cursor], _Rows] = _READERS[0]) -> _Rows | plait.Error:
    if not wait([answer := in_thread(lambda: read(con.execute(sql)))], _HANG_SECONDS).done:
        faulthandler.dump_traceback(sys.__stderr__ or 2)
        raise Failed(f"It hung: {sql}")
    try:
        return answer.result()
    except plait.Error as error:
        return error
    except Exception as error:
        raise Failed(f"An error that is not Plait's own: {error!r} from {sql}") from error


def _rows_of(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _check(found: _Rows | plait.Error, query: str, shown: str, change: str = "") -> None:
    if isinstance(found, plait.Error):
        raise Failed(f"{found!r} from {shown}")
    if Counter(found) != queries.answer(query, change):
        raise Failed(f"A wrong answer of {len(found)} rows, {str(found[:3])[:200]}, to {shown}")
