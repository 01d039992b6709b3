"""pymongoarrow, which only reads the whole of `orders`. It is given the schema, and leaves decimals undecoded."""

from importlib import metadata

import pyarrow as pa
import pymongo
from pymongoarrow.api import Schema, find_arrow_all
from pymongoarrow.types import Decimal128Type

from bench.engines import Stream
from bench.job import Job

_ORDERS = {
    "o_orderkey": pa.int32(),
    "o_custkey": pa.int32(),
    "o_orderstatus": pa.string(),
    "o_totalprice": Decimal128Type(),
    "o_orderdate": pa.timestamp("ms"),
    "o_orderpriority": pa.string(),
    "o_clerk": pa.string(),
    "o_shippriority": pa.int32(),
    "o_comment": pa.string(),
}


class Session:
    def __init__(self, job: Job) -> None:
        self.version = f"pymongoarrow {metadata.version('pymongoarrow')}"
        self._client = pymongo.MongoClient(job.urls[job.tables["orders"]], connect=False)

    def run(self) -> Stream:
        stream: Stream = find_arrow_all(self._client.get_database().orders, {}, schema=Schema(_ORDERS)).to_reader()
        return stream

    def fetched(self) -> dict[str, int]:
        return {}

    def close(self) -> None:
        self._client.close()
