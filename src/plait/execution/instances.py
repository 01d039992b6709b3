"""The DuckDB instances of a connection. A memory limit belongs to an instance, so each running query has its own."""

import os
import threading
import uuid
import weakref
from concurrent.futures import Future

from plait import embedded, errors
from plait.cancellation import in_thread
from plait.catalog.settings import Settings

_LEAST_MEMORY = 128 << 20
"""DuckDB fails on less, however small the data."""
_MEMORY_PER_THREAD = 125 << 20


def duckdb_memory(settings: Settings) -> int:
    """DuckDB's share of `memory_limit`. The rest is for fetched rows, which DuckDB does not count."""
    return max(settings.memory_limit * 2 // 3, _LEAST_MEMORY)


def over_spill_limit() -> errors.Error:
    return errors.OperationalError("The query needs more disk than its spill_limit. Raise that, or memory_limit.")


class Instances:
    def __init__(self, settings: Settings, folder: str) -> None:
        self.settings, self.folder = settings, folder
        self._lock = threading.Lock()
        self._closed = False
        self._spill_folders = weakref.WeakKeyDictionary[Future[embedded.Instance], str]()
        # Opening an instance takes some 20 ms, which the first query should not pay.
        self._spare: Future[embedded.Instance] | None = self._opening()
        embedded.scratch().close()

    def await_spare(self) -> None:
        """A process that forked while a thread is inside DuckDB would leave its child with locks that nobody frees."""
        if (spare := self._spare) is not None:
            spare.exception()

    def take(self) -> Future[embedded.Instance]:
        with self._lock:
            spare, self._spare = self._spare, None
        return spare or self._opening()

    def give_back(self, engine: Future[embedded.Instance], *, is_clean: bool) -> None:
        # One that has spilled keeps a file in its folder until it is closed.
        is_clean = is_clean and not os.path.exists(self._spill_folders[engine])
        with self._lock:
            if is_clean and self._spare is None and not self._closed:
                self._spare = engine
                return
        _close(engine)

    def close(self) -> None:
        with self._lock:
            spare, self._spare, self._closed = self._spare, None, True
        if spare is not None:
            _close(spare)

    def _opening(self) -> Future[embedded.Instance]:
        folder = os.path.join(self.folder, uuid.uuid4().hex)
        engine = in_thread(lambda: self._open(folder))
        self._spill_folders[engine] = folder
        return engine

    def _open(self, folder: str) -> embedded.Instance:
        settings, memory = self.settings, duckdb_memory(self.settings)
        limit = {} if settings.spill_limit is None else {"max_temp_directory_size": f"{settings.spill_limit}B"}
        return embedded.open_instance(
            timezone=settings.timezone,
            arrow_lossless_conversion=True,
            memory_limit=f"{memory}B",
            threads=max(min(_cores(), memory // _MEMORY_PER_THREAD), 1),
            temp_directory=folder,
            **limit,
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _close(engine: Future[embedded.Instance]) -> None:
    if engine.exception() is None:
        engine.result().close()
