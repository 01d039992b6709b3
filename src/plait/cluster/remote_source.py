"""A source that only a worker can reach, as the client sees it while it plans."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import TypeVar, cast

import pyarrow as pa

from plait import errors
from plait.algebra.costs import Costs
from plait.algebra.queries import Scan, Select
from plait.algebra.tables import Listing, Table, TableName
from plait.cancellation import Cancellation
from plait.catalog.costs.costing import Costing
from plait.catalog.federation import SourceEntry
from plait.catalog.pool import Pool
from plait.catalog.source import Source
from plait.cluster.edges import packed
from plait.cluster.members import Members, without_worker
from plait.cluster.site import Site, View
from plait.cluster.tasks import ask
from plait.sources.decoding import schema_of
from plait.sources.dialect import Dialect
from plait.sources.file_sets import FileSet
from plait.sources.session import Session, Warn

_Answer = TypeVar("_Answer")
_TRAVEL_SECONDS = 1 / 200e6
"""What a byte is taken to cost between two workers."""


class _ToldCosts:
    """The worker measures and learns them, over its own link to the source."""

    round_trip = 0.0

    def __init__(self) -> None:
        self.told: Costs | None = None

    def costs(self, assumed: Costs) -> Costs:
        costs = self.told or assumed
        return replace(costs, byte=costs.byte + _TRAVEL_SECONDS)


class RemoteSource(Source):
    def __init__(self, entry: SourceEntry, members: Members, timezone: str, pool: Pool) -> None:
        super().__init__(entry, pool)
        self._members, self._costs = members, _ToldCosts()
        self._view = View(entry.name, uuid.uuid4().hex, timezone)
        self._dialect: Dialect | None = None
        self._is_viewed = False
        pool.connect = lambda: _RemoteSession(self)

    @property
    def view(self) -> View:
        self._is_viewed = True
        return self._view

    @property
    def costing(self) -> Costing:
        return cast(Costing, self._costs)

    @property
    def is_listed(self) -> bool:
        """A worker lists a fragment's source by itself, and may be out of date then."""
        return self._is_viewed

    def forget(self) -> None:
        super().forget()
        self._view, self._is_viewed = replace(self._view, epoch=uuid.uuid4().hex), False

    def learn(self, error: errors.Widened) -> None:
        """The table may be a fragment's, which only the worker has described."""
        assert error.tables is not None
        self._tables.setdefault(error.tables[0].name, error.tables[0])
        super().learn(error)

    def read_annotation(self) -> None:
        self.annotation = self._members.sources[self.name].annotation or self.annotation

    def beside(self, work: Callable[[Source, Cancellation], _Answer], cancellation: Cancellation) -> _Answer:
        """On any worker that is near. The answer rests on no snapshot, so another may stand in for one that dies."""
        members, job = self._members, functools.partial(_beside, self.view, work)
        for has_looked in (False, True):
            if has_looked:
                members.survey(cancellation)
            for member in members.near(self.name):
                with contextlib.suppress(errors.WorkerLost):
                    return cast(_Answer, ask(members, member, f"ask {self.name}", job, cancellation))
        raise without_worker(self.name)

    def introduce(self, cancellation: Cancellation) -> Listing:
        listing, self._dialect, self._costs.told = self.beside(_listing, cancellation)
        return listing

    def dialect(self, cancellation: Cancellation) -> Dialect:
        if self._dialect is None:
            self.introduce(cancellation)
        assert self._dialect is not None
        return self._dialect


class _RemoteSession(Session):
    """Each call borrows a session on a worker. Only probes are read this way, never a query's rows."""

    def __init__(self, source: RemoteSource) -> None:
        self._source, self._cancellation = source, Cancellation()

    @property
    def dialect(self) -> Dialect:  # type: ignore[override]
        return self._source.dialect(self._cancellation)

    def list_tables(self) -> Listing:
        return self._source.introduce(self._cancellation)

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        return cast(list[Table], self._ask(methodcaller("describe", names)))

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        return cast(Sequence[float | None], self._ask(methodcaller("estimate", queries)))

    def files(self, query: Select, scan: Scan) -> FileSet:
        return cast(FileSet, self._ask(methodcaller("files", query, scan)))

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        yield from pa.ipc.open_stream(self._ask(functools.partial(_read, query)))

    def cancel(self) -> None:
        self._cancellation.cancel()

    def is_usable(self) -> bool:
        return self._cancellation.reason is None

    def _ask(self, question: Callable[[Session], _Answer]) -> _Answer:
        return self._source.beside(functools.partial(_in_session, question), self._cancellation)


# On the worker


def _beside(view: View, work: Callable[[Source, Cancellation], object], site: Site, key: str) -> object:
    cancellation = Cancellation()
    site.keep(key, None, cancellation.cancel)
    return work(site.source(view), cancellation)


def _in_session(question: Callable[[Session], _Answer], source: Source, cancellation: Cancellation) -> _Answer:
    with source.pool.session(cancellation) as session:
        return question(session)


def _listing(source: Source, cancellation: Cancellation) -> tuple[Listing, Dialect, Costs]:
    """The worker keeps the listing too, so the first query need not ask for it again."""
    _in_session(source.costing.ping, source, cancellation)
    found = source.contents(cancellation, anew=True)
    listing = Listing(tuple(found.all_tables()), found.default_schemas, found.left_out)
    return listing, found.dialect, source.costing.costs(found.dialect.costs)


def _read(query: Select, session: Session) -> bytes:
    session.begin()
    rows = packed(schema_of(query), tuple(session.read(query, lambda _: None)))
    session.end()
    return rows
