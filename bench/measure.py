"""Run one case on one engine in a fresh process, and check its answers."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import psutil
import pyarrow as pa

from bench import process
from bench.cases import LAYOUTS, Case
from bench.engines import Engine, Service
from bench.figures import Figure, Run
from bench.job import Job
from bench.wire import Wire
from testbed.workloads.answers import WrongAnswer, check


@dataclass(frozen=True)
class Bench:
    """What stays the same while one layout is measured."""

    layout: str
    link: str
    wire: Wire
    reference: duckdb.DuckDBPyConnection
    settings: dict[str, Any]
    timeout: float
    began: str
    repeats_peers: bool = True
    knows_schemas: bool = False
    checkout: Path = process.CHECKOUT

    def measure(self, engine: Engine, case: Case, service: Service | None = None) -> Figure:
        figure = Figure(engine.name, self.layout, self.link, case.name, self.began)
        job = self._job(engine, case, service)
        with tempfile.TemporaryDirectory(prefix="plait-bench-") as name:
            folder = Path(name)
            answers = [folder / "first.arrows", folder / "warm.arrows"]
            if not engine.is_repeated or (engine.is_peer and not self.repeats_peers):
                del answers[1]
            try:
                started = process.engine(engine.python(), engine.module, job, self.timeout, self.checkout)
                with started as (worker, version):
                    figure = replace(figure, version=version)
                    runs = [self._run(worker, None if case.is_large else answer) for answer in answers]
                    if case.is_large:
                        # Keeping or summing millions of rows would show in the memory or the time.
                        answers = [folder / "untimed.arrows"]
                        worker.ask({"timed": False, "keep": str(answers[0])})
            except process.Failed as failure:
                # An optional peer is expected to refuse some queries, so its reason is enough.
                return replace(figure, error=str(failure).splitlines()[-1] if engine.is_optional else str(failure))
            if service:
                held = psutil.Process(service.pid).memory_info().rss
                runs = [replace(run, peak_rss=run.peak_rss + held) for run in runs]
            return replace(figure, runs=runs, wrong=self._fault(engine, case, runs, answers))

    def _job(self, engine: Engine, case: Case, service: Service | None) -> Job:
        every_table = {table: source.name for source in LAYOUTS[self.layout] for table in source.tables}
        return Job(
            case.query.sql,
            self.wire.urls,
            {table: source for table, source in every_table.items() if case.query.mentions(table)},
            self.settings | engine.settings,
            engine.forbid,
            case.memory_limit,
            service.address if service else None,
            engine.types,
            described=every_table if self.knows_schemas else {},
        )

    def _run(self, worker: process.Worker, keep: Path | None) -> Run:
        before = self.wire.bytes_so_far()
        reply = worker.ask({"timed": True, "keep": keep and str(keep)})
        return Run(bytes=self.wire.bytes_so_far() - before, **reply)

    def _fault(self, engine: Engine, case: Case, runs: list[Run], answers: list[Path]) -> str | None:
        for path in answers:
            with pa.memory_map(str(path)) as file:
                answer = pa.ipc.open_stream(file).read_all()
                try:
                    # The generic tier reads every integer as a BIGINT.
                    same_types = not engine.is_peer and "generic" not in self.settings
                    check(case.query, answer, self.reference, same_types=same_types)
                except WrongAnswer as wrong:
                    return str(wrong)
                if any(run.rows != answer.num_rows for run in runs):
                    return f"the runs returned {[run.rows for run in runs]} rows, not {answer.num_rows}"
        return None
