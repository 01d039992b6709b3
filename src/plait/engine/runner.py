"""Runs or explains a statement: compiles it, or finds its plan, and hands the steps to the executor."""

import copy
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

import pyarrow as pa

from plait import errors
from plait.algebra.tables import fold
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.catalog.connection_state import ConnectionState, TemporaryView
from plait.embedded import quote_name
from plait.engine.attempt import Attempt, Binders
from plait.engine.binding import browser_of
from plait.engine.browsing import Browser
from plait.engine.compiler import Compiler, Prepared
from plait.engine.describing import Description
from plait.engine.doors import read
from plait.engine.items import EXPLAINED, Header, Items, Report, Restart, given_rows
from plait.engine.open_tables import UNCONVERTED, find_named_fields
from plait.engine.retries import attempts
from plait.engine.temporary import change_connection, use
from plait.engine.translating import Translated
from plait.execution.admission import fitted
from plait.execution.fetching import ExecutionContext
from plait.execution.instances import Instances
from plait.execution.run import Run
from plait.explain.plan import Plan
from plait.planner.steps import Fetch
from plait.sources.session import Warn
from plait.sql import syntax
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
        self._compiler, self.binders = Compiler(cluster), Binders(catalog.settings.timezone)

    def for_connection(self, connection: ConnectionState) -> Self:
        """A connection's runner, which shares everything else with this one."""
        runner = copy.copy(self)
        runner.catalog = self.catalog.for_connection(connection)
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
            if (change := read_change(sql)) is None:
                return self._rows(sql, attempt)
            if change.command == "USE":
                return use(change.name, attempt.catalog, cancellation)
            rows, checked = partial(self._rows, attempt=attempt), partial(self._view_query, change.name, attempt)
            return change_connection(change, attempt.catalog, rows, checked)

        return attempts(once, given, self.catalog, self.binders, self._cluster, cancellation, warn, is_shown)

    def plan(self, sql: str, given: object, analyze: bool, cancellation: Cancellation, warn: Warn) -> Plan:
        def once(attempt: Attempt) -> Plan:
            statement = read(sql, attempt)
            return self._explain(replace(statement, explain=True, analyze=analyze or statement.analyze), attempt)

        return self._retried(once, given, cancellation, warn)

    def columns(self, sql: str, cancellation: Cancellation, warn: Warn) -> Columns | None:
        return self._retried(lambda it: self._compiler.bound(read_statement(sql), it), None, cancellation, warn).columns

    def describe(
        self, sql: str, declared: tuple[str | None, ...], cancellation: Cancellation, warn: Warn
    ) -> Description:
        def once(attempt: Attempt) -> Description:
            attempt = replace(attempt, declared=declared)
            if (change := read_change(sql)) is None:
                return self._compiler.described(sql, attempt)
            is_filled = change.command == "CREATE TABLE"
            return Description(self._compiler.described(change.query, attempt).parameters if is_filled else (), None)

        return self._retried(once, None, cancellation, warn)

    def browse(self, question: Callable[[Browser], _Answer], cancellation: Cancellation, warn: Warn) -> _Answer:
        return self._retried(lambda attempt: question(browser_of(attempt)), None, cancellation, warn)

    def refresh(self, cancellation: Cancellation) -> None:
        catalog = self.catalog.unrestricted()
        if self._cluster is not None:
            self._cluster.discover(catalog, cancellation, anew=True)
        catalog.refresh()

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

        (answer,) = attempts(once, given, self.catalog, self.binders, self._cluster, cancellation, warn)
        assert not isinstance(answer, Restart)
        return answer

    def _rows(self, sql: str, attempt: Attempt) -> Items:
        prepared = self._compiler.prepared(sql, attempt)
        if isinstance(prepared, Prepared):
            return self._run(prepared, attempt)
        batch = pa.record_batch({"explain_key": ["plan"], "explain_value": [str(self._explain(prepared, attempt))]})
        return given_rows(EXPLAINED, batch, Report())

    def _view_query(self, name: str, attempt: Attempt, query: str) -> str:
        """Checks a new temporary view. It is kept as the door has rewritten it, and so is read like any other."""
        catalog = attempt.catalog
        if catalog.connection.door is not None:
            statement = read(query, attempt)
            if catalog.notes.provided:
                raise errors.NotSupportedError("A view cannot read pg_catalog. Make a temporary table instead.")
            query = query if statement.explain or statement.has_open_pivot else syntax.show(statement.tree)
        trial = catalog.searching(catalog.search_path)
        trial.temporary_views = {**catalog.temporary_views, fold(name): TemporaryView(name, query, catalog.search_path)}
        use_of_it = read_statement(f"FROM {quote_name(catalog.temporary_schema)}.{quote_name(name)}")
        self._compiler.bound(use_of_it, replace(attempt, catalog=trial, declared=()))
        return query

    def _explain(self, statement: Statement, attempt: Attempt) -> Plan:
        from plait.engine.outlining import outlined

        prepared, report = self._compiler.compiled(statement, attempt), Report()
        for item in self._run(prepared, attempt) if statement.analyze else ():
            report = item.report if isinstance(item, Header) else report
        with attempt.cancellation.at_checkpoints():
            plan = outlined(
                Plan(prepared.plan.steps, prepared.plan.notes),
                prepared.bound,
                attempt.catalog.unrestricted(),
                attempt.cancellation,
            )
        plan = plan._with_measurements(report.steps)
        if not isinstance(statement, Translated):
            return plan
        return replace(plan, _joins=statement.joins, _sql=without_stand_ins(statement.text))

    def _run(self, prepared: Prepared, attempt: Attempt) -> Items:
        catalog = attempt.catalog.unrestricted()
        steps, bound, outages = prepared.plan.steps, prepared.bound, catalog.outages
        names = {name for step in steps if isinstance(step, Fetch) for name in step.sources}
        sources = {name: catalog.source(name) for name in names}
        report = Report(missing=outages.missing, reused_plan=prepared.reused is not None, routes=dict(prepared.routes))
        context = ExecutionContext(
            sources,
            self.instances,
            outages,
            attempt.cancellation,
            attempt.warn,
            report.steps.append,
            catalog.settings.timezone,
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
                find_named_fields(error, bound.names, catalog, attempt.cancellation)
            raise
