"""An entry of the federation file's `[links]`: a reference that no source knows as a foreign key."""

from dataclasses import dataclass

from plait.algebra.tables import Path


@dataclass(frozen=True)
class DeclaredReference:
    table: Path
    name: str
    """The attribute that the link adds to `table`."""
    on: tuple[Path, ...]
    """Columns of `table`, each with the fields that lead to a nested value."""
    to: tuple[Path, ...]
    """For each of `on`: a table, its column and any fields. Only the catalog can tell where the table's name ends."""

    def __str__(self) -> str:
        return ".".join((*self.table, self.name))
