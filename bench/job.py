"""What the measured process is asked to do. It imports this file, so it needs only the standard library."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    sql: str
    urls: dict[str, str]
    tables: dict[str, str]
    """The source of each table that the query names."""
    settings: dict[str, Any]
    """Plait's own settings."""
    forbid: Sequence[str]
    """The work that Plait may send to no source."""
    memory_limit: str | None
    address: str | None = None
    """Where the engine's server listens, if it has one."""
    types: dict[str, dict[str, str]] = field(default_factory=dict)
    """Plait's overrides, by source."""
    described: dict[str, str] = field(default_factory=dict)
    """The source of each table whose columns the engine learns before the clock starts."""

    @property
    def descriptions(self) -> list[str]:
        return [f"SELECT * FROM {source}.{table} LIMIT 0" for table, source in self.described.items()]
