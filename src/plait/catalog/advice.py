"""Answers the planner's questions about the sources, for one query."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from plait import errors
from plait.algebra.costs import Costs
from plait.algebra.queries import Select, calls
from plait.algebra.tables import Table
from plait.cancellation import Cancellation, at_once
from plait.catalog import probes
from plait.catalog.concepts import declared_counts
from plait.catalog.source import Contents, Source
from plait.sources.dialect import Offer

_KEPT_ESTIMATES = 5000


def offer_of(source: Source, contents: Contents) -> Offer:
    return Offer(contents.dialect, source.config.forbid, source.config.max_scan_rows)


class Advice:
    def __init__(self, sources: Mapping[str, Source], cancellation: Cancellation) -> None:
        self._sources, self._cancellation = dict(sources), cancellation
        self._offers = {name: offer_of(source, source.contents(cancellation)) for name, source in sources.items()}

    def add(self, source: Source) -> None:
        self._offers[source.name] = offer_of(source, source.contents(self._cancellation))
        self._sources[source.name] = source

    def offer(self, source: str) -> Offer:
        return self._offers[source]

    def costs(self, source: str) -> Costs:
        return self._sources[source].costing.costs(self._offers[source].dialect.costs)

    def rows(self, queries: Sequence[Select]) -> Mapping[Select, float]:
        """Asks the sources for the estimates that are not kept. The first call also measures their round trips."""
        asked: dict[str, list[Select]] = {name: [] for name in self._sources}
        for query in queries:
            asked[query.scans()[0].table.name.source].append(query)
        known = {name: self._sources[name].estimates for name in asked}
        known = {
            name: {query: cache[query] for query in asked[name] if query in cache} for name, cache in known.items()
        }
        missing = {name: [query for query in asked[name] if query not in known[name]] for name in asked}
        wanted = [name for name in asked if missing[name] or self._sources[name].costing.round_trip is None]
        fresh = at_once(lambda name: self._ask(self._sources[name], missing[name]), wanted)
        self._cancellation.check()
        return {query: rows for each in (*known.values(), *fresh) for query, rows in each.items() if rows is not None}

    def _ask(self, source: Source, queries: list[Select]) -> dict[Select, float | None]:
        """A source that refuses, or fails, leaves the planner to guess. If it is down, the fetch will say so."""
        dialect = self._offers[source.name].dialect
        answers: dict[Select, float | None] = dict.fromkeys(queries)
        queries = [query for query in queries if dialect.can_run(query)]
        # A source's statistics describe a column of JSON, but not the values in it.
        counts = [query for query in queries if not query.outputs and not calls(query.group or (), "json_piece")]
        with contextlib.suppress(errors.Error), source.pool.session(self._cancellation) as session:
            if source.costing.round_trip is None:
                source.costing.ping(session)
            answers |= zip(counts, session.estimate(counts) if counts else (), strict=True)
        by_table: dict[Table, list[Select]] = defaultdict(list)
        for query in queries:
            # To give its first rows, a view may have to compute all of them.
            if answers[query] is None and not (table := query.scans()[0].table).is_view:
                by_table[table].append(query)
        if by_table and "aggregate" not in source.config.forbid:
            with contextlib.suppress(errors.Error), source.pool.session(self._cancellation) as session:
                session.begin()
                for table, open_queries in by_table.items():
                    with contextlib.suppress(probes.Unprobeable):
                        answers |= probes.probe(session, table, open_queries)
                session.end()
        answers |= declared_counts(
            source, [query for query, rows in answers.items() if rows is None and not query.outputs]
        )
        if self._cancellation.reason is None:
            source.estimates = {**(source.estimates if len(source.estimates) < _KEPT_ESTIMATES else {}), **answers}
        return answers
