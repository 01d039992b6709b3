"""Finds the tables at a path, and the files of a table."""

import collections
import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from plait import errors
from plait.sources.config import CsvOptions, SourceConfig
from plait.sources.paths import missing

WILDCARD = re.compile(r"[*?\[]")
_FORMATS = {"csv": "CSV", "tsv": "CSV", "parquet": "Parquet", "json": "JSON", "jsonl": "JSON", "ndjson": "JSON"}
_WORKBOOKS = ("xlsx", "xlsm")
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd"}
_NAME = re.compile(r"(?P<stem>.+?)(?:\.(?P<extension>[a-z0-9]+))??(?:\.(?P<compression>gz|zst))?", re.I | re.DOTALL)
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_DATABASES = {"db": "sqlite", "sqlite": "sqlite", "sqlite3": "sqlite", "duckdb": "duckdb", "ddb": "duckdb"}


@dataclass(frozen=True)
class File:
    path: Path | str
    """A text is the URL of a stored object."""
    extension: str
    compression: str | None
    partition: tuple[tuple[str, str | None], ...] = ()
    """The keys and values of its folders that are named like `year=2024`."""
    sheet: str | None = None

    @property
    def format(self) -> str:
        return "Excel" if self.extension in _WORKBOOKS else _FORMATS.get(self.extension, "CSV")


@dataclass(frozen=True)
class Place:
    """Where a table's files are: one file, all that are under a folder, or those under it that match a pattern."""

    path: Path
    pattern: str | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        return str(self.path / (self.pattern or ""))


def path_of(config: SourceConfig) -> Path:
    return config.folder.absolute() / os.path.expanduser(config.url)


def tables_of(config: SourceConfig) -> dict[str, Place]:
    path = path_of(config)
    if not os.path.exists(path):
        return {config.name: _matching(config, path)}
    if not path.is_dir():
        _require_data(config, path)
        return {_parts(path)[0]: Place(path)}
    children = _visible(path)
    if (path / "_delta_log").is_dir() or any(_PARTITION.fullmatch(each.name) and each.is_dir() for each in children):
        return {_stem(Path(os.path.abspath(path))): Place(path)}
    found = [child for child in children if _holds_data(child) or (is_workbook(child) and child.is_file())]
    if not found:
        raise config.error(
            errors.OperationalError, f'Source "{config.name}" finds no CSV, Parquet, JSON or Excel file in {path}.'
        )
    return named(found)


def named(found: list[Path]) -> dict[str, Place]:
    """The tables for the files and subfolders of a folder."""
    stems = collections.Counter(map(_stem, found))
    tables: dict[str, Place] = {}
    for child in sorted(found, key=lambda child: stems[_stem(child)] > 1):
        name = _stem(child) if stems[_stem(child)] == 1 else child.name.replace(".", "_")
        tables[child.name if name in tables else name] = Place(child)
    return tables


def files_at(place: Place) -> list[File]:
    """Looked up for each query, so that it sees the files that were added."""
    if place.pattern is not None:
        matches = (Path(each) for each in sorted(glob.glob(place.pattern, root_dir=place.path, recursive=True)))
        roots = [place.path / each for each in matches if not _is_hidden(each, is_folder=(place.path / each).is_dir())]
        for folder in {folder for root in roots for folder in root.parents if folder.is_relative_to(place.path)}:
            _refuse_delta(folder)
        ending = _parts(Path(place.pattern))[1]
        chosen = [root for root in roots if ending and not root.is_dir()]
        paths = list(dict.fromkeys([*chosen, *(path for root in roots for path in _data_under(root, set()))]))
    else:
        paths = list(_data_under(place.path, set())) if place.path.is_dir() else [place.path]
    return [file_of(path, place, path) for path in paths]


def file_of(path: Path, place: Place, address: Path | str) -> File:
    return File(address, *_parts(path)[1:], _partition(path.relative_to(place.path).parts[:-1]), place.sheet)


def is_workbook(path: Path) -> bool:
    return _parts(path)[1:] in [(extension, None) for extension in _WORKBOOKS]


def is_data(path: Path, root: Path) -> bool:
    return _parts(path)[1] in _FORMATS and not _is_hidden(path.relative_to(root), is_folder=False)


def is_partition(folder: str) -> bool:
    return _PARTITION.fullmatch(folder) is not None


def _matching(config: SourceConfig, path: Path) -> Place:
    # The pattern starts at the first part that does not exist, so the folders above it may have any name.
    folder = next(each for each in path.parents if os.path.exists(each))
    place = Place(folder, str(path.relative_to(folder)))
    if not WILDCARD.search(str(place.pattern)):
        raise missing(config, path)
    if not files_at(place):
        raise errors.OperationalError(f'Source "{config.name}" names {path}, which matches no data file.', config.name)
    return place


def _require_data(config: SourceConfig, path: Path) -> None:
    extension = _parts(path)[1]
    if not path.is_file():
        hint = "Plait reads a file more than once, so it cannot read a pipe or a device."
    elif extension in ("xls", "xlsb", "ods"):
        hint = "Save it as an .xlsx workbook."
    elif extension in _FORMATS or is_workbook(path) or extension == "txt" or config.csv != CsvOptions():
        return
    elif extension in _DATABASES:
        hint = f"If it is a database, write {_DATABASES[extension]}:///{config.url}."
    else:
        hint = 'To read it as CSV, set csv = { delimiter = "," }.'
    raise config.error(
        errors.ProgrammingError, f'Source "{config.name}" names {path}, which is no CSV, Parquet or JSON file. {hint}'
    )


def _parts(path: Path) -> tuple[str, str, str | None]:
    """The stem, the extension and the compression."""
    name = _NAME.fullmatch(path.name)
    if name is None:
        return "", "", None
    return name["stem"], (name["extension"] or "").lower(), _COMPRESSIONS.get((name["compression"] or "").lower())


def _stem(path: Path) -> str:
    stem, extension, _ = _parts(path)
    return stem if extension in _FORMATS or is_workbook(path) else path.name


def _is_hidden(inner: Path, *, is_folder: bool) -> bool:
    """Whether it is, or a folder above it. A partition's key may begin with an underscore."""
    keys = {name for name in inner.parts[: None if is_folder else -1] if name.startswith("_") and is_partition(name)}
    return any(name.startswith((".", "_", "~$")) and name not in keys for name in inner.parts)


def _visible(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if not _is_hidden(Path(child.name), is_folder=child.is_dir()))


def _holds_data(path: Path) -> bool:
    try:
        return any(_data_under(path, set()))
    except OSError:
        # It is listed, and reading it says what is wrong.
        return True


def _data_under(path: Path, entered: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        if _parts(path)[1] in _FORMATS and (path.is_file() or not path.exists()):
            yield path
    elif (real := path.resolve()) not in entered:
        _refuse_delta(path)
        entered.add(real)
        for child in _visible(path):
            yield from _data_under(child, entered)


def _refuse_delta(folder: Path) -> None:
    if (folder / "_delta_log").is_dir():
        raise OSError(None, "it is a Delta table, whose files may hold deleted rows", str(folder))


def _partition(folders: tuple[str, ...]) -> tuple[tuple[str, str | None], ...]:
    pairs = filter(None, map(_PARTITION.fullmatch, folders))
    return tuple((unquote(pair[1]), None if pair[2] in _NULL_PARTITIONS else unquote(pair[2])) for pair in pairs)
