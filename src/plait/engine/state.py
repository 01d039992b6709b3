"""What all connections of an engine share, from its opening to its closing, also across a fork."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from plait import embedded, errors, forking
from plait.cancellation import end_idle_threads, in_thread
from plait.catalog import entries
from plait.catalog.catalog import Catalog
from plait.catalog.connection_state import ConnectionState
from plait.catalog.federation import Federation, SourceEntry, read_federation, source_entries
from plait.catalog.settings import Settings, settings_from
from plait.engine.job import Job, Jobs, OnWarning, Work
from plait.engine.runner import QueryRunner
from plait.execution.instances import duckdb_memory
from plait.sources.kinds import wrapper_for
from plait.sources.session import Workspace
from plait.sources.temporary import TEMPORARY

_Item = TypeVar("_Item")


class EngineState:
    def __init__(self, federation: str | os.PathLike[str] | None, sources: object, settings: Mapping[str, Any]) -> None:
        file = Federation() if federation is None else read_federation(federation)
        named = entries.table({} if sources is None else sources, '"sources"')
        entries.distinct(named, "sources")
        given = [entry for name, value in named.items() for entry in source_entries(name, value, Path())]
        self.settings, self._lock = settings_from({**file.settings, **settings}, Path()), forking.Lock()
        self.users = file.users
        self._open(lambda workspace: _new_runner(file, given, workspace, self.settings), "plait-")
        opening = in_thread(lambda: embedded.open_ahead(1))
        _load_drivers([*file.sources, *given])
        # A fork while that thread is inside DuckDB would leave the child with locks that nobody frees.
        opening.result()

    @property
    def is_closed(self) -> bool:
        return not self.close.alive

    @property
    def runner(self) -> QueryRunner:
        self._reopen_if_forked()
        return self._opened

    def attach(self, entry: SourceEntry) -> None:
        self.runner.catalog.attach(entry)
        _load_drivers([entry])

    def start(self, work: Work[_Item], timeout: float | None, on_warning: OnWarning | None) -> Job[_Item]:
        self._reopen_if_forked()
        return self._jobs.start(lambda: Job(work, timeout or self.settings.timeout, on_warning))

    def drop_temporary(self, connection: ConnectionState) -> None:
        """Estimates and plans refer to their tables, and would keep the files of those that are gone."""
        connection.views.clear()
        if connection.tables:
            connection.tables.clear()
            self._opened.catalog.source(TEMPORARY).forget()

    def _open(self, make: Callable[[Workspace], QueryRunner], prefix: str) -> None:
        """Sets up all that belongs to one process. `prefix` begins the name of its spill folder."""
        settings = self.settings
        folder = _spill_folder(settings, prefix)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(shutil.rmtree, folder, ignore_errors=True)
            runner = make(Workspace(duckdb_memory(settings) // 2, folder, settings.spill_limit, settings.timezone))
            on_failure.pop_all()
        self._jobs = Jobs()
        self.close = weakref.finalize(self, _close, runner, self._jobs, folder, os.getpid())
        self._opened, self._process = runner, os.getpid()

    def _reopen_if_forked(self) -> None:
        with self._lock:
            if self._process == os.getpid():
                return
            if self.is_closed:
                raise errors.InterfaceError("The connection is closed.")
            if self.settings.cluster is not None:
                raise errors.InterfaceError(
                    "A connection to a cluster cannot be used in a forked process. "
                    "Connect again there, with the scheduler's address."
                )
            inherited = self._opened.catalog
            prefix = f"{Path(inherited.workspace.spill_directory).name}.{os.getpid()}."
            self._open(lambda workspace: QueryRunner(inherited.reopened(workspace)), prefix)


def _new_runner(
    file: Federation, given: Sequence[SourceEntry], workspace: Workspace, settings: Settings
) -> QueryRunner:
    """`given` are the sources that are named beside the file."""
    if settings.cluster is None:
        return QueryRunner(Catalog(file.with_sources(given), workspace, settings))
    with errors.needing_dask("A cluster"):
        from plait.cluster.cluster import Cluster
    cluster = Cluster(settings)
    try:
        federation = cluster.joined(file, given).with_sources(given)
        return QueryRunner(Catalog(federation, workspace, settings, cluster.source), cluster)
    except BaseException:
        cluster.close()
        raise


def _spill_folder(settings: Settings, prefix: str) -> str:
    try:
        if settings.spill_directory is not None:
            settings.spill_directory.mkdir(parents=True, exist_ok=True)
        return tempfile.mkdtemp(prefix=prefix, dir=settings.spill_directory)
    except OSError as error:
        where = settings.spill_directory or "the temporary folder"
        raise errors.OperationalError(f"Cannot use {where} as spill_directory: {error.strerror}.") from None


def _load_drivers(sources: Iterable[SourceEntry]) -> None:
    """Imports are slower in a query's threads, where they contend. A bad URL fails only the queries that need it."""
    for entry in sources:
        with contextlib.suppress(errors.Error):
            wrapper_for(entry.config())
    # The first conversion of a Python value makes Arrow import pandas, if that is installed.
    pa.scalar(0)


def _close(runner: QueryRunner, jobs: Jobs, folder: str, process: int) -> None:
    if os.getpid() != process:
        forking.keep_forever(runner)
        return
    jobs.close()
    runner.close()
    end_idle_threads()
    for each in (Path(folder), *_abandoned_folders(Path(folder))):
        shutil.rmtree(each, ignore_errors=True)


def _abandoned_folders(folder: Path) -> Iterator[Path]:
    """The spill folders of forked children that have ended without closing, as the workers of a pool do."""
    for each in folder.parent.glob(f"{folder.name}.*.*"):
        try:
            os.kill(int(each.name.split(".")[-2]), 0)
        except ProcessLookupError:
            yield each
        except (PermissionError, ValueError):
            continue
