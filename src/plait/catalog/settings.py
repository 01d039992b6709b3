"""The settings of a connection. Each field is also a key under `[settings]` and a command-line flag.

The command line reads this module to print its help, so DuckDB is imported only when a value needs it.
"""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from plait import errors
from plait.catalog import entries

_LEAST_MEMORY = 1_000_000
_ASSUMED_MEMORY = 8 << 30
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _half_of_memory() -> int:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else _ASSUMED_MEMORY
    try:
        return min(total, int(_CONTAINER_LIMIT.read_text())) // 2
    except (OSError, ValueError):
        return total // 2


def _memory(value: object, place: str) -> int:
    if (size := entries.size(value, place)) < _LEAST_MEMORY:
        raise entries.wrong(place, 'a size of "1MB" or more', value)
    return size


def _count(value: object, place: str) -> int:
    """Accepts digits as text too, because a command-line flag gives the number so."""
    is_text = isinstance(value, str) and re.fullmatch("[0-9]{1,10}", value)
    return entries.at_least(1)(int(str(value)) if is_text else value, place)


def _switch(value: object, place: str) -> bool:
    """Accepts the words too, because a command-line flag gives the value so."""
    return entries.flag(value == "true" if value in ("true", "false") else value, place)


def _zone(value: object, place: str) -> str:
    name = entries.text(value, place)
    if name == "UTC":
        return name
    from plait import embedded

    with embedded.scratch() as cursor:
        zones: list[str] = [row[0] for row in cursor.execute("SELECT name FROM pg_timezone_names()").fetchall()]
    for zone in zones:
        if zone.lower() == name.lower():
            return zone
    raise entries.wrong(place, 'the name of a time zone, such as "Europe/Oslo"', name, errors.suggestion(name, zones))


def _cluster(value: object, place: str) -> object:
    """A caller who passes a Client has already imported Dask, so it is not imported here."""
    is_client = "distributed" in sys.modules and isinstance(value, sys.modules["distributed"].Client)
    if not is_client and not (isinstance(value, str) and value.strip()):
        raise entries.wrong(place, 'a Dask scheduler\'s address, such as "tcp://127.0.0.1:8786", or a Client', value)
    return value


def _setting(default: object, check: entries.Check, metavar: str, summary: str) -> Any:
    return field(default=default, metadata={"check": check, "metavar": metavar, "help": summary})


_PLANS = entries.one_of("cost", "largest", "smallest", "copy")
_OUTAGES = entries.one_of("fail", "partial")


@dataclass(frozen=True)
class Settings:
    pushdown: str = _setting("cost", _PLANS, "MODE", "what sources compute: cost (default), largest, smallest or copy")
    memory_limit: int = _setting(_half_of_memory(), _memory, "SIZE", "such as 2GB (default: half of the memory)")
    spill_directory: Path | None = _setting(None, entries.path, "FOLDER", "where excess data goes")  # noqa: RUF009
    spill_limit: int | None = _setting(None, entries.size, "SIZE", "how much may go there")
    timeout: float | None = _setting(None, entries.seconds, "SECONDS", "how long one query may take")
    timezone: str = _setting("UTC", _zone, "ZONE", "such as Europe/Oslo (default: UTC)")
    max_total_connections: int = _setting(64, _count, "COUNT", "open at once, to all sources together (default: 64)")
    max_files_per_subquery: int | None = _setting(None, _count, "COUNT", "a scan of more files is split")
    on_unavailable: str = _setting("fail", _OUTAGES, "MODE", "when a source is down: fail (default) or partial")
    local_files: bool = _setting(False, _switch, "true|false", "let FROM 'x.csv' read a file (on in the shell)")
    cluster: Any = _setting(None, _cluster, "ADDRESS", "a Dask scheduler, whose workers run the query")  # noqa: RUF009


FIELDS = {each.name: each for each in fields(Settings)}


def checked_settings(values: Mapping[str, object], folder: Path) -> dict[str, Any]:
    """The settings that `values` gives, in their final form, which passes this check again. None means the default."""
    entries.known_keys(values, FIELDS, "setting")
    checked = {
        name: FIELDS[name].default if value is None else FIELDS[name].metadata["check"](value, f'the setting "{name}"')
        for name, value in values.items()
    }
    return {name: (folder / value).absolute() if isinstance(value, Path) else value for name, value in checked.items()}


def settings_from(values: Mapping[str, object], folder: Path) -> Settings:
    """Relative paths start from `folder`."""
    return Settings(**checked_settings(values, folder))
