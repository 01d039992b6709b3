"""The ways that rows take between the steps of a plan, and the pieces in which they travel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from plait.planner.steps import CLIENT, Compute, Exchange, Step

ANSWER = "answer"
"""The table in which the client reads the rows of the last step."""
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@dataclass(frozen=True)
class Edge:
    """From a step at one place to a table at one place."""

    table: Exchange
    sender: str
    receiver: str
    is_stream: bool
    """Its reader starts before it is complete, and sets its pace."""
    is_direct: bool
    """Its rows stay in their place, and need no task."""
    has_keys: bool


@dataclass(frozen=True)
class Piece:
    """The next rows of an edge, as a compressed Arrow stream."""

    packed: bytes
    header: Any
    """The types of keys, or the columns of the answer."""
    is_last: bool


def packed(schema: pa.Schema, batches: Sequence[pa.RecordBatch]) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema, options=_COMPRESSED) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def tables_of(step: Step) -> tuple[Exchange, ...]:
    return step.tables if isinstance(step, Compute) else tuple(Exchange(name, name, None) for name in step.inputs)


def edges_of(steps: Sequence[Step], last: Compute) -> list[Edge]:
    by_name, readers = {step.name: step for step in steps}, defaultdict[Exchange, dict[str, None]](dict)
    for step in steps:
        for table in tables_of(step):
            readers[table] |= dict.fromkeys(step.places)
    edges = [Edge(Exchange(ANSWER, last.name, None), place, CLIENT, True, False, False) for place in last.places]
    for table, places in readers.items():
        step, is_stream = by_name[table.step], table.name in last.streamed
        stays = table.columns == () and {*places} == {*step.places}
        has_keys, is_merged = isinstance(step, Compute) and step.gives_keys, is_stream and len(step.places) > 1
        ways = [(start, end) for start in step.places for end in places if start == end or not stays]
        edges += [Edge(table, start, end, is_stream, start == end and not is_merged, has_keys) for start, end in ways]
    return edges
