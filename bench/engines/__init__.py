"""The engines that can be measured. To add one, write a module with a `Session` class and list it in `ENGINES`."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from bench.engines import environments


class Stream(Iterable[pa.RecordBatch], Protocol):
    schema: pa.Schema


class Session(Protocol):
    """Made from a `Job` in the measured process, before the clock starts.

    Making it contacts no source, unless the job has `described` tables: it then runs `Job.descriptions`.
    """

    version: str

    def run(self) -> Stream:
        """Start the query, first connecting to the sources if this is the first call."""

    def fetched(self) -> dict[str, int]:
        """By table, the rows that the last run's source queries on it returned. Empty if the engine does not tell."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Service:
    """The running server of an engine that is not a library."""

    address: str
    pid: int


@dataclass(frozen=True)
class Engine:
    name: str
    module: str
    python: Callable[[], Path]
    """Installs the engine if need be, and returns the interpreter to run it with."""
    is_peer: bool = True
    serve: Callable[[dict[str, str]], AbstractContextManager[Service]] | None = None
    """Runs the engine's server, given the sources' URLs."""
    is_optional: bool = False
    """It runs, and is shown, only when asked for, and its faults do not fail the benchmark."""
    is_repeated: bool = True
    settings: dict[str, Any] = field(default_factory=dict)
    forbid: tuple[str, ...] = ()
    types: dict[str, dict[str, str]] = field(default_factory=dict)


def _serve_trino(urls: dict[str, str]) -> AbstractContextManager[Service]:
    # Imported late, because the scanners' environment imports this file and lacks the testbed's drivers.
    from bench.engines import trino_server

    return trino_server.serve(urls)


ENGINES = {
    engine.name: engine
    for engine in (
        Engine("plait", "bench.engines.plait", lambda: Path(sys.executable), is_peer=False),
        Engine("duckdb", "bench.engines.scanners", environments.scanners),
        Engine("trino", "bench.engines.trino", lambda: Path(sys.executable), serve=_serve_trino, is_optional=True),
    )
}
