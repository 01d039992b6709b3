"""The four steps, one after the other."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.fragment_advice import FragmentAdvice
from plait.engine.binding import Binders, Bound, bind
from plait.engine.items import EXPLAINED, Header, Items, Report, given_rows
from plait.engine.listings import answer_listings
from plait.engine.open_tables import UNCONVERTED, find_named_fields
from plait.engine.preparing import prepare
from plait.engine.retries import attempts
from plait.engine.temporary import change_table
from plait.engine.translating import Translated, read_as_sql
from plait.execution.admission import fitted
from plait.execution.instances import Instances
from plait.execution.run import ExecutionContext, Run
from plait.explain.plan import Plan
from plait.planner.steps import Fetch, PhysicalPlan
from plait.sources.session import Warn
from plait.sql.binder import Binder, Columns
from plait.sql.parameters import named
from plait.sql.statements import Statement, read_statement, without_stand_ins
from plait.sql.temporary import read_change

if TYPE_CHECKING:
    from plait.cluster.cluster import Cluster, Placed


@dataclass(frozen=True)
class _Prepared:
    plan: PhysicalPlan
    columns: Columns | None
    bound: Bound | None = None
    placed: "Placed | None" = None


@dataclass(frozen=True)
class _Attempt:
    catalog: Catalog
    pushdown: str
    given: object
    """The parameters."""
    cancellation: Cancellation
    warn: Warn

    def read(self, sql: str) -> Statement:
        with self.cancellation.at_checkpoints():
            return read_as_sql(sql, self.catalog, self.cancellation, self.warn)


class Pipeline:
    def __init__(self, catalog: Catalog, cluster: "Cluster | None" = None) -> None:
        self.catalog, self._cluster, self._timezone = catalog, cluster, catalog.settings.timezone
        self.instances = Instances(catalog.settings, catalog.workspace.spill_directory)
        self.binders = Binders(self._timezone)

    def rows(
        self,
        sql: str,
        given: object,
        cancellation: Cancellation,
        warn: Warn,
        is_shown: Callable[[], bool] | None = None,
    ) -> Items:
        """Only a caller that tells whether rows have been shown gets a `Restart`."""

        def once(catalog: Catalog, pushdown: str) -> Items:
            attempt = _Attempt(catalog, pushdown, given, cancellation, warn)
            if change := read_change(sql):
                return change_table(change, catalog, lambda query: self._rows(query, attempt))
            return self._rows(sql, attempt)

        return attempts(once, self.catalog, self._cluster, cancellation, warn, is_shown)

    def plan(self, sql: str, given: object, analyze: bool, cancellation: Cancellation, warn: Warn) -> Plan:
        def once(catalog: Catalog, pushdown: str) -> Generator[Plan, None, None]:
            attempt = _Attempt(catalog, pushdown, given, cancellation, warn)
            statement = attempt.read(sql)
            yield self._explain(replace(statement, explain=True, analyze=analyze or statement.analyze), attempt)

        (plan,) = attempts(once, self.catalog, self._cluster, cancellation, warn)
        assert isinstance(plan, Plan)
        return plan

    def columns(self, sql: str, cancellation: Cancellation, warn: Warn) -> Columns | None:
        while True:
            try:
                with self._planning(cancellation) as binder:
                    catalog = self.catalog.for_one_query()
                    return _bind(read_statement(sql), None, catalog, binder, cancellation, warn).columns
            except errors.Widened as error:
                # The query names a field that its table's sample lacked. Each round learns at least one.
                self.catalog.source(error.source or "").learn(error)

    def refresh(self, cancellation: Cancellation) -> None:
        if self._cluster is not None:
            self._cluster.discover(self.catalog, cancellation, anew=True)
        self.catalog.refresh()

    def close(self) -> None:
        if self._cluster is not None:
            self._cluster.close()
        self.catalog.close()
        self.instances.close()
        self.binders.close()

    def _rows(self, sql: str, attempt: _Attempt) -> Items:
        statement = attempt.read(sql)
        if statement.explain:
            batch = pa.record_batch(
                {"explain_key": ["plan"], "explain_value": [str(self._explain(statement, attempt))]}
            )
            return given_rows(EXPLAINED, batch, Report())
        return self._run(self._prepare(statement, attempt), attempt)

    @contextmanager
    def _planning(self, cancellation: Cancellation) -> Iterator[Binder]:
        with self.binders.borrowed() as binder, cancellation.at_checkpoints():
            yield binder

    def _prepare(self, statement: Statement, attempt: _Attempt) -> _Prepared:
        with self._planning(attempt.cancellation) as binder:
            bound = _bind(statement, attempt.given, attempt.catalog, binder, attempt.cancellation, attempt.warn)
            advice = FragmentAdvice(attempt.catalog, bound.tables, attempt.cancellation)
            modes = {"explained": statement.explain, "on_cluster": self._cluster is not None}
            plan = prepare(bound, binder, advice, attempt.pushdown, attempt.warn, **modes)
            if self._cluster is None:
                return _Prepared(plan, bound.columns, bound)
            placed = self._cluster.placed(plan.steps, attempt.catalog, binder, attempt.cancellation)
        return _Prepared(replace(plan, steps=placed.steps), bound.columns, bound, placed)

    def _explain(self, statement: Statement, attempt: _Attempt) -> Plan:
        from plait.engine.outlining import outlined

        prepared, report = self._prepare(statement, attempt), Report()
        for item in self._run(prepared, attempt) if statement.analyze else ():
            report = item.report if isinstance(item, Header) else report
        assert prepared.bound is not None
        with attempt.cancellation.at_checkpoints():
            plan = outlined(
                Plan(prepared.plan.steps, prepared.plan.notes), prepared.bound, attempt.catalog, attempt.cancellation
            )
        plan = plan._with_measurements(report.steps)
        if not isinstance(statement, Translated):
            return plan
        return replace(plan, _joins=statement.joins, _sql=without_stand_ins(statement.text))

    def _run(self, prepared: _Prepared, attempt: _Attempt) -> Items:
        steps, outages = prepared.plan.steps, attempt.catalog.outages
        names = {name for step in steps if isinstance(step, Fetch) for name in step.sources}
        sources, report = {name: attempt.catalog.source(name) for name in names}, Report(missing=outages.missing)
        context = ExecutionContext(
            sources, self.instances, outages, attempt.cancellation, attempt.warn, report.steps.append
        )
        if prepared.placed is None:
            items = Run(fitted(steps, self.instances.settings.max_total_connections), context).result()
        else:
            items = prepared.placed.run(context)
        try:
            with closing(items):
                for item in items:
                    yield Header(prepared.columns or item[0], item[1], report) if isinstance(item, tuple) else item
        except errors.DataError as error:
            if prepared.bound and error.source is None and UNCONVERTED.search(str(error)):
                find_named_fields(error, prepared.bound.names, attempt.catalog, attempt.cancellation)
            raise


def _bind(
    statement: Statement, given: object, catalog: Catalog, binder: Binder, cancellation: Cancellation, warn: Warn
) -> Bound:
    parameters = named(statement.tree, given)

    def bound(each: Statement) -> Bound:
        return bind(each, parameters, catalog, binder, cancellation, warn)

    answer_listings(statement, bound, catalog, cancellation, warn)
    return bound(statement)
