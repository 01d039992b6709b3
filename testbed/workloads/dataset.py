"""Tables, described in SQL that every source accepts, and their rows as CSV files."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from testbed.cache import locked


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]
    key: str
    indexes: tuple[str, ...] = ()
    """The foreign keys, apart from those that begin the primary key."""
    nullable: tuple[str, ...] = ()

    def create(self, *constraints: str) -> str:
        columns = [
            f"{name} {sql_type}{'' if name in self.nullable else ' NOT NULL'}"
            for name, sql_type in self.columns.items()
        ]
        return f"CREATE TABLE {self.name} ({', '.join([*columns, *constraints])})"


@dataclass(frozen=True)
class Dataset:
    scale: float
    folder: Path
    tables: dict[str, Table]

    def csv(self, table: str) -> Path:
        """The table's file. It has a header line, and spells a missing value NULL."""
        return self.folder / "csv" / f"{table}.csv"

    def fill_once(self, write: Callable[[Path], object]) -> None:
        """Unless the files exist, have `write` put them in the folder that it is given."""
        with locked(self.folder):
            if not (self.folder / "csv").exists():
                unfinished = self.folder / "csv.unfinished"
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                write(unfinished)
                unfinished.rename(self.folder / "csv")
