"""The parameters of a query, by the identifiers that DuckDB gives them, in lower case: "1" for the first `?`."""

import datetime
import os
import re
import uuid
from collections.abc import Collection, Mapping, Sequence

from plait import errors
from plait.algebra.tables import fold
from plait.sql import syntax
from plait.sql.nodes import Constant, LongList, Node, Parameter
from plait.sql.syntax import Trees

Parameters = Mapping[str, object]

PLACEHOLDER = f"plait_{os.urandom(8).hex()}_"
"""Begins the name of each parameter that stands for a literal. It is random, so that no query holds it by itself."""
CLOCK = f"{PLACEHOLDER}clock"
"""The parameter for the moment at which the query starts."""
_PLACEHOLDERS = re.compile(rf"\$({PLACEHOLDER}\w+)")


class Inline(str):
    """The SQL of a number or a quoted text. It is written into the query, as DuckDB types a parameter differently."""

    def constant(self) -> Constant:
        if self[0] == "'":
            return Constant("STRING", self[1:-1].replace("''", "'"))
        return Constant("NUMERIC" if "." in self else "INTEGER", str(self))


def clock() -> Inline:
    return Inline(f"'{datetime.datetime.now(datetime.UTC).isoformat(' ')}'")


def inlined(sql: str, parameters: Parameters) -> tuple[str, dict[str, object]]:
    """The SQL with literals for its placeholders, and the parameters that remain for DuckDB."""
    others = {name: value for name, value in parameters.items() if not isinstance(value, Inline)}
    if len(others) < len(parameters):
        sql = _PLACEHOLDERS.sub(lambda match: str(parameters[match[1]]), sql)
    return sql, others


def named(wanted: Collection[str], given: object) -> dict[str, object]:
    if isinstance(given, Mapping):
        by_name = {fold(str(name)): value for name, value in given.items()}
        if missing := sorted(name for name in wanted if name not in by_name):
            raise errors.ProgrammingError(f"No value was given for the parameter ${missing[0]}.")
        return {name: by_name[name] for name in wanted}
    if given is None:
        given = ()
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise errors.ProgrammingError(f"Parameters are a list or a tuple, not {type(given).__name__}.")
    values = {str(place): value for place, value in enumerate(given, 1)}
    if not all(name.isdigit() for name in wanted):
        raise errors.ProgrammingError("The query names its parameters, so give their values in a dict.")
    if (count := max(map(int, wanted), default=0)) != len(values):
        raise errors.ProgrammingError(f"The query takes {count} parameter{'s' * (count != 1)}, but got {len(values)}.")
    return values


def identifiers(tree: Trees) -> set[str]:
    nodes = (item for node in syntax.walk(tree) for item in (node.items if isinstance(node, LongList) else [node]))
    return {fold(node.identifier) for node in nodes if isinstance(node, Parameter)}


def abridged(tree: Node, parameters: Parameters) -> Node:
    """A copy that binds like the tree, but sooner: each long list keeps one item of each type and size."""

    def form(item: Constant | Parameter) -> object:
        if isinstance(item, Constant):
            return item.kind, len(item.text)
        value = parameters[fold(item.identifier)]
        is_plain = type(value) in (datetime.date, float, uuid.UUID) or (type(value) is str and value.isascii())
        return value.bit_length() if type(value) is int else type(value) if is_plain else item.identifier

    def shortened(node: Node) -> Node | None:
        return LongList([*{form(each): each for each in node.items}.values()]) if isinstance(node, LongList) else None

    return syntax.rebuild(tree, shortened)


def used_in(tree: Trees, parameters: Parameters) -> dict[str, object]:
    """The parameters that occur in a tree. DuckDB refuses values for any others."""
    return {name: parameters[name] for name in sorted(identifiers(tree))} if parameters else {}
