"""The four steps, one after the other."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.advice import Advice
from plait.catalog.catalog import Catalog
from plait.catalog.lookup import find_tables
from plait.catalog.settings import Settings
from plait.catalog.source import Source
from plait.execution.engines import Engines
from plait.execution.look_up import look_up
from plait.execution.run import Run
from plait.languages import syntax
from plait.languages.binder import Binder, Columns
from plait.languages.parameters import named
from plait.languages.statements import Statement, read_statement
from plait.languages.syntax import Node
from plait.pipeline.binding import Binders, Bound, bind
from plait.pipeline.listings import answer_listings
from plait.pipeline.look_ups import LookUps
from plait.pipeline.preparing import prepare
from plait.pipeline.translating import Translated, read_as_sql
from plait.planner.constants import Constants
from plait.planner.look_up import plan_look_up
from plait.planner.plan import Fetch, Measurement, Plan
from plait.sources.session import Warn


@dataclass(frozen=True)
class Report:
    """What a query did. It is complete once the last row has been fetched."""

    steps: list[Measurement] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The sources that were left out of a partial result."""


@dataclass(frozen=True)
class Header:
    columns: Columns
    schema: pa.Schema
    """Of the batches that follow, whose Arrow types lose nothing of DuckDB's."""
    report: Report


Items = Generator[Header | pa.RecordBatch, None, None]
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class _Prepared:
    plan: Plan
    columns: Columns | None
    sources: dict[str, Source]


class Pipeline:
    def __init__(self, catalog: Catalog, settings: Settings, folder: str) -> None:
        self.catalog, self._settings = catalog, settings
        self._engines, self._binders = Engines(settings, folder), Binders(settings.timezone)
        self._look_ups = LookUps()

    def rows(self, sql: str, given: object, cancellation: Cancellation, warn: Warn) -> Items:
        def attempt(catalog: Catalog, pushdown: str) -> Items:
            statement = None
            tree = self._look_ups.recall(sql) or self._look_ups.recognise(
                statement := read_as_sql(sql, catalog, cancellation, warn)
            )
            if tree and (prepared := self._prepare_look_up(tree, given, catalog, cancellation)):
                return self._look_up(prepared, cancellation, warn)
            statement = statement or read_as_sql(sql, catalog, cancellation, warn)
            if statement.explain:
                return _text_rows(str(self._explain(statement, given, catalog, cancellation, warn)))
            return self._run(self._prepare(statement, given, catalog, pushdown, cancellation, warn), cancellation, warn)

        def started(catalog: Catalog) -> tuple[list[Header | pa.RecordBatch], Items]:
            try:
                return list(islice(items := attempt(catalog, self._settings.pushdown), 2)), items
            except errors.InternalError as error:
                # DuckDB has been seen to stumble over a valid rewriting of a query that it can answer.
                if self._settings.pushdown == "copy":
                    raise
                warn(f"Whole tables are fetched, because DuckDB failed on the rewritten query: {error}")
                return list(islice(items := attempt(catalog, "copy"), 2)), items

        first, rest = self._on_current_tables(started, cancellation)
        with closing(rest):
            while first:
                yield first.pop(0)
            yield from rest

    def plan(self, sql: str, given: object, analyze: bool, cancellation: Cancellation, warn: Warn) -> Plan:
        def attempt(catalog: Catalog) -> Plan:
            statement = read_as_sql(sql, catalog, cancellation, warn)
            statement = replace(statement, explain=True, analyze=analyze or statement.analyze)
            return self._explain(statement, given, catalog, cancellation, warn)

        return self._on_current_tables(attempt, cancellation)

    def columns(self, sql: str, cancellation: Cancellation, warn: Warn) -> Columns | None:
        with self._binders.borrowed() as binder:
            return _bind(read_statement(sql), None, self.catalog.for_one_query(), binder, cancellation, warn).columns

    def close(self) -> None:
        self.catalog.close()
        self._engines.close()
        self._binders.close()

    def _on_current_tables(self, attempt: Callable[[Catalog], _Answer], cancellation: Cancellation) -> _Answer:
        """Try again as long as a failure finds a source whose remembered tables have changed."""
        for _ in self.catalog.sources:
            catalog = self.catalog.for_one_query()
            try:
                return attempt(catalog)
            except errors.Error as error:
                if not catalog.forget_changed(error, cancellation):
                    raise
        return attempt(self.catalog.for_one_query())

    def _prepare(
        self,
        statement: Statement,
        given: object,
        catalog: Catalog,
        pushdown: str,
        cancellation: Cancellation,
        warn: Warn,
    ) -> _Prepared:
        with self._binders.borrowed() as binder:
            bound = _bind(statement, given, catalog, binder, cancellation, warn)
            sources = {table.name.source: catalog.source(table.name.source) for table in bound.tables}
            advice = Advice(sources, cancellation)
            plan = prepare(bound, binder, advice, pushdown, warn, explained=statement.explain)
        return _Prepared(plan, bound.columns, sources)

    def _prepare_look_up(
        self, tree: Node, given: object, catalog: Catalog, cancellation: Cancellation
    ) -> _Prepared | None:
        path = syntax.path(tree["from_table"])
        if self._settings.pushdown == "copy" or (len(path) == 1 and catalog.view(path[0]) is not None):
            return None
        parameters, table = named(tree["where_clause"], given), find_tables(catalog, [path], cancellation)[path]
        source = catalog.source(table.name.source)
        with self._binders.borrowed() as binder:
            constants, dialect = Constants(binder, parameters), source.contents(cancellation).dialect
            found = plan_look_up(tree, table, constants, dialect)
        return found and _Prepared(*found, {source.name: source})

    def _look_up(self, prepared: _Prepared, cancellation: Cancellation, warn: Warn) -> Items:
        (fetch,), report = prepared.plan._steps, Report()
        assert isinstance(fetch, Fetch) and prepared.columns is not None
        source, timezone = prepared.sources[fetch.source], self._settings.timezone
        table = look_up(fetch, source, timezone, cancellation, warn, report.steps.append)
        yield Header(prepared.columns, table.schema, report)
        yield from table.to_batches()

    def _explain(
        self, statement: Statement, given: object, catalog: Catalog, cancellation: Cancellation, warn: Warn
    ) -> Plan:
        prepared, report = (
            self._prepare(statement, given, catalog, self._settings.pushdown, cancellation, warn),
            Report(),
        )
        for item in self._run(prepared, cancellation, warn) if statement.analyze else ():
            report = item.report if isinstance(item, Header) else report
        plan = replace(prepared.plan, _measured={step.name: step for step in report.steps})
        return replace(plan, _joins=statement.joins, _sql=statement.text) if isinstance(statement, Translated) else plan

    def _run(self, prepared: _Prepared, cancellation: Cancellation, warn: Warn) -> Items:
        report = Report()
        run = Run(prepared.plan._steps, prepared.sources, self._engines, cancellation, warn, report.steps.append)
        with closing(run.result()) as items:
            for item in items:
                yield Header(prepared.columns or item[0], item[1], report) if isinstance(item, tuple) else item


def _bind(
    statement: Statement, given: object, catalog: Catalog, binder: Binder, cancellation: Cancellation, warn: Warn
) -> Bound:
    parameters = named(statement.tree, given)

    def bound(each: Statement) -> Bound:
        return bind(each, parameters, catalog, binder, cancellation, warn)

    answer_listings(statement, bound, catalog, cancellation, warn)
    return bound(statement)


def _text_rows(plan: str) -> Items:
    batch = pa.record_batch({"explain_key": ["plan"], "explain_value": [plan]})
    yield Header(tuple((name, "VARCHAR") for name in batch.schema.names), batch.schema, Report())
    yield batch
