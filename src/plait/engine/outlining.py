"""Finds out, for `explain`, into which subqueries and files the fetches of a plan will fall.

It also keeps the query with the plan, for its pictures.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import Path, Table
from plait.cancellation import Cancellation, at_once
from plait.catalog.advice import offer_of
from plait.catalog.catalog import Catalog
from plait.catalog.lookup import tables_in
from plait.engine.bound import Bound
from plait.explain.outline import OriginalQuery, Subquery, TableSummary
from plait.explain.plan import Plan
from plait.fragments.localising import Localiser, apart
from plait.fragments.pieces import Piece
from plait.fragments.tables import fragmentation
from plait.planner.steps import Fetch, Spread
from plait.sources.dialect import Offer
from plait.sources.file_sets import ReadsFiles


def outlined(plan: Plan, bound: Bound, catalog: Catalog, cancellation: Cancellation) -> Plan:
    outliner = _Outliner(catalog, cancellation)
    fetches = [step for step in plan._steps if isinstance(step, Fetch)]
    outliner.describe([piece for step in fetches if isinstance(step, Spread) for piece in step.pieces])
    subqueries = {step.name: tuple(outliner.subqueries(step)) for step in fetches}
    return replace(plan, _subqueries=subqueries, _written=_written(bound))


def _written(bound: Bound) -> OriginalQuery:
    wholes = {
        name: TableSummary(table.name, tuple((column.name, column.type) for column in table.columns), table.rows)
        for name, table in bound.tables_by_name().items()
    }
    return OriginalQuery(bound.statement.text, bound.statement.tree, wholes, bound.parameters, bound.columns)


class _Outliner:
    def __init__(self, catalog: Catalog, cancellation: Cancellation) -> None:
        self._catalog, self._most_files, self._cancellation = (
            catalog,
            catalog.settings.max_files_per_subquery,
            cancellation,
        )
        self._tables: dict[Path, Table] = {}
        self._offers: dict[str, Offer] = {}

    def describe(self, pieces: list[Piece]) -> None:
        """Fetches the schema of each fragment, from its first replica that answers."""
        fragments = list(dict.fromkeys(each for piece in pieces for each in piece.fragments.values()))
        while True:
            wanted: dict[str, list[Path]] = defaultdict(list)
            for fragment in fragments:
                name = next(iter(self._catalog.outages.available(fragment.replicas)), None)
                if name is not None and fragment.replicas[name] not in self._tables:
                    wanted[name].append(fragment.replicas[name])
            if not wanted:
                return
            at_once(lambda pair: self._describe(*pair), list(wanted.items()))

    def subqueries(self, step: Fetch) -> Iterator[Subquery]:
        if not isinstance(step, Spread):
            files, partitions = self._files(step.source, step.query)
            yield Subquery(step.source, files=files, fragments=partitions)
            return
        is_declared = all(fragmentation(scan.table).is_declared for scan in step.query.scans())
        for piece in step.pieces:
            yield from self._of_piece(step.query, piece, is_declared)

    def _describe(self, name: str, paths: list[Path]) -> None:
        source = self._catalog.source(name)
        try:
            self._tables.update(zip(paths, tables_in(source, paths, self._cancellation), strict=True))
            self._offers[name] = offer_of(source, source.contents(self._cancellation))
        except errors.Unreachable as error:
            self._catalog.outages.down[name] = error

    def _of_piece(self, query: Select, piece: Piece, is_declared: bool) -> Iterator[Subquery]:
        label = ", ".join(map(str, piece.fragments.values())) + (": partial" if piece.where else ": full")
        fragments: tuple[object, ...] = tuple(piece.fragments.values()) if is_declared else ()
        paths = [{alias: it.replicas[name] for alias, it in piece.fragments.items()} for name in piece.sources]
        found = next((each for each in paths if all(path in self._tables for path in each.values())), None)
        if found is None and len(piece.fragments) == 1:
            yield Subquery(piece.sources[0], label, functools.partial(str, "(unreachable)"), fragments=fragments)
            return
        tables = {alias: self._tables[path] for alias, path in (found or {}).items()}
        source = next((table.name.source for table in tables.values()), "")
        if len(piece.fragments) > 1 and not (tables and self._localised(query, piece, tables, source)):
            for single in apart(query, piece, {alias: alias for alias in piece.fragments})[0].values():
                yield from self._of_piece(*single, is_declared)
            return
        files, count = sum(table.files for table in tables.values()), 1
        if any(table.files > 1 for table in tables.values()) and (it := self._localised(query, piece, tables, source)):
            files, partitions = self._files(source, it)
            count = -(-files // (self._most_files or files or 1)) if len(tables) == 1 else 1
            fragments = partitions or fragments
        text = functools.partial(_statement, query, piece, tables, self._offers[source])
        yield Subquery(source, label, text, count, files, fragments)

    def _localised(self, query: Select, piece: Piece, tables: Mapping[str, Table], source: str) -> Select | None:
        localised = Localiser(query, piece, tables, self._offers[source], self._most_files).localised()
        return localised.query if localised else None

    def _files(self, source: str, query: Select) -> tuple[int, tuple[object, ...]]:
        """How many files a query needs, and the partitions that they lie in."""
        scans = {scan.table: scan for scan in query.scans() if scan.table.files > 1}
        count, partitions = sum(scan.table.files == 1 for scan in query.scans()), []
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(self._catalog.source(source).pool.session(self._cancellation)) if scans else 0
            for table, scan in scans.items():
                files = session.files(query, scan).files if isinstance(session, ReadsFiles) else ()
                count += len(files) if isinstance(session, ReadsFiles) else table.files
                partitions += [(table.name, file.partition) for file in files if file.partition]
        return count, tuple(partitions)


def _statement(query: Select, piece: Piece, tables: Mapping[str, Table], offer: Offer) -> str:
    localised = Localiser(query, piece, tables, offer).localised()
    assert localised is not None
    return offer.dialect.statement(localised.query)
