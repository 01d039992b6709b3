"""One source of an engine: its sessions, and what it has said about its tables."""

import functools
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import Column, Listing, NativeName, Table, TableName, fold
from plait.cancellation import Cancellation
from plait.catalog.annotations import read_annotation
from plait.catalog.costs.costing import Costing
from plait.catalog.federation import SourceEntry
from plait.catalog.pool import Pool
from plait.sources.config import SourceConfig
from plait.sources.dialect import Dialect
from plait.sources.session import HasUnlistedSchemas, Session, described

_MOST_NATIVE = 500
"""How many native queries keep their learned types."""
_Answer = TypeVar("_Answer")
Borrow = Callable[[Cancellation], AbstractContextManager[Session]]
"""Lends a session that a running query holds already, where the pool might have no other."""


@dataclass(frozen=True, eq=False)
class Contents:
    tables: Mapping[str, Sequence[TableName]]
    """The source's tables, by their names without schema, in lower case."""
    default_schemas: tuple[str, ...]
    dialect: Dialect
    left_out: tuple[tuple[str, str], ...] = ()
    """The names of the tables that Plait cannot read, each with the reason."""
    searched: frozenset[str] = frozenset()
    """The folded names of the schemas that were asked for beyond the source's listing, whether or not they exist."""

    @functools.cached_property
    def schemas(self) -> frozenset[str]:
        """The schemas that hold a table, and the default schemas."""
        holding = (table.shown_schema for namesakes in self.tables.values() for table in namesakes)
        return frozenset({*holding, *(each or "main" for each in self.default_schemas)})

    def all_tables(self) -> list[TableName]:
        return sorted(table for namesakes in self.tables.values() for table in namesakes)

    def shortest(self, table: TableName) -> str:
        """The shortest qualified name that means this table."""
        return f"{table.source}.{table.name}" if table in self.by_default(table.name) else str(table)

    def in_schema(self, schema: str, name: str) -> list[TableName]:
        """The tables of this name in a schema. A source without schemas counts as having one, `main`."""
        return [table for table in self.tables.get(fold(name), ()) if fold(table.shown_schema) == fold(schema)]

    def by_default(self, name: str) -> list[TableName]:
        """The tables of this name in the first default schema that has any."""
        namesakes = self.tables.get(fold(name), ())
        in_schemas = ([table for table in namesakes if table.schema == schema] for schema in self.default_schemas)
        return next(filter(None, in_schemas), [])


def best_spelled(name: str, matches: list[TableName]) -> list[TableName]:
    """The matches that are spelled exactly like the name, or all of them if none is."""
    return [table for table in matches if table.name == name] or matches


def _by_name(tables: Iterable[TableName]) -> dict[str, list[TableName]]:
    by_name = defaultdict(list)
    for table in tables:
        by_name[fold(table.name)].append(table)
    return dict(by_name)


def _listed(contents: Contents) -> object:
    return contents.all_tables(), contents.default_schemas, contents.left_out


def _described(table: Table) -> object:
    comments = [table.comment, *(column.comment for column in table.columns)]
    return table.columns, table.primary_key, table.foreign_keys, table.definition, comments


def _within(listing: Listing, allowed: Sequence[str]) -> Listing:
    """The listing as `schemas` limits it. Case matters only between names that differ by nothing else."""
    if not allowed:
        return listing
    present = {table.shown_schema for table in listing.tables} | {each or "main" for each in listing.default_schemas}
    misspelled = {fold(name) for name in allowed if name not in present}
    kept = {schema for schema in present if schema in allowed or fold(schema) in misspelled}
    return replace(
        listing,
        tables=tuple(table for table in listing.tables if table.shown_schema in kept),
        default_schemas=tuple(each for each in listing.default_schemas if (each or "main") in kept),
    )


def _unlisted_tables(
    schemas: Collection[str], borrow: Borrow | None, source: "Source", cancellation: Cancellation
) -> Sequence[TableName]:
    with (borrow or source.pool.session)(cancellation) as session:
        return session.list_schemas(schemas) if isinstance(session, HasUnlistedSchemas) else ()


class Source:
    """Asks its source nothing until a query needs it, and keeps every answer until `forget` is called."""

    def __init__(self, entry: SourceEntry, pool: Pool) -> None:
        self.name, self.annotation = entry.name, entry.annotation
        self._entry, self.pool = entry, pool
        self._lock = threading.Lock()
        self._contents: Contents | None = None
        self._extended: tuple[Contents, Contents] | None = None
        """A listing, and the same with the unlisted schemas that have been named since."""
        self._tables: dict[TableName, Table] = {}
        self.widenings: list[tuple[Table, Table]] = []
        """Each table whose learned types a query found too narrow, with the one that replaced it; oldest first."""
        self.estimates: dict[Select, float | None] = {}
        self._costing: Costing | None = None
        self.on_change: Callable[[], None] = lambda: None
        """Called after something that the source had said about its tables has been dropped or replaced."""
        self.checked_at = -math.inf
        """When a listing last compared many of its tables with what is remembered, by the monotonic clock."""
        self.times_chosen = 0
        """How often the source was chosen among balanced replicas."""
        self.received = (0, 0)
        """The rows and bytes that all queries so far have read from it."""

    @property
    def config(self) -> SourceConfig:
        """The source's settings, with variables in the URL and password not yet replaced."""
        return self._entry.written

    @property
    def costing(self) -> Costing:
        with self._lock:
            if self._costing is None:
                self._costing = Costing(self._entry.config())
            return self._costing

    @property
    def is_listed(self) -> bool:
        return self._contents is not None

    @property
    def listed(self) -> Contents | None:
        return self._contents

    @property
    def reached(self) -> Contents | None:
        """What is listed, and the unlisted schemas that have been named so far."""
        listed = self._contents
        return listed and self._with_named(listed)

    def contents(
        self,
        cancellation: Cancellation,
        *,
        anew: bool = False,
        borrow: Borrow | None = None,
        naming: Collection[str] = (),
    ) -> Contents:
        """The source's list of tables. `naming` gives schemas to add to it if the source does not list them."""
        contents = self._contents
        if contents is None or anew:
            with (borrow or self.pool.session)(cancellation) as session:
                listing = _within(session.list_tables(), self.config.schemas)
                contents = Contents(
                    _by_name(listing.tables), listing.default_schemas, session.dialect, listing.left_out
                )
            before = self._contents
            # Any client may ask for a new listing. If nothing has changed, that must not cost the others their plans.
            is_same = before is not None and self._with_named(before) is before and _listed(before) == _listed(contents)
            self._contents = contents = before if before and is_same else contents
            if before is not None and not is_same:
                self.on_change()
        if not naming or self.config.schemas:
            return contents
        listed, contents = contents, self._with_named(contents)
        if unknown := {fold(name) for name in naming if name not in contents.schemas} - contents.searched:
            ask = functools.partial(_unlisted_tables, unknown, borrow)
            found = ask(self, cancellation) if borrow else self.beside(ask, cancellation)
            tables = dict(contents.tables)
            for name, namesakes in _by_name(found).items():
                tables[name] = list(dict.fromkeys([*tables.get(name, ()), *namesakes]))
            contents = replace(contents, tables=tables, searched=contents.searched | unknown)
            self._extended = listed, contents
        return contents

    def allows(self, schema: str) -> bool:
        """Whether the source's `schemas` leave this one readable."""
        return not self.config.schemas or fold(schema) in map(fold, self.config.schemas)

    def count_received(self, rows: int, size: int) -> None:
        with self._lock:
            self.received = (self.received[0] + rows, self.received[1] + size)

    def take_received(self) -> tuple[int, int]:
        """Gives the count of rows and bytes, and resets it. A worker passes it on to its client."""
        with self._lock:
            received, self.received = self.received, (0, 0)
        return received

    def beside(self, work: "Callable[[Source, Cancellation], _Answer]", cancellation: Cancellation) -> _Answer:
        """Calls `work` in the process that has the sessions. On a cluster, `work` and its answer are pickled."""
        return work(self, cancellation)

    def known(self, names: Sequence[TableName]) -> list[Table]:
        tables = self._tables
        return [tables[name] for name in names if name in tables]

    def tables(
        self, names: Sequence[TableName], cancellation: Cancellation, borrow: Borrow | None = None
    ) -> dict[TableName, Table]:
        """Describes the tables, leaving out those that no longer exist."""
        known = self._tables
        if missing := [name for name in dict.fromkeys(names) if name not in known]:
            if isinstance(missing[0], NativeName):
                for oldest in [name for name in list(known) if isinstance(name, NativeName)][:-_MOST_NATIVE]:
                    known.pop(oldest, None)
            with (borrow or self.pool.session)(cancellation) as session:
                for table in described(session, missing):
                    known.setdefault(table.name, self._overridden(table))
        return {name: known[name] for name in names if name in known}

    def has_changed(self, tables: Sequence[Table], cancellation: Cancellation) -> bool:
        """Whether the tables are no longer as they were described. If so, everything is forgotten."""
        with self.pool.session(cancellation) as session:
            now = {table.name: self._overridden(table) for table in described(session, [it.name for it in tables])}
        # A user's copy of a table may lack its foreign keys.
        own = [
            it if (it := self._tables.get(table.name, table)).columns == table.columns else table for table in tables
        ]
        if all(table.name in now and _described(self._widest(now[table.name])) == _described(table) for table in own):
            return False
        self.forget()
        return True

    def learn(self, error: errors.Widened) -> None:
        """Keep the wider table, unless another query has replaced the narrow one first."""
        assert error.tables is not None
        narrow, wider = error.tables
        with self._lock:
            if (known := self._tables.get(narrow.name)) is not None and known.columns == narrow.columns:
                # The query may have had a user's copy of the table, which lacks what names other tables.
                wider = replace(
                    wider, foreign_keys=known.foreign_keys, definition=known.definition, parent=known.parent
                )
                self._tables[narrow.name] = wider
                self.widenings.append((narrow, wider))
                self.on_change()

    def forget(self) -> None:
        self._contents, self._tables, self.widenings, self.estimates, self._costing = None, {}, [], {}, None
        self.pool.forget_failure()
        self.on_change()

    def read_annotation(self) -> None:
        if (file := self._entry.annotation_file) is not None:
            self.annotation = read_annotation(file)

    def close(self) -> None:
        self.pool.close()

    def _with_named(self, listed: Contents) -> Contents:
        extended = self._extended
        return extended[1] if extended is not None and extended[0] is listed else listed

    def _widest(self, table: Table) -> Table:
        """The table with all widenings that queries have found for it."""
        for narrow, wider in list(self.widenings):
            if (narrow.name, narrow.columns) == (table.name, table.columns):
                table = wider
        return table

    def _overridden(self, table: Table) -> Table:
        """The table as the source's entry changes it, through `schemas` and `types`."""
        if self.config.schemas:
            keys = tuple(key for key in table.foreign_keys if self.allows(key.table.shown_schema))
            table = replace(table, foreign_keys=keys)
        if not self.config.types:
            return table
        return replace(table, columns=tuple(self._typed(table.name, column) for column in table.columns))

    def _typed(self, table: TableName, column: Column) -> Column:
        types = {fold(key): type_ for key, type_ in self.config.types.items()}
        type_ = next((types[key] for key in override_keys(table, column) if key in types), None)
        if type_ is None or column.storage is None:
            return column
        return replace(column, type=type_, storage=replace(column.storage, overridden=True))


def override_keys(table: TableName, column: Column) -> list[str]:
    """The folded keys of `types` that mean a column, the more specific first."""
    return [fold(f"{table.schema}.{table.name}.{column.name}"), fold(f"{table.name}.{column.name}")]
