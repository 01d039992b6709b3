"""Keeps whatever a damaged file names within the scratch folder, and away from every host.

A file can name annotations, sources, a spill folder and a cluster. An annotation is stopped where it would be opened.
The others are stopped between reading the federation and making a connection of it.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from plait.catalog import documents
from plait.catalog.federation import Federation, read_federation

# A URL without a colon, a variable, an escape or `..` can only be a path below the federation file's folder.
_LOCAL_URL = re.compile(r"(?:sqlite:///)?(?!/|.*\.\.)[^:$%]+", re.DOTALL)


class Outside(Exception):
    """The input names something that the hunt must not touch."""


@contextlib.contextmanager
def fenced(folder: Path) -> Iterator[None]:
    read_bytes = documents.file_bytes

    def require_inside(path: object) -> None:
        if not isinstance(path, Path) or ".." in path.parts or folder not in path.parents:
            raise Outside

    def file_bytes(file: Path, what: str) -> bytes:
        require_inside(file)
        return read_bytes(file, what)

    def federation(file: Path) -> Federation:
        read = read_federation(file)
        if "cluster" in read.settings or not all(_LOCAL_URL.fullmatch(each.written.url) for each in read.sources):
            raise Outside
        require_inside(read.settings.get("spill_directory", folder / "spill"))
        return read

    with (
        mock.patch("plait.catalog.documents.file_bytes", file_bytes),
        mock.patch("plait.catalog.annotations.xml_file.file_bytes", file_bytes),
        mock.patch("plait.engine.state.read_federation", federation),
        mock.patch("os.path.expanduser", os.fspath),
        mock.patch("tempfile.tempdir", str(folder)),
        mock.patch.dict(os.environ, XDG_CACHE_HOME=str(folder / "cache")),
    ):
        yield
