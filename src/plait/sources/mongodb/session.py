"""A session on MongoDB."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence

import pyarrow as pa

from plait import errors
from plait.algebra.queries import Call, Select
from plait.algebra.tables import Listing, NativeName, Table, TableName
from plait.sources import decoding
from plait.sources.config import SourceConfig
from plait.sources.mongodb import estimates, native, reading, schema
from plait.sources.mongodb.connection import MongoConnection
from plait.sources.mongodb.dialect import MongoDialect
from plait.sources.mongodb.runner import Runner
from plait.sources.mongodb.snapshots import Snapshots
from plait.sources.session import Session, Warn, Workspace


class MongoSession(Session):
    dialect = MongoDialect()

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self._config, self._connection = config, MongoConnection(config)
        self._client = self._connection.client
        self._snapshots = Snapshots(self._connection)

    def list_tables(self) -> Listing:
        return self._connection.ask(lambda session: schema.listing(self._client, session, self._config), brief=True)

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        describe = functools.partial(
            schema.table, self._client, config=self._config, is_sharded=self._connection.is_sharded
        )
        tables = (self._connection.ask(functools.partial(describe, name=name)) for name in names)
        return [table for table in tables if table is not None]

    def describe_native(self, name: NativeName) -> Table:
        if not name.schema:
            raise self._config.wrong_url("names no database, which a native query needs.")
        native.stages_of(name)
        table = self._connection.ask(
            functools.partial(schema.table, self._client, config=self._config, name=name, is_sharded=False)
        )
        if table is None:
            raise errors.UnknownTable(f'Source "{name.source}" has no collection "{name.name}".', name.source)
        return table

    def estimate(self, queries: Sequence[Select]) -> Sequence[float | None]:
        by_table: dict[Table, list[Select]] = defaultdict(list)
        for query in queries:
            by_table[query.scans()[0].table].append(query)
        found: dict[Select, float] = {}
        for table, own in by_table.items():
            if table.rows is not None:
                answer = self._runner(table).only(estimates.stages(own, table.rows))
                found |= zip(own, estimates.rows_of(own, table.rows, answer), strict=True)
        return [found.get(query) for query in queries]

    def ping(self) -> None:
        self._connection.ask(lambda session: self._connection.greet(), brief=True)

    def begin(self, snapshot: str | None = None) -> None:
        self._snapshots.begin()

    def read(self, query: Select, warn: Warn) -> Generator[pa.RecordBatch, None, None]:
        table, is_empty = query.scans()[0].table, True
        with contextlib.closing(reading.rows(query, self._runner(table), self._config, warn)) as batches:
            for batch in batches:
                is_empty = False
                yield batch
        # The server takes a collection that is gone for an empty one.
        exists = functools.partial(schema.exists, self._client, name=table.name)
        if is_empty and not self._snapshots.confirms(table, "exists", lambda: self._connection.ask(exists)):
            raise self._config.changed(f"{table.name.name} no longer exists")
        if is_empty and query.group == () and query.limit != 0:
            yield _aggregates_of_nothing(query)

    def find_fields(self, table: Table, missing: Collection[str], mentioned: Collection[str]) -> None:
        limit = self._config.max_scan_rows
        if limit is None or (table.rows is not None and table.rows <= limit):
            reading.find_fields(table, missing, mentioned, self._runner(table))

    def end(self) -> None:
        self._snapshots.end()

    def cancel(self) -> None:
        self._connection.cancel()

    def is_usable(self) -> bool:
        return self._connection.is_usable()

    def close(self) -> None:
        self._connection.close()

    def _runner(self, table: Table) -> Runner:
        return Runner(self._config, self._connection, self._snapshots, table)


def _aggregates_of_nothing(query: Select) -> pa.RecordBatch:
    values = [output.value for output in query.outputs]
    columns = [
        pa.array([0], pa.int64()) if isinstance(each, Call) and each.op == "count" else pa.nulls(1, field.type)
        for each, field in zip(values, decoding.schema_of(query), strict=False)
    ]
    return decoding.batch_of(query, columns, 1)
