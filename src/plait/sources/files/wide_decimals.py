"""Parquet decimals of more than 38 digits, which BigQuery writes. DuckDB would round them to doubles."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import DuckDBPyType

from plait import errors
from plait.algebra.tables import fold
from plait.sources.files.discovery import File
from plait.sources.files.format import Field, Format, path_list
from plait.sources.files.quick_casts import cast

_DIGITS = 38
_USUAL_SCALE = 9
"""Leaves room on both sides of the point for the values of later files."""


def columns(reader: Format, files: Sequence[File]) -> dict[str, list[File]]:
    """The files in which a column has wide decimals, by the column's case-folded name."""
    paths = {str(file.path): file for file in files}
    wide = f"SELECT DISTINCT file_name FROM parquet_schema({path_list(paths)}) WHERE precision > {_DIGITS}"
    found: dict[str, list[File]] = {}
    for (path,) in sorted(reader.session.fetch(wide)):
        for field in _schema(reader, paths[path]):
            if _is_wide(field.type):
                found.setdefault(fold(field.name), []).append(paths[path])
    return found


def type_of(reader: Format, files: Sequence[File], key: str) -> str:
    """A DECIMAL type that holds the values, if there is one. Such columns seldom use all of their digits."""
    whole, scale = 0, 0
    for values in _values(reader, files, key):
        if pa.types.is_decimal(values.type):
            extremes = filter(None, pc.min_max(values).as_py().values())
            whole = max([whole, *(each.adjusted() + 1 for each in extremes)])
            scale = max(scale, min(values.type.scale, _USUAL_SCALE))
            while scale < values.type.scale and cast(values, pa.decimal256(values.type.precision, scale)) is None:
                scale += 1
    return f"DECIMAL({_DIGITS},{max(min(scale, _DIGITS - whole), 0)})"


def view(reader: Format, files: Sequence[File], field: Field, wanted: DuckDBPyType) -> str:
    """The name of a view with the field as the column `exact`, a decimal or text, in the order of the files' rows."""
    column, key = reader.fields[field], fold(field.key)
    type_ = pa.string() if wanted.id == "varchar" else pa.decimal128(*(size for _, size in wanted.children))
    schema = pa.schema({"exact": type_})

    def converted(values: pa.Array) -> pa.Array:
        name, source = f"{reader.table}.{column.name}", reader.table.source
        if not pa.types.is_decimal(values.type):
            message = f"{name} has decimals of more than {_DIGITS} digits in lists or structs, which Plait cannot read."
            raise errors.NotSupportedError(message, source)
        if type_ == pa.string():
            return pa.array(map(_text, values.to_pylist()), type_)
        if (exact := cast(values, type_)) is None:
            override = f'types = {{ "{reader.table.name}.{column.name}" = "DOUBLE" }}'
            advice = f"Round them with {override}, or keep them as VARCHAR."
            raise errors.DataError(f"{name} has values with more digits than {column.type} holds. {advice}", source)
        return exact

    return reader.session.streamed(
        schema, lambda: (pa.record_batch([converted(each)], schema) for each in _values(reader, files, key))
    )


def _is_wide(type_: pa.DataType) -> bool:
    if pa.types.is_decimal(type_):
        return bool(type_.precision > _DIGITS)
    return any(_is_wide(type_.field(at).type) for at in range(type_.num_fields))


def _text(value: Decimal | None) -> str | None:
    text = None if value is None else f"{value:f}"
    return text.rstrip("0").removesuffix(".") if text and "." in text else text


def _schema(reader: Format, file: File) -> pa.Schema:
    # This import is slow.
    import pyarrow.parquet as pq

    with reader.session.open(file) as stored:
        return pq.read_schema(stored)


def _values(reader: Format, files: Iterable[File], key: str) -> Iterator[pa.Array]:
    import pyarrow.parquet as pq

    for file in files:
        with reader.session.open(file) as stored:
            parquet = pq.ParquetFile(stored)
            name = next(each for each in parquet.schema_arrow.names if fold(each) == key)
            for batch in parquet.iter_batches(columns=[name]):
                reader.session.raise_if_stopped()
                yield batch[name]
