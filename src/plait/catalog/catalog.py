"""The sources, views and tables of an engine."""

import contextlib
import copy
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from plait import errors
from plait.algebra.tables import Path, Table, fold, folded
from plait.cancellation import Cancellation, at_once
from plait.catalog import local_files
from plait.catalog.concepts import Concepts
from plait.catalog.connection_state import ConnectionState, SearchPath, TemporaryView
from plait.catalog.connections import Connections
from plait.catalog.federation import Federation, SourceEntry
from plait.catalog.fragment_file import DeclaredTable
from plait.catalog.granted import granted_concepts, granted_sources
from plait.catalog.outages import Missing, Outages
from plait.catalog.plan_cache import PlanCache
from plait.catalog.pool import Pool
from plait.catalog.redaction import without_address, without_hidden_values
from plait.catalog.settings import Settings
from plait.catalog.source import Source
from plait.catalog.users import Grants
from plait.frontends.links import DeclaredReference
from plait.sources.config import SourceConfig
from plait.sources.session import Workspace
from plait.sources.temporary import TEMPORARY, TemporarySession

Make = Callable[[SourceEntry, Pool], Source]

_Error = TypeVar("_Error", bound=errors.Error)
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
    granted: dict[Grants, tuple[dict[str, Source], Concepts]] = field(default_factory=dict)
    """The sources and concepts as each user sees them."""

    def drop_caches(self) -> None:
        self.made, self.plans = {}, PlanCache()
        self.drop_plans_with_temporary_tables()

    def drop_plans_with_temporary_tables(self) -> None:
        """A plan would keep the file of a table that is gone."""
        self.plans_with_temporary_tables = PlanCache()


@dataclass
class Notes:
    """What compiling one query has found out."""

    hidden: list[str] = field(default_factory=list)
    """The views and fragmented tables in the query that read tables which its user may not read."""
    provided: dict[Path, Table] = field(default_factory=dict)
    """The tables of the catalog that were made for it, such as those of `information_schema`."""
    is_volatile: bool = False
    """Whether its plan must not be kept."""


class Catalog:
    """Each connection has a copy, which shows only what its user may see. Each query has a copy of that."""

    def __init__(self, federation: Federation, workspace: Workspace, settings: Settings, make: Make = Source) -> None:
        self.workspace, self.settings, self._make, self._federation = workspace, settings, make, federation
        self._lock = threading.Lock()
        self._connections = Connections(settings.max_total_connections)
        sources = dict[str, Source]()
        self._attached = _Attached(sources, Concepts(sources, replace(federation.rules, links=federation.links)))
        self._all_views = dict(federation.views), {fold(name): query for name, query in federation.views.items()}
        self._all_fragmented = {fold(table.name): table for table in federation.tables}
        self._show(ConnectionState(settings))
        for entry in federation.sources:
            sources[fold(entry.name)] = self._new_source(entry)
        self.is_inside_view = False
        self.missing_from = weakref.WeakKeyDictionary[Table, Missing]()
        """For each temporary table, the sources that were left out of the result from which it was made."""
        self._temporary = self._new_source(_TEMPORARY)
        self._temporary.on_change = self._attached.drop_plans_with_temporary_tables
        self.local_files = local_files.LocalFiles(self._source)
        self.remembered: dict[Source, list[Table]] = {}
        """In a query's own copy, the tables that it took from memory, and which may have changed since."""
        self.found: dict[Source, list[Table]] = {}
        """In a query's own copy, all tables that it found in the sources."""
        self.outages, self.notes = Outages(), Notes()

    def __copy__(self) -> "Catalog":
        """Every query makes copies, and the general way takes several times as long."""
        copied = object.__new__(Catalog)
        copied.__dict__ = vars(self).copy()
        return copied

    def for_connection(self, connection: ConnectionState) -> "Catalog":
        copied = copy.copy(self)
        copied._show(connection)
        return copied

    def unrestricted(self) -> "Catalog":
        """The same with all tables, for running a plan whose names have been checked."""
        if self.grants is None:
            return self
        copied = copy.copy(self)
        copied.grants, (copied.views, copied._views), copied.fragmented = None, self._all_views, self._all_fragmented
        return copied

    def inside_views(self) -> "Catalog":
        """What the federation's views see. A user must not be able to put a table of their own in one's place."""
        copied = self.unrestricted().searching(())
        copied.is_inside_view, copied.temporary_views = True, {}
        copied.temporary_tables = {} if self.is_guarded else self.temporary_tables
        return copied

    def searching(self, search_path: SearchPath) -> "Catalog":
        copied = copy.copy(self)
        copied.search_path = search_path
        return copied

    def for_one_query(self, outages: Outages | None = None) -> "Catalog":
        """A copy whose set of sources stays as it is now, even if one is attached or detached meanwhile."""
        copied = copy.copy(self)
        copied._attached, copied.outages = copy.copy(self._attached), outages or Outages()
        copied.remembered, copied.found, copied.notes = {}, {}, Notes()
        copied.settings, copied.search_path = self.connection.settings, self.connection.search_path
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
        return self._attached.concepts if self.grants is None else self._granted(self.grants)[1]

    @property
    def links(self) -> tuple[DeclaredReference, ...]:
        return self.concepts.rules.links

    @property
    def is_guarded(self) -> bool:
        """Whether the connection is a user's, who may learn nothing about the machine or the sources' addresses."""
        return self.connection.user is not None

    @property
    def own_schema(self) -> str:
        """The schema of the federation's views and fragmented tables. A source's name has the first right."""
        return self._free_name("public", "main", "plait views")

    @property
    def temporary_schema(self) -> str:
        return self._free_name("temp", "pg_temp", "plait temp")

    def redacted(self, error: _Error) -> _Error:
        """The error as the connection's user may see it."""
        if self.notes.hidden:
            return without_hidden_values(error, self.notes.hidden)
        return without_address(error) if self.is_guarded else error

    @property
    def made(self) -> dict[str, Table]:
        """What the planner sees for each fragmented table that has been used."""
        return self._attached.made

    def plans(self, *, with_temporary_tables: bool) -> PlanCache[Any]:
        return self._attached.plans_with_temporary_tables if with_temporary_tables else self._attached.plans

    @property
    def temporary_names(self) -> list[str]:
        tables = (table.name.name for table in list(self.temporary_tables.values()))
        return sorted([*tables, *(view.name for view in list(self.temporary_views.values()))])

    @property
    def own_names(self) -> list[str]:
        """The names of the views, fragmented tables and temporary tables."""
        return sorted({*self.views, *(table.name for table in self.fragmented.values()), *self.temporary_names})

    def view(self, name: str) -> str | None:
        """The query of the temporary view, or else of the federation's view, that a plain name means."""
        return view.query if (view := self.temporary_view((name,))) else self.own_view((name,))

    def temporary_view(self, path: Path) -> TemporaryView | None:
        return self.temporary_views.get(fold(path[-1])) if self._may_mean(path, temporary=True) else None

    def own_view(self, path: Path) -> str | None:
        is_hidden = len(path) == 1 and fold(path[0]) in self.temporary_tables
        return self._views.get(fold(path[-1])) if self._may_mean(path, temporary=False) and not is_hidden else None

    def own(self, path: Path) -> Table | DeclaredTable | None:
        """The temporary or fragmented table of this name. It hides those of the sources."""
        name = fold(path[-1])
        if name in self.temporary_tables and self._may_mean(path, temporary=True):
            return self.temporary_tables.get(name)
        return self.fragmented.get(name) if self._may_mean(path, temporary=False) else None

    def shows_fragments(self, table: DeclaredTable) -> bool:
        """Whether the user may also read a fragmented table's fragments directly."""
        sources = {path[0] for fragment in table.fragments for path in fragment.replicas}
        return self.grants is None or all(map(self.grants.allows_all_of, sources))

    def file_named(self, path: Path) -> str | None:
        """The name, if it may be the path of a file. As in DuckDB, `x.csv` needs no quotes unless `x` is a source."""
        name = ".".join(path)
        return name if (len(path) == 1 or not self.attached(path[0])) and local_files.is_path(name) else None

    def attached(self, name: str) -> Source | None:
        return self._sources.get(fold(name))

    def source(self, name: str) -> Source:
        files = {} if self.is_guarded else self.local_files.sources
        source = self._temporary if name == TEMPORARY else self.attached(name) or files.get(name)
        if source is None:
            names = [each.name for each in self.sources]
            hint = errors.suggestion(name, names) or (f" Use {errors.either(names)}." if 0 < len(names) < 9 else "")
            raise errors.UnknownTable(f'There is no source "{name}".{hint}')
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
        return self._attached.sources if self.grants is None else self._granted(self.grants)[0]

    def _granted(self, grants: Grants) -> tuple[dict[str, Source], Concepts]:
        attached = self._attached
        if (known := attached.granted.get(grants)) is None:
            sources = granted_sources(attached.sources, grants)
            known = attached.granted[grants] = sources, granted_concepts(sources, attached.concepts, grants)
        return known

    def _show(self, connection: ConnectionState) -> None:
        self.connection, self.settings, self.search_path = connection, connection.settings, connection.search_path
        self.temporary_tables, self.temporary_views = connection.tables, connection.views
        self.grants = grants = connection.user.grants if connection.user else None
        self.views, self._views, self.fragmented = *self._all_views, self._all_fragmented
        if grants is not None:
            self.views = {name: query for name, query in self.views.items() if grants.allows_own(name)}
            self._views = {name: query for name, query in self._views.items() if grants.allows_own(name)}
            self.fragmented = {name: table for name, table in self.fragmented.items() if grants.allows_own(name)}

    def _free_name(self, *names: str) -> str:
        return next(name for name in names if name not in self._attached.sources)

    def _may_mean(self, path: Path, *, temporary: bool) -> bool:
        """Whether a name has no qualifier, or that of the temporary tables, or else that of the federation's."""
        if len(path) == 1 or fold(path[0]) in self._attached.sources:
            return len(path) == 1
        schemas = [(self.temporary_schema,), ("pg_temp",), ("temp", "main")] if temporary else [(self.own_schema,)]
        return folded(path[:-1]) in schemas

    def _hold(self, sources: dict[str, Source]) -> None:
        assert self.grants is None
        vars(self._attached).update(sources=sources, concepts=Concepts(sources, self.concepts.rules), granted={})
        self._attached.drop_caches()
