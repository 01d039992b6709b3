"""The disk and the buckets, as the readers of a table's metadata use them. No library opens a connection of its own."""

import io
import os
import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from plait.sources.files.lakes.snapshots import Unsupported

if TYPE_CHECKING:
    from plait.sources.files.bucket import Bucket

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")
_IN_BUCKET = re.compile(r"s3[an]?://(?=[\w.-]+/)", re.ASCII)
_ON_DISK = re.compile(r"(?:file:(?://(?:localhost)?)?)?(?=/[^/\\])|(?=[A-Za-z]:[/\\])")
"""A path that begins with two slashes may name another host."""
_SCHEME = "s3://"
_REQUESTS = 8


@dataclass(frozen=True)
class Store:
    """An *address* is a path on the disk, or a URL that begins with `s3://`."""

    raise_if_stopped: Callable[[], None]
    scratch_folder: str
    bucket: "Bucket | None" = None
    has_disk: bool = True

    def address(self, recorded: str) -> str:
        """The address of a file that metadata names. A table cannot lead Plait to storage that its source lacks."""
        if (scheme := _IN_BUCKET.match(recorded)) and self.bucket is not None:
            return _SCHEME + recorded[scheme.end() :]
        if (scheme := _ON_DISK.match(recorded)) and self.has_disk:
            return recorded[scheme.end() :]
        if ":" not in recorded.partition("/")[0] and self.has_disk:
            raise Unsupported(f"it names the file {recorded}, which is neither within its folder nor an absolute path")
        places = [*["on the disk"] * self.has_disk, *["in S3"] * (self.bucket is not None)]
        raise Unsupported(f"it names the file {recorded}, and its source reads only files {' or '.join(places)}")

    def names(self, folder: str) -> Collection[str]:
        if bucket := self._bucket_of(folder):
            return bucket.names(Path(folder.removeprefix(_SCHEME)), may_be_denied=False)
        return os.listdir(folder)

    def exists(self, address: str) -> bool:
        if bucket := self._bucket_of(address):
            return bucket.has(address.removeprefix(_SCHEME))
        return os.path.exists(address)

    def read(self, address: str, offset: int = 0, size: int | None = None) -> bytes:
        if bucket := self._bucket_of(address):
            return bucket.content(address.removeprefix(_SCHEME), offset, size)
        with open(address, "rb") as file:
            file.seek(offset)
            return file.read(size)

    def open(self, address: str) -> BinaryIO:
        bucket = self._bucket_of(address)
        return io.BufferedReader(bucket.open(address)) if bucket else open(address, "rb")

    def each(self, work: Callable[[_Item], _Answer], items: Sequence[_Item]) -> list[_Answer]:
        """Like `map`, for work that reads a file. Several requests to a bucket are under way at once."""
        if self.bucket is None or len(items) < 2:
            return list(map(work, items))
        with ThreadPoolExecutor(_REQUESTS) as threads:
            return list(threads.map(work, items))

    def _bucket_of(self, address: str) -> "Bucket | None":
        self.raise_if_stopped()
        return None if is_on_disk(address) else self.bucket


def is_on_disk(address: str) -> bool:
    return not address.startswith(_SCHEME)
