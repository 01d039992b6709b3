"""Files in S3-compatible storage. Arrow fetches the ranges of them that DuckDB asks for."""

import contextlib
import datetime
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import fsspec
import pyarrow as pa
from fsspec.utils import glob_translate
from pyarrow import fs

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.files import discovery
from plait.sources.files.discovery import File, Place
from plait.sources.files.session import FileSession
from plait.sources.session import Session, Workspace

_SCHEME = "s3://"
_OPTIONS = ("region", "endpoint", "session_token")
_BUFFER_BYTES = 256 << 10
_WILDCARD = re.compile(r"[*\[]")


def connect(config: SourceConfig, workspace: Workspace) -> Session:
    session = BucketSession(config, workspace)
    try:
        session.list_tables()
    except BaseException:
        session.close()
        raise
    return session


class BucketSession(FileSession):
    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self._bucket = _Bucket(config)
        super().__init__(config, workspace)
        self._instance.register_filesystem(self._bucket)
        address = config.address()
        self._root = Path(address.hosts[0][0], address.database)

    def reworded(self, message: str) -> errors.Error | None:
        failure, self._bucket.failure = self._bucket.failure, None
        return failure or super().reworded(message)

    def open(self, file: File) -> BinaryIO:
        return io.BufferedReader(self._bucket.open(file.path), _BUFFER_BYTES)

    def size(self, file: File) -> int:
        return int(self._bucket.size(file.path))

    def tables(self) -> dict[str, Place]:
        """As in a folder. A prefix is known only by the objects under it."""
        root = self._root
        if wild := next((at for at, part in enumerate(root.parts) if _WILDCARD.search(part)), None):
            found = {self.config.name: Place(Path(*root.parts[:wild]), str(Path(*root.parts[wild:])))}
            found = found if self.files_at(found[self.config.name]) else {}
        else:
            found = _tables_at(root, self._bucket.objects(root))
        if not found:
            message = f'Source "{self.config.name}" finds no CSV, Parquet or JSON file at {_SCHEME}{root}.'
            raise self.config.error(errors.OperationalError, message)
        return found

    def files_at(self, place: Place) -> list[File]:
        objects = self._bucket.objects(place.path)
        if log := next((path.parent for path in objects if path.parent.name == "_delta_log"), None):
            message = f"{_SCHEME}{log.parent} is a Delta table, whose files may hold deleted rows."
            raise self.config.error(errors.OperationalError, message)
        paths = [path for path in objects if discovery.is_data(path, place.path)]
        if place.pattern is not None:
            matches = re.compile(glob_translate(place.pattern)).match
            inner = {path: path.relative_to(place.path) for path in paths}
            paths = [
                path for path, own in inner.items() if any(matches(str(each)) for each in (own, *own.parents[:-1]))
            ]
        return [discovery.file_of(path, place, f"{_SCHEME}{path}") for path in paths]


def _tables_at(root: Path, objects: list[Path]) -> dict[str, Place]:
    folders = {parts[0] for path in objects if len(parts := path.relative_to(root).parts) > 1}
    if "_delta_log" in folders or any(map(discovery.is_partition, folders)):
        return {root.name: Place(root)}
    inner = (path.relative_to(root) for path in objects if discovery.is_data(path, root))
    return discovery.named(list(dict.fromkeys(root.joinpath(*path.parts[:1]) for path in inner)))


class _Bucket(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """What DuckDB asks of a file system. It loses the class of an exception, so the last one is kept here."""

    protocol, cachable = "s3", False

    def __init__(self, config: SourceConfig) -> None:
        super().__init__()
        self._config, self._arrow = config, _file_system(config)
        self.failure: errors.Error | None = None

    def objects(self, root: Path) -> list[Path]:
        with self.asking():
            if len(root.parts) > 1 and self._arrow.get_file_info(str(root)).is_file:
                return [root]
            listed = self._arrow.get_file_info(fs.FileSelector(str(root), allow_not_found=True, recursive=True))
        return sorted(Path(each.path) for each in listed if each.is_file)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(_SCHEME)

    def glob(self, path: str, *_: object, **__: object) -> list[str]:
        """DuckDB is given only whole names, in which it takes these brackets for escapes."""
        return [re.sub(r"\[([*?\[])\]", r"\1", self._strip_protocol(path))]

    def info(self, path: str, **_: object) -> dict[str, Any]:
        with self.asking():
            found = self._arrow.get_file_info(self._strip_protocol(path))
        if not found.is_file:
            raise FileNotFoundError(2, "No such object", path)
        return {"name": found.path, "size": found.size, "type": "file", "mtime": found.mtime}

    def modified(self, path: str) -> datetime.datetime:
        moment: datetime.datetime = self.info(path)["mtime"]
        return moment

    def _open(self, path: str, *_: object, **__: object) -> "_Object":
        with self.asking():
            return _Object(self._arrow.open_input_file(path), self)

    @contextlib.contextmanager
    def asking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            kind = errors.Outage if "NETWORK_CONNECTION" in str(error) else errors.OperationalError
            self.failure = self._config.error(kind, f'Source "{self._config.name}" failed: {str(error).rstrip(".")}.')
            raise self.failure from None


class _Object(io.RawIOBase):
    def __init__(self, stored: pa.NativeFile, bucket: _Bucket) -> None:
        self._stored, self._bucket = stored, bucket

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stored.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with self._bucket.asking():
            return int(self._stored.readinto(buffer))


def _file_system(config: SourceConfig) -> fs.S3FileSystem:
    """Whatever is not passed here, Amazon's library looks for in the environment and on the network."""
    address = config.address()
    options = dict(address.options)
    if unknown := next((name for name in options if name not in _OPTIONS), None):
        raise config.unknown_option(unknown, _OPTIONS, f" Use {errors.either(_OPTIONS)}.")
    (bucket, port), *others = address.hosts
    if "region" not in options or not bucket or port or others or bool(address.user) != bool(address.password):
        raise config.wrong_url(
            "is not of the form s3://key:secret@bucket/path?region=NAME. "
            "A public bucket needs no key and secret, and another service than Amazon's also &endpoint=URL.",
        )
    login = {"access_key": address.user, "secret_key": address.password, "session_token": options.get("session_token")}
    return fs.S3FileSystem(
        **(login if address.user else {"anonymous": True}),
        region=options["region"],
        endpoint_override=options.get("endpoint"),
        connect_timeout=config.connect_timeout,
        request_timeout=config.statement_timeout or config.connect_timeout,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=2),
    )
