"""The four steps, one after the other."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.engine.binding import Bound
from plait.engine.compiler import Attempt, Compiler, Prepared
from plait.engine.items import EXPLAINED, Header, Items, Report, given_rows
from plait.engine.open_tables import UNCONVERTED, find_named_fields
from plait.engine.retries import attempts
from plait.engine.temporary import change_table
from plait.engine.translating import Translated
from plait.execution.admission import fitted
from plait.execution.instances import Instances
from plait.execution.run import ExecutionContext, Run
from plait.explain.plan import Plan
from plait.planner.steps import Fetch
from plait.sources.session import Warn
from plait.sql.binder import Columns
from plait.sql.statements import Statement, read_statement, without_stand_ins
from plait.sql.temporary import read_change

if TYPE_CHECKING:
    from plait.cluster.cluster import Cluster


class QueryRunner:
    def __init__(self, catalog: Catalog, cluster: "Cluster | None" = None) -> None:
        self.catalog, self._cluster = catalog, cluster
        self.instances = Instances(catalog.settings, catalog.workspace.spill_directory)
        self._compiler = Compiler(catalog.settings.timezone, cluster)
        self.binders = self._compiler.binders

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
            attempt = Attempt(catalog, pushdown, given, cancellation, warn)
            if change := read_change(sql):
                return change_table(change, catalog, lambda query: self._rows(query, attempt))
            return self._rows(sql, attempt)

        return attempts(once, self.catalog, self._cluster, cancellation, warn, is_shown)

    def plan(self, sql: str, given: object, analyze: bool, cancellation: Cancellation, warn: Warn) -> Plan:
        def once(catalog: Catalog, pushdown: str) -> Generator[Plan, None, None]:
            attempt = Attempt(catalog, pushdown, given, cancellation, warn)
            statement = attempt.read(sql)
            yield self._explain(replace(statement, explain=True, analyze=analyze or statement.analyze), attempt)

        (plan,) = attempts(once, self.catalog, self._cluster, cancellation, warn)
        assert isinstance(plan, Plan)
        return plan

    def columns(self, sql: str, cancellation: Cancellation, warn: Warn) -> Columns | None:
        def once(catalog: Catalog, pushdown: str) -> Generator[Bound, None, None]:
            yield self._compiler.bound(read_statement(sql), Attempt(catalog, pushdown, None, cancellation, warn))

        (bound,) = attempts(once, self.catalog, self._cluster, cancellation, warn)
        assert isinstance(bound, Bound)
        return bound.columns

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

    def _rows(self, sql: str, attempt: Attempt) -> Items:
        prepared = self._compiler.prepared(sql, attempt)
        if isinstance(prepared, Prepared):
            return self._run(prepared, attempt)
        batch = pa.record_batch({"explain_key": ["plan"], "explain_value": [str(self._explain(prepared, attempt))]})
        return given_rows(EXPLAINED, batch, Report())

    def _explain(self, statement: Statement, attempt: Attempt) -> Plan:
        from plait.engine.outlining import outlined

        prepared, report = self._compiler.compiled(statement, attempt), Report()
        for item in self._run(prepared, attempt) if statement.analyze else ():
            report = item.report if isinstance(item, Header) else report
        with attempt.cancellation.at_checkpoints():
            plan = outlined(
                Plan(prepared.plan.steps, prepared.plan.notes), prepared.bound, attempt.catalog, attempt.cancellation
            )
        plan = plan._with_measurements(report.steps)
        if not isinstance(statement, Translated):
            return plan
        return replace(plan, _joins=statement.joins, _sql=without_stand_ins(statement.text))

    def _run(self, prepared: Prepared, attempt: Attempt) -> Items:
        steps, outages = prepared.plan.steps, attempt.catalog.outages
        names = {name for step in steps if isinstance(step, Fetch) for name in step.sources}
        sources = {name: attempt.catalog.source(name) for name in names}
        report = Report(missing=outages.missing, reused_plan=prepared.reused is not None)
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
                    yield (
                        Header(prepared.bound.columns or item[0], item[1], report) if isinstance(item, tuple) else item
                    )
        except errors.Misestimated:
            assert prepared.reused is not None
            prepared.reused.is_trusted = False
            raise
        except errors.DataError as error:
            if error.source is None and UNCONVERTED.search(str(error)):
                find_named_fields(error, prepared.bound.names, attempt.catalog, attempt.cancellation)
            raise
