"""Tables, described in SQL that every source accepts, and their rows as CSV files."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from testbed.cache import locked
from testbed.login import Login
from testbed.tables import Database, Table, into_duckdb


@dataclass(frozen=True)
class Dataset:
    scale: float
    folder: Path
    tables: dict[str, Table]
    version: str = field(default="", kw_only=True)
    """A server that holds another version of the data must load it again."""

    def csv(self, table: str) -> Path:
        """The table's file. It has a header line, and spells a missing value NULL."""
        return self.folder / "csv" / f"{table}.csv"

    def table(self, name: str) -> Table:
        """The table with its rows."""
        return replace(self.tables[name], rows=self.csv(name))

    def load(self, name: str, server: Login, database: str) -> None:
        """Load one table into a server, with its keys, indexes and statistics."""
        Database.on(server, database).fill(self.table(name), analyze=True)

    def load_source(self, name: str, tables: tuple[str, ...], server: Login, database: str) -> None:
        """Load the tables of the source that has this name."""
        for table in tables:
            self.load(table, server, database)

    def copy_into(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Put every table into one DuckDB database."""
        for name in self.tables:
            into_duckdb(connection, replace(self.table(name), key=""))

    def fill_once(self, write: Callable[[Path], object]) -> None:
        """Unless the files exist, have `write` put them in the folder that it is given."""
        with locked(self.folder):
            if not (self.folder / "csv").exists():
                unfinished = self.folder / "csv.unfinished"
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                write(unfinished)
                unfinished.rename(self.folder / "csv")
