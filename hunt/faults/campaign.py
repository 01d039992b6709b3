"""Runs a query under a fault, and checks how it ends and what it leaves."""

import contextlib
import enum
import functools
import random
import re
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from unittest import mock

import plait
from hunt.faults import queries
from hunt.faults.cluster import Cluster
from hunt.faults.kinds import Client, Failed, Fault, Scene
from hunt.faults.victims import Victim, victim_on
from plait.cancellation import in_thread
from plait.catalog.catalog import Catalog
from testbed.servers import Server

_HANG_SECONDS, _TIDYING_SECONDS = 60, 20


class Outcome(enum.Enum):
    MISSED = "missed"
    """The query had ended before the fault came."""
    RIGHT = "right"
    RETRIED = "retried"
    """Right, after Plait had started the query again."""
    ERROR = "error"


class Campaign:
    """Its connections last from fault to fault."""

    def __init__(self, victims: Sequence[Victim], folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.victims, self._cleanup = victims, cleanup
        self._spilled, self._workers_folder = folder / "spilled", folder / "workers"
        self._urls = {each.name: each.url for each in victims}
        self._connection = functools.cache(self._connect)
        self._cluster: Cluster | None = None
        self._sizes: dict[tuple[str, Victim], int] = {}

    def inject(self, fault: Fault, victim: Victim, seed: int) -> Outcome:
        """Or raises `Failed`."""
        chance, con = random.Random(seed), self._connection(fault.client)
        query, other = chance.choice(fault.queries), chance.choice([it for it in self.victims if it is not victim])
        sql, strikes, has_ended = query.format(victim=victim.name, other=other.name), [], threading.Event()

        def during(action: Callable[[], object]) -> None:
            size = self._size(con, sql, query, victim)
            # A statement's first bytes are few, and as telling as its rows.
            moment = chance.choice([chance.randrange(size), int(size ** chance.random()) - 1])
            strikes.append(_strike(victim, moment, action, has_ended))

        with fault.context(Scene(victim, other, con, self._started_cluster, chance, during)) as change:
            with _counted_attempts() as attempts:
                found = _asked(con, sql)
            has_ended.set()
            is_hit = all(not each.cancel() and each.result(_HANG_SECONDS) for each in strikes)
        if isinstance(found, plait.Error):
            cause = fault.cause.format(victim=victim.name, folder=re.escape(str(self._spilled)))
            if not (is_hit and re.search(cause, str(found))) or victim.server.password in str(found):
                raise Failed(f"An error that does not name the cause, or shows the password: {found!r} from {sql}")
        else:
            _check(found, query, sql, change or "")
        self._await_tidiness([victim, other], fault.client)
        _check(_asked(con, sql), query, f"{sql}, afterwards")
        if isinstance(found, plait.Error):
            return Outcome.ERROR
        return Outcome.MISSED if not is_hit else Outcome.RETRIED if attempts.call_count > 1 else Outcome.RIGHT

    def _size(self, con: plait.Connection, sql: str, query: str, victim: Victim) -> int:
        """The bytes that the victim sends for it, once its tables are known."""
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
        return self._cleanup.enter_context(plait.connect(spill_directory=self._spilled, **settings))

    def _started_cluster(self) -> Cluster:
        if self._cluster is None:
            self._cluster = Cluster(self._urls, self._workers_folder)
            self._cleanup.callback(self._cluster.close)
        return self._cluster

    def _await_tidiness(self, victims: Sequence[Victim], client: Client) -> None:
        deadline = time.monotonic() + _TIDYING_SECONDS
        while left := [
            *(thread for thread in threading.enumerate() if thread.name == "plait"),
            *(path for path in self._spilled.rglob("*") if path.is_file()),
            *(statement for victim in victims for statement in victim.busy()),
            *(self._started_cluster().leftovers() if client == "clustered" else ()),
        ]:
            if time.monotonic() > deadline:
                raise Failed(f"Left behind: {left}")
            # InnoDB renews its list of transactions only after a tenth of a second without a reader.
            time.sleep(0.15)


@contextlib.contextmanager
def campaign(servers: Sequence[Server]) -> Iterator[Campaign]:
    """On two servers or more, of different kinds."""
    with tempfile.TemporaryDirectory(prefix="plait-faults-") as folder, contextlib.ExitStack() as cleanup:
        yield Campaign([cleanup.enter_context(victim_on(server)) for server in servers], Path(folder), cleanup)


def _strike(victim: Victim, size: int, action: Callable[[], object], has_ended: threading.Event) -> Future[bool]:
    """Tells whether it came in time. It can be cancelled until it comes."""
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


def _asked(con: plait.Connection, sql: str) -> list[tuple[Any, ...]] | plait.Error:
    try:
        return in_thread(lambda: con.execute(sql).fetchall()).result(_HANG_SECONDS)
    except plait.Error as error:
        return error
    except TimeoutError:
        raise Failed(f"It hung: {sql}") from None


def _check(found: list[tuple[Any, ...]] | plait.Error, query: str, shown: str, change: str = "") -> None:
    if isinstance(found, plait.Error):
        raise Failed(f"{found!r} from {shown}")
    if Counter(found) != queries.answer(query, change):
        raise Failed(f"A wrong answer of {len(found)} rows, {str(found[:3])[:200]}, to {shown}")
