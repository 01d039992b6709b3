"""Sends the rows of one step to the places that read them."""

import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from plait.cancellation import at_once
from plait.cluster.assignments import Route
from plait.cluster.exchange import ExchangeMessage, Rows
from plait.embedded import quote_name
from plait.execution.workbench import Workbench
from plait.planner.steps import Compute, Step

Send = Callable[[str, ExchangeMessage], None]
"""Takes a place, and returns when the message has been accepted there."""

_MESSAGE_BYTES = 1 << 20
_PIECES_PER_SENDER = 1 << 32


class Outlet:
    """Small batches wait for each other, so a short result travels in one message with its end."""

    def __init__(
        self, step: Step, place: str, routes: Sequence[Route], schema: pa.Schema, bench: Workbench, send: Send
    ) -> None:
        self._step, self._place, self._routes, self._schema = step, place, routes, schema
        self._bench, self._send = bench, send
        self._first_piece = step.places.index(place) * _PIECES_PER_SENDER
        self._lock = threading.Lock()
        self._waiting: dict[tuple[str, str], list[tuple[int, pa.RecordBatch]]] = {
            (route.exchange.name, each): [] for route in routes for each in route.places
        }

    def put(self, piece: int, batch: pa.RecordBatch) -> None:
        """From any thread."""
        for route in self._routes:
            for place, rows in self._divided(route, batch):
                with self._lock:
                    waiting = self._waiting[route.exchange.name, place]
                    waiting += [(self._first_piece + piece, rows)] if rows.num_rows else []
                    is_full = sum(each.nbytes for _, each in waiting) >= _MESSAGE_BYTES
                if is_full:
                    self._flush(route.exchange.name, place, is_last=False)

    def flush(self, *, is_last: bool = False) -> None:
        at_once(lambda way: self._flush(*way, is_last=is_last), list(self._waiting))

    def _flush(self, table: str, place: str, *, is_last: bool) -> None:
        with self._lock:
            waiting, self._waiting[table, place] = self._waiting[table, place], []
        rows = Rows(self._schema, tuple(batch for _, batch in waiting))
        self._send(place, ExchangeMessage(table, rows, tuple(piece for piece, _ in waiting), is_last))

    def _divided(self, route: Route, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
        columns, places = route.exchange.columns, route.places
        if columns is None:
            yield from ((place, batch) for place in places)
        elif not columns and set(places) == set(self._step.places):
            yield self._place, batch
        else:
            numbers = self._hashed(batch, columns, len(places)) if columns else np.arange(len(batch)) % len(places)
            order = np.argsort(numbers.astype(np.uint16), kind="stable")
            ends = np.cumsum(np.bincount(numbers, minlength=len(places)))
            yield from zip(places, map(batch.take, np.split(order, ends[:-1])), strict=True)

    def _hashed(self, batch: pa.RecordBatch, columns: Sequence[str], count: int) -> np.ndarray:
        """Integers of any width hash alike. Hashing twice spreads each partition over a whole hash table."""
        values = ", ".join(
            f"CAST({quote_name(name)} AS HUGEINT)" if pa.types.is_integer(batch[name].type) else quote_name(name)
            for name in columns
        )
        query = Compute("", f"SELECT CAST(hash(hash({values})) % {count} AS INTEGER) FROM batch", ())
        found = self._bench.rows(query, given={"batch": batch.select(list(dict.fromkeys(columns)))})
        return np.concatenate([np.empty(0, np.int32), *(each.column(0).to_numpy() for each in found)])
