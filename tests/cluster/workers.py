"""Looks into the workers."""

import threading
from unittest import mock

from plait.planner.distribute import partitioning
from tests.execution.watching import eventually


def crowded():
    """Even a few rows are then too many for one worker."""
    return mock.patch.object(partitioning, "_MEMORY_FRACTION", 1e-12)


def leftovers(client):
    def on_worker(dask_worker):
        from pathlib import Path

        service = dask_worker.plugins["plait"]._service
        return [*service.jobs, *(str(path) for path in Path(service.site.folder).rglob("*") if path.is_file())]

    return [each for found in client.run(on_worker).values() for each in found]


def assert_nothing_is_left(client):
    eventually(lambda: not leftovers(client))


def event_loops():
    """The threads of this process's Dask clients."""
    return {thread for thread in threading.enumerate() if thread.name == "IO loop"}


def sent(client):
    """The bytes of rows and keys that have left each worker."""
    found = client.run(lambda dask_worker: (str(dask_worker.name), dask_worker.plugins["plait"]._service.site.sent))
    return dict(found.values())


def places(cursor):
    """The workers that read each source."""
    found = {}
    for step in cursor.report.steps:
        found.setdefault(step.source, set()).add(step.worker)
    return {source: sorted(workers, key=str) for source, workers in found.items() if source}
