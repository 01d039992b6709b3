"""A session on files in S3-compatible storage."""

import io
import re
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
            message = f'Source "{self.config.name}" finds no CSV, Parquet or JSON file at {SCHEME}{root}.'
            raise self.config.error(errors.OperationalError, message)
        return found

    def files_at(self, place: Place) -> list[File]:
        objects = self._bucket.objects(place.path)
        if log := next((path.parent for path in objects if path.parent.name == "_delta_log"), None):
            message = f"{SCHEME}{log.parent} is a Delta table, whose files may hold deleted rows."
            raise self.config.error(errors.OperationalError, message)
        paths = [path for path in objects if discovery.is_data(path, place.path)]
        if place.pattern is not None:
            matches = re.compile(glob_translate(place.pattern)).match
            inner = {path: path.relative_to(place.path) for path in paths}
            paths = [
                path for path, own in inner.items() if any(matches(str(each)) for each in (own, *own.parents[:-1]))
            ]
        return [discovery.file_of(path, place, f"{SCHEME}{path}") for path in paths]


def _tables_at(root: Path, objects: list[Path]) -> dict[str, Place]:
    folders = {parts[0] for path in objects if len(parts := path.relative_to(root).parts) > 1}
    if "_delta_log" in folders or any(map(discovery.is_partition, folders)):
        return {root.name: Place(root)}
    inner = (path.relative_to(root) for path in objects if discovery.is_data(path, root))
    return discovery.named(list(dict.fromkeys(root.joinpath(*path.parts[:1]) for path in inner)))
