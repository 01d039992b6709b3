"""Answers the planner's questions about fragmented tables from one fragment each, so that the others are left alone."""

import contextlib
import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from plait import errors
from plait.algebra.costs import ASSUMED_ROWS, Costs
from plait.algebra.functions import casts
from plait.algebra.queries import Ref, Scan, Select
from plait.algebra.tables import Table
from plait.algebra.types import TIMESTAMPTZ
from plait.cancellation import Cancellation, at_once
from plait.catalog.advice import Advice
from plait.catalog.catalog import Catalog
from plait.catalog.lookup import known_table, tables_in
from plait.fragments.localising import Localiser
from plait.fragments.pieces import Piece, pieces, survivors
from plait.fragments.tables import FRAGMENTED, Fragment, fragmentation
from plait.sources.dialect import Offer, only_if
from plait.sources.duckdb.dialect import DuckDBDialect

_UNKNOWN_COSTS = Costs(byte=1 / 50e6)
_NEARLY_UNIQUE = 0.2
"""A column with more values per row than this is taken to have other values in each fragment."""


class _FragmentDialect(DuckDBDialect):
    """Allows all that DuckDB's dialect does, since Plait computes whatever a fragment's source cannot."""

    detour = 0.01
    """A look-up in a fragmented table only skips fragments, so it is priced like part of a scan."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        self._on_cluster, self._outages = catalog.settings.cluster is not None, catalog.outages

    def can_run(self, query: Select) -> bool:
        """Whether the tables are fragmented alike, and most of the pieces lie in one source each.

        On a cluster every piece must lie in one source that is up, since no worker may be near two of them.
        """
        if not super().can_run(query) or (found := pieces(query, only_alike=True)) is None:
            return False
        if self._on_cluster:
            return all(len(each.fragments) == 1 or self._outages.available(each.sources) for each in found)
        return 2 * sum(bool(piece.sources) for piece in found) >= len(found)


def _without_zone(dialect: DuckDBDialect) -> DuckDBDialect:
    """A source that runs DuckDB has the engine's time zone. A session in another may send nothing that uses it."""
    templates = {op: it for op, it in dialect.templates.items() if not op.startswith(("native", "zoned_"))}
    for op in casts.OPS:
        templates[op] = only_if(lambda call: TIMESTAMPTZ not in (call.type, call.args[0].type), templates[op])
    limited = copy.copy(dialect)
    vars(limited).update(templates=templates)
    return limited


class FragmentAdvice:
    """The planner's `Sources`. Questions about tables that are not fragmented go to `Advice`."""

    def __init__(self, catalog: Catalog, tables: Sequence[Table], cancellation: Cancellation) -> None:
        self._catalog, self._cancellation = catalog, cancellation
        names = {table.name.source for table in tables} - {FRAGMENTED}
        self._plain = Advice({name: catalog.source(name) for name in sorted(names)}, cancellation)
        self._offer = Offer(_FragmentDialect(catalog))
        self._may_get_keys = len(tables) > 1
        self._sampled: list[str] = []

    def offer(self, source: str) -> Offer:
        offer = self._offer if source == FRAGMENTED else self._plain.offer(source)
        if (
            isinstance(offer.dialect, DuckDBDialect)
            and self._catalog.settings.timezone != self._catalog.workspace.timezone
        ):
            offer = replace(offer, dialect=_without_zone(offer.dialect))
        return replace(offer, forbid=offer.forbid | {"join"}) if source in self._catalog.outages.overtaxed else offer

    def costs(self, source: str) -> Costs:
        if source != FRAGMENTED:
            return self._plain.costs(source)
        return max(map(self._plain.costs, self._sampled), key=lambda costs: costs.byte, default=_UNKNOWN_COSTS)

    def rows(self, queries: Sequence[Select]) -> Mapping[Select, float]:
        asked: dict[Table, list[Select]] = defaultdict(list)
        for query in queries:
            asked[query.scans()[0].table].append(query)
        fragmented = [table for table in asked if table.name.source == FRAGMENTED]
        samples = at_once(lambda table: self._sample(table, asked[table]), fragmented)
        plain = [query for query in queries if query.scans()[0].table not in fragmented]
        answers = dict(self._plain.rows([*plain, *(query for each in samples for query in each.questions.values())]))
        for table, sample in zip(fragmented, samples, strict=True):
            answers |= sample.scaled(asked[table], answers)
        return answers

    def _sample(self, table: Table, queries: Sequence[Select]) -> "_Sample":
        conditions = [query.where for query in queries if query.where]
        wanted = survivors(table, max(conditions, key=len, default=()))
        sample, axes = _Sample(table, list(wanted)), {axis.column for axis in fragmentation(table).axes}
        places = [(each, name) for each in wanted for name in self._catalog.outages.available(each.replicas)]
        known = next((place for place in places if known_table(self._catalog, place[0].replicas[place[1]])), None)
        # Keys may yet rule out any fragment, if they can arrive for a column that tells fragments apart.
        is_open = self._may_get_keys and any(_column(query) in axes for query in queries)
        if place := known or (places[0] if places and not is_open else None):
            fragment, source = place[0], self._catalog.source(place[1])
            with contextlib.suppress(errors.Error):
                (sample.stored,) = tables_in(source, [fragment.replicas[source.name]], self._cancellation)
                self._plain.add(source)
                self._sampled.append(source.name)
                sample.ask(queries, fragment, self._plain.offer(source.name))
        return sample


class _Sample:
    def __init__(self, table: Table, fragments: Sequence[Fragment]) -> None:
        self._table, self._fragments = table, fragments
        self.stored: Table | None = None
        self.questions: dict[Select, Select] = {}
        """For each question about the table, the same about the fragment."""

    def ask(self, queries: Sequence[Select], fragment: Fragment, offer: Offer) -> None:
        assert self.stored is not None
        for query in queries:
            (scan,) = query.scans()
            rest = survivors(self._table, query.where, [fragment]).get(fragment, [])
            piece = Piece({scan.alias: replace(fragment, conditions=(), sql="", read=())}, tuple(rest))
            localiser = Localiser(replace(query, group=None), piece, {scan.alias: self.stored}, offer)
            localised, keys = localiser.localised(), [localiser.meaning(key) for key in _keys(query)]
            if localised is not None and all(isinstance(key, Ref) for key in keys):
                relations = (Scan(self.stored, scan.alias),)
                self.questions[query] = Select((), relations, localised.query.where, tuple(keys) or None)

    def scaled(self, queries: Sequence[Select], answers: Mapping[Select, float]) -> dict[Select, float]:
        count, whole = len(self._fragments), next(query for query in queries if not (query.where or query.group))
        found = {query: answers[asked] for query, asked in self.questions.items() if asked in answers}
        rows = self.stored.rows if self.stored and self.stored.rows is not None else found.get(whole, ASSUMED_ROWS)
        axes = {axis.column for axis in fragmentation(self._table).axes}
        scaled = {query: found[query] * count for query in found if query.where} | {whole: rows * count}
        for query in (query for query in queries if query.group):
            column = _column(query)
            if constants := {each.constants[column] for each in self._fragments if column in each.constants}:
                scaled[query] = len(constants)
            elif query in found:
                is_own = column in axes or found[query] > rows * _NEARLY_UNIQUE
                scaled[query] = found[query] * (count if is_own else 1)
            else:
                scaled[query] = (rows if column in axes else math.sqrt(rows)) * count
        return scaled


def _keys(query: Select) -> list[Ref]:
    return [key for key in query.group or () if isinstance(key, Ref)]


def _column(query: Select) -> str:
    """The column that a question groups by, if any."""
    return next((key.column.name for key in _keys(query)), "")
