"""Keeps what was learned about the sources' costs in the user's cache folder. Nothing here ever fails a query."""

import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from plait import forking
from plait.algebra.costs import Costs
from plait.catalog.user_files import user_file
from plait.sources.config import SourceConfig

VERSION = 1
_MOST_SOURCES = 200
_MOST_BYTES = 1 << 20
_LARGEST = 1e4
_COEFFICIENTS = frozenset(each.name for each in fields(Costs))
_writing = forking.Lock()


@dataclass(frozen=True)
class Learned:
    costs: Mapping[str, float] = field(default_factory=dict)
    """Fields of `Costs`. `startup` leaves out the round trip."""
    round_trip: float | None = None
    """The round trip of the link over which `byte` was learned."""
    surprises: Mapping[str, list[float]] = field(default_factory=dict)
    """For each kind of work, the ratios of true to expected time that have not yet led to a correction."""


def location() -> Path:
    return user_file("costs.json", "XDG_CACHE_HOME", "~/.cache")


def key_of(config: SourceConfig) -> str:
    """Identifies a source by its address. The login is left out, since a password could be guessed from its hash."""
    kind, is_url, rest = config.url.partition("://")
    place: object
    if not is_url or kind.lower().startswith(("sqlite", "duckdb")):
        place = os.path.normpath(config.folder / os.path.expanduser(rest[1:] if is_url else config.url))
    elif kind.lower() in ("file", "http", "https"):
        place = re.sub(r"^[^/]*@|\?.*", "", rest)
    else:
        address = config.address()
        place = address.hosts, address.database, [address.options.get(each) for each in ("host", "port", "dbname")]
    return hashlib.sha256(json.dumps(place).encode()).hexdigest()[:32]


def read(key: str) -> Learned:
    return _checked((_entries() or {}).get(key)) or Learned()


def write(key: str, learned: Learned) -> bool:
    """Returns whether the entry was saved. The file is replaced atomically, so of two writers at once the last wins."""
    with _writing:
        if (entries := _entries()) is None:
            return False
        others = [(other, asdict(kept)) for other, each in entries.items() if other != key and (kept := _checked(each))]
        latest = dict([*others, (key, asdict(learned))][-_MOST_SOURCES:])
        return _replace(location(), json.dumps({"version": VERSION, "sources": latest}))


def _entries() -> dict[str, Any] | None:
    """The entries of the file; None if a later version of Plait wrote it, so that it must be left alone."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        # Opening a pipe would wait for ever.
        if (path := location()).is_file() and path.stat().st_size <= _MOST_BYTES:
            match json.loads(path.read_bytes()):
                case {"version": int(version)} if version > VERSION:
                    return None
                case {"version": version, "sources": dict(entries)} if version == VERSION:
                    return entries
    return {}


def _checked(entry: object) -> Learned | None:
    match entry:
        case {"costs": dict(costs), "round_trip": round_trip, "surprises": dict(surprises)} if (
            costs.keys() <= _COEFFICIENTS and all(isinstance(each, list) for each in surprises.values())
        ):
            ratios = [ratio for each in surprises.values() for ratio in each]
            numbers = [*costs.values(), *ratios, 0 if round_trip is None else round_trip]
            if all(type(each) in (int, float) and 0 <= each < _LARGEST for each in numbers) and all(ratios):
                return Learned(costs, round_trip, surprises)
    return None


def _replace(path: Path, text: str) -> bool:
    if not path.is_absolute():
        return False  # The user has no home.
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".costs-", dir=path.parent) as scratch:
            (partial := Path(scratch, path.name)).touch(0o600)
            partial.write_text(text, encoding="ascii")
            partial.replace(path)
        return True
    return False
