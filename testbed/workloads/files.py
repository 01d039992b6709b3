"""Write tables as a SQLite database or as Parquet files."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from testbed.cache import locked
from testbed.workloads.answers import reference
from testbed.workloads.dataset import Dataset


def sqlite(tables: Sequence[str], data: Dataset) -> Path:
    path = data.folder / f"{'-'.join(tables)}.sqlite"
    with reference(data) as origin, locked(data.folder):
        if not path.exists():
            unfinished = path.with_suffix(".unfinished")
            unfinished.unlink(missing_ok=True)
            with closing(sqlite3.connect(unfinished)) as target:
                for table in (data.tables[name] for name in tables):
                    target.execute(table.create(f"PRIMARY KEY ({table.key})"))
                    # SQLite turns text into a number where the column is declared as one.
                    rows = origin.sql(f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM {table.name}").fetchall()
                    target.executemany(f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(table.columns))})", rows)
                target.execute("ANALYZE")
                target.commit()
            unfinished.rename(path)
    return path


def parquet(tables: Sequence[str], data: Dataset) -> Path:
    """A folder with one file for each table."""
    folder = data.folder / f"{'-'.join(tables)}-parquet"
    with reference(data) as origin, locked(data.folder):
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            unfinished.mkdir(exist_ok=True)
            for table in tables:
                origin.table(table).write_parquet(str(unfinished / f"{table}.parquet"))
            unfinished.rename(folder)
    return folder
