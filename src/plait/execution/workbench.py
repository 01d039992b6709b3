"""Holds the results of one query's steps, within its memory limit, and runs DuckDB over them."""

import contextlib
import math
import threading
import time
from collections.abc import Generator, Iterator, Mapping

import duckdb
import pyarrow as pa

from plait import embedded, errors
from plait.algebra import types
from plait.cancellation import Cancellation
from plait.execution.channel import Channel
from plait.execution.instances import Instances, over_spill_limit
from plait.execution.intervals import exportable
from plait.execution.keys import Keys, integer_keys
from plait.execution.widths import longest_result, longest_value
from plait.planner.steps import Compute
from plait.sources.batches import MOST_ROWS, BoundedReader
from plait.sql.binder import Columns, as_text

BATCH_ROWS = MOST_ROWS
BATCH_BYTES = 16 << 20
_INTERRUPT_SECONDS = 0.01
_COUNTED_ROWS, _COUNTED_BYTES = 2000, 1 << 20
_WIDER_THAN_BIGINT = ("UBIGINT", types.HUGEINT)


class Workbench:
    """A result is Arrow batches while those fit their share of the memory. Beyond that it is a table in DuckDB,
    which moves to disk what it must."""

    def __init__(self, instances: Instances, cancellation: Cancellation) -> None:
        self._instances, self._cancellation = instances, cancellation
        self._engine = instances.take()
        self._lock = threading.Lock()
        self._room = instances.settings.memory_limit // 3
        self._held: dict[str, list[tuple[int, pa.RecordBatch]]] = {}
        self._schemas: dict[str, pa.Schema] = {}
        self._streams: dict[str, Channel] = {}
        self._is_reusable = True
        """Whether another query may have the engine after this one."""
        self._disabled: set[str] = set()
        self._longest: dict[str, float] = {}
        """The bytes of the longest value that each stored step has given."""

    def declare(self, step: str, schema: pa.Schema) -> None:
        self._schemas[step], self._held[step], self._longest[step] = schema, [], 0

    def add(self, step: str, piece: int, batch: pa.RecordBatch) -> None:
        """From any thread. While they are held in memory, batches are kept in the order of their pieces."""
        size, longest = batch.get_total_buffer_size(), longest_value(batch)
        with self._lock:
            self._longest[step] = max(self._longest[step], longest)
            if step in self._held and size <= self._room:
                self._held[step].append((piece, batch))
                self._room -= size
                return
            with self._cursor() as cursor:
                if step in self._held:
                    self._is_reusable = False
                    cursor.register("held", self._table(step))
                    cursor.execute(f"CREATE TABLE {step} AS FROM held")
                    self._room += sum(each.get_total_buffer_size() for _, each in self._held.pop(step))
                cursor.register("batch", batch)
                cursor.execute(f"INSERT INTO {step} FROM batch")

    def stream(self, step: str, batches: Channel) -> None:
        self._streams[step] = batches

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
        with self._cursor(step) as cursor:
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
            with BoundedReader(cursor.sql(step.text), BATCH_BYTES, self._longest_result(step, given or {})) as reader:
                yield from reader
            for name in step.inputs if is_last_use else ():
                with self._lock:
                    if name in self._held:
                        self._room += sum(each.get_total_buffer_size() for _, each in self._held.pop(name))
                    else:
                        cursor.execute(f"DROP TABLE {name}")

    def result(self, step: Compute) -> Generator[tuple[Columns, pa.Schema] | pa.RecordBatch, None, None]:
        """First the columns, then the rows."""
        with self._cursor(step) as cursor:
            if step.streamed and len(step.inputs) > 1:
                self._disable(cursor, "join_order", "build_side_probe_side")
            relation = cursor.sql(step.text, params=dict(step.parameters) or None)
            columns = tuple(zip(relation.columns, map(str, relation.types), strict=True))
            with BoundedReader(exportable(relation), BATCH_BYTES, self._longest_result(step, {})) as reader:
                yield columns, reader.schema
                yield from reader

    def close(self) -> None:
        self._held.clear()
        is_clean = self._is_reusable and self._cancellation.reason is None
        if is_clean and self._disabled:
            self._engine.result().execute("RESET disabled_optimizers")
        self._instances.give_back(self._engine, is_clean=is_clean)

    def _longest_result(self, step: Compute, given: Mapping[str, pa.RecordBatch]) -> int | None:
        """Nothing is known about the rows that a stream has yet to bring, or about a subquery that DuckDB keeps."""
        inputs = [math.inf if it.name in self._streams else self._longest.get(it.name, math.inf) for it in step.tables]
        return longest_result(step, max([*inputs, *map(longest_value, given.values())], default=0))

    def _disable(self, cursor: embedded.Instance, *optimizers: str) -> None:
        """For the whole engine, until the query ends."""
        self._disabled.update(optimizers)
        cursor.execute(f"SET disabled_optimizers = '{','.join(self._disabled)}'")

    def _table(self, step: str) -> pa.Table:
        batches = [batch for _, batch in sorted(self._held[step], key=lambda pair: pair[0])]
        return pa.Table.from_batches(batches, self._schemas[step])

    @contextlib.contextmanager
    def _cursor(self, step: Compute | None = None) -> Iterator[embedded.Instance]:
        is_open = True

        def interrupt() -> None:
            # DuckDB forgets an interrupt that comes just before its statement starts.
            while is_open:
                with contextlib.suppress(duckdb.Error):
                    cursor.interrupt()
                time.sleep(_INTERRUPT_SECONDS)

        try:
            with self._engine.result().cursor() as cursor, self._cancellation.calling(interrupt):
                try:
                    if step and " SEMI JOIN " in step.text:
                        # If the ON is true, or names only the right side, DuckDB 2.0 puts a LIMIT 1 on that side.
                        # Ordering the joins may then lift the side's conditions above the limit.
                        self._disable(cursor, "statistics_propagation")
                    for name in (each.name for each in step.tables) if step else ():
                        with self._lock:
                            if name in self._streams or name in self._held:
                                _give(cursor, name, self._streams.get(name) or self._table(name), step)
                    yield cursor
                finally:
                    is_open = False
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
            return errors.OperationalError(f"The query needs more than its memory_limit: {embedded.message_of(error)}")
        return embedded.translate(error)


def _give(cursor: embedded.Instance, name: str, rows: Channel | pa.Table, step: Compute | None) -> None:
    """DuckDB takes every column of an Arrow table for unique, and may begin a join of several with one that has two
    values. It counts the values of its own tables, so a small input is copied, unless it is too short to do harm."""
    has_order = step is not None and len(step.inputs) > 2 and not step.streamed
    if has_order and isinstance(rows, pa.Table) and len(rows) >= _COUNTED_ROWS and rows.nbytes <= _COUNTED_BYTES:
        cursor.register("held", rows)
        cursor.execute(f"CREATE TEMP TABLE {name} AS FROM held")
    else:
        cursor.register(name, rows)
