"""A fresh process that has learned nothing, and answers requests in lines of JSON."""

import compileall
import json
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.job import Job

CHECKOUT = Path(__file__).parent.parent


class Failed(Exception):
    pass


class Worker:
    def __init__(self, process: "subprocess.Popen[str]", log: Path, timeout: float) -> None:
        self._process, self._log, self._timeout = process, log, timeout

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        if not select.select([self._process.stdout], [], [], self._timeout)[0]:
            raise Failed(f"no answer within {self._timeout:g} seconds")
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        status = self._process.wait()
        raise Failed(self._log.read_text(errors="replace").strip() or f"the process ended with status {status}")


@contextmanager
def fresh(command: Sequence[str | Path], timeout: float, checkout: Path = CHECKOUT) -> Iterator[Worker]:
    """It runs in an empty folder, with an empty cache folder. If it imports Plait, it gets that of `checkout`."""
    # Compile Plait as installing it would have, or a first run could pay for compiling the wrappers.
    compileall.compile_dir(checkout / "src", quiet=2)
    path = os.pathsep.join(map(str, (checkout / "src", CHECKOUT)))
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as name:
        cache, log = Path(name, "cache"), Path(name, "log")
        cache.mkdir()
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=name,
                env=os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": path},
            ) as process,
        ):
            try:
                yield Worker(process, log, timeout)
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=10)
            finally:
                process.kill()


@contextmanager
def engine(
    python: Path, module: str, job: Job, timeout: float, checkout: Path = CHECKOUT
) -> Iterator[tuple[Worker, str]]:
    """A fresh `bench.worker` that has opened this module's engine for the job, and the engine's version."""
    with fresh([python, "-m", "bench.worker", module], timeout, checkout) as worker:
        yield worker, worker.ask(asdict(job))["version"]
