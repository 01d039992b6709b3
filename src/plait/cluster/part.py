"""One place's part of a query: the sessions, snapshots and tables that its tasks share."""

import contextlib
import functools
import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from plait import errors
from plait.algebra.queries import Select
from plait.algebra.tables import distinct_names
from plait.cluster.edges import ANSWER, Edge, Piece, packed, tables_of
from plait.execution.admission import awaited
from plait.execution.channel import Channel
from plait.execution.fetching import ExecutionContext, Fetcher
from plait.execution.keys import Keys
from plait.execution.run import Run
from plait.execution.workbench import Workbench
from plait.planner.distribute.skew import HASHES, hash_of
from plait.planner.steps import Compute, Exchange, Fetch, Step
from plait.sources.decoding import schema_of

PIECE_BYTES = 4 << 20
_FREQUENT_ROWS = 500
_LINGER_SECONDS = 0.02
"""How long a stream's piece waits for further rows, or for the end."""
Ranges = tuple[str | None, Sequence[Select]]
"""The name of a snapshot, and the queries whose rows on it are those of a fetch."""


class Part(Run):
    """Each public method is a task. A table is complete only when each of its senders has sent its last piece."""

    def __init__(self, place: str, steps: tuple[Step, ...], edges: Sequence[Edge], context: ExecutionContext) -> None:
        """`steps` are those of this place, and then the plan's last step, wherever that runs."""
        super().__init__(steps, context)
        self._place, self._cancellation, self._cleanup = place, context.cancellation, contextlib.ExitStack()
        self._bench = Workbench(
            context.instances, self._cancellation, context.outages.needs_all_memory, context.timezone
        )
        self._cleanup.callback(self._bench.close)
        self._changed, self._calls = threading.Condition(), 0
        self._done: set[str] = set()
        self._unended = {step.name for step in steps if place in step.places}
        self._senders = Counter(edge.table.name for edge in edges if edge.receiver == place)
        self._headers: dict[str, Any] = {}
        self._arriving: dict[str, Callable[[int, pa.RecordBatch], None]] = {}
        self._inflows: dict[str, Channel] = {}
        self._edges, self._outflows = defaultdict[str, list[Edge]](list), dict[Edge, Channel]()
        for edge in (edge for edge in edges if edge.sender == place):
            self._edges[name := edge.table.step].append(edge)
            if edge.is_stream and name in self._unfetched:
                self._outflows[edge] = self._open_channel(self._unfetched[name])
                self._cleanup.callback(self._outflows[edge].close)
            elif edge.is_stream or not edge.is_direct:
                self._outflows[edge] = self._channel(pa.schema([]))

    def call(self, key: str, method: str, *arguments: object) -> Any:
        """Dask runs a task again if it has lost the result. That would skip or repeat rows, so the attempt fails."""
        with self._changed:
            is_repeated, self._calls = key in self._done, self._calls + 1
            self._done.add(key)
        try:
            with self._cancellation.failing():
                self._cancellation.check()
                if is_repeated:
                    raise errors.WorkerLost(f'Some rows of worker "{self._place}" were lost.')
                return getattr(self, method)(*arguments)
        finally:
            with self._changed:
                self._calls -= 1
                if self._cancellation.reason is not None and not self._calls:
                    self._cleanup.close()

    def close(self, reason: errors.Error | None = None) -> None:
        """If calls are running, they are cancelled, and the last one cleans up."""
        with self._changed:
            if not self._calls:
                self._cleanup.close()
            self._cancellation.cancel(reason or errors.Unwanted())

    @property
    def is_storing(self) -> bool:
        """Whether a step that is no stream has yet to end here. The client gives out no row before it has."""
        return self._cancellation.reason is None and bool(self._unended - {*self._last.streamed, self._last.name})

    def stop(self) -> None:
        if self._unended:
            raise errors.Unwanted()

    def reserve(self) -> None:
        # After a `refresh`, asking for a dialect takes a connection. So it comes before the part holds the only one.
        plain = {step.source for step in self._steps if type(step) is Fetch}
        self._dialects = {name: self._context.sources[name].contents(self._cancellation).dialect for name in plain}
        self._admit(self._cleanup)
        self._fetcher = Fetcher(self._context, self._admission.readings, self._last.streamed)

    def split(self, name: str) -> Ranges:
        """At the first of a fetch's workers, which keeps the snapshot until all the others have joined it."""
        step = self._unfetched[name]
        with self._admission.readings[step.source].session(self._cancellation) as session:
            ranges = session.split(step.query, step.work.read)
            return (session.share() if len(ranges) > 1 else None), ranges

    def join(self, name: str, ranges: Ranges) -> str | None:
        """This place, if it can read on that snapshot."""
        reading = self._admission.readings[self._unfetched[name].source]
        return self._place if ranges[0] is not None and reading.adopt(ranges[0]) else None

    def step(self, name: str, ranges: Ranges | None = None, *helpers: str | None) -> None:
        step, edges = self._by_name.get(name, self._last), self._edges[name]
        before, tables = awaited(step, self._plan) - {*self._last.streamed}, [each.name for each in tables_of(step)]

        def is_ready() -> bool:
            return not before & self._unended and all(it in self._inflows or not self._senders[it] for it in tables)

        with self._changed:
            self._cancellation.wait_for(self._changed, is_ready)
        if isinstance(step, Fetch):
            if ranges is not None:
                places = [step.places[0], *filter(None, helpers)]
                own = tuple(it for it, place in zip(ranges[1], itertools.cycle(places)) if place == self._place)
                step = replace(step, ranges=own, work=step.work * (len(own) / len(ranges[1])))
            self._is_reading = self._unfetched.keys() <= self._channels.keys()
            self._fetch(step, self._outlet(edges, schema_of(step.query)))
            self._is_reading = self._unfetched.keys() <= self._channels.keys()
        elif step.gives_keys:
            self._compute(step)
            keys, self._headers[name] = self._keys[name], self._keys[name].types
            put = self._outlet([edge for edge in edges if not edge.is_direct], keys.table.schema)
            for batch in keys.table.to_batches():
                put(0, batch)
        elif len(step.places) == 1 and all(it.is_direct and it.table.name == name and not it.is_stream for it in edges):
            self._compute(step)
        else:
            self._send_rows(step, edges)
        with self._changed:
            self._unended.remove(name)
            self._senders.subtract(edge.table.name for edge in edges if edge.is_direct)
            self._changed.notify_all()
        for channel in filter(None, map(self._outflows.get, edges)):
            channel.end()

    def piece(self, edge: Edge) -> Piece:
        channel, batches, size, is_last = self._outflows[edge], [], 0, True
        for batch in channel:
            batches.append(batch)
            if (size := size + batch.nbytes) >= PIECE_BYTES or (edge.is_stream and channel.pauses(_LINGER_SECONDS)):
                is_last = False
                break
        return Piece(packed(channel.schema, batches), self._headers.get(edge.table.step), is_last)

    def receive(self, edge: Edge, piece: Piece) -> bool | None:
        """True if the edge has further pieces."""
        name, reader = edge.table.name, pa.ipc.open_stream(piece.packed)
        if edge.has_keys:
            earlier = [self._keys[name].table] if name in self._keys else []
            self._keys[name] = Keys(pa.concat_tables([*earlier, reader.read_all()]), piece.header)
        else:
            put = self._table(edge, reader.schema)
            for batch in reader:
                put(0, batch)
        with self._changed:
            self._senders[name] -= piece.is_last
            if not self._senders[name] and name in self._inflows:
                self._inflows[name].end()
            self._changed.notify_all()
        return None if piece.is_last else True

    def _send_rows(self, step: Compute, edges: Sequence[Edge]) -> None:
        if step is self._last:
            self._bench.stream(self._inflows)
        with contextlib.closing(self._measured_result(step)) as items:
            self._headers[step.name], schema = next(items)
            names = schema.names if edges[0].table.name == ANSWER else distinct_names(schema.names)
            put = self._outlet(edges, pa.schema(map(pa.Field.with_name, schema, names)))
            for batch in items:
                assert isinstance(batch, pa.RecordBatch)
                put(0, batch.rename_columns(names))

    def _channel(self, schema: pa.Schema) -> Channel:
        channel = Channel(schema, self._cancellation, self._context.instances, lambda: False)
        self._cleanup.callback(channel.close)
        return channel

    def _table(self, edge: Edge, schema: pa.Schema) -> Callable[[int, pa.RecordBatch], None]:
        """Begins the table in which an edge ends, if no other edge has. Returns the function that adds to it."""
        with self._changed:
            if (name := edge.table.name) not in self._arriving and edge.is_stream:
                channel = self._inflows[name] = self._outflows[edge] if edge.is_direct else self._channel(schema)
                self._arriving[name] = lambda _, batch: channel.put(batch)
            elif name not in self._arriving:
                self._bench.declare(name, schema)
                self._arriving[name] = functools.partial(self._bench.add, name)
            self._changed.notify_all()
            return self._arriving[name]

    def _outlet(self, edges: Sequence[Edge], schema: pa.Schema) -> Callable[[int, pa.RecordBatch], None]:
        """Returns the function that divides a step's batch among its edges."""
        schemas = {edge: HASHES if edge.table.how == "frequent" else schema for edge in edges}
        for edge in (edge for edge in edges if edge in self._outflows):
            self._outflows[edge].schema = schemas[edge]
        direct = {edge: self._table(edge, schemas[edge]) for edge in edges if edge.is_direct}
        tables = [list(group) for _, group in itertools.groupby(edges, lambda edge: edge.table)]

        def put(number: int, batch: pa.RecordBatch) -> None:
            hashes = functools.cache(functools.partial(self._hashes, batch))
            divided = (zip(each, _divided(each[0].table, len(each), batch, hashes), strict=True) for each in tables)
            for edge, rows in itertools.chain(*divided):
                if edge in direct and len(rows):
                    direct[edge](number, rows)
                    continue
                count = max(len(rows) * PIECE_BYTES // max(rows.nbytes, PIECE_BYTES), 1)
                for start in range(0, len(rows), count):
                    self._outflows[edge].put(rows.slice(start, count))

        return put

    def _hashes(self, batch: pa.RecordBatch, columns: tuple[str, ...]) -> Any:
        value = hash_of((name, pa.types.is_integer(batch[name].type)) for name in columns)
        given = {"batch": batch.select(list(dict.fromkeys(columns)))}
        found = self._bench.rows(Compute("", f"SELECT {value} FROM batch", ()), given=given)
        return np.concatenate([np.empty(0, np.uint64), *(each.column(0).to_numpy() for each in found)])


def _divided(table: Exchange, count: int, batch: pa.RecordBatch, hashes: Callable[..., Any]) -> list[pa.RecordBatch]:
    """The rows of a batch for each of a table's `count` readers."""
    if table.columns is None or count == 1:
        return [batch] * count
    numbers = turns = np.arange(len(batch)) % count
    if table.columns:
        numbers = batch[table.columns[0]].to_numpy() if table.how == "number" else hashes(table.columns) % count
    if table.how in ("spread", "frequent"):
        values, counts = np.unique(hashes(table.columns), return_counts=True)
        frequent = values[counts >= max(len(batch) / (4 * count), _FREQUENT_ROWS)]
        if table.how == "frequent":
            return [pa.record_batch([frequent], HASHES)] * count
        numbers = np.where(np.isin(hashes(table.columns), frequent), turns, numbers)
    return [batch.take(np.flatnonzero(numbers == number)) for number in range(count)]
