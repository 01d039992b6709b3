"""The four steps, one after the other."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace

import pyarrow as pa

from plait.cancellation import Cancellation
from plait.catalog.advice import Advice
from plait.catalog.catalog import Catalog
from plait.catalog.settings import Settings
from plait.catalog.source import Source
from plait.execution.engines import Engines
from plait.execution.run import Run
from plait.languages.binder import Binder, Columns
from plait.languages.parameters import named
from plait.languages.statements import Statement, read_statement
from plait.pipeline.binding import Binders, Bound, bind
from plait.pipeline.listings import answer_listings
from plait.pipeline.preparing import prepare
from plait.planner.plan import Measurement, Plan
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


@dataclass(frozen=True)
class _Prepared:
    plan: Plan
    columns: Columns | None
    sources: dict[str, Source]


class Pipeline:
    def __init__(self, catalog: Catalog, settings: Settings, folder: str) -> None:
        self.catalog, self._settings = catalog, settings
        self._engines, self._binders = Engines(settings, folder), Binders(settings.timezone)

    def rows(
        self, sql: str, given: object, cancellation: Cancellation, warn: Warn
    ) -> Generator[Header | pa.RecordBatch, None, None]:
        statement = read_statement(sql)
        if statement.explain:
            text = str(self._explain(statement, given, statement.analyze, cancellation, warn))
            batch = pa.record_batch({"explain_key": ["plan"], "explain_value": [text]})
            yield Header(tuple((name, "VARCHAR") for name in batch.schema.names), batch.schema, Report())
            yield batch
        else:
            yield from self._run(self._prepare(statement, given, cancellation, warn), Report(), cancellation, warn)

    def plan(self, sql: str, given: object, analyze: bool, cancellation: Cancellation, warn: Warn) -> Plan:
        statement = read_statement(sql)
        return self._explain(statement, given, analyze or statement.analyze, cancellation, warn)

    def columns(self, sql: str, cancellation: Cancellation, warn: Warn) -> Columns | None:
        with self._binders.borrowed() as binder:
            return self._bind(read_statement(sql), None, binder, cancellation, warn).columns

    def close(self) -> None:
        self.catalog.close()
        self._engines.close()
        self._binders.close()

    def _bind(
        self, statement: Statement, given: object, binder: Binder, cancellation: Cancellation, warn: Warn
    ) -> Bound:
        parameters = named(statement.tree, given)

        def bound(each: Statement) -> Bound:
            return bind(each, parameters, self.catalog, binder, cancellation)

        answer_listings(statement, bound, self.catalog, cancellation, warn)
        return bound(statement)

    def _prepare(self, statement: Statement, given: object, cancellation: Cancellation, warn: Warn) -> _Prepared:
        with self._binders.borrowed() as binder:
            bound = self._bind(statement, given, binder, cancellation, warn)
            sources = {table.name.source: self.catalog.source(table.name.source) for table in bound.tables}
            advice = Advice(sources, cancellation)
            plan = prepare(bound, binder, advice, self._settings.pushdown, warn, explained=statement.explain)
        return _Prepared(plan, bound.columns, sources)

    def _explain(
        self, statement: Statement, given: object, analyze: bool, cancellation: Cancellation, warn: Warn
    ) -> Plan:
        prepared, report = self._prepare(replace(statement, explain=True), given, cancellation, warn), Report()
        for _ in self._run(prepared, report, cancellation, warn) if analyze else ():
            cancellation.check()
        return replace(prepared.plan, _measured={step.name: step for step in report.steps})

    def _run(
        self, prepared: _Prepared, report: Report, cancellation: Cancellation, warn: Warn
    ) -> Generator[Header | pa.RecordBatch, None, None]:
        run = Run(prepared.plan._steps, prepared.sources, self._engines, cancellation, warn, report.steps.append)
        with closing(run.result()) as items:
            for item in items:
                yield Header(prepared.columns or item[0], item[1], report) if isinstance(item, tuple) else item
