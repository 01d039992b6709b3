"""Writes a result to a file, which appears only when it is whole."""

import contextlib
import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from plait import errors
from plait.algebra.tables import distinct_names
from plait.cli import formats
from plait.driver import conversion

_ROW_GROUP_BYTES = 32 << 20
# Plain Arrow has only DuckDB's own bytes for these, or drops a part of them.
_TEXTUAL = re.compile(r"\b(?:BIT|BIGNUM|UHUGEINT|VARIANT|TIME WITH TIME ZONE)\b")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = path.resolve()
    # The name is hidden, so that a source on this folder does not take the file for a table.
    partial = target.with_name(f".plait-{uuid.uuid4().hex}")
    try:
        # Renaming would pass over the protection of the earlier file.
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write(result: formats.Result, format_: str, file: BinaryIO) -> None:
    if format_ == "parquet":
        _parquet(result, file)
    else:
        file.writelines(lines.encode() for lines in formats.text(result, format_))


def _parquet(result: formats.Result, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
        return conversion.to_arrow(batch, tuple(result.columns), result.timezone)

    fields = list(plain(conversion.empty(result.batches.schema)).schema)
    as_text = [
        not _fits_parquet(field.type) or bool(_TEXTUAL.search(type_))
        for field, (_, type_) in zip(fields, result.columns, strict=True)
    ]
    names = distinct_names(name for name, _ in result.columns)
    schema = pa.schema(
        (name, pa.string() if is_text else field.type)
        for name, field, is_text in zip(names, fields, as_text, strict=True)
    )
    texts = [
        f"{value}::VARCHAR" if is_text else "NULL" for value, is_text in zip(result.values(), as_text, strict=True)
    ]
    group: list[pa.Table] = []
    size = 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch, converted in result.computed(texts):
            batch = plain(batch)
            columns = [(converted if is_text else batch).column(place) for place, is_text in enumerate(as_text)]
            for (name, type_), values in zip(result.columns, columns, strict=True):
                if "HUGEINT" in type_:
                    _check_digits(name, values)
            group.append(pa.Table.from_arrays(columns, schema=schema))
            if (size := size + group[-1].nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _check_digits(name: str, values: pa.Array) -> None:
    """A HUGEINT becomes a decimal of 38 digits. It may have 39, which Arrow would write and no reader could trust."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        raise errors.DataError(f'"{name}" holds a number too long for Parquet. Cast it to VARCHAR or DOUBLE.') from None


def _fits_parquet(type_: pa.DataType) -> bool:
    if pa.types.is_interval(type_) or pa.types.is_union(type_) or isinstance(type_, pa.OpaqueType):
        return False
    if pa.types.is_struct(type_) and not type_.num_fields:
        return False
    return all(_fits_parquet(type_.field(index).type) for index in range(type_.num_fields))
