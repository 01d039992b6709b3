"""Finds the file that a sqlite:// URL names."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from plait import errors
from plait.sources.config import SourceConfig


def locate(config: SourceConfig) -> Path:
    url = re.fullmatch(r"[^:]+:///(.+)", config.url, re.DOTALL)
    if url is None:
        raise config.error(
            errors.ProgrammingError,
            f'The URL of source "{config.name}" must be sqlite:///relative/path or sqlite:////absolute/path.',
        )
    written, unescaped = (config.folder.absolute() / os.path.expanduser(text) for text in (url[1], unquote(url[1])))
    path = written if os.path.exists(written) else unescaped
    if os.path.isfile(path):
        return path
    reason = "is a folder." if os.path.isdir(path) else f"does not exist.{errors.suggestion(path.name, _beside(path))}"
    raise config.error(errors.OperationalError, f'Source "{config.name}" names {path}, which {reason}')


def _beside(path: Path) -> list[str]:
    try:
        return [name for name in os.listdir(path.parent) if not name.endswith(("-wal", "-shm", "-journal"))]
    except (OSError, ValueError):
        return []
