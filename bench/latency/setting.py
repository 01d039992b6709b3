"""What every measurement is given."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from bench.databases import Databases

LAYOUT = "paper"


@dataclass(frozen=True)
class Setting:
    servers: Databases
    reference: duckdb.DuckDBPyConnection
    effort: float

    @property
    def urls(self) -> dict[str, str]:
        return self.servers.urls(LAYOUT)

    def samples(self, usual: int) -> int:
        return max(1, round(usual * self.effort))

    def keys(self, table: str, column: str) -> Iterator[int]:
        """The column's values in a fixed, scattered order. None comes again before all the others have come."""
        rows = self.reference.execute(f"SELECT {column} FROM {table} GROUP BY 1 ORDER BY hash({column})").fetchall()
        return itertools.cycle(key for (key,) in rows)
