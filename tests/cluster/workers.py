"""Looks into the workers."""

import threading
from unittest import mock

from plait.planner.distribute import draft
from tests.execution.watching import eventually


def crowded():
    """Even a few rows are then too many for one worker."""
    return mock.patch.object(draft, "_MEMORY_FRACTION", 1e-12)


def leftovers(client):
    def on_worker(dask_worker):
        from pathlib import Path

        site = dask_worker.plugins["plait"].site
        files = (str(path) for path in Path(site.folder).rglob("*") if path.is_file())
        used = [each for each in site._instances.values() if each.running or each._held or each._leases]
        return [*site.tasks, *dask_worker.data, *files, *map(repr, [*used, *site._connections.in_use])]

    return [each for found in client.run(on_worker).values() for each in found]


def assert_nothing_is_left(client):
    eventually(lambda: not leftovers(client))


def event_loops():
    """The threads of this process's Dask clients."""
    return {thread for thread in threading.enumerate() if thread.name == "IO loop"}


def sent(client):
    """The bytes of rows and keys that each worker has sent to the others since the last call."""

    def on_worker(dask_worker):
        sizes = [pair for each in dask_worker.transfer_outgoing_log for pair in each["keys"].items()]
        dask_worker.transfer_outgoing_log.clear()
        return str(dask_worker.name), sum(size for key, size in sizes if key.startswith("plait send"))

    return dict(client.run(on_worker).values())


def places(cursor):
    """The workers that read each source."""
    found = {}
    for step in cursor.report.steps:
        found.setdefault(step.source, set()).add(step.worker)
    return {source: sorted(workers, key=str) for source, workers in found.items() if source}
