"""Runs or explains a statement: compiles it, or finds its plan, and hands the steps to the executor."""

import copy
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Self, TypeVar

import pyarrow as pa

from plait import errors
from plait.algebra.tables import Table
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.engine.compiler import Attempt, Compiler, Prepared
from plait.engine.items import EXPLAINED, Header, Items, Report, Restart, given_rows
from plait.engine.open_tables import UNCONVERTED, find_named_fields
from plait.engine.retries import attempts
from plait.engine.temporary import change_table
from plait.engine.translating import Translated
from plait.execution.admission import fitted
from plait.execution.fetching import ExecutionContext
from plait.execution.instances import Instances
from plait.execution.run import Run
from plait.explain.plan import Plan
from plait.planner.steps import Fetch
from plait.sources.session import Warn
from plait.sql.binder import Columns
from plait.sql.statements import Statement, read_statement, without_stand_ins
from plait.sql.temporary import read_change

if TYPE_CHECKING:
    from plait.cluster.cluster import Cluster

_Answer = TypeVar("_Answer")


class QueryRunner:
    def __init__(self, catalog: Catalog, cluster: "Cluster | None" = None) -> None:
        self.catalog, self._cluster = catalog, cluster
        self.instances = Instances(catalog.settings, catalog.workspace.spill_directory)
        self._compiler = Compiler(catalog.settings.timezone, cluster)
        self.binders = self._compiler.binders

    def with_temporary_tables(self, tables: dict[str, Table]) -> Self:
        """A connection's runner, which shares everything else with this one."""
        runner = copy.copy(self)
        runner.catalog = copy.copy(self.catalog)
        runner.catalog.temporary_tables = tables
        return runner

    def rows(
        self,
        sql: str,
        given: object,
        cancellation: Cancellation,
        warn: Warn,
        is_shown: Callable[[], bool] | None = None,
    ) -> Items:
        """A header, then batches. With `is_shown`, a query may also restart after its first batch has been taken."""

        def once(attempt: Attempt) -> Items:
            if change := read_change(sql):
                return change_table(change, attempt.catalog, lambda query: self._rows(query, attempt))
            return self._rows(sql, attempt)

        return attempts(once, given, self.catalog, self._cluster, cancellation, warn, is_shown)

    def plan(self, sql: str, given: object, analyze: bool, cancellation: Cancellation, warn: Warn) -> Plan:
        def once(attempt: Attempt) -> Plan:
            statement = attempt.read(sql)
            return self._explain(replace(statement, explain=True, analyze=analyze or statement.analyze), attempt)

        return self._retried(once, given, cancellation, warn)

    def columns(self, sql: str, cancellation: Cancellation, warn: Warn) -> Columns | None:
        return self._retried(lambda it: self._compiler.bound(read_statement(sql), it), None, cancellation, warn).columns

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

    def _retried(
        self, function: Callable[[Attempt], _Answer], given: object, cancellation: Cancellation, warn: Warn
    ) -> _Answer:
        def once(attempt: Attempt) -> Generator[_Answer, None, None]:
            yield function(attempt)

        (answer,) = attempts(once, given, self.catalog, self._cluster, cancellation, warn)
        assert not isinstance(answer, Restart)
        return answer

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
        steps, bound, outages = prepared.plan.steps, prepared.bound, attempt.catalog.outages
        names = {name for step in steps if isinstance(step, Fetch) for name in step.sources}
        sources = {name: attempt.catalog.source(name) for name in names}
        report = Report(missing=outages.missing, reused_plan=prepared.reused is not None, routes=dict(prepared.routes))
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
                    yield Header(bound.columns or item[0], item[1], report) if isinstance(item, tuple) else item
        except errors.Misestimated:
            assert prepared.reused is not None
            prepared.reused.is_trusted = False
            raise
        except errors.DataError as error:
            if UNCONVERTED.search(str(error)):
                find_named_fields(error, bound.names, attempt.catalog, attempt.cancellation)
            raise
