"""Dask clusters on loopback: a scheduler in this process, with workers in it too, or each in a process of its own."""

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

from testbed.watchdog import Watchdog

_LOOPBACK = "127.0.0.1:0"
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
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": _LOOPBACK},
        "silence_logs": logging.CRITICAL,
    }
    with LocalCluster(**settings | options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


class WorkerProcess:
    """A `plait worker`. It has a cache folder of its own, and spills into `folder`."""

    def __init__(self, scheduler: str, name: str, folder: Path, arguments: Sequence[str | Path]) -> None:
        self.name, self.folder, self.log = name, folder / name, folder / f"{name}.log"
        command = [sys.executable, "-m", "plait", "worker", scheduler, "--name", name, *arguments]
        environment = os.environ | {"XDG_CACHE_HOME": str(folder / f"{name}.cache")}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--spill-directory", self.folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        self._watchdog = Watchdog(signal.SIGKILL, None)
        self._watchdog.watch(self.process.pid)

    def await_joining(self, client: Client) -> str:
        """Returns its address."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            for address, worker in client.scheduler_info(n_workers=-1)["workers"].items():
                if worker["name"] == self.name:
                    return str(address)
            time.sleep(0.05)
        raise RuntimeError(f"Worker {self.name} did not join. Its log ends:\n{self.log.read_text()[-3000:]}")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._watchdog.dismiss()
