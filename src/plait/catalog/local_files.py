"""Files that a query names by their path, as in `FROM 'x.parquet'`. Each is a source that no listing shows."""

import contextlib
import glob
import os
import re
import threading
from collections.abc import Callable
from urllib.parse import quote

from plait import errors
from plait.algebra.tables import TableName
from plait.cancellation import Cancellation
from plait.catalog.federation import SourceEntry
from plait.catalog.source import Source
from plait.sources.config import SourceConfig
from plait.sources.files import file_names

_DATABASES = ("duckdb", "ddb")
_WILDCARD = re.compile(r"[*?\[]")


def is_path(name: str) -> bool:
    """Whether a table's name looks like the path of a file or a folder."""
    parts = file_names.parse(os.path.basename(name))
    is_file = bool(parts.format or parts.compression) or parts.extension in (*_DATABASES, "txt")
    return (is_file or "/" in name) and "\0" not in name


def exists(name: str) -> bool:
    return is_path(name) and next(iter(_matches(name)), None) is not None


def alias(name: str) -> str:
    """What qualifies the columns, as in DuckDB: `x` for `data/x.csv.gz`."""
    return name if _WILDCARD.search(name) else os.path.basename(name.rstrip("/")).lstrip(".").partition(".")[0] or name


class LocalFiles:
    """The source of a file has its path for a name. No declared source can, since the path has a dot or a slash."""

    def __init__(self, make: Callable[[SourceEntry], Source]) -> None:
        self._make, self._lock = make, threading.Lock()
        self.sources: dict[str, Source] = {}
        self._versions: dict[str, object] = {}

    def table(self, name: str, cancellation: Cancellation) -> TableName:
        source = self._source(name)
        tables = source.contents(cancellation).all_tables()
        if len(tables) > 1 and file_names.parse(name).format == "Excel" and os.path.isfile(source.config.url):
            from plait.sources.files import excel

            first = excel.sheet_names(source.config.folder / source.config.url)[:1]
            tables = [table for table in tables if table.name in first]
        if len(tables) != 1:
            advice = f"Read its files as one table with '{name.rstrip('/')}/*', or name one."
            advice = advice if os.path.isdir(source.config.url) else f"Add it as a source: {source.config.url}"
            raise errors.ProgrammingError(f"'{name}' holds {len(tables)} tables. {advice}")
        return tables[0]

    def reworded(self, message: str) -> str:
        """A message about a file, without the name of its table, and with the advice to declare it as a source."""
        for name, source in list(self.sources.items()):
            for table in source.listed.all_tables() if source.listed else ():
                message = message.replace(f"{table} cannot be read from", "Plait cannot read").replace(str(table), name)
            message = message.replace(f"under [sources.{name}]", f'in a source with url = "{name}"')
        return message

    def _source(self, name: str) -> Source:
        """Forgets the columns of a file that has changed, since DuckDB looks at a file anew for each query."""
        path, version = os.path.join(os.getcwd(), os.path.expanduser(name)), _version(name)
        url = f"duckdb:///{quote(path)}" if file_names.parse(name).extension in _DATABASES else path
        with self._lock:
            if name in self.sources and self.sources[name].config.url != url:
                self.sources.pop(name).close()
            if name not in self.sources:
                self.sources[name] = self._make(SourceEntry(name, SourceConfig(name, url)))
            elif self._versions[name] != version:
                self.sources[name].forget()
            self._versions[name] = version
            return self.sources[name]


def _matches(name: str) -> list[str]:
    path = os.path.expanduser(name)
    return [path] if os.path.exists(path) else glob.glob(path, recursive=True)


def _version(name: str) -> object:
    found = set()
    for match in _matches(name):
        for path in [match, *(os.path.join(folder, each) for folder, _, files in os.walk(match) for each in files)]:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                found.add((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hash(frozenset(found))
