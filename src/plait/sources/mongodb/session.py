"""A session on MongoDB: its snapshot, and how a pipeline is run and read."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa
from pymongo.client_session import ClientSession

from plait.algebra.queries import Call, Select
from plait.algebra.tables import Listing, Table, TableName
from plait.sources import decoding
from plait.sources.config import SourceConfig
from plait.sources.mongodb import arrays, estimates, guards, pipelines, raw, schema, shapes
from plait.sources.mongodb.batches import Cursor
from plait.sources.mongodb.dialect import MongoDialect
from plait.sources.mongodb.expressions import Json
from plait.sources.mongodb.link import Link
from plait.sources.mongodb.pipelines import Pipeline
from plait.sources.mongodb.shapes import Place, Shape, place_of
from plait.sources.session import Warn, Workspace

_DECODED_DOCUMENTS = 16_384
"""So many ordinary documents stay in the processor's cache while their fields are read."""


def connect(config: SourceConfig, workspace: Workspace) -> "MongoSession":
    return MongoSession(config)


class MongoSession:
    dialect = MongoDialect()

    def __init__(self, config: SourceConfig) -> None:
        self._config, self._link = config, Link(config)
        self._client = self._link.client
        self._is_sharded = self._link.hello.get("msg") == "isdbgrid"
        is_replicated = self._is_sharded or "setName" in self._link.hello
        self._has_snapshots = is_replicated and self._client.read_concern.level is None
        self._snapshot: ClientSession | None = None

    def list_tables(self) -> Listing:
        return self._link.ask(lambda session: schema.listing(self._client, session, self._config), brief=True)

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        describe = functools.partial(schema.table, self._client, config=self._config, is_sharded=self._is_sharded)
        tables = (self._link.ask(functools.partial(describe, name=name)) for name in names)
        return [table for table in tables if table is not None]

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        by_table: dict[Table, list[Select]] = defaultdict(list)
        for query in queries:
            by_table[query.scans()[0].table].append(query)
        found: dict[Select, float] = {}
        for table, own in by_table.items():
            if table.rows is not None:
                answer = self._link.ask(functools.partial(self._first, table, estimates.stages(own, table.rows)))
                found |= zip(own, estimates.rows_of(own, table.rows, answer), strict=True)
        return [found.get(query) for query in queries]

    def ping(self) -> None:
        self._link.ask(lambda session: self._client.admin.command("ping", session=session), brief=True)

    def begin(self, snapshot: str | None = None) -> None:
        self._snapshot = self._client.start_session(snapshot=True) if self._has_snapshots else None

    def share(self) -> str | None:
        return None

    def split(self, query: Select) -> Sequence[Select]:
        return [query]

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        made, warn = pipelines.pipeline(query), functools.cache(warn)
        readers = []
        for output in query.outputs:
            place = place_of(output.value)
            shape = place.shape if place else shapes.computed(output.value.type)
            readers.append(arrays.Reader(self._config.name, shape, place, warn))
        is_empty = True
        with contextlib.closing(self._batches(made)) as batches:
            for documents in (each for batch in batches for each in batch.pieces(_DECODED_DOCUMENTS)):
                fields, is_empty = documents.fields(), False
                if made.is_whole:
                    arrays.warn_of_strangers(fields, made.keys, Place(made.table.name, (), (), Shape("")), warn)
                columns = [each.read(fields[key.encode()]) for each, key in zip(readers, made.keys, strict=True)]
                yield decoding.batch_of(query, columns, len(documents))
        if is_empty and query.group == () and query.limit != 0:
            yield _aggregates_of_nothing(query)

    def end(self) -> None:
        if self._snapshot is not None:
            self._snapshot.end_session()
        self._snapshot = None

    def cancel(self) -> None:
        self._link.cancel()

    def is_usable(self) -> bool:
        return self._link.is_usable()

    def close(self) -> None:
        self._link.close()

    def _options(self, table: Table) -> dict[str, Any]:
        assert isinstance(table.layout, schema.Layout)
        options: dict[str, Any] = {"allowDiskUse": True}
        if not table.layout.keeps_collation:
            options["collation"] = {"locale": "simple"}
        if self._config.statement_timeout:
            options["maxTimeMS"] = max(int(self._config.statement_timeout * 1000), 1)
        return options

    def _first(self, table: Table, stages: list[Json], session: ClientSession) -> Any:
        return next(self._client[table.name.schema][table.name.name].aggregate(stages, session, **self._options(table)))

    def _batches(self, made: Pipeline) -> Generator[raw.Values, None, None]:
        """The server works on the next batch while this one is decoded."""
        link, table = self._link, made.table
        assert isinstance(table.layout, schema.Layout)
        # Before version 8, a capped collection cannot be read on a snapshot.
        shared = None if table.layout.is_capped else self._snapshot
        session = shared or self._client.start_session(causal_consistency=False)
        collection, options = self._client[table.name.schema][table.name.name], self._options(table)
        explain = functools.partial(guards.refusal, places=made.guarded, source=self._config.name)

        opening = link.start(lambda: Cursor(collection, made.stages, session, **options), session)
        cursor = link.wait(opening, explain=explain)
        batch = cursor.first
        is_empty = len(batch) == 0
        try:
            while cursor.has_more:
                coming = link.start(cursor.more, session)
                yield batch
                batch = link.wait(coming, explain=explain)
            yield batch
        finally:
            link.stop_statements()
            if link.is_usable():
                cursor.close()
                if shared is None:
                    session.end_session()
        # The server takes a collection that is gone for an empty one.
        if is_empty and not link.ask(lambda other: schema.exists(self._client, other, table.name)):
            raise self._config.changed(f"{table.name.name} no longer exists")


def _aggregates_of_nothing(query: Select) -> pa.RecordBatch:
    values = [output.value for output in query.outputs]
    columns = [
        pa.array([0], pa.int64()) if isinstance(each, Call) and each.op == "count" else pa.nulls(1, field.type)
        for each, field in zip(values, decoding.schema_of(query), strict=False)
    ]
    return decoding.batch_of(query, columns, 1)
