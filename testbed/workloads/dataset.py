"""Tables, described in SQL that every source accepts, and their rows as CSV files."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from testbed.cache import locked
from testbed.login import Login
from testbed.tables import Database, Table


@dataclass(frozen=True)
class Dataset:
    scale: float
    folder: Path
    tables: dict[str, Table]

    def csv(self, table: str) -> Path:
        """The table's file. It has a header line, and spells a missing value NULL."""
        return self.folder / "csv" / f"{table}.csv"

    def table(self, name: str) -> Table:
        """The table with its rows."""
        return replace(self.tables[name], rows=self.csv(name))

    def load(self, name: str, server: Login, database: str) -> None:
        """Load one table into a server, with its keys, indexes and statistics."""
        Database.on(server, database).fill(self.table(name), analyze=True)

    def fill_once(self, write: Callable[[Path], object]) -> None:
        """Unless the files exist, have `write` put them in the folder that it is given."""
        with locked(self.folder):
            if not (self.folder / "csv").exists():
                unfinished = self.folder / "csv.unfinished"
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                write(unfinished)
                unfinished.rename(self.folder / "csv")
