"""Lowers any expression over sources that run DuckDB, as its own SQL.

Such a source computes it as Plait would, since both have the same DuckDB, time zone and calendar. That leaves the
functions that read their instance, and the results whose collation or type would be lost on the way.
"""

import re
from collections.abc import Callable, Sequence

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.tables import fold
from plait.embedded import quote_text
from plait.planner.analyze.constants import NULL, STRING, Constants
from plait.planner.blocks import Input, Use, blocks, is_row_value, uses
from plait.sql import functions, nodes, syntax
from plait.sql.binder import Typed, result_type
from plait.sql.nodes import ColumnRef, FunctionCall, Node, Parameter
from plait.sql.parameters import PLACEHOLDER

_OF_THE_SESSION = re.compile(r"current_\w+|\w*user|in_search_path|getvariable|json_serialize_plan|alias")
"""Beside `OF_THE_INSTANCE`. `json_serialize_plan` could also read the files that a source's instance may open."""
_ALIASES = re.compile(r"c\d+|t|sample")
"""Names that Plait gives to tables and columns around the expression, which a lambda's parameter would hide."""
_SYNTAX = (
    *(Use, nodes.Constant, Parameter, nodes.Comparison, nodes.Between, nodes.Conjunction, nodes.Case, nodes.When),
    *(nodes.Cast, nodes.TypeName, nodes.Lambda, nodes.OrderKey),
)
_MOST_NODES = 500


class Natives:
    def __init__(self, constants: Constants, runs_duckdb: Callable[[str], bool]) -> None:
        """`runs_duckdb` takes the name of a source."""
        self._constants, self._runs_duckdb = constants, runs_duckdb
        self._known: dict[int, tuple[Node, Expr | None]] = {}

    def lowered(self, tree: Node, column: Callable[[Use], Expr | None]) -> Expr | None:
        if id(tree) not in self._known:
            self._known[id(tree)] = tree, self._lowered(tree, column)
        return self._known[id(tree)][1]

    def _lowered(self, tree: Node, column: Callable[[Use], Expr | None]) -> Expr | None:
        used = list(dict.fromkeys(uses(tree)))
        if not used or not all(map(self._is_in_duckdb, {use.input for use in used})) or not _is_portable(tree):
            return None
        parameters = syntax.find(tree, Parameter)
        refs, values = tuple(filter(None, map(column, used))), self._constants.values(parameters)
        if len(refs) < len(used) or values is None:
            return None
        leaves: list[Node] = [*used, *parameters]

        def hole(node: Node) -> Node | None:
            return syntax.column(f"{PLACEHOLDER}{leaves.index(node)}") if isinstance(node, Use | Parameter) else None

        (sql,) = syntax.show_expressions([syntax.rebuild(syntax.aliased(tree, ""), hole)])
        are_written = tuple(each.identifier.startswith(PLACEHOLDER) for each in parameters)
        op = "native_aggregate" if functions.is_aggregate(tree) else "native"
        return self._constants.derived(_call, op, sql, refs, tuple(values), are_written)

    def _is_in_duckdb(self, input_: Input) -> bool:
        inputs = [it for block in blocks(input_.query) for it in block.group.inputs()] if input_.query else [input_]
        tables = [each.table for each in inputs if each.table is not None]
        return bool(tables) and all(self._runs_duckdb(table.name.source) for table in tables)


def _is_portable(tree: Node) -> bool:
    """Whether it is one aggregate or has none, and means the same in any DuckDB and under any alias."""
    if not isinstance(tree, nodes.Expression) or (isinstance(tree, nodes.Lambda) and tree.has_keyword):
        return False
    parts = list(syntax.walk(tree))
    bound = {name for each in parts for name in syntax.lambda_parameters(each)}
    for node in parts:
        match node:
            case FunctionCall(name=name):
                is_known = not (
                    name in functions.OF_THE_INSTANCE or _OF_THE_SESSION.fullmatch(name) or node.exports_state
                )
            case ColumnRef([name, *_]):
                is_known = node.is_lambda_parameter and fold(name) in bound and not _ALIASES.fullmatch(fold(name))
            case nodes.Operator(operator):
                # TRY would also hide the errors with which a source refuses a value that does not fit its column.
                is_known = operator not in ("TRY", "*")
            case _:
                is_known = isinstance(node, _SYNTAX)
        if not is_known:
            return False
    is_aggregate = functions.is_aggregate(tree) and not functions.is_chained(tree)
    return len(parts) <= _MOST_NODES and is_row_value(syntax.children(tree) if is_aggregate else tree)


def _call(
    op: str, sql: str, refs: Sequence[Expr], values: Sequence[Literal], are_written: Sequence[bool]
) -> Expr | None:
    """The holes in `sql` stand for the columns and then for the parameters."""
    if not all(each.type in (STRING, NULL) or _travels(each.type) for each in values):
        return None
    fillings = [*(f"{{{place}}}" for place in range(len(refs))), *map(_escaped, map(_spelled, values, are_written))]
    template = re.sub(rf"{PLACEHOLDER}(\d+)", lambda hole: fillings[int(hole[1])], _escaped(sql))
    type_ = None if "\0" in template else result_type(template, tuple(Typed(ref.type) for ref in refs))
    return Call(op, (*refs, Literal(template, types.VARCHAR)), type_) if type_ and _travels(type_) else None


def _spelled(value: Literal, is_written: bool) -> str:
    """A number in the query's text takes the type of what it stands beside, but a parameter keeps its own."""
    if value.type in (STRING, NULL):
        return "NULL" if value.text is None else quote_text(value.text)
    if is_written and types.family(value.type) is types.Family.EXACT:
        return f"({value.text})"
    return f"CAST({'NULL' if value.text is None else quote_text(value.text)} AS {value.type})"


def _escaped(sql: str) -> str:
    return sql.replace("{", "{{").replace("}", "}}")


def _travels(type_: str) -> bool:
    """Whether a value of the type is the same after it has been fetched, as an ENUM would not be."""
    item = type_.replace("[]", "")
    return item == "JSON" or types.family(item) is not types.Family.OTHER
