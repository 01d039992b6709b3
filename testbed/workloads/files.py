"""Writes a data set's tables as a SQLite database or as Parquet files, once, beside the data."""

from collections.abc import Sequence
from dataclasses import replace

from testbed.cache import locked
from testbed.tables import Database
from testbed.workloads.dataset import Dataset


def written(kind: str, tables: Sequence[str], data: Dataset) -> Database:
    """The tables get their primary keys, but no other indexes."""
    path = data.folder / f"{'-'.join(tables)}{'.' if kind == 'sqlite' else '-'}{kind}"
    with locked(data.folder):
        if not path.exists():
            unfinished = path.with_suffix(".unfinished")
            Database(kind, unfinished).fill(*(replace(data.table(each), indexes=()) for each in tables), analyze=True)
            unfinished.rename(path)
    return Database(kind, path)
