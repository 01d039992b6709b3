"""Recognises an expression that only takes values out of one column: its fields, and the items of its lists."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from plait.algebra.tables import fold
from plait.frontends.nesting import element_of, fields_of
from plait.planner.blocks import Use
from plait.sql import syntax
from plait.sql.nodes import ColumnRef, Constant, FunctionCall, Lambda, Node, Operator


class Contents(NamedTuple):
    """Says that each value of an expression, except NULL, comes unchanged from these fields of a column."""

    use: Use
    fields: tuple[str, ...]
    type: str
    """The type of the expression."""


def contents_of(tree: Node, type_of: Callable[[Use], str | None]) -> Contents | None:
    def read(node: Node, parameters: Mapping[str, Contents]) -> Contents | None:
        if isinstance(node, Use):
            return Contents(node, (), type_) if (type_ := type_of(node)) else None
        if isinstance(node, ColumnRef):
            name, *fields = node.names
            return None if fields else parameters.get(fold(name))
        name, operands = _call(node)
        if not operands or (inner := read(operands[0], parameters)) is None:
            return None
        item = element_of(inner.type) if inner.type.endswith("[]") else None
        match name, operands[1:]:
            case "struct_extract", [Constant("STRING", field)]:
                return _field(inner, field)
            case "unnest", [] if item:
                return inner._replace(type=item)
            case "flatten", [] if item and item.endswith("[]"):
                return inner._replace(type=item)
            case "list_distinct", [] if item:
                return inner
            case "list_transform", [Lambda(ColumnRef([parameter]), body)] if item:
                # A body that reads another column gives values that do not come from this list's items.
                found = read(body, {fold(parameter): inner._replace(type=item)})
                is_of_item = not any(isinstance(each, Use) for each in syntax.walk(body))
                return found._replace(type=f"{found.type}[]") if found and is_of_item else None
        return None

    return read(tree, {})


def _call(node: Node) -> tuple[str, list[Node]]:
    match node:
        case Operator("." | "[ ]", operands):
            return "struct_extract", operands
        case FunctionCall([_], arguments, argument_names=[]):
            return node.name, arguments
    return "", []


def _field(struct: Contents, name: str) -> Contents | None:
    if (member := fields_of(struct.type).get(fold(name))) is None:
        return None
    return Contents(struct.use, (*struct.fields, member[0]), member[1])
