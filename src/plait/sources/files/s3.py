"""A session on files in S3-compatible storage."""

import contextlib
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from plait import errors
from plait.sources.config import SourceConfig
from plait.sources.files import credentials, discovery
from plait.sources.files.bucket import SCHEME, Bucket, Version
from plait.sources.files.discovery import Discovered, Entry, File, FileTree, Location
from plait.sources.files.lakes.session import LakeSession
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


def _login(config: SourceConfig) -> credentials.Login:
    address = config.address()
    if unknown := next((name for name in address.options if name not in credentials.OPTIONS), None):
        raise config.unknown_option(unknown, credentials.OPTIONS, f" Use {errors.either(credentials.OPTIONS)}.")
    (bucket, port), *others = address.hosts
    login = credentials.login(config, address.options, address.user, address.password)
    is_whole = bool(address.user) == bool(address.password) and (login.region or login.key != address.user)
    if not is_whole or not bucket or port or others:
        raise config.wrong_url(
            "is not of the form s3://key:secret@bucket/path?region=NAME. For the key of the environment, write "
            "s3://bucket/path?credentials=environment. A public bucket needs no key and secret, and another service "
            "than Amazon's also &endpoint=URL.",
        )
    return login


class BucketSession(LakeSession):
    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self._login = _login(config)
        self._bucket = Bucket(config, self._login)
        super().__init__(config, workspace)
        self._instance.register_filesystem(self._bucket)
        self._store = replace(self._store, bucket=self._bucket, has_disk=False)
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
        self._bucket.take_failure()
        with super().reading():
            yield
        for path, before in self._listed.items():
            now = self._bucket.objects(path) if (read := self._bucket.opened & before.keys()) else {}
            if changed := next((key for key in read if now.get(key, before[key]) != before[key]), None):
                raise self._refusal(changed, "changed while it was read. Run the query again")

    def reworded(self, message: str) -> errors.Error | None:
        return self._bucket.take_failure() or super().reworded(message)

    def is_usable(self) -> bool:
        return super().is_usable() and credentials.is_current(self._login, self.config, self.config.address().options)

    def address(self, path: Path) -> str:
        return f"{SCHEME}{path}"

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
        elif lake := discovery.lake_at(_Prefixes(None, {}, self._names_above), root):
            # This spares the listing of all the table's files.
            found = Discovered({root.name: Location(root, lake=lake)}, {})
        elif str(root) in (objects := self._bucket.objects(root)):
            found = discovery.table_of(self._tree(root, objects), root, name)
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
        self, root: Path | None, objects: Mapping[str, Version], names_above: Callable[[Path], Collection[str]]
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
        if self._root is not None and folder.is_relative_to(self._root):
            return [entry.path.name for entry in self.entries(folder / subfolder)] or None
        return self._names_above(folder / subfolder) if subfolder in self._names_above(folder) else None

    def real(self, folder: Path) -> Path:
        return folder

    def is_empty(self, file: Path) -> bool:
        return not self._sizes[file]

    def first_line(self, file: Path) -> None:
        return None

    def is_pipe(self, file: Path) -> bool:
        return False
