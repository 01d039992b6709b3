"""Runs pipelines on one collection, and gives their documents in batches of bounded size."""

import contextlib
from collections.abc import Generator
from typing import Any

from plait.algebra.tables import Table
from plait.sources.config import SourceConfig
from plait.sources.mongodb import raw, shapes
from plait.sources.mongodb.connection import Explain, MongoConnection
from plait.sources.mongodb.expressions import Json
from plait.sources.mongodb.native import stages_of
from plait.sources.mongodb.schema import layout_of
from plait.sources.mongodb.snapshots import Snapshots
from plait.sources.session import BATCH_BYTES

_DECODED_DOCUMENTS = 16_384
"""So many ordinary documents stay in the processor's cache while their fields are read."""
_BYTES_PER_VALUE = 8
"""About what a value takes in Arrow, even where its document lacks the field."""


class Runner:
    def __init__(self, config: SourceConfig, connection: MongoConnection, snapshots: Snapshots, table: Table) -> None:
        self._config, self._connection, self._snapshots, self._table = config, connection, snapshots, table
        self._collection = connection.client[table.name.schema][table.name.name]
        self._first = stages_of(table.name)

    def only(self, stages: list[Json]) -> Any:
        """The one document that the stages give, decoded, or None. It takes one round trip, and uses no snapshot."""
        options, stages = self._options(None), [*self._first, *stages]
        return self._connection.ask(lambda session: next(self._collection.aggregate(stages, session, **options), None))

    def has_none(self, condition: Json) -> bool:
        """Whether no document meets the condition."""
        stages = [{"$match": condition}, {"$limit": 1}, {"$count": "n"}]
        return self._snapshots.confirms(self._table, repr(condition), lambda: not self.only(stages))

    def documents(
        self,
        stages: list[Json],
        *,
        width: int = 1,
        seconds: float | None = None,
        explain: Explain | None = None,
        avoids_indexes: bool = False,
    ) -> Generator[raw.Values, None, None]:
        """`width` is the number of values that each document becomes, and `seconds` a limit on the server's time."""
        most = max(min(_DECODED_DOCUMENTS, BATCH_BYTES // (_BYTES_PER_VALUE * max(width, 1))), 1)
        options = self._options(seconds) | ({"hint": {"$natural": 1}} if avoids_indexes and not self._first else {})
        with contextlib.closing(self._batches(stages, options, explain)) as batches:
            for batch in batches:
                yield from batch.pieces(most, BATCH_BYTES)

    def _options(self, seconds: float | None) -> dict[str, Any]:
        options: dict[str, Any] = {"allowDiskUse": True}
        if not layout_of(self._table).collation:
            options["collation"] = {"locale": "simple"}
        if limits := [each for each in (seconds, self._config.statement_timeout) if each]:
            options["maxTimeMS"] = max(int(min(limits) * 1000), 1)
        return options

    def _batches(
        self, stages: list[Json], options: dict[str, Any], explain: Explain | None
    ) -> Generator[raw.Values, None, None]:
        """The cursor's batches. Each next one is requested early, so the server works while the caller decodes."""
        connection = self._connection
        if shapes.is_fenced(self._table):
            # The server moves no filter ahead of a limit.
            stages = [{"$limit": 2**62}, *stages]
        stages = [*self._first, *stages]
        shared = self._snapshots.session_for(self._table)
        session = shared or connection.new_session()
        opening = connection.start(lambda: self._snapshots.open(self._collection, stages, session, **options), session)
        cursor = connection.wait(opening, explain=explain)
        batch = cursor.first
        try:
            while cursor.has_more:
                coming = connection.start(cursor.more, session)
                yield batch
                batch = connection.wait(coming, explain=explain)
            yield batch
        finally:
            connection.stop_statements()
            if connection.is_usable():
                cursor.close()
                if shared is None:
                    session.end_session()
