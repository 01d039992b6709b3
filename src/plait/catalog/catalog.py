"""The sources, views and tables of an engine."""

import contextlib
import copy
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from plait import errors
from plait.algebra.tables import Path, Table, fold
from plait.cancellation import Cancellation, at_once
from plait.catalog import local_files
from plait.catalog.concepts import Concepts
from plait.catalog.connections import Connections
from plait.catalog.federation import Federation, SourceEntry
from plait.catalog.fragment_file import DeclaredTable
from plait.catalog.outages import Missing, Outages
from plait.catalog.plan_cache import PlanCache
from plait.catalog.pool import Pool
from plait.catalog.settings import Settings
from plait.catalog.source import Source
from plait.sources.config import SourceConfig
from plait.sources.session import Workspace
from plait.sources.temporary import TEMPORARY, TemporarySession

Make = Callable[[SourceEntry, Pool], Source]

_TEMPORARY = SourceEntry(TEMPORARY, SourceConfig(TEMPORARY, "temporary tables"), connect=TemporarySession)


@dataclass
class _Attached:
    """What changes with the sources. All connections of an engine share it, and each query takes a copy as it starts.

    The caches are replaced, not cleared, when a source changes. So what a query that began earlier adds is not kept.
    """

    sources: dict[str, Source]
    concepts: Concepts
    made: dict[str, Table] = field(default_factory=dict)
    plans: PlanCache[Any] = field(default_factory=PlanCache)
    plans_with_temporary_tables: PlanCache[Any] = field(default_factory=PlanCache)

    def drop_caches(self) -> None:
        self.made, self.plans = {}, PlanCache()
        self.drop_plans_with_temporary_tables()

    def drop_plans_with_temporary_tables(self) -> None:
        """A plan would keep the file of a table that is gone."""
        self.plans_with_temporary_tables = PlanCache()


class Catalog:
    def __init__(self, federation: Federation, workspace: Workspace, settings: Settings, make: Make = Source) -> None:
        self.workspace, self.settings, self._make, self._federation = workspace, settings, make, federation
        self._lock = threading.Lock()
        self._connections = Connections(settings.max_total_connections)
        self.links, sources = federation.links, dict[str, Source]()
        self._attached = _Attached(sources, Concepts(sources, replace(federation.rules, links=self.links)))
        for entry in federation.sources:
            sources[fold(entry.name)] = self._new_source(entry)
        self.views = dict(federation.views)
        self._views = {fold(name): query for name, query in self.views.items()}
        self.fragmented = {fold(table.name): table for table in federation.tables}
        self.temporary_tables: dict[str, Table] = {}
        """By their folded names. Each connection has a copy of the catalog, with its own temporary tables."""
        self.missing_from = weakref.WeakKeyDictionary[Table, Missing]()
        """For each temporary table, the sources that were left out of the result from which it was made."""
        self._temporary = self._new_source(_TEMPORARY)
        self._temporary.on_change = self._attached.drop_plans_with_temporary_tables
        self.local_files = local_files.LocalFiles(self._source)
        self.remembered: dict[Source, list[Table]] = {}
        """In a query's own copy, the tables that it took from memory, and which may have changed since."""
        self.found: dict[Source, list[Table]] = {}
        """In a query's own copy, all tables that it found in the sources."""
        self.outages = Outages()

    def for_one_query(self, outages: Outages | None = None) -> "Catalog":
        """A copy whose set of sources stays as it is now, even if one is attached or detached meanwhile."""
        copied = copy.copy(self)
        copied._attached, copied.outages = copy.copy(self._attached), outages or Outages()
        copied.remembered, copied.found = {}, {}
        return copied

    def reopened(self, workspace: Workspace) -> "Catalog":
        """A catalog for a forked child. It has the same sources, but none of the parent's sessions or locks."""
        sources = tuple(replace(each.pool.entry, annotation=each.annotation) for each in self.sources)
        catalog = Catalog(replace(self._federation, sources=sources), workspace, self.settings)
        catalog.missing_from.update(self.missing_from)
        return catalog

    def forget_changed(self, error: errors.Error, cancellation: Cancellation) -> bool:
        """Whether a changed table may have caused a query's error, so that the query deserves another try."""
        is_mistake = errors.is_mistake(error)
        is_misfit = error.source is not None and isinstance(error, errors.DataError | errors.SchemaChanged)
        if cancellation.reason is not None or not (is_mistake or is_misfit):
            return False

        changed = self.attached(error.source or "") if isinstance(error, errors.SchemaChanged) else None
        if changed and changed.is_listed:
            changed.forget()
            return True

        def has_changed(source: Source) -> bool:
            with contextlib.suppress(errors.Error):
                return source.has_changed(self.remembered[source], cancellation)
            return False

        return any(at_once(has_changed, [each for each in self.remembered if error.source in (None, each.name)]))

    @property
    def sources(self) -> list[Source]:
        """Sorted by name, so that nothing depends on the order in which they were declared."""
        return [source for _, source in sorted(self._sources.items())]

    @property
    def concepts(self) -> Concepts:
        return self._attached.concepts

    @property
    def made(self) -> dict[str, Table]:
        """What the planner sees for each fragmented table that has been used."""
        return self._attached.made

    def plans(self, *, with_temporary_tables: bool) -> PlanCache[Any]:
        return self._attached.plans_with_temporary_tables if with_temporary_tables else self._attached.plans

    @property
    def own_names(self) -> list[str]:
        """The names of the views, fragmented tables and temporary tables."""
        tables = (table.name.name for table in list(self.temporary_tables.values()))
        return sorted({*self.views, *(table.name for table in self.fragmented.values()), *tables})

    def view(self, name: str) -> str | None:
        return None if fold(name) in self.temporary_tables else self._views.get(fold(name))

    def own(self, path: tuple[str, ...]) -> Table | DeclaredTable | None:
        """The temporary or fragmented table of this name. It hides those of the sources."""
        *qualifier, name = map(fold, path)
        if qualifier in (["temp"], ["temp", "main"]) and "temp" not in self._sources:
            return self.temporary_tables.get(name)
        return None if qualifier else self.temporary_tables.get(name) or self.fragmented.get(name)

    def file_named(self, path: Path) -> str | None:
        """The name, if it may be the path of a file. As in DuckDB, `x.csv` needs no quotes unless `x` is a source."""
        name = ".".join(path)
        return name if (len(path) == 1 or not self.attached(path[0])) and local_files.is_path(name) else None

    def attached(self, name: str) -> Source | None:
        return self._sources.get(fold(name))

    def source(self, name: str) -> Source:
        source = self._temporary if name == TEMPORARY else self.attached(name) or self.local_files.sources.get(name)
        if source is None:
            names = [each.name for each in self.sources]
            hint = errors.suggestion(name, names) or (f" Use {errors.either(names)}." if 0 < len(names) < 9 else "")
            raise errors.ProgrammingError(f'There is no source "{name}".{hint}')
        return source

    def attach(self, entry: SourceEntry) -> None:
        with self._lock:
            self._hold({**self._sources, fold(entry.name): self._new_source(entry)})

    def replace(self, entry: SourceEntry) -> None:
        """Swaps a source in one step, so that no query sees the catalog without it."""
        with self._lock:
            old = self.source(entry.name)
            self._hold({**self._sources, fold(entry.name): self._source(entry)})
        old.close()

    def detach(self, name: str) -> None:
        with self._lock:
            source = self.source(name)
            self._hold({key: each for key, each in self._sources.items() if each is not source})
        source.close()

    def refresh(self) -> None:
        try:
            for source in (*self.sources, *self.local_files.sources.values()):
                source.forget()
            for source in self.sources:
                source.read_annotation()
        finally:
            with self._lock:
                self._hold(self._sources)

    def close(self) -> None:
        for source in (*self.sources, *self.local_files.sources.values(), self._temporary):
            source.close()
        self._temporary.forget()

    def _new_source(self, entry: SourceEntry) -> Source:
        if other := self.attached(entry.name):
            raise errors.ProgrammingError(f'There is already a source "{other.name}".', other.name)
        return self._source(entry)

    def _source(self, entry: SourceEntry) -> Source:
        source = self._make(entry, Pool(entry, self.workspace, self._connections))
        source.on_change = self._attached.drop_caches
        return source

    @property
    def _sources(self) -> dict[str, Source]:
        return self._attached.sources

    def _hold(self, sources: dict[str, Source]) -> None:
        vars(self._attached).update(sources=sources, concepts=Concepts(sources, self.concepts.rules))
        self._attached.drop_caches()
