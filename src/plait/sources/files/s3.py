"""A session on files in S3-compatible storage."""

import contextlib
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.files import discovery
from plait.sources.files.bucket import SCHEME, Bucket, Version
from plait.sources.files.discovery import Discovered, Entry, File, FileTree, Location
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
        self._listed: dict[Path, dict[str, Version]] = {}
        """What the present read has found at each place."""
        self._prefixes: set[Path] = set()
        self._above: dict[Path, Collection[str]] = {}

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Checks afterwards that no object changed during the read, as Arrow cannot pin its ranges to one version."""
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

    def tables(self) -> Discovered:
        """Finds tables as in a folder on the disk. A prefix exists only if there are objects under it."""
        root, name = self._root, self.config.name
        self._above.clear()
        if wild := next((at for at, part in enumerate(root.parts) if _WILDCARD.search(part)), None):
            place = Location(Path(*root.parts[:wild]), str(Path(*root.parts[wild:])))
            found = Discovered({name: place} if self.files_at(place) else {}, {})
        elif str(root) in (objects := self._bucket.objects(root)):
            found = discovery.table_of(self._tree(root, objects), root)
        else:
            found = discovery.tables_in(tree := self._tree(root, objects), root)
            self._prefixes = {place.path for place in found.tables.values() if tree.is_folder(place.path)}
        if not found.tables:
            message = f'Source "{name}" finds no CSV, Parquet or JSON file at {SCHEME}{root}.'
            raise self.config.error(errors.OperationalError, f"{message} {next(iter(found.left_out.values()), '')}")
        return found

    def files_at(self, place: Location) -> list[File]:
        objects = self._bucket.objects(place.path)
        self._listed.setdefault(place.path, objects)
        if str(place.path) in objects and place.path in self._prefixes:
            raise self._refusal(place.path, "is both an object and a prefix of others. Name the object, or use a glob")
        files = discovery.files_at(self._tree(place.path, objects), place) if objects else []
        urls = {file.path for file in files}
        if odd := next((key for key in objects if str(Path(key)) != key and f"{SCHEME}{Path(key)}" in urls), None):
            raise self._refusal(odd, 'has an empty part or "." in its key, which cannot be read. Rename it')
        return files

    def _tree(self, root: Path, objects: Mapping[str, Version]) -> "_Prefixes":
        return _Prefixes(root, objects, self._names_above)

    def _names_above(self, prefix: Path) -> Collection[str]:
        """These listings only serve to recognise Delta and its like, so they are not repeated for each query."""
        if prefix not in self._above:
            self._above[prefix] = self._bucket.names(prefix)
        return self._above[prefix]

    def _refusal(self, key: Path | str, reason: str) -> errors.Error:
        return self.config.error(errors.OperationalError, f"{SCHEME}{key} {reason}.")


class _Prefixes(FileTree):
    """The objects at or under `root`, as folders and files. `names_above` lists any other prefix."""

    reads_workbooks = False

    def __init__(
        self, root: Path, objects: Mapping[str, Version], names_above: Callable[[Path], Collection[str]]
    ) -> None:
        self._root, self._names_above = root, names_above
        self._sizes = {Path(key): version.size for key, version in objects.items()}
        self._entries: dict[Path, set[Entry]] = {}
        for path in self._sizes:
            entry = Entry(path, False)
            while entry.path != root and entry not in (siblings := self._entries.setdefault(entry.path.parent, set())):
                siblings.add(entry)
                entry = Entry(entry.path.parent, True)

    def address(self, path: Path) -> str:
        return f"{SCHEME}{path}"

    def is_folder(self, path: Path) -> bool:
        return path in self._entries

    def entries(self, folder: Path) -> Iterable[Entry]:
        return self._entries.get(folder, ())

    def names_in(self, folder: Path, subfolder: str) -> Collection[str] | None:
        if folder.is_relative_to(self._root):
            return [entry.path.name for entry in self.entries(folder / subfolder)] or None
        return self._names_above(folder / subfolder) if subfolder in self._names_above(folder) else None

    def real(self, folder: Path) -> Path:
        return folder

    def is_empty(self, file: Path) -> bool:
        return not self._sizes[file]

    def is_pipe(self, file: Path) -> bool:
        return False
