"""Rows on their way from one place to another."""

from dataclasses import dataclass

import pyarrow as pa

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@dataclass(frozen=True)
class Rows:
    """Pickled as a compressed Arrow stream."""

    schema: pa.Schema
    batches: tuple[pa.RecordBatch, ...] = ()

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.schema, options=_COMPRESSED) as writer:
            for batch in self.batches:
                writer.write_batch(batch)
        return _read, (sink.getvalue().to_pybytes(),)


def _read(stream: bytes) -> Rows:
    with pa.ipc.open_stream(stream) as reader:
        return Rows(reader.schema, tuple(reader))


@dataclass(frozen=True)
class ExchangeMessage:
    """Some of what one sender gives to one table."""

    table: str
    rows: Rows
    pieces: tuple[int, ...] = ()
    """For each batch, its place in the table's order."""
    is_last: bool = False
    key_types: tuple[str, ...] | None = None
    """Set if the rows are keys."""
