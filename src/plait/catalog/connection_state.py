"""What one connection adds to its engine's catalog."""

from dataclasses import dataclass, field
from typing import Any

from plait.algebra.tables import Path, Table
from plait.catalog.settings import Settings
from plait.catalog.users import User

SearchPath = tuple[str, ...]
"""The schemas in which a plain name is looked for first, named as in `information_schema`."""


@dataclass(frozen=True)
class TemporaryView:
    name: str
    query: str
    search_path: SearchPath
    """The one under which the view was made, so that a later USE does not change its meaning."""


@dataclass
class ConnectionState:
    settings: Settings
    user: User | None = None
    """None for the owner of the federation, from whom nothing is hidden."""
    door: Any = None
    """The `engine.doors.Door` through which the statements come, if any."""
    tables: dict[str, Table] = field(default_factory=dict)
    views: dict[str, TemporaryView] = field(default_factory=dict)
    """The temporary tables and views, by their folded names."""
    search_path: SearchPath = ()


def schema_path(schema: str) -> Path:
    """Splits `shop.sales` into the source and its schema. The name of a source holds no dot."""
    return tuple(schema.split(".", 1))
