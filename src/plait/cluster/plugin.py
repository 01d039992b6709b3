"""Makes a Dask worker one of Plait's."""

import asyncio
import contextlib
import gc
import os
import pickle
import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin
from distributed.comm.addressing import parse_address

from plait import errors
from plait.algebra.tables import fold
from plait.catalog.federation import Federation, SourceEntry, read_federation
from plait.catalog.settings import checked_settings, settings_from
from plait.cluster.site import OFFERS, PREFIX, STRANDED, VERSIONS, Site

Names = str | Iterable[str]
_RETRY_SECONDS = 0.1


class Plugin(WorkerPlugin):
    """Offers the sources of a federation file, which each worker reads on its own machine.

    `near` names the sources, or has such names for each worker's name; by default they are all the file's. A worker
    that is near none needs no file, and only computes. `settings` are those of `plait.connect`.
    """

    name = "plait"
    site: Site | None = None

    def __init__(
        self,
        federation: str | os.PathLike[str] | None = None,
        near: Names | Mapping[Any, Names] | None = None,
        *,
        insecure: bool = False,
        **settings: Any,
    ) -> None:
        self._file, self._is_insecure = federation, insecure
        self._near: Any = {str(it): _listed(near[it]) for it in near} if isinstance(near, Mapping) else _listed(near)
        self._settings = checked_settings(settings, Path())

    async def setup(self, worker: Worker) -> None:
        if not self._is_insecure:
            check_privacy(worker.listen_address, "Pass insecure=True")
        if sys.version_info < (3, 11, 9):
            sys._current_frames = _current_frames
        self._worker = worker
        self.site = site = await asyncio.to_thread(self._site_at, worker)
        offer = worker.address, VERSIONS, pickle.dumps(await asyncio.to_thread(site.offer))
        while True:
            # A worker may start before its scheduler. Dask's `death_timeout` limits this wait, as it does Dask's own.
            with contextlib.suppress(OSError):
                await worker.scheduler.set_metadata(keys=[OFFERS, site.member.name], value=offer)
                return
            await asyncio.sleep(_RETRY_SECONDS)

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        """Dask cannot stop a task. So when it releases one, the site cancels whatever that task waits for."""
        if self.site is not None and isinstance(key, str) and key.startswith(PREFIX):
            if finish == "executing":
                self.site.tasks.setdefault(key)
            elif finish in ("released", "cancelled", "forgotten"):
                self.site.release(key)
            elif finish == "missing":
                self._worker.log_event(STRANDED, [self.site.member.name, key])

    async def teardown(self, worker: Worker) -> None:
        site, self.site = self.site, None
        if site is not None:
            await asyncio.to_thread(site.close)

    def _site_at(self, worker: Worker) -> Site:
        names = self._near.get(str(worker.name), []) if isinstance(self._near, dict) else self._near
        file = Federation() if self._file is None or names == [] else read_federation(self._file)
        # Dask stops a worker that comes close to its own limit.
        limit = {"memory_limit": it // 2} if (it := worker.memory_manager.memory_limit) else {}
        settings = replace(settings_from({**limit, **file.settings, **self._settings}, Path()), cluster=None)
        folder = settings.spill_directory or Path(worker.local_directory)
        near = near_sources(file, names)
        try:
            return Site(worker, near, file.sources, settings, folder)
        except OSError as error:
            raise errors.OperationalError(f"Cannot use {folder} as spill_directory: {error.strerror}.") from None


def _current_frames(original: Any = sys._current_frames, lock: Any = threading.RLock()) -> Any:  # noqa: B008
    """Dask's profiler calls this. An older Python deadlocks if it collects garbage here while a thread starts."""
    with lock, contextlib.ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        return original()


def near_sources(file: Federation, names: Iterable[str] | None) -> list[SourceEntry]:
    """A pattern stands for all its sources."""
    found: dict[str, SourceEntry] = {}
    for name in [entry.name for entry in file.sources] if names is None else names:
        if not (named := [each for each in file.sources if fold(name) in (fold(each.name), fold(each.pattern))]):
            hint = errors.suggestion(name, (entry.name for entry in file.sources))
            raise errors.ProgrammingError(f'The worker\'s federation file has no source "{name}".{hint}')
        found |= {entry.name: entry for entry in named}
    return list(found.values())


def check_privacy(address: str, remedy: str) -> None:
    """Whoever reaches a Dask worker can run any code there. Dask's TLS demands a certificate of both sides."""
    if (scheme := parse_address(address)[0]) not in ("tls", "inproc"):
        raise errors.ProgrammingError(
            f"{scheme}:// lets anyone who reaches {address} read passwords and run code, even on loopback. "
            f"Run `plait certificates` and use tls://. {remedy} only if you trust all who can reach it."
        )


def _listed(names: Names | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)
