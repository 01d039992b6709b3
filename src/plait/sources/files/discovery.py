"""Finds the tables at a path, and the files of a table. No file that may hold a table's rows is left out silently."""

import collections
import fnmatch
import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from plait import errors
from plait.sources.config import CsvOptions, SourceConfig
from plait.sources.files import file_names, table_formats
from plait.sources.paths import missing, readable

WILDCARD = re.compile(r"[*?\[]")
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_HEADER_BYTES = 1 << 20
_NAME_THE_LAKE = "To read the table, let the url name its folder or the folder just above that, without a glob"
_PIPE = "Plait reads a file more than once, so it cannot read a pipe or a device."


@dataclass(frozen=True)
class File:
    path: Path | str
    """A path on the disk, or the URL of an object in a bucket as a string."""
    extension: str
    compression: str | None
    partition: tuple[tuple[str, str | None], ...] = ()
    """The keys and values of its folders that are named like `year=2024`."""
    sheet: str | None = None

    @property
    def format(self) -> str:
        return file_names.Name("", self.extension, self.compression).format or "CSV"


@dataclass(frozen=True)
class Location:
    """Where a table's files are: one file, all that are under a folder, or those under it that match a pattern."""

    path: Path
    pattern: str | None = None
    sheet: str | None = None
    lake: str | None = None
    """One of `table_formats.LAKES`, if the path is the folder of such a table or an Iceberg metadata file."""

    def __str__(self) -> str:
        return str(self.path / (self.pattern or ""))


class BecameLake(Exception):
    """A folder that was a table of plain files now has the metadata of a Delta or Iceberg table."""


class Discovered(NamedTuple):
    tables: dict[str, Location]
    left_out: dict[str, str]
    """Why a file or a subfolder that may hold rows is no table, by the name that its table would have."""


class Entry(NamedTuple):
    path: Path
    is_folder: bool


class FileTree:
    """The folders and files of the disk. A subclass gives those of a bucket."""

    reads_workbooks = True

    def address(self, path: Path) -> Path | str:
        return path

    def is_folder(self, path: Path) -> bool:
        return path.is_dir()

    def entries(self, folder: Path) -> Iterable[Entry]:
        with os.scandir(folder) as children:
            return [Entry(folder / child.name, child.is_dir()) for child in children]

    def names_in(self, folder: Path, subfolder: str) -> Collection[str] | None:
        """The names in a subfolder, or None if there is no such subfolder."""
        if not os.path.isdir(path := os.path.join(folder, subfolder)):
            return None
        return os.listdir(path) if os.access(path, os.R_OK) else ()

    def real(self, folder: Path) -> Path:
        return folder.resolve()

    def is_empty(self, file: Path) -> bool:
        return os.path.isfile(file) and not os.path.getsize(file)

    def first_line(self, file: Path) -> bytes | None:
        if not os.path.isfile(file):
            return None
        with open(file, "rb") as stored:
            return stored.readline(_HEADER_BYTES).strip()

    def is_pipe(self, file: Path) -> bool:
        return not os.path.isfile(file) and os.path.exists(file)


DISK = FileTree()


def path_of(config: SourceConfig) -> Path:
    if config.url[:7].lower() != "file://":
        return config.folder.absolute() / os.path.expanduser(config.url)
    host, slash, path = config.url[7:].partition("/")
    if host.lower() not in ("", "localhost") or not slash:
        raise config.wrong_url("must be file:///absolute/path. Write a relative path without file://.")
    # This import is slow.
    from urllib.request import url2pathname

    return Path(url2pathname(f"/{path.replace('?', '%3F').replace('#', '%23')}"))


def tables_of(config: SourceConfig) -> Discovered:
    """The tables of a source on the local disk."""
    path = path_of(config)
    if not os.path.exists(path):
        return Discovered({config.name: _matching(config, path)}, {})
    if not path.is_dir():
        _require_data(config, path)
        return _single(path, file_names.parse(path.name).stem, config.name)
    found = tables_in(DISK, path)
    if not found.tables:
        message = f'Source "{config.name}" finds no CSV, Parquet, JSON or Excel file in {path}.'
        raise config.error(errors.OperationalError, f"{message} {next(iter(found.left_out.values()), '')}")
    return found


def table_of(tree: FileTree, file: Path, source: str) -> Discovered:
    """The table of one file, if its name tells its format."""
    if _is_readable(tree, file):
        return _single(file, _stem(file), source)
    return Discovered({}, {file.name: _unread(tree, file)})


def tables_in(tree: FileTree, folder: Path) -> Discovered:
    """Each file and subfolder is a table. If the subfolders are partitions, the whole folder is one table."""
    if lake := lake_at(tree, folder):
        return Discovered({Path(os.path.abspath(folder)).name: Location(folder, lake=lake)}, {})
    _refuse_table_formats(tree, [folder])
    children = _visible(tree, folder)
    if any(is_folder and _PARTITION.fullmatch(path.name) for path, is_folder in children):
        return Discovered({_stem(Path(os.path.abspath(folder))): Location(folder)}, {})
    found, left_out = [], dict[str, str]()
    lakes = {path: lake_at(tree, path) for path, is_folder in children if is_folder}
    for child in children:
        if lakes.get(child.path) or _holds_data(tree, child):
            found.append(child.path)
        elif file := next((each for each in _files_under(tree, child, set()) if _may_hold_rows(tree, each)), None):
            name = child.path.name if child.is_folder else child.path.name.partition(".")[0]
            left_out |= dict.fromkeys((name, child.path.name, child.path.stem), _unread(tree, file))
    if found and all(table_formats.of_name(path.name) for path in found):
        _refuse_table_formats(tree, [], found)
    named = _named(list(dict.fromkeys(found)))
    return Discovered({name: replace(it, lake=lakes.get(it.path)) for name, it in named.items()}, left_out)


def lake_at(tree: FileTree, folder: Path) -> str | None:
    """Whether a folder is the root of a Delta or an Iceberg table, and of which."""
    kind = table_formats.of_folder(functools.partial(tree.names_in, folder))
    return kind if kind in table_formats.LAKES else None


def files_at(tree: FileTree, place: Location) -> list[File]:
    """Lists a table's files. This is done for each query, so that it sees files that were added."""
    if place.pattern is None and not tree.is_folder(place.path):
        return [_file(tree, place.path, place)]
    if place.pattern is None and (lake := lake_at(tree, place.path)):
        raise BecameLake(f"{tree.address(place.path)} is now {lake}")
    entered: set[Path] = set()
    root = Entry(place.path, True)
    matches = list(_matches(tree, root, Path(place.pattern or "").parts, frozenset()))
    paths = list(dict.fromkeys(path for match in matches for path in _files_under(tree, match, entered)))
    # A pattern such as `*.txt` says that its files are the table's, so those of an unknown extension are CSV.
    ending = file_names.parse(Path(place.pattern or "").name)
    is_csv = ending.extension and not ending.format and not ending.advice(place)
    chosen = {path for path, is_folder in matches if is_csv and not is_folder and not tree.is_pipe(path)}
    chosen |= _texts_like_csv(tree, paths)
    is_read = {path: path in chosen or _is_readable(tree, path) for path in paths}
    paths = [path for path in paths if is_read[path] or _may_hold_rows(tree, path)]
    _refuse_table_formats(tree, {path.parent for path in paths}, paths)
    if unread := next((path for path in paths if not is_read[path]), None):
        leave = 'To leave it out, begin its name with "_", or name the other files with a glob in the url'
        raise OSError(None, f"{_why_unread(tree, unread)} {leave}", str(tree.address(unread)))
    return [_file(tree, path, place) for path in paths]


def is_workbook(path: Path) -> bool:
    return file_names.parse(path.name).format == "Excel"


def _texts_like_csv(tree: FileTree, paths: Sequence[Path]) -> set[Path]:
    """The `.txt` files that begin with the header of the first CSV file beside them."""
    texts = [path for path in paths if path.suffix.lower() == ".txt"]
    first = next((path for path in paths if path.suffix.lower() in (".csv", ".tsv")), None) if texts else None
    header = first and tree.first_line(first)
    return {path for path in texts if header and tree.first_line(path) == header}


def _single(file: Path, name: str, source: str) -> Discovered:
    """An Iceberg metadata file stands for its table, which has the name of its folder or else that of the source."""
    if not table_formats.is_iceberg_metadata(file.name):
        return Discovered({name: Location(file)}, {})
    folder = Path(os.path.normpath(file)).parent
    name = folder.parent.name if folder.name == "metadata" else source
    return Discovered({name or source: Location(file, lake=table_formats.ICEBERG)}, {})


def _matching(config: SourceConfig, path: Path) -> Location:
    # The pattern starts at the first part that does not exist, so the folders above it may have any name.
    folder = next(each for each in path.parents if os.path.exists(each))
    place = Location(folder, str(path.relative_to(folder)))
    if not WILDCARD.search(str(place.pattern)):
        raise missing(config, path)
    if not folder.is_dir() or not files_at(DISK, place):
        raise errors.OperationalError(f'Source "{config.name}" names {path}, which matches no data file.', config.name)
    return place


def _require_data(config: SourceConfig, path: Path) -> None:
    name = file_names.parse(path.name)
    if DISK.is_pipe(path):
        hint = _PIPE
    elif name.format:
        return
    elif advice := name.advice(config.url):
        hint = advice
    elif name.extension == "txt" or config.csv != CsvOptions():
        return
    else:
        hint = 'To read it as CSV, set csv = { delimiter = "," }.'
    raise config.error(
        errors.ProgrammingError, f'Source "{config.name}" names {path}, which is no CSV, Parquet or JSON file. {hint}'
    )


def _named(found: list[Path]) -> dict[str, Location]:
    stems = collections.Counter(map(_stem, found))
    tables: dict[str, Location] = {}
    for child in sorted(found, key=lambda child: stems[_stem(child)] > 1):
        name = _stem(child) if stems[_stem(child)] == 1 else child.name.replace(".", "_")
        tables[child.name if name in tables else name] = Location(child)
    return tables


def _stem(path: Path) -> str:
    name = file_names.parse(path.name)
    return name.stem if name.format else path.name


def _file(tree: FileTree, path: Path, place: Location) -> File:
    pairs = filter(None, map(_PARTITION.fullmatch, path.relative_to(place.path).parts[:-1]))
    partition = tuple((unquote(pair[1]), None if pair[2] in _NULL_PARTITIONS else unquote(pair[2])) for pair in pairs)
    name = file_names.parse(path.name)
    return File(tree.address(path), name.extension, name.compression, partition, place.sheet)


def _visible(tree: FileTree, folder: Path) -> list[Entry]:
    """The entries whose names are not hidden. A partition's key may begin with an underscore."""
    return sorted(
        Entry(path, is_folder)
        for path, is_folder in tree.entries(folder)
        if not path.name.startswith((".", "_", "~$"))
        or (is_folder and path.name.startswith("_") and _PARTITION.fullmatch(path.name))
    )


def _matches(tree: FileTree, entry: Entry, pattern: Sequence[str], above: frozenset[Path]) -> Iterator[Entry]:
    """Like `glob`, but an unreadable folder raises. `above` has the enclosing folders, to stop loops of links."""
    if not pattern:
        yield entry
    elif entry.is_folder and pattern[0] != "**":
        for child in _visible(tree, entry.path):
            if fnmatch.fnmatch(child.path.name, pattern[0]):
                yield from _matches(tree, child, pattern[1:], above)
    elif entry.is_folder and (real := tree.real(entry.path)) not in above:
        yield from _matches(tree, entry, pattern[1:], above)
        for child in _visible(tree, entry.path):
            yield from _matches(tree, child, pattern, above | {real})


def _files_under(tree: FileTree, entry: Entry, entered: set[Path]) -> Iterator[Path]:
    if not entry.is_folder:
        yield entry.path
    elif (real := tree.real(entry.path)) not in entered:
        entered.add(real)
        for child in _visible(tree, entry.path):
            yield from _files_under(tree, child, entered)


def _holds_data(tree: FileTree, entry: Entry) -> bool:
    try:
        return any(_is_readable(tree, path) for path in _files_under(tree, entry, set()))
    except OSError:
        # An unreadable entry is listed as a table, so that a query on it reports the error.
        return True


def _is_readable(tree: FileTree, file: Path) -> bool:
    format_ = file_names.parse(file.name).format
    return format_ is not None and (tree.reads_workbooks or format_ != "Excel") and not tree.is_pipe(file)


def _may_hold_rows(tree: FileTree, unreadable: Path) -> bool:
    return not file_names.holds_no_rows(unreadable.name) and not tree.is_empty(unreadable)


def _unread(tree: FileTree, file: Path) -> str:
    return readable(f"Plait cannot read {tree.address(file)}: {_why_unread(tree, file)}")


def _why_unread(tree: FileTree, file: Path) -> str:
    name = file_names.parse(file.name)
    if tree.is_pipe(file):
        return f"it is no ordinary file. {_PIPE}"
    if name.format:
        return "workbooks are read only from a disk. Save its sheet as CSV."
    if advice := name.advice(tree.address(file)):
        return f"it is no CSV, Parquet, JSON or Excel file. {advice}"
    suffix = file.suffix if name.compression else ""
    return f"its name does not tell its format. If it holds rows, end it in .csv{suffix}, .json{suffix} or .parquet."


def _refuse_table_formats(tree: FileTree, folders: Iterable[Path], files: Iterable[Path] = ()) -> None:
    """Refuses the folders and the files if they lie anywhere within a table of Delta, Iceberg or their like."""
    inner = {each for folder in folders for each in (Path(os.path.normpath(folder)), tree.real(folder))}
    enclosing = sorted({each for folder in inner for each in (folder, *folder.parents) if each.name})
    roots = ((path, "is", table_formats.of_folder(functools.partial(tree.names_in, path))) for path in enclosing)
    parts = ((path, "belongs to", table_formats.of_name(path.name)) for path in (*enclosing, *files))
    for path, verb, kind in (*roots, *parts):
        if kind:
            advice = _NAME_THE_LAKE if kind in table_formats.LAKES else "Export its present rows to plain Parquet"
            reason = f"it {verb} {kind}, whose files may hold deleted rows. {advice}"
            raise OSError(None, reason, str(tree.address(path)))
