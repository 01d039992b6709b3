"""What a client asks of each worker for one attempt at a query, and what the worker tells it meanwhile."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from plait import errors
from plait.algebra.tables import Table
from plait.cancellation import Cancellation
from plait.catalog.outages import Outages
from plait.cluster.assignments import Assignment
from plait.cluster.exchange import ExchangeMessage, Rows
from plait.cluster.jobs import Job
from plait.cluster.part_run import PartRun
from plait.cluster.scheduler_client import Member
from plait.cluster.service import Service
from plait.cluster.site import View, Wishes
from plait.execution.fetching import ExecutionContext
from plait.execution.run import Run
from plait.planner.steps import CLIENT, Measurement

_SHOWN_CHARACTERS = 2000
_SLICE_BYTES = 4 << 20
"""A slow link must carry one slice of the result well within a job's lease."""


@dataclass(frozen=True)
class Status:
    received: Mapping[str, tuple[int, int]]
    """The rows and bytes that each source has given since the last status."""
    down: Mapping[str, errors.Outage]
    missing: list[str]
    cuts_aggregates: bool
    widenings: list[tuple[Table, Table]]
    """The tables that the worker has widened. Of several workers' errors the client heeds only the first."""


@dataclass(frozen=True)
class Order:
    assignment: Assignment
    members: Mapping[str, Member]
    views: tuple[View, ...]
    wishes: Wishes
    outages: Outages

    def __call__(self, service: Service, job: Job) -> None:
        """On the worker."""
        site, assignment, outages = service.site, self.assignment, self.outages
        sources = {view.source: site.source(view) for view in self.views}

        def status() -> Status:
            down = {name: site.for_client(error) for name, error in dict(outages.down).items() if name in sources}
            received = {name: source.take_received() for name, source in sources.items()}
            widenings = [pair for source in sources.values() for pair in source.widenings]
            return Status(received, down, list(outages.missing), outages.missing.cuts_aggregates, widenings)

        def measured(measurement: Measurement) -> None:
            job.tell(replace(measurement, worker=site.name, query=_abridged(measurement.query)))

        def post(place: str, message: ExchangeMessage, cancellation: Cancellation) -> bool:
            if place == CLIENT:
                site.count_traffic(sent=job.give(message))
                return True
            try:
                return service.post(self.members[place].address, job, message, cancellation)
            except OSError:
                raise self.members[place].lost(f'worker "{site.name}" cannot reach it') from None

        job.status = status
        instances = site.instances(self.wishes)
        context = ExecutionContext(sources, instances, outages, job.cancellation, job.tell, measured)
        run = Run(assignment.steps, context) if assignment.is_alone else PartRun(assignment, post, context)
        job.inbox.set_result(run.inbox if isinstance(run, PartRun) else None)
        with contextlib.closing(run.result()) as items:
            for item in items:
                if isinstance(item, tuple):
                    job.tell((item[0], Rows(item[1])))
                else:
                    site.count_traffic(sent=sum(job.give(Rows(item.schema, (it,))) for it in _slices(item)))


def _abridged(statement: str) -> str:
    """A statement may hold megabytes of keys, and those are not for the client's link."""
    if (excess := len(statement) - 2 * _SHOWN_CHARACTERS) <= 0:
        return statement
    return f"{statement[:_SHOWN_CHARACTERS]} ... {excess:,} more characters ... {statement[-_SHOWN_CHARACTERS:]}"


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    step = max(batch.num_rows * _SLICE_BYTES // max(batch.nbytes, _SLICE_BYTES), 1)
    return (batch.slice(start, step) for start in range(0, batch.num_rows, step))
