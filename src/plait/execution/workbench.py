"""Holds the results of one query's steps, within its memory limit, and runs DuckDB over them."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from plait import embedded, errors
from plait.algebra import types
from plait.cancellation import Cancellation
from plait.execution.channel import Channel
from plait.execution.instances import Instance, Instances, Lease, duckdb_memory, over_spill_limit
from plait.execution.intervals import exportable
from plait.execution.keys import Keys, integer_keys
from plait.execution.pass_through import Results, pass_through
from plait.execution.small_queries import cursor_over, is_small, kept_relation
from plait.planner.steps import Compute
from plait.sources.batches import MOST_ROWS, BoundedReader
from plait.sql.binder import as_text

BATCH_ROWS = MOST_ROWS
BATCH_BYTES = 16 << 20
_SMALL_BATCH_BYTES = 64 << 10
"""DuckDB takes time to make room for a whole batch, however few rows it gets."""
_INTERRUPT_SECONDS = 0.01
_COUNTED_ROWS, _COUNTED_BYTES = 2000, 1 << 20
_SHORT_BYTES = 1024
_UNCOUNTED_BYTES = 1 << 20
"""A query may hold so many bytes of rows even when other queries have used up the budget."""
_WIDER_THAN_BIGINT = ("UBIGINT", types.HUGEINT)
_Item = TypeVar("_Item")


class Workbench:
    """A step's result is kept as Arrow batches while the memory budget has room. Beyond that it becomes a table in
    DuckDB, which spills to disk. A DuckDB instance is leased only when a step needs one."""

    def __init__(
        self, instances: Instances, cancellation: Cancellation, needs_all_memory: bool, timezone: str | None = None
    ) -> None:
        self._timezone = timezone or instances.settings.timezone
        self.instances, self._cancellation = instances, cancellation
        self._lease = Lease(duckdb_memory(instances.settings) if needs_all_memory else 0, self._is_working)
        self._instance: Instance | None = None
        self._lock, self._leasing = threading.Lock(), threading.Lock()
        self._calls: list[None] = []
        """An entry for each thread that is working in DuckDB."""
        self._held: dict[str, list[tuple[int, pa.RecordBatch]]] = {}
        self._held_bytes = 0
        self._schemas: dict[str, pa.Schema] = {}
        self._streams: dict[str, Channel] = {}
        self._is_reusable = True
        """Whether another query may have the instance after this one."""
        self._disabled: set[str] = set()
        self._longest: dict[str, float] = {}
        """For each stored fetch, the bytes of the longest value that has moved into DuckDB."""
        instances.count(running=1)

    def declare(self, step: str, schema: pa.Schema) -> None:
        self._schemas[step], self._held[step], self._longest[step] = schema, [], 0

    def add(self, step: str, piece: int, batch: pa.RecordBatch) -> None:
        """From any thread. While they are held in memory, batches are kept in the order of their pieces."""
        size = batch.get_total_buffer_size()
        with self._lock:
            if step in self._held and self._has_room(size):
                self._held[step].append((piece, batch))
                self._count(size)
                return
            with self._cursor() as cursor:
                if step in self._held:
                    self._is_reusable, self._longest[step] = False, self._longest_in(step)
                    cursor.register("held", self._table(step))
                    cursor.execute(f"CREATE TABLE {step} AS FROM held")
                    self._drop_held(step)
                self._longest[step] = max(self._longest[step], _longest_value(batch))
                cursor.register("batch", batch)
                cursor.execute(f"INSERT INTO {step} FROM batch")

    def stream(self, channels: Mapping[str, Channel]) -> None:
        """A sole stream that ends with its first batch is stored instead, since a query over it may then be small."""
        for step, channel in channels.items():
            if len(channels) == 1 and channel.is_short():
                self.declare(step, channel.schema)
                for batch in channel:
                    self.add(step, 0, batch)
            else:
                self._streams[step] = channel

    def keep(self, step: Compute) -> int:
        """Store the result of a subquery with its exact types, and count its rows."""
        self._is_reusable = False
        with self._cursor(step) as cursor:
            created = cursor.execute(f"CREATE TABLE {step.name} AS {step.text}", dict(step.parameters) or None)
            return int(created.fetchall()[0][0])

    def keys(self, step: Compute) -> Keys:
        with self._lock:
            values = self._table(step.inputs[0])[step.column] if step.column and step.inputs[0] in self._held else None
        if values is not None and pa.types.is_signed_integer(values.type):
            return integer_keys(values)
        if values is not None and values.type == pa.string():
            return Keys(pa.table({"key": pc.unique(values.drop_null())}), (types.VARCHAR,))
        with self._cursor(step, self._small_inputs(step)) as cursor:
            relation = cursor.sql(step.text, params=dict(step.parameters) or None)
            # DuckDB compares an enum with text as text.
            found = tuple(types.VARCHAR if it.id == "enum" else str(it) for it in relation.types)
            names = [f"#{place}" for place in range(1, len(found) + 1)]
            values = (
                f"CAST({name} AS BIGINT)"
                if types.is_integer(type_) and type_ not in _WIDER_THAN_BIGINT
                else as_text(name, type_)
                for name, type_ in zip(names, found, strict=True)
            )
            present = " AND ".join(f"{name} IS NOT NULL" for name in names)
            return Keys(relation.filter(present).project(", ".join(values)).to_arrow_table(), found)

    def rows(
        self, step: Compute, *, given: Mapping[str, pa.RecordBatch] | None = None, is_last_use: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Runs a query on its inputs and on `given` tables, for another step."""
        with self._cursor(step) as cursor:
            for name, batch in (given or {}).items():
                cursor.register(name, batch)
            with BoundedReader(cursor.sql(step.text), BATCH_BYTES) as reader:
                yield from self._pausing(reader)
            for name in step.inputs if is_last_use else ():
                with self._lock:
                    if name in self._held:
                        self._drop_held(name)
                    else:
                        cursor.execute(f"DROP TABLE {name}")

    def result(self, step: Compute) -> Results:
        if step.projection and (batches := self._projected(step.inputs[0], step.projection.is_merge)) is not None:
            return pass_through(step.projection, batches, self._timezone)
        return self._computed(step)

    def close(self) -> None:
        self._held.clear()
        self.instances.count(held=-self._held_bytes, running=-1)
        is_clean = self._is_reusable and self._cancellation.reason is None
        if self._lease.memory:
            if is_clean and self._instance and self._disabled:
                self._instance.connection.execute("RESET disabled_optimizers")
            self.instances.release(self._lease, self._instance, is_clean=is_clean)

    def _projected(self, step: str, is_merge: bool) -> Iterable[pa.RecordBatch] | None:
        """The batches of a step, if they can be given out as they are."""
        if step not in self._held:
            return None if is_merge else self._streams.get(step)
        return None if is_merge and sum(map(len, self._batches(step))) != 1 else self._batches(step)

    def _computed(self, step: Compute) -> Results:
        tables = self._small_inputs(step)
        size, longest = (BATCH_BYTES, self._longest_result(step)) if tables is None else (_SMALL_BATCH_BYTES, 0)
        with self._cursor(step, tables) as cursor:
            if step.streamed and len(step.inputs) > 1 and tables is None:
                self._disable(cursor, "join_order", "build_side_probe_side")
            if tables is None or step.parameters:
                relation = cursor.sql(step.text, params=dict(step.parameters) or None)
            else:
                relation = kept_relation(cursor, step.text, tables)
            columns = tuple(zip(relation.columns, map(str, relation.types), strict=True))
            with BoundedReader(exportable(relation), size, longest) as reader:
                yield from self._pausing(itertools.chain([(columns, reader.schema)], reader))

    def _pausing(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """While the reader holds an item, the query does not count as working."""
        for item in items:
            self._end_call()
            try:
                yield item
            finally:
                self._calls.append(None)

    def _end_call(self) -> None:
        self._calls.pop()
        if self._instance:
            self.instances.budget.worked_at = time.monotonic()

    def _is_working(self) -> bool:
        return bool(self._calls) and not any(each.is_awaited for each in list(self._streams.values()))

    def _has_room(self, size: int) -> bool:
        return size <= self.instances.room or self._held_bytes + size <= _UNCOUNTED_BYTES

    def _count(self, size: int) -> None:
        self._held_bytes += size
        self.instances.count(held=size)

    def _drop_held(self, step: str) -> None:
        self._count(-sum(each.get_total_buffer_size() for _, each in self._held.pop(step)))

    def _small_inputs(self, step: Compute) -> dict[str, pa.Table] | None:
        """The step's tables, if it may run in the shared instance."""
        with self._lock:
            if not self._is_reusable or not all(each.name in self._held for each in step.tables):
                return None
            tables = {each.name: self._table(each.name) for each in step.tables}
        return tables if is_small(step.traits, tables, _longest_constant(step)) else None

    def _longest_result(self, step: Compute) -> int | None:
        """About how long the longest value that the step gives is. None unless it is known to be short."""
        if step.traits.growth is None:
            return None
        longest = max([_longest_constant(step), *(self._longest_in(each.name) for each in step.tables)])
        return int(bound) if (bound := longest * step.traits.growth) <= _SHORT_BYTES else None

    def _longest_in(self, step: str) -> float:
        """Nothing is known about the rows that a stream has yet to bring, or about a subquery that DuckDB keeps."""
        held = (_longest_value(batch) for _, batch in self._held.get(step, ()))
        return max([self._longest.get(step, math.inf), *held])

    def _disable(self, cursor: embedded.Instance, *optimizers: str) -> None:
        """For the whole instance, until the query ends."""
        self._disabled.update(optimizers)
        cursor.execute(f"SET disabled_optimizers = '{','.join(self._disabled)}'")

    def _batches(self, step: str) -> list[pa.RecordBatch]:
        return [batch for _, batch in sorted(self._held[step], key=lambda pair: pair[0])]

    def _table(self, step: str) -> pa.Table:
        return pa.Table.from_batches(self._batches(step), self._schemas[step])

    @contextlib.contextmanager
    def _leased_cursor(self, step: Compute | None) -> Iterator[embedded.Instance]:
        with self._leasing:
            self._instance = self._instance or self.instances.lease(self._lease, self._cancellation)
        with self._instance.connection.cursor() as cursor:
            if self._timezone != self.instances.settings.timezone:
                cursor.execute(f"SET SESSION TimeZone = {embedded.quote_text(self._timezone)}")
            if step and step.traits.has_semi_join:
                # If the ON is true, or names only the right side, DuckDB 2.0 puts a LIMIT 1 on that side.
                # Ordering the joins may then lift the side's conditions above the limit.
                self._disable(cursor, "statistics_propagation")
            for name in (each.name for each in step.tables) if step else ():
                self._cancellation.check()
                with self._lock:
                    if name in self._streams or name in self._held:
                        _give(cursor, name, self._streams.get(name) or self._table(name), step)
            yield cursor

    @contextlib.contextmanager
    def _cursor(
        self, step: Compute | None = None, small: Mapping[str, pa.Table] | None = None
    ) -> Iterator[embedded.Instance]:
        """With the step's inputs as tables. If they are given as `small`, the cursor is on the shared instance."""
        is_open = True

        def interrupt() -> None:
            # DuckDB forgets an interrupt that comes just before its statement starts.
            while is_open:
                with contextlib.suppress(duckdb.Error):
                    cursor.interrupt()
                time.sleep(_INTERRUPT_SECONDS)

        try:
            opening = self._leased_cursor(step) if small is None else cursor_over(small, self._timezone)
            with opening as cursor, self._cancellation.calling(interrupt):
                self._calls.append(None)
                try:
                    yield cursor
                finally:
                    is_open = False
                    self._end_call()
        except embedded.FAILURES as error:
            failure = self._translated(error)
            # After a bug of its own, DuckDB refuses every further query to the instance.
            self._is_reusable &= not isinstance(failure, errors.InternalError)
            # DuckDB loses the class of a stream's failure, and the cancellation has kept it.
            self._cancellation.check()
            raise failure from None

    def _translated(self, error: BaseException) -> errors.Error:
        if "max_temp_directory_size" in str(error):
            return over_spill_limit()
        if str(error).startswith("Out of Memory"):
            is_reduced = 0 < self._lease.memory < duckdb_memory(self.instances.settings)
            kind = errors.MemoryContention if is_reduced else errors.OperationalError
            whose = "share of the memory_limit, beside other queries" if is_reduced else "memory_limit"
            return kind(f"The query needs more than its {whose}: {embedded.message_of(error)}")
        return embedded.translate(error)


def _longest_constant(step: Compute) -> int:
    return max([step.traits.longest_constant, *(len(str(each)) for each in step.parameters.values())])


def _longest_value(batch: pa.RecordBatch) -> float:
    """In bytes, of the columns whose width varies. Nested values are not measured, and count as endless."""
    longest = 0
    for values in batch.columns:
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        if values.type.num_fields:
            return math.inf
        if values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            longest = max(longest, pc.max(pc.binary_length(values)).as_py() or 0)
    return longest


def _give(cursor: embedded.Instance, name: str, rows: Channel | pa.Table, step: Compute | None) -> None:
    """DuckDB assumes that every column of an Arrow table is unique, and so may begin a join of several tables on a
    column with two values. It has true statistics for its own tables, so inputs of a middling size are copied."""
    has_order = step is not None and len(step.inputs) > 2 and not step.streamed
    if has_order and isinstance(rows, pa.Table) and len(rows) >= _COUNTED_ROWS and rows.nbytes <= _COUNTED_BYTES:
        cursor.register("held", rows)
        cursor.execute(f"CREATE TEMP TABLE {name} AS FROM held")
    else:
        cursor.register(name, rows)
