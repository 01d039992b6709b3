"""Makes the tables of `information_schema`, and those that a door adds, for one query."""

import weakref

import pyarrow as pa

from plait import embedded, errors
from plait.algebra.tables import Path, Table, fold, folded
from plait.catalog.catalog import Catalog
from plait.engine import information_schema
from plait.engine.browsing import Browser
from plait.sources.temporary import TEMPORARY, stored
from plait.sql.conditions import Wanted
from plait.sql.parameters import PLACEHOLDER

_stored: dict[tuple[int, str], Table] = {}
"""By the identity of the Arrow table from which each was made, and its folder, while that Arrow table lives."""


def is_virtual(path: Path, catalog: Catalog) -> bool:
    return folded(path[:-1]) == ("information_schema",) and catalog.attached(path[0]) is None


def virtual_table(path: Path, catalog: Catalog, browser: Browser, wanted: Wanted) -> Table:
    if (name := fold(path[-1])) not in information_schema.NAMES:
        hint = errors.suggestion(name, information_schema.NAMES) or f" Use {errors.either(information_schema.NAMES)}."
        raise errors.UnknownTable(f'There is no table "{".".join(path)}".{hint}')
    door = catalog.connection.door
    rows = information_schema.table(name, browser, wanted, door.type_names if door else lambda it: (it, it.lower()))
    return catalog.notes.provided[provided(name, rows, catalog)]


def provided(name: str, rows: pa.Table, catalog: Catalog) -> Path:
    """Makes rows a table of one query, and gives a name for it that no user can guess."""
    if (key := (id(rows), catalog.workspace.spill_directory)) not in _stored:
        _stored[key] = stored(name, _columns(rows.schema), rows.schema, rows.to_batches(), catalog.workspace)
        weakref.finalize(rows, _stored.pop, key, None)
        # Estimates refer to their tables, and would keep the files of earlier ones.
        catalog.source(TEMPORARY).estimates = {}
    notes = catalog.notes
    notes.provided[path := (f"{PLACEHOLDER}table{len(notes.provided)}", name)] = _stored[key]
    notes.is_volatile = True
    return path


def _columns(schema: pa.Schema) -> list[tuple[str, str]]:
    with embedded.scratch() as cursor:
        return list(zip(schema.names, map(str, cursor.from_arrow(schema.empty_table()).types), strict=True))
