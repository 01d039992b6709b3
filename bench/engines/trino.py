"""The optional peer: a client of Trino's HTTP protocol, which turns its pages of JSON into Arrow batches."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from http.client import HTTPConnection
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.compute as pc

from bench.engines import Stream
from bench.job import Job

Page = dict[str, Any]

_TYPES = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "date": pa.date32(),
    "char": pa.string(),
    "varchar": pa.string(),
}


class QueryFailed(Exception):
    pass


class Session:
    def __init__(self, job: Job) -> None:
        assert job.address
        self._address = job.address
        self._limit = f"query_max_memory={job.memory_limit}" if job.memory_limit else ""
        self._job = job
        pa.array([0])  # The first call imports pandas, which is no part of Trino's time.
        [(version,)] = [row for page in pages(job.address, "SELECT version()") for row in page.get("data", ())]
        self.version = f"Trino {version}, one node"

    def run(self) -> Stream:
        results = (page for page in pages(self._address, qualified(self._job), self._limit) if "columns" in page)
        first = next(results)
        schema = pa.schema((column["name"], _arrow_type(column["type"])) for column in first["columns"])
        batches = (_batch(page, schema) for page in chain([first], results) if page.get("data"))
        stream: Stream = pa.RecordBatchReader.from_batches(schema, batches)
        return stream

    def fetched(self) -> dict[str, int]:
        return {}

    def close(self) -> None:
        pass


def qualified(job: Job) -> str:
    """The query in Trino's spelling, with a WITH clause that says where each table is. Trino expands it like views."""
    names = []
    for table, source in job.tables.items():
        url = urlsplit(job.urls[source])
        if url.scheme not in ("postgresql", "mysql"):
            raise QueryFailed("Trino is given only the sources that are servers, and this query reads a file.")
        schema = "public" if url.scheme == "postgresql" else url.path[1:]
        names.append(f"{table} AS (SELECT * FROM {source}.{schema}.{table})")
    sql = re.sub(r"INTERVAL (\d+)", r"INTERVAL '\1'", job.sql)
    rest = f",{sql.removeprefix('WITH')}" if sql.startswith("WITH") else f"\n{sql}"
    return f"WITH {', '.join(names)}{rest}"


def pages(address: str, sql: str, properties: str = "") -> Iterator[Page]:
    headers = {"X-Trino-User": "bench", "X-Trino-Session": properties}
    with closing(HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/statement", sql.encode(), headers)
        while True:
            response = connection.getresponse()
            if response.status != 200:
                raise QueryFailed(f"Trino answered {response.status} {response.reason}")
            page = json.load(response)
            if "error" in page:
                raise QueryFailed(page["error"]["message"])
            yield page
            if "nextUri" not in page:
                return
            connection.request("GET", f"{urlsplit(page['nextUri']).path}?targetResultSize=16MB", headers=headers)


def _arrow_type(name: str) -> pa.DataType:
    if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    return _TYPES[name.partition("(")[0]]


def _batch(page: Page, schema: pa.Schema) -> pa.RecordBatch:
    columns = zip(page["columns"], zip(*page["data"], strict=True), strict=True)
    return pa.record_batch([_array(column["type"], values) for column, values in columns], schema=schema)


def _array(type_name: str, values: Sequence[Any]) -> pa.Array:
    """Decimals and dates arrive as text, and CHAR(n) with its padding."""
    array = pa.array(values).cast(_arrow_type(type_name))
    return pc.utf8_rtrim(array, " ") if type_name.startswith("char") else array
