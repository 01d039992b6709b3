"""A scheduler and two workers, each in a process that can be killed."""

import random
import threading
from collections.abc import Mapping
from pathlib import Path
from subprocess import TimeoutExpired

from testbed.cluster import SchedulerProcess, WorkerProcess
from testbed.servers import free_port

_LEAVING_SECONDS = 60


class Cluster:
    """Each worker lacks one source. So some queries pass rows between the workers, and others can run on either."""

    def __init__(self, urls: Mapping[str, str], folder: Path) -> None:
        self._folder, self._port, self._file = folder, free_port(), folder / "federation.toml"
        folder.mkdir()
        self._file.write_text("".join(f'sources.{name}.url = "{url}"\n' for name, url in urls.items()))
        self._near = {"east": [*urls][:-1], "west": [*urls][1:]}
        self._workers: dict[str, WorkerProcess] = {}
        self._start()

    def kill_worker(self, chance: random.Random) -> None:
        """Kills one of the workers that take part in the query."""
        busy = self._client.run(lambda dask_worker: bool(dask_worker.plugins["plait"].site.tasks) and dask_worker.name)
        self._workers.pop(chance.choice(sorted(filter(None, busy.values())) or [*self._near])).close()

    def replace_workers(self) -> None:
        for name in self._near.keys() - self._workers.keys():
            arguments = ["-f", self._file, "--near", *self._near[name]]
            self._workers[name] = WorkerProcess(self.address, name, self._folder, arguments)
        for worker in self._workers.values():
            worker.await_joining(self._client)

    def kill_scheduler(self) -> None:
        self._client.close()
        self._scheduler.close()

    def replace_scheduler(self) -> list[str]:
        """Starts a new cluster after the scheduler has been killed.

        The old workers must stop their queries and exit. Returns what they have left behind.
        """
        left = []
        for worker in self._workers.values():
            try:
                worker.process.wait(_LEAVING_SECONDS)
            except TimeoutExpired:
                left.append(f"worker {worker.name}")
            left += map(str, worker.folder.glob("plait-*/"))
        self.close()
        self._start()
        return left

    def leftovers(self) -> list[object]:
        found = self._client.run(
            lambda dask_worker: [
                *dask_worker.plugins["plait"].site.tasks,
                *(repr(each) for each in threading.enumerate() if each.name == "plait"),
            ]
        )
        files = (path for path in self._folder.glob("*/plait-*/**/*") if path.is_file())
        return [*(each for own in found.values() for each in own), *files]

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
        self.kill_scheduler()

    def _start(self) -> None:
        self._scheduler = SchedulerProcess(self._port, self._folder)
        self.address, self._client = self._scheduler.address, self._scheduler.client()
        self.replace_workers()
