"""What the file formats have in common."""

import codecs
import collections
import contextlib
import functools
import itertools
import math
import tempfile
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

import pyarrow as pa

from plait import errors
from plait.algebra.tables import Column, TableName, fold
from plait.cancellation import in_thread
from plait.sources.config import CsvOptions
from plait.sources.duckdb.session import text_list
from plait.sources.files.access import FileAccess
from plait.sources.files.discovery import WILDCARD, File
from plait.sources.files.spellings import Spelling

SAMPLE_ROWS = 20_480
SAMPLE_BYTES = 16 << 20
SAMPLE_FILES = 16
EARLY_ROWS = 1_000_000
"""How far the first look at a table goes for a value that settles an ambiguous column."""
CHUNK_BYTES = 1 << 20
_CHUNKS_PER_GROWTH, _MEMORY_PER_GROWTH, _MOST_GROWTH = 4, 128 << 20, 4
_ASSUMED_COMPRESSION = 5
_MOST_THREADS = 4
"""More would wait for the one thread that cuts the file into pieces."""
_MARKED = {
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    codecs.BOM_UTF8: "utf-8",
}
"""The encodings that a byte-order mark names."""
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Field:
    """A column, as its files hold it."""

    key: str
    """The column's name in the files."""
    type: str
    form: object = None
    """What the format needs to know to convert the stored values."""
    buffer_bytes: int = 0
    """The most memory that a thread needs to read it, where the files' layout decides that."""


@dataclass(frozen=True)
class Rows:
    select: str
    """Has the columns `f0`, `f1`, ... for the fields asked for, and `file` for the position of the row's file."""
    present: Sequence[bool]
    """Whether any file still has each field."""
    lacking: Sequence[Collection[int]]
    """For each field, the positions of the files whose rows may lack it. Its column is NULL where they do."""
    are_files_empty: bool = False
    """Whether the files lack even a header. That is an error only if it holds for all of a table's files."""


class Misfit(errors.DataError):
    """A value that does not fit the learned type of its field. Without a field, `value` is a new column."""

    def __init__(self, table: TableName, field: Field | None, path: tuple[str, ...], value: str) -> None:
        fault = f".{field.key} holds {value!r}, unlike its first values" if field else f" has the new column {value!r}"
        super().__init__(f"{table}{fault}", table.source)
        self.table, self.field, self.value, self.path = table, field, value, path
        """`path` leads to the part of a nested value that does not fit."""


class Format:
    """Reads the files of one table, for one query or one look at their columns."""

    learns_types = True
    """Whether the types come from the values, so that a later value may widen one."""

    def __init__(self, session: FileAccess, table: TableName, options: CsvOptions) -> None:
        self.session = session
        self.table = table
        self.options = options
        self.fields: Mapping[Field, Column] = {}
        """For a query, all of the table's stored fields."""
        self.copies: dict[Path | str, File] = {}
        self._copied_bytes = 0

    @property
    def candidates(self) -> Sequence[Spelling]:
        """The spellings that a column of texts may have, in order of preference."""
        return ()

    def describe(
        self, files: Sequence[File], known: Sequence[Field] = (), whole: Sequence[File] = ()
    ) -> tuple[list[Field], float]:
        """The fields, and about how many rows there are.

        Learned types hold a sample, the values that the `known` fields were learned from, and all of the `whole` files.
        """
        raise NotImplementedError

    def rows(self, files: Sequence[File], fields: Sequence[Field], every: Sequence[Field]) -> Rows:
        """`every` has all of the table's fields if a further one could change the result, and else none."""
        raise NotImplementedError

    def value(self, raw: str, field: Field, column: Column) -> str:
        """Converts a column of `rows` to its type, or to text if that is overridden."""
        raise NotImplementedError

    def remark(self, field: Field, column: Column) -> str | None:
        """What the reader of this column should be warned of."""
        return None

    def misfit(self, field: Field | None, value: str, path: tuple[str, ...] = ()) -> str:
        """An expression that raises `Misfit` for the expression `value`."""
        return self.session.failing(f"left({value}, 60)", lambda text: Misfit(self.table, field, path, text))

    def require_known(self, names: Iterable[str], every: Sequence[Field]) -> None:
        """Raises `Misfit` if a file has a column that is not among `every`, as `rows` is given it."""
        known = {fold(field.key) for field in every}
        if known and (new := next((name for name in names if fold(name) not in known), None)) is not None:
            raise Misfit(self.table, None, (), new)

    def unreadable(self, file: File, reason: str) -> errors.DataError:
        source = self.table.source
        return errors.DataError(f"{self.table} cannot be read from {file.path}: {reason}", source)

    @contextlib.contextmanager
    def opened(self, file: File) -> Iterator[BinaryIO]:
        self.session.raise_if_stopped()
        with self.session.open(file) as stored:
            if file.compression is None:
                yield stored
                return
            try:
                with pa.input_stream(stored, compression=file.compression) as stream:
                    yield stream
            except OSError as error:
                if error.errno:
                    raise
                raise self.unreadable(file, f"it is damaged or not {file.compression} data ({error}).") from None

    def chunks(self, file: File) -> Iterator[bytes]:
        """The first are small, for a sample or a LIMIT. Larger ones then save the threads from waiting in turn."""
        most = max(min(self.session.workspace.memory_bytes // _MEMORY_PER_GROWTH, _MOST_GROWTH), 1)
        sizes = (CHUNK_BYTES * min(1 + count // _CHUNKS_PER_GROWTH, most) for count in itertools.count())
        with self.opened(file) as stream:
            while chunk := stream.read(next(sizes)):
                self.session.raise_if_stopped()
                yield chunk

    def utf8_chunks(self, file: File, encoding: str | None = None) -> Generator[bytes, None, None]:
        """The file's text as UTF-8. A byte-order mark names its encoding, or else `encoding` does."""
        first = next(chunks := self.chunks(file), b"")
        encoding = next((name for mark, name in _MARKED.items() if first.startswith(mark)), encoding or "utf-8")
        stored = itertools.chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
        is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
        yield from stored if is_utf8 else map(str.encode, codecs.iterdecode(stored, encoding))

    def in_parallel(self, work: Callable[[_Item], pa.RecordBatch], items: Iterable[_Item]) -> Iterator[pa.RecordBatch]:
        """Like `map`, with threads that work a few items ahead."""
        threads, ahead = min(self.session.threads, _MOST_THREADS), collections.deque[Future[pa.RecordBatch]]()
        try:
            for item in items:
                ahead.append(in_thread(functools.partial(work, item)))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            wait(ahead)

    def plain_bytes(self, files: Sequence[File]) -> int:
        return sum(self.session.size(file) * (_ASSUMED_COMPRESSION if file.compression else 1) for file in files)

    def require_whole(self, file: File) -> None:
        """Tests the checksum of a compressed file, which a query that stops early would not reach."""
        if file.compression:
            self.session.checked(file, lambda: sum(map(len, self.chunks(file))))

    def copy(self, file: File, chunks: Iterable[bytes]) -> Path:
        """A temporary file, for data that DuckDB would not read rightly as it is stored."""
        workspace, source = self.session.workspace, self.table.source
        descriptor, path = tempfile.mkstemp(dir=workspace.spill_directory)
        self.session.cleanup.callback(Path(path).unlink, missing_ok=True)
        self.copies[Path(path)] = file
        with open(descriptor, "wb") as copy:
            for chunk in chunks:
                self.session.raise_if_stopped()
                self._copied_bytes += len(chunk)
                if workspace.spill_bytes is not None and self._copied_bytes > max(workspace.spill_bytes, CHUNK_BYTES):
                    raise errors.OperationalError(f"Converting {self.table} needs more than the spill_limit.", source)
                copy.write(chunk)
        return Path(path)


def path_list(paths: Iterable[Path | str]) -> str:
    """A SQL list of the paths. Wildcards are escaped, because DuckDB treats every path as a glob."""
    return text_list([WILDCARD.sub(r"[\g<0>]", str(path)) for path in paths])


def first_rows(batches: Iterable[pa.RecordBatch], rows: float, size: float = math.inf) -> Iterator[pa.RecordBatch]:
    """At most so many rows. It also stops after the batch with which they reach `size` bytes."""
    for batch in batches:
        yield batch[: int(min(rows, len(batch)))]
        rows, size = rows - len(batch), size - batch.nbytes
        if min(rows, size) <= 0:
            return


def sampled(count: int) -> list[int]:
    """The positions of the files whose first rows decide the types, from the first file to the last."""
    return sorted({index * (count - 1) // (SAMPLE_FILES - 1) for index in range(SAMPLE_FILES)})
