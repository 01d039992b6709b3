"""Makes the tables of `information_schema`, and those that a door adds, for one query."""

import weakref
from collections.abc import Callable

import pyarrow as pa

from plait import embedded, errors
from plait.algebra.tables import Path, Table, fold, folded
from plait.catalog.catalog import Catalog
from plait.engine import information_schema
from plait.engine.browsing import Browser
from plait.sources.temporary import TEMPORARY, stored
from plait.sql import syntax
from plait.sql.conditions import column_of, compared, conditions_above
from plait.sql.nodes import BaseTable, Cast, Comparison, Constant, FunctionCall, Node, Operator, Parameter
from plait.sql.parameters import PLACEHOLDER, Inline, Parameters

_stored: dict[tuple[int, str], Table] = {}
"""By the identity of the Arrow table from which each was made, and its folder, while that Arrow table lives."""


class Wanted:
    """What a query's conditions ask of one table, so that the sources that they rule out are not contacted."""

    def __init__(self, table: BaseTable, tree: Node, parameters: Parameters) -> None:
        self._table, self._parameters = table, parameters
        self._conditions, joins = conditions_above(table, tree)
        self._merged = {fold(name) for join in joins[-1:] if join.kind == "INNER" for name in join.using}

    def values(self, column: str) -> set[str] | None:
        """The only texts that the column can have in the result. None if it can have any."""
        equal: list[Node] = []

        def is_it(node: Node) -> bool:
            is_merged = column in self._merged and folded(syntax.column_names(node)[1:]) == (column,)
            return is_merged or column_of(self._table, node) == column or node in equal

        pairs = [(it.left, it.right) for it in self._conditions if isinstance(it, Comparison) and it.operator == "="]
        for one, other in (pair for _ in pairs for each in pairs for pair in (each, each[::-1])):
            if is_it(one) and syntax.column_names(other) and not is_it(other):
                equal.append(other)
        found = [texts for each in self._conditions if (texts := self._texts(each, is_it)) is not None]
        return set.intersection(*found) if found else None

    def _texts(self, condition: Node, is_it: Callable[[Node], bool]) -> set[str] | None:
        match condition:
            case Comparison("=") | Operator("IN") if (found := compared(condition)) and is_it(found[0]):
                texts = [self._text(each) for each in found[1]]
                return None if None in texts else set(filter(None, texts))
            case FunctionCall(name="~~", arguments=[column, pattern]) if is_it(column):
                return {text} if (text := self._text(pattern)) and not {"%", "_"} & {*text} else None
        return None

    def _text(self, node: Node) -> str | None:
        if isinstance(node, Cast) and node.simple_type in ("VARCHAR", "TEXT"):
            return self._text(node.operand)
        value = self._parameters.get(fold(node.identifier)) if isinstance(node, Parameter) else node
        value = value.constant() if isinstance(value, Inline) else value
        if isinstance(value, Constant):
            return value.text if value.kind == "STRING" else None
        return value if isinstance(value, str) else None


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
