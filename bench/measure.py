"""Run one case on one engine in a fresh process, and check its answers."""

import json
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import psutil
import pyarrow as pa

from bench.cases import Case
from bench.engines import Engine, Service
from bench.figures import Figure, Run
from bench.job import Job
from bench.wire import Wire
from testbed import tpch

_CHECKOUT = Path(__file__).parent.parent


class _Failed(Exception):
    pass


class _Worker:
    def __init__(self, process: "subprocess.Popen[str]", log: Path, timeout: float) -> None:
        self._process, self._log, self._timeout = process, log, timeout

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        if not select.select([self._process.stdout], [], [], self._timeout)[0]:
            raise _Failed(f"no answer within {self._timeout:g} seconds")
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        status = self._process.wait()
        raise _Failed(self._log.read_text(errors="replace").strip() or f"the process ended with status {status}")


@contextmanager
def _worker(engine: Engine, folder: Path, timeout: float) -> Iterator[_Worker]:
    (folder / "cache").mkdir()
    log = folder / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [engine.python(), "-m", "bench.worker", engine.module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            cwd=folder,
            env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "PYTHONPATH": str(_CHECKOUT)},
        ) as process,
    ):
        try:
            yield _Worker(process, log, timeout)
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=10)
        finally:
            process.kill()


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

    def measure(self, engine: Engine, case: Case, service: Service | None = None) -> Figure:
        figure = Figure(engine.name, self.layout, self.link, case.name, self.began)
        with tempfile.TemporaryDirectory(prefix="plait-bench-") as name:
            folder = Path(name)
            answers = [folder / "first.arrows", folder / "warm.arrows"]
            try:
                with _worker(engine, folder, self.timeout) as worker:
                    figure = replace(figure, version=worker.ask(asdict(self._job(case, service)))["version"])
                    runs = [self._run(worker, None if case.is_large else answer) for answer in answers]
                    if case.is_large:
                        # Keeping or summing millions of rows would show in the memory or the time.
                        answers = [folder / "untimed.arrows"]
                        worker.ask({"timed": False, "keep": str(answers[0])})
            except _Failed as failure:
                return replace(figure, error=str(failure))
            if service:
                held = psutil.Process(service.pid).memory_info().rss
                runs = [replace(run, peak_rss=run.peak_rss + held) for run in runs]
            return replace(figure, runs=runs, wrong=self._fault(engine, case, runs, answers))

    def _job(self, case: Case, service: Service | None) -> Job:
        sources = tpch.LAYOUTS[self.layout]
        tables = {table: source.name for source in sources for table in source.tables if table in case.query.tables}
        return Job(case.query.sql, self.wire.urls, tables, self.settings, case.memory_limit, service and service.address)

    def _run(self, worker: _Worker, keep: Path | None) -> Run:
        before = self.wire.bytes_so_far()
        reply = worker.ask({"timed": True, "keep": keep and str(keep)})
        return Run(bytes=self.wire.bytes_so_far() - before, **reply)

    def _fault(self, engine: Engine, case: Case, runs: list[Run], answers: list[Path]) -> str | None:
        for path in answers:
            with pa.memory_map(str(path)) as file:
                answer = pa.ipc.open_stream(file).read_all()
                try:
                    tpch.check(case.query, answer, self.reference, same_types=not engine.is_peer)
                except tpch.WrongAnswer as wrong:
                    return str(wrong)
                if any(run.rows != answer.num_rows for run in runs):
                    return f"the runs returned {[run.rows for run in runs]} rows, not {answer.num_rows}"
        return None
