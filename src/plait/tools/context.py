"""What every tool works with."""

from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa

from plait.cancellation import Cancellation
from plait.engine.runner import QueryRunner
from plait.sources.session import Warn


class ToolContext(NamedTuple):
    runner: QueryRunner
    cancellation: Cancellation
    warn: Warn

    def first_column(self, sql: str) -> list[Any]:
        with closing(self.runner.rows(sql, None, self.cancellation, self.warn)) as items:
            return [value for it in items if isinstance(it, pa.RecordBatch) for value in it.column(0).to_pylist()]
