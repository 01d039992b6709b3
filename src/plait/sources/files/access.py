"""What a session on files offers to the readers of the formats: the files' bytes, memory, and ways to fail."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

import pyarrow as pa

from plait import embedded, errors
from plait.sources.config import SourceConfig
from plait.sources.duckdb.session import DuckDBSession
from plait.sources.files.discovery import File
from plait.sources.paths import readable
from plait.sources.session import Workspace

_Verdict = TypeVar("_Verdict")
_MEMORY_PER_THREAD = 64 << 20
_SHARES = 3
"""`memory_limit` is this many times the memory of a workspace."""


@dataclass(frozen=True)
class _Stream:
    """Arrow batches that DuckDB may scan any number of times."""

    schema: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches()).__arrow_c_stream__(requested_schema)


@contextlib.contextmanager
def os_errors(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f'Source "{source}" cannot read {error.filename or "its files"}: {error.strerror or error}.'
        raise errors.OperationalError(readable(message), source) from None


class FileAccess(DuckDBSession):
    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        super().__init__(config, workspace)
        [(self._cores,)] = self.fetch("SELECT current_setting('threads')")
        self._buffer_bytes = 0
        self._limits = self._cores, workspace.memory_bytes
        # DuckDB would gather small batches until they have 2,048 rows, however long those are.
        self.fetch("SET enable_caching_operators = false")
        self.cleanup = contextlib.ExitStack()
        self.kept: dict[File, tuple[object, Path]] = {}
        """Copies that are slow to make, each with the version of the file that it was made from."""
        self._verdicts: dict[tuple[File, object], tuple[object, object]] = {}
        self._stream_error: errors.Error | None = None

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self._failures.clear()
        self._stream_error, self._buffer_bytes = None, 0
        with os_errors(self.config.name), self.cleanup:
            self.make_room(0)
            yield

    @property
    def threads(self) -> int:
        """How many threads this read has memory for."""
        return int(self._limits[0])

    def open(self, file: File) -> BinaryIO:
        return open(file.path, "rb")

    def size(self, file: File) -> int:
        return os.path.getsize(file.path)

    def version(self, file: File) -> object:
        status = os.stat(file.path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def make_room(self, buffer_bytes: int) -> None:
        """Fits the threads of this read to its memory, given that each needs so many more bytes for its buffers.

        DuckDB cannot spill those. If even one thread needs more than the source's share of the memory limit, the read
        may take up to the whole limit.
        """
        self._buffer_bytes += buffer_bytes
        share = self.workspace.memory_bytes
        threads = max(min(self._cores, share // max(self._buffer_bytes, _MEMORY_PER_THREAD)), 1)
        memory = min(max(share, self._buffer_bytes + share // 2), share * _SHARES)
        if (threads, memory) != self._limits:
            # Prefetching would hold whole row groups.
            prefetching = f"SET disable_parquet_prefetching = {memory > share}"
            self.fetch(f"SET threads = {threads}; SET memory_limit = '{memory}B'; {prefetching}")
            self._limits = threads, memory

    def streamed(self, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> str:
        """The name of a view of the batches, which lasts until the read ends. Each scan of it calls for them anew."""

        def watched() -> Iterator[pa.RecordBatch]:
            try:
                with os_errors(self.config.name):
                    yield from batches()
            except errors.Error as error:
                # DuckDB passes on only the message.
                self._stream_error = error
                raise

        @self.cleanup.callback
        def drop() -> None:
            with contextlib.suppress(*embedded.FAILURES):
                self._instance.unregister(name)

        name = f"stream_{uuid.uuid4().hex}"
        self._instance.register(name, _Stream(schema, watched))
        return name

    def reworded(self, message: str) -> errors.Error | None:
        if error := super().reworded(message) or self._stream_error:
            return error
        if message.startswith("Out of Memory Error") and self._limits[1] > self.workspace.memory_bytes:
            reason = (
                "needs more than the memory_limit for a Parquet file's pages. Raise it, or write smaller row groups"
            )
            return self.config.error(errors.OperationalError, f'Source "{self.config.name}" {reason}.')
        return None

    def close(self) -> None:
        super().close()
        for _, path in self.kept.values():
            path.unlink(missing_ok=True)

    def keep(self, file: File, version: object, copy: Path) -> None:
        """Take over a temporary copy, until the file changes or the session ends."""
        path = self.kept[file][1] if file in self.kept else copy.with_suffix(".kept")
        self.kept[file] = version, copy.replace(path)

    def checked(self, file: File, check: Callable[[], _Verdict], given: object = None) -> _Verdict:
        """The result of `check`, cached until the file changes. `given` tells different checks of one file apart."""
        key, version = (file, given), self.version(file)
        if key not in self._verdicts or self._verdicts[key][0] != version:
            self._verdicts[key] = version, check()
        return cast("_Verdict", self._verdicts[key][1])
