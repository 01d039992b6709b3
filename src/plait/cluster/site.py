"""What a worker has: its sources with their connections, its DuckDB instances, and what its tasks have opened."""

import contextlib
import logging
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb
from distributed.diskutils import WorkSpace

from plait import errors
from plait.cancellation import POLL_SECONDS, in_thread
from plait.catalog.annotations import read_annotation
from plait.catalog.connections import Connections
from plait.catalog.federation import SourceEntry
from plait.catalog.pool import Pool
from plait.catalog.settings import Settings
from plait.catalog.source import Source
from plait.cluster.redaction import without_address
from plait.execution.instances import Budget, Instances, duckdb_memory
from plait.sources.kinds import wrapper_for
from plait.sources.session import Workspace

_Error = TypeVar("_Error", bound=errors.Error)
_KEPT_VIEWS, _KEPT_INSTANCES, _CLOSING_SECONDS = 4096, 3, 2
log = logging.getLogger("distributed.worker")
PREFIX = "plait "
"""Begins the key of each of Plait's tasks."""
VERSIONS = f"Plait {version('plait')} with DuckDB {duckdb.__version__}"
"""Plans travel as pickles, and every worker must hash a key alike."""
OFFERS = "plait-offers"
"""Where the scheduler's metadata has the last offer of each worker's name. An offer outlasts its worker."""
STRANDED = "plait-stranded"
"""The topic of the events by which a worker says that it cannot get a task's result from another."""


@dataclass(frozen=True)
class Member:
    name: str
    address: str
    token: str
    """Tells this site from a later one at the same address, which would have other snapshots."""

    def lost(self) -> errors.WorkerLost:
        return errors.WorkerLost(f'Worker "{self.name}" was lost.')


@dataclass(frozen=True)
class Offer:
    """What a worker tells its clients. No source's address or password is in it."""

    member: Member
    memory_limit: int
    max_total_connections: int
    near: frozenset[str]
    sources: tuple[SourceEntry, ...]
    """All those of its file. A client must know of one whose own worker is away, or answers would silently lack it."""


@dataclass(frozen=True)
class View:
    """One client's view of a source. What the source has said of its tables is kept under the `epoch`."""

    source: str
    epoch: str
    timezone: str


@dataclass(frozen=True)
class Wishes:
    """The settings of a client that hold on the workers too. It can lower their limits, but not raise them."""

    timezone: str
    memory_limit: int | None
    spill_limit: int | None
    max_files_per_subquery: int | None


def least(*limits: int | None) -> int | None:
    return min((each for each in limits if each is not None), default=None)


class Site:
    def __init__(
        self,
        worker: Any,
        near: Sequence[SourceEntry],
        declared: Sequence[SourceEntry],
        settings: Settings,
        folder: Path,
    ) -> None:
        """`declared` are all the sources of its file. Its own folder is made in `folder`."""
        self.member = Member(str(worker.name) or worker.address, worker.address, uuid.uuid4().hex)
        self.declared, self.settings, self.near = declared, settings, {entry.name: entry for entry in near}
        # This also removes what workers that were killed have left there.
        self._directory = WorkSpace(str(folder)).new_work_dir(prefix="plait-")  # type: ignore[no-untyped-call]
        self.folder: str = self._directory.dir_path
        self.tasks: dict[str, tuple[Any, Callable[[errors.Error], None]] | None] = {}
        """The tasks that Dask runs here or whose results it holds, with what each has opened and how to close that."""
        self._connections, self._budget = Connections(settings.max_total_connections), Budget(settings)
        self._lock = threading.Lock()
        self._pools: dict[tuple[str, str], Pool] = {}
        self._views: OrderedDict[View, Source] = OrderedDict()
        self._instances: dict[Settings, Instances] = {}
        for entry in near:
            try:
                wrapper_for(entry.config())
            except errors.Error as error:
                log.warning("%s", error)

    def offer(self, _: str = "") -> Offer:
        limits = self.settings.memory_limit, self.settings.max_total_connections
        return Offer(self.member, *limits, frozenset(self.near), tuple(map(_public, self.declared)))

    def keep(self, key: str, opened: object, close: Callable[[errors.Error], None]) -> None:
        """Keeps what a task has opened, until Dask releases the task."""
        with self._lock:
            if key in self.tasks:
                self.tasks[key] = opened, close
                return
        close(self.member.lost())

    def kept(self, key: str) -> Any:
        return (found := self.tasks.get(key)) and found[0]

    def release(self, key: str) -> None:
        with self._lock:
            if found := self.tasks.pop(key, None):
                in_thread(lambda: found[1](self.member.lost()))

    def source(self, view: View) -> Source:
        entry = self.near[view.source]
        with self._lock:
            if view not in self._views:
                self._views[view] = Source(entry, self._pool(entry, view.timezone))
                self._views[view].forget()
            self._views.move_to_end(view)
            if len(self._views) > _KEPT_VIEWS:
                self._views.popitem(last=False)
            return self._views[view]

    def instances(self, wishes: Wishes) -> Instances:
        """All queries share one memory budget, whatever their settings."""
        settings = replace(
            self.settings,
            timezone=wishes.timezone,
            memory_limit=min(self.settings.memory_limit, wishes.memory_limit or self.settings.memory_limit),
            spill_limit=least(self.settings.spill_limit, wishes.spill_limit),
            max_files_per_subquery=least(self.settings.max_files_per_subquery, wishes.max_files_per_subquery),
        )
        with self._lock:
            found = self._instances[settings] = self._instances.pop(
                settings, Instances(settings, self.folder, self._budget)
            )
            if len(self._instances) > _KEPT_INSTANCES:
                self._instances.pop(next(iter(self._instances))).close()
        return found

    def for_client(self, error: _Error) -> _Error:
        """Only its kind and words travel, as what caused it may hold anything. A source's address stays in the log."""
        message, entry = str(error), self.near.get(error.source or "")
        if entry is not None and isinstance(error, errors.OperationalError):
            with contextlib.suppress(errors.Error):
                message = without_address(message, entry.config().address())
        if message != str(error):
            log.warning("%s", error)
        if isinstance(error, errors.Widened):
            return cast(_Error, errors.Widened(message, error.source, error.tables))
        kind = next(each for each in type(error).__mro__ if each.__module__ == errors.__name__)
        return cast(_Error, kind(message, error.source))

    def close(self) -> None:
        """Gives the tasks a moment to stop their statements, as the process may be about to end."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        for key in list(self.tasks):
            self.release(key)
        while self._connections.in_use and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        for pool in self._pools.values():
            pool.close()
        for instances in self._instances.values():
            instances.close()
        self._directory.release()

    def _pool(self, entry: SourceEntry, timezone: str) -> Pool:
        """Files are read in a time zone. The pools of one source share its `max_connections`."""
        if (entry.name, timezone) not in self._pools:
            memory, disk = duckdb_memory(self.settings) // 2, self.settings.spill_limit
            pool = Pool(entry, Workspace(memory, self.folder, disk, timezone), self._connections)
            pool.slots = next((it.slots for (name, _), it in self._pools.items() if name == entry.name), pool.slots)
            self._pools[entry.name, timezone] = pool
        return self._pools[entry.name, timezone]


def _public(entry: SourceEntry) -> SourceEntry:
    annotation = read_annotation(entry.annotation_file) if entry.annotation_file else entry.annotation
    written = replace(entry.written, url="on a worker", password=None, folder=Path())
    return replace(entry, written=written, annotation=annotation, annotation_file=None)
