"""Splits a query into its shape and its arguments, so that queries that differ only in values can share a plan.

The arguments are the numbers and quoted texts in the query, its parameters, and the time. They are found without
parsing, so a match inside a comment or a name counts too. Such an argument is harmless: only one that DuckDB's tree
confirms becomes a slot, and all others must stay as they were.
"""

import datetime
import decimal
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from plait.algebra.slots import Slots
from plait.algebra.tables import fold
from plait.sql import functions, syntax
from plait.sql.parameters import CLOCK, PLACEHOLDER, Inline, Parameters, clock
from plait.sql.syntax import Node

_LONGEST = 20_000
"""In characters, for a query and for a parameter. A longer one is rarely sent twice, and its plan is large."""
_LITERAL = re.compile(r"""(?<![\w.$&'"])('[^']*(?:''[^']*)*'|-?[0-9]+(?:\.[0-9]+)?)(?![\w.'])""")
_UNUSUAL_SPACE = re.compile(r"[^\w\x00-\x7f]")
"""DuckDB may replace such a character before it parses, which moves the positions in its tree."""
_IMMUTABLE = frozenset(
    {type(None), bool, int, float, str, bytes, decimal.Decimal, uuid.UUID}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)
_SEARCHES = frozenset(
    {"~~", "!~~", "~~*", "!~~*", "like_escape", "not_like_escape", "ilike_escape", "not_ilike_escape"}
    | {"starts_with", "prefix", "^@", "ends_with", "suffix", "contains", "list_contains"}
    | {"regexp_matches", "regexp_full_match"}
)
_TESTS = frozenset({"COMPARE_IN", "COMPARE_NOT_IN", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"})


@dataclass(frozen=True, slots=True)
class Shape:
    key: Hashable
    """Equal for queries that differ only in their arguments, and whose arguments are of the same kinds."""
    arguments: list[object]
    """The literals, then the parameters, then the time."""
    between: list[str]
    """The text before, between and after the literals."""
    names: list[str]
    """Of the parameters."""


def shape_of(sql: str, given: object) -> Shape | None:
    """None if the query or one of its parameters is too large to keep, or could be changed by the caller."""
    if isinstance(given, Mapping):
        names, values = [fold(str(name)) for name in given], list(given.values())
    elif given is None or isinstance(given, list | tuple):
        names, values = [str(place + 1) for place in range(len(given or ()))], list(given or ())
    else:
        return None
    kinds = tuple(map(type, values))
    is_long = len(sql) > _LONGEST or any(len(each) > _LONGEST for each in values if type(each) in (str, bytes))
    if is_long or "\0" in sql or not _IMMUTABLE.issuperset(kinds):
        return None
    pieces = _LITERAL.split(sql)
    between, literals = pieces[::2], pieces[1::2]
    forms = ["'" if each[0] == "'" else (each[0] == "-", "." in each) for each in literals]
    key = (*between, *forms, *names, kinds, isinstance(given, Mapping))
    return Shape(key, [*map(Inline, literals), *values, clock()], between, names)


def with_slots(tree: Node, shape: Shape, parameters: Parameters) -> tuple[Slots, dict[str, object]]:
    """Replaces literals by placeholders, in place. The parameters get a slot for each argument that may vary."""
    slots, count = Slots(shape.arguments), len(shape.between) - 1
    indexes = {name: index for index, name in enumerate(shape.names, count)}
    literals = [str(each) for each in shape.arguments[:count]]
    lengths = (len(text.encode()) + len(each.encode()) for text, each in zip(shape.between, literals, strict=False))
    by_end = {} if _UNUSUAL_SPACE.search("".join(shape.between)) else {e: i for i, e in enumerate(accumulate(lengths))}

    def arguments_in(nodes: Iterator[Node]) -> Iterator[tuple[int, Node]]:
        for node in nodes:
            if syntax.kind(node) == "PARAMETER":
                yield indexes[fold(node["identifier"])], node
            elif found := _positioned(node):
                constant, end = found
                if (index := by_end.get(end)) is not None and _is_spelled(constant, literals[index]):
                    yield index, constant

    uses = Counter(index for index, _ in arguments_in(syntax.walk(tree)))
    variable: dict[int, list[Node]] = defaultdict(list)
    for operand, is_in_name in _constant_operands(tree, is_in_name=False):
        for index, node in arguments_in(syntax.walk(operand, lambda node: syntax.kind(node) != "TYPE")):
            if index >= count or not is_in_name:
                variable[index].append(node)
    slotted = {**parameters, CLOCK: slots.argument(len(shape.arguments) - 1)}
    first: dict[str, int] = {}
    for index in range(count):
        if not variable[index] or len(variable[index]) != uses[index]:
            slots.pinned(index)
            continue
        # Equal literals share a placeholder, so that the planner still sees which expressions are the same.
        same = first.setdefault(literals[index], index)
        slotted[name := f"{PLACEHOLDER}{same}"] = slots.argument(same)
        if same != index:
            slots.apply(str.__eq__, slots.argument(same), slots.argument(index))
        for node in variable[index]:
            syntax.replace(node, syntax.parameter(name))
    for name in parameters:
        is_variable = len(variable[index := indexes[name]]) == uses[index]
        slotted[name] = slots.argument(index) if is_variable else slots.pinned(index)
    return slots, slotted


def _positioned(node: Node) -> tuple[Node, int] | None:
    """A literal and the byte at which it ends. In `DATE '2020-01-01'`, only the cast has a position."""
    is_cast = syntax.kind(node) == "CAST" and not node["child"].get("query_location_length")
    constant = node["child"] if is_cast else node
    if syntax.kind(constant) != "CONSTANT" or not node.get("query_location_length"):
        return None
    return constant, node["query_location"] + node["query_location_length"]


def _is_spelled(constant: Node, literal: str) -> bool:
    length = constant.get("query_location_length") or len(literal.encode())
    spelled = constant["literal"]["kind"], constant["literal"]["text"]
    return length == len(literal.encode()) and spelled == Inline(literal).constant()


def _constant_operands(query: Node, *, is_in_name: bool) -> Iterator[tuple[Node, bool]]:
    """The operands without columns that the conditions of a query compare with something.

    A condition gives a boolean, so no value in them can change the result's types, as the 2 in `round(x, 2)` does. With
    each comes whether it stands in an unnamed result column, which takes its name from its text.
    """
    for node in syntax.walk(query, _may_hold_conditions):
        conditions = [node["condition"]] if node.get("type") == "JOIN" else []
        if node.get("type") == "SELECT_NODE":
            conditions.append(node["where_clause"])
            # An expression after GROUP BY must be spelled like its repetitions.
            is_plain = all(syntax.kind(each) in ("COLUMN_REF", "CONSTANT") for each in node["group_expressions"])
            if is_plain and node["aggregate_handling"] == "STANDARD_HANDLING":
                conditions += [node["having"], node["qualify"]]
                for item in node["select_list"]:
                    yield from _in_subqueries(item, is_in_name=is_in_name or not item["alias"])
        for condition in filter(None, conditions):
            yield from ((operand, is_in_name) for operand in _operands(condition) if _is_constant(operand))
            yield from _in_subqueries(condition, is_in_name=is_in_name)


def _may_hold_conditions(node: Node) -> bool:
    return not syntax.kind(node) and node.get("type") not in ("SHOW_REF", "PIVOT", "TABLE_FUNCTION")


def _in_subqueries(expression: Node, *, is_in_name: bool) -> Iterator[tuple[Node, bool]]:
    for node in syntax.walk(expression, lambda node: syntax.kind(node) not in ("STAR", "LAMBDA", "SUBQUERY")):
        if syntax.kind(node) == "SUBQUERY":
            yield from _constant_operands(node["subquery"], is_in_name=is_in_name)


def _operands(condition: Node) -> Iterator[Node]:
    if syntax.kind(condition) == "CONJUNCTION" or condition["type"] == "OPERATOR_NOT":
        for each in condition["children"]:
            yield from _operands(each)
    elif syntax.function_name(condition) in _SEARCHES:
        yield from syntax.arguments(condition)
    elif syntax.kind(condition) in ("COMPARISON", "BETWEEN") or condition["type"] in _TESTS:
        yield from syntax.children(condition)


def _is_constant(operand: Node) -> bool:
    return not any(
        syntax.kind(node) in ("SUBQUERY", "STAR", "LAMBDA", "WINDOW")
        or functions.is_aggregate(node)
        or (syntax.kind(node) == "COLUMN_REF" and fold(node["column_names"][0]) not in functions.CLOCKS)
        for node in syntax.walk(operand)
    )
