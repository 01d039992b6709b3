"""Writes a result to a file, which appears under its name only when it is complete."""

import contextlib
import errno
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from plait import embedded, errors
from plait.algebra.tables import distinct_names
from plait.cli import formats
from plait.driver import conversion
from plait.embedded import quote_name, quote_text
from plait.sources.files import file_names
from plait.sources.paths import readable

_ROW_GROUP_BYTES = 32 << 20
_DATABASE_MEMORY = "512MB"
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


def write(result: formats.Result, format_: str, path: Path, file: BinaryIO) -> None:
    """`path` is the name that the file will have. It tells the compression, and names the sheet or the table."""
    name = file_names.parse(path.name)
    if format_ == "parquet":
        _parquet(result, file)
    elif format_ == "duckdb":
        _database(result, path, file)
    elif format_ == "xlsx":
        from plait.cli import xlsx_export

        xlsx_export.write(result, name.stem, file)
    elif name.compression is None:
        file.writelines(lines.encode() for lines in formats.text(result, format_))
    else:
        # Arrow closes the file that it is given.
        with (
            open(file.fileno(), "wb", closefd=False) as same,
            pa.CompressedOutputStream(same, name.compression) as stream,
        ):
            stream.writelines(lines.encode() for lines in formats.text(result, format_))


def _database(result: formats.Result, path: Path, file: BinaryIO) -> None:
    """DuckDB writes only to a path of its own, so the database is copied into `file`."""
    table = quote_name(readable(path.stem))
    names = distinct_names(name for name, _ in result.columns)
    columns = ", ".join(f"{quote_name(name)} {type_}" for name, (_, type_) in zip(names, result.columns, strict=True))
    with tempfile.TemporaryDirectory(prefix=".plait-", dir=None if is_stream(path) else path.parent) as folder:
        made = os.path.join(folder, "result.duckdb")
        opened = embedded.open_instance(
            timezone=result.timezone, enable_external_access=True, memory_limit=_DATABASE_MEMORY, temp_directory=folder
        )
        with embedded.translating(), opened as instance:
            _require_replaceable(instance, path)
            instance.execute(f"ATTACH {quote_text(made)} AS saved")
            instance.execute(f"BEGIN; CREATE TABLE saved.{table} ({columns})")
            for batch in result.batches:
                instance.register("batch", conversion.numbered(batch))
                instance.execute(f"INSERT INTO saved.{table} SELECT {', '.join(result.values())} FROM batch")
            instance.execute("COMMIT; CHECKPOINT saved; DETACH saved")
        with open(made, "rb") as database:
            shutil.copyfileobj(database, file)


def _require_replaceable(instance: embedded.Instance, path: Path) -> None:
    """A database that holds more than an earlier export does is never replaced, and neither is one that is in use."""
    if not path.is_file() or not path.stat().st_size:
        return
    instance.execute(f"ATTACH {quote_text(str(path.absolute()))} AS earlier (TYPE duckdb, READ_ONLY)")
    kinds = ("table", "view", "function", "sequence")
    named = (f"SELECT schema_name, {it}_name FROM duckdb_{it}s() WHERE database_name = 'earlier'" for it in kinds)
    others = set(instance.execute(" UNION ".join(named)).fetchall()) - {("main", readable(path.stem))}
    instance.execute("DETACH earlier")
    if others or os.path.exists(f"{path.resolve()}.wal"):
        held = f'"{min(others)[1]}"' if others else "changes in its .wal file"
        raise errors.OperationalError(f"{path} holds {held}, which would be lost. Delete it, or choose another name.")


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
