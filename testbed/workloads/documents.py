"""A table as a MongoDB collection: one document for each row, with an ObjectId and indexes on the keys."""

import datetime
import decimal

import bson
import duckdb

from testbed.login import Login
from testbed.workloads.dataset import Dataset, Table

_BATCH_ROWS = 50_000


def load_collection(server: Login, database: str, name: str, data: Dataset) -> None:
    table = data.tables[name]
    with server.connect() as client, duckdb.connect() as reader:
        collection = client[database][name]
        collection.drop()
        reader.execute(table.create())
        reader.execute(f"COPY {name} FROM ? (HEADER, NULL 'NULL')", [str(data.csv(name))])
        reader.execute(f"FROM {name}")
        while rows := reader.fetchmany(_BATCH_ROWS):
            collection.insert_many(dict(zip(table.columns, map(_stored, row), strict=True)) for row in rows)
        for columns in (table.key, *table.indexes):
            collection.create_index(columns.split(", "), unique=columns == table.key)


def declared_types(table: Table) -> dict[str, str]:
    """The `types` that give the collection the table's columns. BSON has no date, and no precision."""
    return {f"{table.name}.{name}": type_ for name, type_ in table.columns.items() if "CHAR" not in type_}


def _stored(value: object) -> object:
    if isinstance(value, datetime.date):
        return datetime.datetime.combine(value, datetime.time())
    return bson.Decimal128(value) if isinstance(value, decimal.Decimal) else value
