"""Finds the file that the URL of a SQLite or DuckDB database names, and says why a path cannot be read."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from plait import errors
from plait.sources.config import SourceConfig

_JOURNALS = ("-wal", "-shm", "-journal", ".wal")


def database_file(config: SourceConfig, kind: str) -> Path:
    url = re.fullmatch(r"[^:]+:///(.+)", config.url, re.DOTALL)
    if url is None:
        raise config.wrong_url(f"must be {kind}:///relative/path or {kind}:////absolute/path.")
    written, unescaped = (config.folder.absolute() / os.path.expanduser(text) for text in (url[1], unquote(url[1])))
    path = written if os.path.exists(written) else unescaped
    if os.path.isdir(path):
        raise config.error(errors.OperationalError, f'Source "{config.name}" names {path}, which is a folder.')
    if not os.path.isfile(path):
        raise missing(config, path)
    return path


def require_plain(config: SourceConfig, path: Path, *, is_normalised: bool) -> None:
    """Refuses a path that DuckDB would misread. Where it normalises one, it takes a backslash for a separator."""
    if is_normalised and any("\\" in part for part in path.parts[1:]):
        reason = "DuckDB would take the backslash for a separator, and read another file"
    elif readable(str(path)) != str(path):
        reason = "its name is not UTF-8"
    else:
        return
    message = f'Source "{config.name}" cannot read {readable(str(path))}: {reason}. Rename it.'
    raise config.error(errors.OperationalError, message)


def readable(name: str) -> str:
    """A file's name, with a replacement character for each byte that is not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def missing(config: SourceConfig, path: Path) -> errors.OperationalError:
    """The error for a path that does not exist, with the nearest name to its first missing part."""
    absent = next((each for each in reversed(path.parents) if not os.path.exists(each)), path)
    try:
        beside = {name for name in os.listdir(absent.parent) if not name.endswith(_JOURNALS)} - {absent.name}
    except OSError:
        beside = set()
    message = f'Source "{config.name}" names {path}, which does not exist.{errors.suggestion(absent.name, beside)}'
    return config.error(errors.OperationalError, message)
