"""What a plan keeps of its query, so that the stages before it can be drawn."""

from collections.abc import Mapping
from dataclasses import dataclass

from plait.algebra.tables import TableName
from plait.sql.binder import Columns
from plait.sql.parameters import Parameters


@dataclass(frozen=True)
class Whole:
    """A table, without the statistics and files that the catalog's own keeps alive."""

    name: TableName
    columns: Columns
    rows: float | None


@dataclass(frozen=True)
class Written:
    """Texts, not trees: they are parsed again only for a picture."""

    text: str
    resolved: str
    """The same with its views written out, and over the names in `tables`."""
    tables: Mapping[str, Whole]
    parameters: Parameters
    columns: Columns | None
    """The result's. None where they come from the data."""
