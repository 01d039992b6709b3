"""Parquet files, which state their own types."""

from collections.abc import Sequence

from duckdb.sqltypes import DuckDBPyType

from plait.algebra.tables import Column, fold
from plait.embedded import quote_name
from plait.sources.duckdb.session import Refusals, plain_type, typed_value
from plait.sources.files.discovery import File
from plait.sources.files.format import Field, Format, Rows, path_list


class Parquet(Format):
    _present: dict[str, DuckDBPyType]

    def describe(self, files: Sequence[File]) -> tuple[list[Field], float]:
        fields = [Field(name, plain_type(type_)) for name, type_ in self.session.types_of(_scan(files)).items()]
        paths = path_list(file.path for file in files)
        return fields, self.session.fetch(f"SELECT sum(num_rows) FROM parquet_file_metadata({paths})")[0][0]

    def rows(self, files: Sequence[File], fields: Sequence[Field]) -> Rows:
        self._present = {fold(name): type_ for name, type_ in self.session.types_of(_scan(files)).items()}
        present = [fold(field.key) in self._present for field in fields]
        values = [
            f"stored.{quote_name(field.key)} AS f{index}" if present[index] else f"NULL AS f{index}"
            for index, field in enumerate(fields)
        ]
        # A stored column of that name hides DuckDB's own.
        if "file_index" in self._present and any(file.partition for file in files):
            parts = (f"SELECT *, {index} AS file FROM ({_select(values, [file])})" for index, file in enumerate(files))
            return Rows(" UNION ALL ".join(parts), present)
        return Rows(_select([*values, "stored.file_index AS file"], files), present)

    def value(self, raw: str, field: Field, column: Column, refusals: Refusals) -> str:
        present = self._present.get(fold(field.key))
        return typed_value(raw, DuckDBPyType("VARCHAR") if present is None else present, column, refusals)


def _select(values: Sequence[str], files: Sequence[File]) -> str:
    return f"SELECT {', '.join(values) or '1'} FROM {_scan(files)} AS stored"


def _scan(files: Sequence[File]) -> str:
    # Most writers leave NaN out of their statistics, and DuckDB would skip the row groups that hold one.
    paths = path_list(file.path for file in files)
    return f"read_parquet({paths}, union_by_name = true, hive_partitioning = false, can_have_nan = true)"
