"""Parquet files, which state their own types."""

from collections.abc import Iterator, Mapping, Sequence

from duckdb.sqltypes import DuckDBPyType

from plait.algebra.tables import Column, fold
from plait.embedded import quote_name
from plait.sources.duckdb.session import NESTED, Refusals, plain_type, typed_value
from plait.sources.files.discovery import File
from plait.sources.files.format import Field, Format, Rows, path_list

_Types = Mapping[str, DuckDBPyType]
"""By the folded names of the columns."""


class Parquet(Format):
    """Files that give a field different types are read apart. DuckDB would cast and round it before any check.

    So `rows` has a column for each type of a field, `f0`, `f0_1` and so on, of which a row fills one.
    """

    _variants: dict[Field, list[DuckDBPyType]]

    def describe(self, files: Sequence[File]) -> tuple[list[Field], float]:
        fields = [Field(name, plain_type(type_)) for name, type_ in self.session.types_of(_scan(files)).items()]
        paths = path_list(file.path for file in files)
        return fields, self.session.fetch(f"SELECT sum(num_rows) FROM parquet_file_metadata({paths})")[0][0]

    def rows(self, files: Sequence[File], fields: Sequence[Field]) -> Rows:
        groups, self._variants = list(self._alike(files, fields)), {}
        for field in fields:
            found = (types[fold(field.key)] for _, types in groups if fold(field.key) in types)
            self._variants[field] = list({str(each): each for each in found}.values())
        positions = {file: index for index, file in enumerate(files)} if any(each.partition for each in files) else {}
        selects = (each for group, types in groups for each in self._selects(group, types, fields, positions))
        return Rows(" UNION ALL ".join(selects), [bool(self._variants[field]) for field in fields])

    def value(self, raw: str, field: Field, column: Column, refusals: Refusals) -> str:
        variants = self._variants[field] or [DuckDBPyType("VARCHAR")]
        values = [typed_value(_named(raw, number), each, column, refusals) for number, each in enumerate(variants)]
        return f"coalesce({', '.join(values)})" if len(values) > 1 else values[0]

    def _alike(self, files: Sequence[File], fields: Sequence[Field]) -> Iterator[tuple[list[File], _Types]]:
        """Nested types are left to DuckDB, which matches their members by name."""
        groups: list[tuple[dict[str, str], set[File]]] = []
        asked = {fold(field.key) for field in fields}
        for same in (schemas := self._by_schema(files)):
            types = self._types(same[:1])
            own = {key: each.id if each.id in NESTED else str(each) for key, each in types.items() if key in asked}
            if (group := next((each for each in groups if each[0] | own == own | each[0]), None)) is None:
                groups.append(group := ({}, set()))
            group[0].update(own)
            group[1].update(same)
        for _, members in groups:
            examples = [same[0] for same in schemas if same[0] in members]
            yield [file for file in files if file in members], self._types(examples) if schemas[1:] else types

    def _by_schema(self, files: Sequence[File]) -> list[list[File]]:
        if len(files) == 1:
            return [list(files)]
        by_path = {str(file.path): file for file in files}
        element = "(name, type, repetition_type, num_children, converted_type, scale, precision, logical_type)"
        schemas = (
            f"SELECT file_name, list({element} ORDER BY column_id) AS elements "
            f"FROM parquet_schema({path_list(by_path)}) GROUP BY file_name"
        )
        found = self.session.fetch(f"SELECT list_sort(list(file_name)) FROM ({schemas}) GROUP BY elements ORDER BY 1")
        return [[by_path[path] for path in paths] for (paths,) in found]

    def _types(self, files: Sequence[File]) -> _Types:
        return {fold(name): type_ for name, type_ in self.session.types_of(_scan(files)).items()}

    def _selects(
        self, files: Sequence[File], types: _Types, fields: Sequence[Field], positions: Mapping[File, int]
    ) -> Iterator[str]:
        values = []
        for index, field in enumerate(fields):
            own = str(types.get(fold(field.key)))
            for number, variant in enumerate(self._variants[field] or [DuckDBPyType("VARCHAR")]):
                value = f"stored.{quote_name(field.key)}" if str(variant) == own else "NULL"
                values.append(f"{value} AS {_named(f'f{index}', number)}")
        # A stored column of that name hides DuckDB's own.
        for part in ([file] for file in files) if positions and "file_index" in types else [files]:
            at = [positions.get(file, 0) for file in part]
            position = f"{at}[stored.file_index::BIGINT + 1]" if positions and len(part) > 1 else str(at[0])
            yield f"SELECT {', '.join([*values, position])} AS file FROM {_scan(part)} AS stored"


def _named(column: str, variant: int) -> str:
    return f"{column}_{variant}" if variant else column


def _scan(files: Sequence[File]) -> str:
    # Most writers leave NaN out of their statistics, and DuckDB would skip the row groups that hold one.
    paths = path_list(file.path for file in files)
    return f"read_parquet({paths}, union_by_name = true, hive_partitioning = false, can_have_nan = true)"
