"""From the text of a query to steps that can run: through a kept plan if one fits, and otherwise by compiling it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from plait import errors
from plait.algebra.slots import Slots
from plait.algebra.tables import Table
from plait.catalog.costs.costing import Costing
from plait.catalog.fragment_advice import FragmentAdvice
from plait.catalog.plan_cache import PlanCache
from plait.catalog.source import Source
from plait.engine.attempt import Attempt
from plait.engine.binding import bind
from plait.engine.bound import Bound
from plait.engine.compiled import CompiledPlan, RecordingSources
from plait.engine.describing import Description, described
from plait.engine.doors import read
from plait.engine.items import EXPLAINED
from plait.engine.listings import answer_listings
from plait.engine.preparing import prepare
from plait.engine.translating import Translated
from plait.planner.steps import Fetch, PhysicalPlan
from plait.sources.temporary import TEMPORARY
from plait.sql.arguments import Shape, shape_of, with_slots
from plait.sql.binder import Binder
from plait.sql.parameters import Parameters, identifiers, named, used_in
from plait.sql.statements import Statement

if TYPE_CHECKING:
    from plait.cluster.attempt import Placed
    from plait.cluster.cluster import Cluster

Routes = tuple[tuple[str, list[str]], ...]


@dataclass(frozen=True)
class Prepared:
    """A plan with the values of one run."""

    plan: PhysicalPlan
    bound: Bound
    reused: CompiledPlan | None = None
    """The kept plan that it was made from."""
    placed: "Placed | None" = None
    routes: Routes = ()


@dataclass(frozen=True)
class _Kept:
    """A compiled plan, with what compiling it told the query's catalog and the caller."""

    plan: CompiledPlan
    bound: Bound
    found: dict[Source, list[Table]]
    dispensable: dict[Table, bool]
    warnings: list[str | errors.Warning]
    costs: list[tuple[Costing, Mapping[str, float]]]
    """What had been learned about the cost of each source. The plan is void when more has been."""
    hidden: list[str]

    def reused(self, shape: Shape, attempt: Attempt) -> Prepared | None:
        catalog = attempt.catalog
        if any(costing.learned != learned for costing, learned in self.costs):
            return None
        steps = self.plan.reused(
            shape.arguments, lambda: FragmentAdvice(catalog.unrestricted(), self.bound.tables, attempt.cancellation)
        )
        if steps is None:
            return None
        catalog.remembered, catalog.outages.dispensable = self.found, self.dispensable
        catalog.notes.hidden = self.hidden
        for warning in self.warnings:
            attempt.warn(warning)
        return Prepared(PhysicalPlan(steps), self.bound, self.plan)


class _Lookup:
    """Finds and keeps the plans for one query's shape."""

    def __init__(self, shape: Shape, attempt: Attempt, *, is_translated: bool) -> None:
        self.shape, self._attempt = shape, attempt
        # A temporary table may hide any other, so only connections that have none share their plans.
        self._temporary = tuple(attempt.catalog.temporary_tables.values())
        meaning = _meaning(attempt, is_translated)
        self._key: Hashable = shape.key, attempt.pushdown, self._temporary, attempt.shortfalls, meaning
        self._cache: PlanCache[Any] = attempt.catalog.plans(with_temporary_tables=bool(self._temporary))

    def find(self) -> Prepared | None:
        for kept in self._cache.find(self._key):
            if prepared := cast(_Kept, kept).reused(self.shape, self._attempt):
                return prepared
        return None

    def translation(self, sql: str) -> tuple[str, Routes] | None:
        """The SQL that exactly this conceptual or OPM query became before."""
        return next(iter(self._cache.find((sql, self._key))), None)

    def keep_translation(self, sql: str, translated: Translated) -> None:
        self._cache.keep((sql, self._key), (translated.text, translated.routes), len(sql) + len(translated.text))

    def keep(self, plan: CompiledPlan, prepared: Prepared, warnings: list[str | errors.Warning]) -> None:
        catalog, bound, steps = self._attempt.catalog, prepared.bound, prepared.plan.steps
        # Another thread of the connection may have made a temporary table since the key was taken.
        is_in_key = self._temporary == tuple(catalog.temporary_tables.values()) and (
            bool(self._temporary) or all(table.name.source != TEMPORARY for table in bound.tables)
        )
        # The columns of a file that is named by its path are checked for each query.
        has_files = any(".".join(each.path) in catalog.local_files.sources for each in bound.names.tables)
        is_volatile = catalog.notes.is_volatile or catalog.outages.down or catalog.outages.missing or has_files
        if bound.opaque or is_volatile or not is_in_key:
            return
        fetches = [step for step in steps if isinstance(step, Fetch)]
        costings = [source.costing for source in catalog.found] if any(it.query.expected_rows for it in fetches) else []
        costs = [(costing, costing.learned) for costing in costings]
        kept = _Kept(plan, bound, catalog.found, catalog.outages.dispensable, warnings, costs, catalog.notes.hidden)
        texts = [bound.statement.text, *(step.text for step in steps), *map(str, self.shape.arguments)]
        self._cache.keep(self._key, kept, sum(map(len, texts)))


def _meaning(attempt: Attempt, is_translated: bool = False) -> tuple[object, ...]:
    """All of a connection's state on which the meaning of a text depends, except for its temporary tables."""
    catalog = attempt.catalog
    user, door = catalog.connection.user, catalog.connection.door
    views = tuple(catalog.temporary_views.values())
    dialect = None if door is None or is_translated else (type(door), door.key)
    return user, catalog.settings.timezone, catalog.search_path, views, dialect


def _noting(warnings: list[str | errors.Warning], attempt: Attempt) -> Attempt:
    def warn(warning: str | errors.Warning) -> None:
        warnings.append(warning)
        attempt.warn(warning)

    return replace(attempt, warn=warn)


class Compiler:
    def __init__(self, cluster: "Cluster | None") -> None:
        self._cluster = cluster

    def prepared(self, sql: str, attempt: Attempt) -> Prepared | Statement:
        """The statement itself if it is an EXPLAIN."""
        lookup = self._lookup(sql, attempt)
        if lookup and (prepared := lookup.find()):
            return prepared
        # A conceptual or an OPM query shares the plans of the SQL that it becomes.
        if lookup and (known := lookup.translation(sql)):
            inner = self._lookup(known[0], attempt, is_translated=True)
            if inner and (prepared := inner.find()):
                return replace(prepared, routes=known[1])
        warnings: list[str | errors.Warning] = []
        statement = read(sql, _noting(warnings, attempt))
        if statement.explain:
            return statement
        if not isinstance(statement, Translated):
            return self.compiled(statement, attempt, lookup if statement.text == sql else None)
        if lookup and not warnings and not attempt.catalog.notes.is_volatile:
            lookup.keep_translation(sql, statement)
        inner = self._lookup(statement.text, attempt, is_translated=True)
        return replace((inner and inner.find()) or self.compiled(statement, attempt, inner), routes=statement.routes)

    def compiled(self, statement: Statement, attempt: Attempt, lookup: _Lookup | None = None) -> Prepared:
        warnings: list[str | errors.Warning] = []
        attempt = _noting(warnings, attempt)
        catalog, cancellation = attempt.catalog.unrestricted(), attempt.cancellation
        with attempt.binder() as binder:
            bound, slots, parameters = _bind(statement, lookup.shape if lookup else None, binder, attempt)
            if statement.explain and (hidden := catalog.notes.hidden):
                raise errors.NotAllowed(
                    f'You cannot see the plan, since "{hidden[0]}" reads tables that you may not read.'
                )
            # The tables of the catalog are small and at hand, and the queries that tools send for them are large.
            is_of_catalog = bool(bound.tables) and {*bound.tables} <= {*catalog.notes.provided.values()}
            pushdown = "copy" if is_of_catalog else attempt.pushdown
            sources = RecordingSources(FragmentAdvice(catalog, bound.tables, cancellation), slots)
            modes = {"explained": statement.explain, "on_cluster": self._cluster is not None}
            compiled, plan = prepare(
                bound, parameters, binder, sources, pushdown, attempt.shortfalls, attempt.warn, **modes
            )
            if self._cluster is not None:
                placed = self._cluster.placed(plan.steps, catalog, binder, cancellation)
                return Prepared(replace(plan, steps=placed.steps), bound, placed=placed)
        prepared = Prepared(plan, bound)
        if lookup and slots.values:
            lookup.keep(compiled, prepared, warnings)
        return prepared

    def bound(self, statement: Statement, attempt: Attempt) -> Bound:
        with attempt.binder() as binder:
            return _bind(statement, None, binder, attempt)[0]

    def described(self, sql: str, attempt: Attempt) -> Description:
        """Kept among the plans, since clients describe a statement before each run."""
        catalog = attempt.catalog
        tables = tuple(catalog.temporary_tables.values())
        cache, key = (
            catalog.plans(with_temporary_tables=bool(tables)),
            (sql, attempt.declared, tables, _meaning(attempt)),
        )
        for kept in cache.find(key):
            return cast(Description, kept)
        statement = read(sql, attempt)
        with attempt.binder() as binder:
            nulls = dict.fromkeys(identifiers(statement.tree))
            answer_listings(
                statement, lambda it: bind(it, nulls, attempt, binder), catalog, attempt.cancellation, attempt.warn
            )
            found = described(statement, attempt, binder)
        if statement.explain:
            found = replace(found, columns=EXPLAINED)
        if not catalog.notes.is_volatile and not catalog.outages.down:
            cache.keep(key, found, len(sql))
        return found

    def _lookup(self, sql: str, attempt: Attempt, *, is_translated: bool = False) -> _Lookup | None:
        """None if the plan depends on more than the cache knows: on workers, or on a source that has just failed.

        `pushdown = "copy"` takes no shortcut at all, so that the other plans can be checked against it.
        """
        outages = attempt.catalog.outages
        if self._cluster is not None or attempt.pushdown == "copy" or outages.down or outages.overtaxed:
            return None
        shape = shape_of(sql, attempt.parameters)
        return None if shape is None else _Lookup(shape, attempt, is_translated=is_translated)


def _bind(
    statement: Statement, shape: Shape | None, binder: Binder, attempt: Attempt
) -> tuple[Bound, Slots, Parameters]:
    """Also gives the parameters with their slots. There are no slots if the plan must not be kept."""
    slots, parameters = Slots(), named(statement.identifiers or identifiers(statement.tree), attempt.parameters)

    def bound(each: Statement) -> Bound:
        values = {name: slots.filled(value) for name, value in parameters.items()}
        return bind(each, used_in(each.tree, values) if statement.identifiers else values, attempt, binder)

    # The rows of SHOW and DESCRIBE become part of the tree, and must be fresh each time.
    if not answer_listings(statement, bound, attempt.catalog, attempt.cancellation, attempt.warn) and shape:
        slots, parameters = with_slots(statement.tree, shape, parameters)
    return bound(statement), slots, parameters
