"""Takes in the tables that one place reads, from whichever places send them."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping

import pyarrow as pa

from plait import errors
from plait.cancellation import Cancellation
from plait.cluster.exchange import ExchangeMessage
from plait.execution.channel import Channel
from plait.execution.keys import Keys
from plait.execution.workbench import Workbench


class Inbox:
    """A table is complete only when each of its senders has said so. A sender that fails says nothing."""

    def __init__(self, senders: Mapping[str, int], streams: Collection[str], cancellation: Cancellation) -> None:
        self._senders, self._streams, self._cancellation = dict(senders), streams, cancellation
        self._changed = threading.Condition()
        self._bench: Workbench | None = None
        self._begun: set[str] = set()
        self._arriving = 0
        self.channels: dict[str, Channel] = {}
        self.keys: dict[str, Keys] = {}

    @property
    def is_complete(self) -> bool:
        return not any(self._senders.values())

    def open(self, bench: Workbench) -> None:
        with self._changed:
            self._bench = bench
            self._changed.notify_all()

    def receive(self, message: ExchangeMessage) -> bool:
        """Whether it was wanted. A stream makes its sender wait for its reader."""
        with self._changed:
            self._arriving += 1
        try:
            with self._cancellation.failing():
                self._take(message)
            return True
        except BaseException:
            return False
        finally:
            with self._changed:
                self._arriving -= 1
                self._changed.notify_all()

    def mark_complete(self, table: str) -> None:
        with self._changed:
            self._senders[table] -= 1
            if not self._senders[table] and table in self.channels:
                self.channels[table].end()
            self._changed.notify_all()

    def await_tables(self, tables: Iterable[str]) -> None:
        """Until each is complete, or has begun if it is a stream."""
        names = list(tables)
        self.wait_for(lambda: all(name in self.channels or not self._senders[name] for name in names))

    def close(self) -> None:
        """Nothing touches the workbench afterwards."""
        with self._changed:
            if not self.is_complete:
                self._cancellation.cancel(errors.Unwanted())
            self._changed.wait_for(lambda: not self._arriving)
            for channel in self.channels.values():
                channel.close()
            self.keys.clear()

    def _take(self, message: ExchangeMessage) -> None:
        self.wait_for(lambda: self._bench is not None)
        name, rows, bench = message.table, message.rows, self._bench
        assert bench is not None
        with self._changed:
            if name not in self._begun and name in self._streams:
                # The sender has a channel of its own, which spills if it must.
                self.channels[name] = Channel(rows.schema, self._cancellation, bench.instances, lambda: False)
            elif name not in self._begun:
                bench.declare(name, rows.schema)
            self._begun.add(name)
            self._changed.notify_all()
        if message.key_types is not None:
            self.keys[name] = Keys(pa.Table.from_batches(rows.batches, rows.schema), message.key_types)
        for piece, batch in zip(message.pieces, rows.batches, strict=False):
            if name in self._streams:
                self.channels[name].put(batch)
            else:
                bench.add(name, piece, batch)
        if message.is_last:
            self.mark_complete(name)

    def wait_for(self, is_there: Callable[[], bool]) -> None:
        with self._changed:
            self._cancellation.wait_for(self._changed, is_there)
        self._cancellation.check()
