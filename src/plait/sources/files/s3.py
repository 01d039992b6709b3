"""A session on files in S3-compatible storage."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fsspec.utils import glob_translate

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.files import discovery
from plait.sources.files.bucket import SCHEME, Bucket
from plait.sources.files.discovery import File, Place
from plait.sources.files.session import FileSession
from plait.sources.session import Session, Workspace

_BUFFER_BYTES = 256 << 10
_WILDCARD = re.compile(r"[*\[]")
_STARS_IN_NAME = re.compile(r"\*{2,}(?=[^/])|(?<=[^/])\*{2,}")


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
        self._bucket = Bucket(config)
        super().__init__(config, workspace)
        self._instance.register_filesystem(self._bucket)
        address = config.address()
        self._root = Path(address.hosts[0][0], address.database)
        self._listed: dict[Path, dict[str, object]] = {}
        """What the present read has found at each place."""
        self._prefixes: set[Path] = set()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """An object is read in ranges, and Arrow cannot tie those to one version of it."""
        self._listed.clear()
        self._bucket.opened.clear()
        with super().reading():
            yield
        for path, before in self._listed.items():
            now = self._bucket.objects(path) if (read := self._bucket.opened & before.keys()) else {}
            if changed := next((key for key in read if now.get(key, before[key]) != before[key]), None):
                raise self._refusal(changed, "changed while it was read. Run the query again")

    def reworded(self, message: str) -> errors.Error | None:
        failure, self._bucket.failure = self._bucket.failure, None
        return failure or super().reworded(message)

    def open(self, file: File) -> BinaryIO:
        return io.BufferedReader(self._bucket.open(file.path), _BUFFER_BYTES)

    def size(self, file: File) -> int:
        return int(self._bucket.size(file.path))

    def version(self, file: File) -> object:
        key = str(file.path).removeprefix(SCHEME)
        return next((objects[key] for objects in self._listed.values() if key in objects), object())

    def tables(self) -> dict[str, Place]:
        """As in a folder. A prefix is known only by the objects under it."""
        root = self._root
        if wild := next((at for at, part in enumerate(root.parts) if _WILDCARD.search(part)), None):
            found = {self.config.name: Place(Path(*root.parts[:wild]), str(Path(*root.parts[wild:])))}
            found = found if self.files_at(found[self.config.name]) else {}
        else:
            objects = sorted(map(Path, self._bucket.objects(root)))
            found = _tables_at(root, objects)
            self._prefixes = {each for path in objects if discovery.is_data(path, root) for each in path.parents}
        if not found:
            message = f'Source "{self.config.name}" finds no CSV, Parquet or JSON file at {SCHEME}{root}.'
            raise self.config.error(errors.OperationalError, message)
        return found

    def files_at(self, place: Place) -> list[File]:
        keys = self._bucket.objects(place.path)
        self._listed.setdefault(place.path, keys)
        if str(place.path) in keys and place.path in self._prefixes:
            raise self._refusal(place.path, "is both an object and a prefix of others. Name the object, or use a glob")
        objects = sorted(map(Path, keys))
        if log := next((path.parent for path in objects if path.parent.name == "_delta_log"), None):
            raise self._refusal(log.parent, "is a Delta table, whose files may hold deleted rows")
        paths = [path for path in objects if discovery.is_data(path, place.path)]
        if place.pattern is not None:
            matches = re.compile(glob_translate(_STARS_IN_NAME.sub("*", place.pattern))).match
            inner = {path: path.relative_to(place.path) for path in paths}
            paths = [
                path for path, own in inner.items() if any(matches(str(each)) for each in (own, *own.parents[:-1]))
            ]
        if odd := next((key for key in keys if str(Path(key)) != key and Path(key) in paths), None):
            raise self._refusal(odd, 'has an empty part or "." in its key, which cannot be read. Rename it')
        return [discovery.file_of(path, place, f"{SCHEME}{path}") for path in paths]

    def _refusal(self, key: Path | str, reason: str) -> errors.Error:
        return self.config.error(errors.OperationalError, f"{SCHEME}{key} {reason}.")


def _tables_at(root: Path, objects: list[Path]) -> dict[str, Place]:
    folders = {parts[0] for path in objects if len(parts := path.relative_to(root).parts) > 1}
    if "_delta_log" in folders or any(map(discovery.is_partition, folders)):
        return {root.name: Place(root)}
    inner = (path.relative_to(root) for path in objects if discovery.is_data(path, root))
    return discovery.named(list(dict.fromkeys(root.joinpath(*path.parts[:1]) for path in inner)))
