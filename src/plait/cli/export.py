"""Writes a result to a file, which appears under its name only when it is complete."""

import contextlib
import errno
import os
import re
import sys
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
_POSIX_ACL, _NFS_ACL = "system.posix_acl_access", "system.nfs4_acl"
# These types are saved as text, because Arrow would hold them as DuckDB's internal bytes or lose part of the value.
_TEXTUAL = re.compile(r"\b(?:BIT|BIGNUM|UHUGEINT|VARIANT|TIME WITH TIME ZONE)\b")


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which cannot be replaced."""
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    if is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = path.resolve()
    # The name is hidden, so that a source on this folder does not take the file for a table.
    partial = target.with_name(f".plait-{uuid.uuid4().hex}")
    try:
        # A rename would replace even a read-only file, so its permissions are checked here.
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        # An open file stays readable after a chmod, so the new file is private until it gets the old one's access.
        mode = 0o600 if target.exists() else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if os.name == "posix" and target.exists():
                _copy_access(target, file.fileno())
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _copy_access(earlier: Path, new: int) -> None:
    """Gives the open file `new` the owner, group, ACL and mode of the file it replaces, or else narrower access."""
    status, acls = earlier.stat(), _acls(earlier)
    # Only the superuser may give a file away, and others may choose only among their own groups.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(new, owner, group)
    mode = status.st_mode & 0o777
    if os.fstat(new).st_gid != status.st_gid:
        # With another group, "group" and "others" get only the rights that both had, and none if there was an ACL.
        common = 0 if acls else mode >> 3 & mode & 0o7
        mode, acls = mode & 0o700 | common << 3 | common, {}
    if sys.platform == "linux":
        # A new file inherits its folder's default ACL.
        if _POSIX_ACL in _acls(new):
            os.removexattr(new, _POSIX_ACL)
        for name, acl in acls.items():
            os.setxattr(new, name, acl)
    if not acls:
        os.fchmod(new, mode)


def _acls(file: Path | int) -> dict[str, bytes]:
    """The access control lists, which Linux keeps as extended attributes. Setting one also sets the mode."""
    if sys.platform != "linux":
        return {}
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file) if name in (_POSIX_ACL, _NFS_ACL)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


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
    """A HUGEINT is saved as a decimal of 38 digits. Arrow would write a value with 39 digits as an invalid decimal."""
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
