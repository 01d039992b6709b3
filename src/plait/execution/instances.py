"""An engine's DuckDB instances, and the one memory budget that its running queries share.

DuckDB limits the memory of an instance, and does not count Arrow tables. So fetched rows may take a third of
`memory_limit`, and each query that needs an instance leases one, with a grant from the rest of the budget.
"""

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from plait import embedded, errors
from plait.cancellation import Cancellation
from plait.catalog.settings import Settings

_LEAST_MEMORY = 128 << 20
"""DuckDB fails on less, however small the data."""
_MEMORY_PER_THREAD = 125 << 20
_MOST_IDLE = 8
_STALLED_SECONDS = 1
"""If no holder of a grant has worked for so long, they may all be waiting for a query that waits for memory."""


def duckdb_memory(settings: Settings) -> int:
    """The grant of a query that runs alone."""
    return max(settings.memory_limit * 2 // 3, _LEAST_MEMORY)


def over_spill_limit() -> errors.Error:
    return errors.OperationalError("The query needs more disk than its spill_limit. Raise that, or memory_limit.")


@dataclass(eq=False)
class Lease:
    memory: int
    is_working: Callable[[], bool]


@dataclass
class Instance:
    connection: embedded.Instance
    spill_folder: str
    memory: int = 0


@dataclass
class Budget:
    settings: Settings
    held: int = 0
    worked_at: float = 0
    """When the holder of a grant last worked in DuckDB."""
    changed: threading.Condition = field(default_factory=threading.Condition)
    leases: list[Lease] = field(default_factory=list)
    queue: deque[Lease] = field(default_factory=deque)


class Instances:
    def __init__(self, settings: Settings, folder: str, budget: Budget | None = None) -> None:
        """On a worker of a cluster, the instances for clients with different settings share one `budget`."""
        self.settings, self.folder, self.budget = settings, folder, budget or Budget(settings)
        self._changed, self._leases, self._queue = self.budget.changed, self.budget.leases, self.budget.queue
        self._held = 0
        self.running = 0
        self._idle: list[Instance] = []
        self._closed = False

    @property
    def room(self) -> int:
        """The bytes of fetched rows that queries may still hold."""
        shared = self.budget.settings.memory_limit // 3 - self.budget.held
        return min(self.settings.memory_limit // 3 - self._held, shared, self._free())

    def count(self, *, held: int = 0, running: int = 0) -> None:
        """Add to the bytes of fetched rows in memory, or to the number of running queries."""
        with self._changed:
            self._held, self.running = self._held + held, self.running + running
            self.budget.held += held

    def lease(self, lease: Lease, cancellation: Cancellation) -> Instance:
        """Waits until at least `lease.memory` is free, and raises that to the grant. `release` must follow."""
        with self._changed:
            self._queue.append(lease)
            try:
                cancellation.wait_for(self._changed, lambda: self._queue[0] is lease and self._grant(lease))
            finally:
                self._queue.remove(lease)
                self._changed.notify_all()
            self._leases.append(lease)
            self.budget.worked_at = time.monotonic()
            self._idle.sort(key=lambda each: each.memory == lease.memory)
            instance = self._idle.pop() if self._idle else None
        instance = instance or self._open()
        if instance.memory != lease.memory:
            threads = max(min(_cores(), lease.memory // _MEMORY_PER_THREAD), 1)
            instance.connection.execute(f"SET memory_limit = '{lease.memory}B'; SET threads = {threads}")
            instance.memory = lease.memory
        return instance

    def release(self, lease: Lease, instance: Instance | None, *, is_clean: bool) -> None:
        # An instance that has spilled keeps a file in its folder until it is closed.
        if instance and (not is_clean or os.path.exists(instance.spill_folder)):
            instance.connection.close()
            instance = None
        with self._changed:
            self._leases[:] = [each for each in self._leases if each is not lease]
            self._changed.notify_all()
            if instance and not self._closed and len(self._idle) < _MOST_IDLE:
                self._idle.append(instance)
            elif instance:
                instance.connection.close()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            while self._idle:
                self._idle.pop().connection.close()

    def _free(self) -> int:
        total = duckdb_memory(self.budget.settings) + self.budget.settings.memory_limit // 3
        return total - self.budget.held - sum(each.memory for each in self._leases)

    def _grant(self, lease: Lease) -> bool:
        """A query that is alone gets all of DuckDB's share. Any other gets a third of what is free."""
        whole, least = duckdb_memory(self.settings), max(lease.memory, _LEAST_MEMORY)
        free = self._free()
        if any(each.is_working() for each in self._leases):
            self.budget.worked_at = time.monotonic()
        if self._leases and free < least and time.monotonic() - self.budget.worked_at < _STALLED_SECONDS:
            return False
        lease.memory = min(max(free // 3, least), whole) if self._leases else whole
        return True

    def _open(self) -> Instance:
        settings, folder = self.settings, os.path.join(self.folder, uuid.uuid4().hex)
        limit = {} if settings.spill_limit is None else {"max_temp_directory_size": f"{settings.spill_limit}B"}
        connection = embedded.open_instance(
            timezone=settings.timezone, arrow_lossless_conversion=True, threads=1, temp_directory=folder, **limit
        )
        return Instance(connection, folder)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
