"""Dask clusters on loopback: a scheduler and workers in this process, or each in a process of its own."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, LocalCluster

from testbed.login import HOST
from testbed.processes import Process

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
    with (
        # Dask's profiler would take some 5% of a core for each worker.
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(**settings | options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class SchedulerProcess(Process):
    """A `dask scheduler`. Clients and workers wait for it to listen."""

    def __init__(self, port: int, folder: Path, protocol: str = "tcp") -> None:
        self.port, self.address = port, f"{protocol}://{HOST}:{port}"
        options = [f"--host={HOST}", f"--port={port}", "--no-dashboard", f"--dashboard-address={HOST}:0"]
        options.append(f"--protocol={protocol}")
        super().__init__([sys.executable, "-m", "distributed.cli.dask_scheduler", *options], folder / "scheduler.log")

    def client(self) -> Client:
        return Client(self.address, timeout=_PATIENCE_SECONDS, set_as_default=False)


class WorkerProcess(Process):
    """A `plait worker`. It has a cache folder of its own, and spills into `folder`."""

    def __init__(self, scheduler: str, name: str, folder: Path, arguments: Sequence[str | Path]) -> None:
        self.name, self.folder = name, folder / name
        command = [sys.executable, "-m", "plait", "worker", scheduler, "--name", name, *arguments]
        environment = os.environ | {"XDG_CACHE_HOME": str(folder / f"{name}.cache")}
        command += [] if scheduler.startswith("tls://") else ["--insecure"]
        super().__init__([*command, "--spill-directory", self.folder], folder / f"{name}.log", env=environment)

    def await_joining(self, client: Client) -> str:
        """Waits until the worker has joined the cluster, and returns its address."""

        def address() -> str:
            workers = client.scheduler_info(n_workers=-1)["workers"]
            return next((address for address, worker in workers.items() if worker["name"] == self.name), "")

        return self.wait_until(address)
