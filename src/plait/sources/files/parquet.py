"""Parquet files, which state their own types."""

from collections.abc import Mapping, Sequence

from duckdb.sqltypes import VARCHAR, DuckDBPyType

from plait.algebra.tables import Column, fold
from plait.embedded import quote_name
from plait.sources.duckdb.session import plain_type, typed_value
from plait.sources.files import wide_decimals
from plait.sources.files.discovery import File
from plait.sources.files.format import Field, Format, Rows, path_list

_VECTOR_ROWS = 2048
_PAGE_BYTES = 100 << 20
"""The most that common writers put in a page of short values. The footer does not tell the size of its pages."""
_Types = Mapping[str, DuckDBPyType]
"""The type of each column, by its case-folded name."""
_Alike = tuple[list[File], _Types]


class Parquet(Format):
    """Files that give a field different types are read apart. DuckDB would cast and round it before any check.

    So `rows` has a column for each type of a field, `f0`, `f0_1` and so on, of which a row fills one.
    """

    learns_types = False
    _variants: dict[Field, list[DuckDBPyType]]
    """The types that each field has in the files, from `rows` for `value`."""
    _wide: dict[Field, list[File]]
    """The files in which a field has decimals that DuckDB cannot read exactly."""

    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        # A page is held as it is stored, unpacked, and decoded, and so are all the pages of one vector of rows.
        vector = f"total_uncompressed_size * {_VECTOR_ROWS} // greatest(row_group_num_rows, 1)"
        chunks = self.session.fetch(
            f"SELECT path_in_schema, max(4 * least(total_uncompressed_size, greatest({vector}, {_PAGE_BYTES}))), "
            "sum(row_group_num_rows) FILTER (column_id = 0) "
            f"FROM parquet_metadata({path_list(file.path for file in files)}) GROUP BY ALL"
        )
        types = self.session.types_of(_scan(files))
        buffers = dict.fromkeys(map(fold, types), 0)
        for path, size, _ in chunks:
            key = fold(path) if fold(path) in buffers else fold(path.partition(", ")[0])
            buffers[key] = buffers.get(key, 0) + size
        wide = wide_decimals.columns(self, files) if any("DOUBLE" in str(each) for each in types.values()) else {}
        fields = []
        for name, type_ in types.items():
            key = fold(name)
            plain = wide_decimals.type_of(self, wide[key], key) if key in wide else plain_type(type_)
            fields.append(Field(name, plain, buffer_bytes=buffers[key]))
        return fields, sum(rows or 0 for _, _, rows in chunks)

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        self.session.make_room(sum(field.buffer_bytes for field in fields))
        keys = [fold(field.key) for field in fields]
        schemas = [(same, self._types(same[0])) for same in self._by_schema(files)]
        self.require_known((key for _, types in schemas for key in types), every)
        self._wide = self._wide_decimals(schemas, fields)
        for at, (same, types) in enumerate(schemas):
            exact = {fold(field.key): self._exact_type(field) for field, held in self._wide.items() if same[0] in held}
            schemas[at] = same, {**types, **exact}
        positions = {file: index for index, file in enumerate(files)}
        is_located = any(file.partition for file in files)
        self._variants = {
            field: list({str(types[key]): types[key] for _, types in schemas if key in types}.values())
            for field, key in zip(fields, keys, strict=True)
        }
        # Wide decimals are joined to a scan by position, so each of its files must have them.
        apart = [[each] for each in schemas] if self._wide else [schemas]
        selects = (
            self._select(sorted(group, key=positions.__getitem__), types, fields, positions if is_located else None)
            for together in apart
            for group, types in _scans(together, keys, is_located=is_located)
        )
        return Rows(
            " UNION ALL ".join(selects),
            [bool(self._variants[field]) for field in fields],
            [{positions[file] for same, types in schemas if key not in types for file in same} for key in keys],
        )

    def value(self, raw: str, field: Field, column: Column) -> str:
        variants = self._variants[field] or [VARCHAR]
        values = [typed_value(_named(raw, number), each, column, self.session) for number, each in enumerate(variants)]
        if column.is_overridden and any(each.id == "blob" for each in variants):
            values = [it if each.id == "blob" else f"encode({it})" for it, each in zip(values, variants, strict=True)]
        return f"coalesce({', '.join(values)})" if len(values) > 1 else values[0]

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

    def _wide_decimals(self, schemas: Sequence[_Alike], fields: Sequence[Field]) -> dict[Field, list[File]]:
        doubtful = [field for field in fields if "DOUBLE" not in field.type]
        files = [same[0] for same, types in schemas if any("DOUBLE" in str(types.get(fold(it.key))) for it in doubtful)]
        wide = wide_decimals.columns(self, files) if files else {}
        return {
            field: [file for same, _ in schemas if same[0] in wide[fold(field.key)] for file in same]
            for field in doubtful
            if fold(field.key) in wide
        }

    def _exact_type(self, field: Field) -> DuckDBPyType:
        is_text = self.fields[field].is_overridden or not field.type.startswith("DECIMAL")
        return VARCHAR if is_text else DuckDBPyType(field.type)

    def _types(self, file: File) -> _Types:
        return {fold(name): type_ for name, type_ in self.session.types_of(_scan([file])).items()}

    def _select(
        self, files: Sequence[File], types: _Types, fields: Sequence[Field], positions: Mapping[File, int] | None
    ) -> str:
        """Reads files that one scan can read. `positions` is None if the query does not need a row's file."""
        values, relations = [], [f"{_scan(files)} AS stored"]
        for index, field in enumerate(fields):
            own, stored = str(types.get(fold(field.key))), f"stored.{quote_name(field.key)}"
            if files[0] in self._wide.get(field, ()):
                view = wide_decimals.view(self, files, field, self._exact_type(field))
                relations.append(view)
                stored = f"{view}.exact"
            for number, variant in enumerate(self._variants[field] or [VARCHAR]):
                value = stored if str(variant) == own else "NULL"
                values.append(f"{value} AS {_named(f'f{index}', number)}")
        at = [positions[file] for file in files] if positions else [0]
        position = f"{at}[stored.file_index::BIGINT + 1]" if len(at) > 1 else str(at[0])
        return f"SELECT {', '.join([*values, position])} AS file FROM {' POSITIONAL JOIN '.join(relations)}"


def _scans(schemas: Sequence[_Alike], keys: Sequence[str], *, is_located: bool) -> list[_Alike]:
    """The files in groups that one scan can read: those that have one of the columns `keys` agree on its type."""
    groups: list[_Alike] = []
    alone: list[_Alike] = []
    for files, types in schemas:
        # A stored column called `file_index` hides DuckDB's virtual one, so such files are scanned one by one.
        if is_located and "file_index" in types:
            alone += [([file], types) for file in files]
            continue
        own = {key: types[key] for key in keys if key in types}
        for at, (others, theirs) in enumerate(groups):
            if all(str(own[key]) == str(theirs[key]) for key in own.keys() & theirs.keys()):
                groups[at] = [*others, *files], {**theirs, **own}
                break
        else:
            groups.append((files, own))
    return groups + alone


def _named(column: str, variant: int) -> str:
    return f"{column}_{variant}" if variant else column


def _scan(files: Sequence[File]) -> str:
    # Most writers leave NaN out of their statistics, and DuckDB would skip the row groups that hold one.
    paths = path_list(file.path for file in files)
    return f"read_parquet({paths}, union_by_name = true, hive_partitioning = false, can_have_nan = true)"
