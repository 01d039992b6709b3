"""Find the server programs."""

import functools
import glob
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from testbed import account
from testbed.cache import CACHE

Kind = Literal["postgresql", "mariadb", "mysql", "mongodb"]
KINDS: tuple[Kind, ...] = ("postgresql", "mariadb", "mysql")
"""The servers that speak SQL."""
ALL_KINDS: tuple[Kind, ...] = (*KINDS, "mongodb")

_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/usr/local/mysql/bin",
    "/usr/sbin",
    "/usr/libexec",
    "/usr/local/sbin",
    "/usr/local/opt/*/bin",
    "/opt/homebrew/opt/*/bin",
)
_NAMES = {"postgresql": "postgres", "mariadb": "mariadbd", "mysql": "mysqld", "mongodb": "mongod"}
# PostgreSQL 15 is the first whose databases can default to an ICU collation.
_OLDEST = {"postgresql": 15, "mariadb": 10, "mysql": 8, "mongodb": 7}
_ADVICE = {
    "postgresql": "PostgreSQL 15 or later was not found. Install it and put `postgres` on PATH, "
    "or run `python -m testbed.install`, which needs root and apt, or else micromamba, mamba or conda.",
    "mariadb": "MariaDB was not found. Install it (the package mariadb-server) and put `mariadbd` on PATH, "
    "or run `python -m testbed.install`, which needs root and apt.",
    "mysql": "MySQL 8 or later was not found (Debian's mysqld is MariaDB). Install it and put `mysqld` on PATH, "
    "or run `python -m testbed.install`, which needs micromamba, mamba or conda.",
    "mongodb": "MongoDB 7 or later was not found. Install it and put `mongod` on PATH, "
    "or run `python -m testbed.install`, which needs micromamba, mamba or conda.",
}


class Unavailable(Exception):
    """A program that the testbed needs is not installed. The message says how to get it."""


@dataclass(frozen=True)
class Program:
    server: Path
    initializer: Path
    version: str


def prefix(name: str) -> Path:
    """Where `python -m testbed.install` puts a conda-forge package."""
    return CACHE / "programs" / name


@functools.cache
def find(kind: Kind) -> Program:
    for server in _candidates(kind):
        version, initializer = _version(kind, server), _initializer(kind, server)
        if version and initializer:
            return Program(server, initializer, version)
    raise Unavailable(_ADVICE[kind])


def _candidates(kind: Kind) -> Iterator[Path]:
    usual = [folder for pattern in _USUAL_FOLDERS for folder in sorted(glob.glob(pattern), reverse=True)]
    for folder in [*os.get_exec_path(), *usual, str(prefix(kind) / "bin")]:
        path = Path(folder, _NAMES[kind])
        if os.access(path, os.X_OK):
            yield path.resolve()


def _version(kind: Kind, server: Path) -> str | None:
    """The version, if the program is of this kind, is new enough and can be run by the account that has to."""
    user = account.unprivileged() if kind == "postgresql" else {}
    try:
        text = subprocess.run([server, "--version"], capture_output=True, text=True, cwd="/", **user).stdout
    except OSError:
        return None
    match = re.search(r"(?:Ver |\(PostgreSQL\) |db version v)((\d+)[.\d]*)", text)
    if match is None or int(match[2]) < _OLDEST[kind] or ("MariaDB" in text) != (kind == "mariadb"):
        return None
    return str(match[1])


def _initializer(kind: Kind, server: Path) -> Path | None:
    if kind in ("mysql", "mongodb"):
        return server
    name = "initdb" if kind == "postgresql" else "mariadb-install-db"
    paths = (server.parent.parent / folder / name for folder in (server.parent.name, "bin", "scripts"))
    return next((path for path in paths if path.exists()), None)
