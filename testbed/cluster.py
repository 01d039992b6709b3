"""Dask clusters on loopback: a scheduler and workers in this process, or each in a process of its own."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster

from testbed.login import HOST
from testbed.watchdog import Watchdog

_PATIENCE_SECONDS = 120


@contextlib.contextmanager
def start(workers: int = 0, **options: Any) -> Iterator[Client]:
    """The workers are named 0, 1 and so on. They are threads, but talk through TCP as processes would."""
    settings = {
        "n_workers": workers,
        "processes": False,
        "threads_per_worker": 1,
        "memory_limit": 0,
        "protocol": "tcp",
        "host": HOST,
        "dashboard_address": None,
        "worker_dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": f"{HOST}:0"},
        "silence_logs": logging.CRITICAL,
    }
    with LocalCluster(**settings | options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


class _Process:
    def __init__(self, arguments: Sequence[str | Path], log: Path, **environment: str) -> None:
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | environment,
                start_new_session=True,
            )
        self._watchdog = Watchdog(signal.SIGKILL, None)
        self._watchdog.watch(self.process.pid)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._watchdog.dismiss()


class SchedulerProcess(_Process):
    """A `dask scheduler`. Clients and workers wait for it to listen."""

    def __init__(self, port: int, folder: Path) -> None:
        self.address = f"tcp://{HOST}:{port}"
        options = [f"--host={HOST}", f"--port={port}", "--no-dashboard", f"--dashboard-address={HOST}:0"]
        super().__init__(["distributed.cli.dask_scheduler", *options], folder / "scheduler.log")

    def client(self) -> Client:
        return Client(self.address, timeout=_PATIENCE_SECONDS, set_as_default=False)


class WorkerProcess(_Process):
    """A `plait worker`. It has a cache folder of its own, and spills into `folder`."""

    def __init__(self, scheduler: str, name: str, folder: Path, arguments: Sequence[str | Path]) -> None:
        self.name, self.folder = name, folder / name
        command = ["plait", "worker", scheduler, "--name", name, *arguments, "--spill-directory", self.folder]
        super().__init__(command, folder / f"{name}.log", XDG_CACHE_HOME=str(folder / f"{name}.cache"))

    def await_joining(self, client: Client) -> str:
        """Returns its address."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            for address, worker in client.scheduler_info(n_workers=-1)["workers"].items():
                if worker["name"] == self.name:
                    return str(address)
            time.sleep(0.05)
        raise RuntimeError(f"Worker {self.name} did not join. Its log ends:\n{self.log.read_text()[-3000:]}")
