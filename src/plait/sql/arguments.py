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
from plait.sql.nodes import (
    Between,
    Cast,
    ColumnRef,
    Comparison,
    Conjunction,
    Constant,
    Expression,
    FunctionCall,
    Join,
    Lambda,
    Node,
    Operator,
    Parameter,
    Pivot,
    SelectNode,
    Show,
    Star,
    SubqueryExpression,
    TableFunction,
    TypeName,
    WindowCall,
)
from plait.sql.parameters import CLOCK, PLACEHOLDER, Inline, Parameters, clock
from plait.sql.statements import is_text

_LONGEST = 20_000
"""In characters, for a query and for a parameter. A longer one is rarely sent twice, and its plan is large."""
_MOST_ARGUMENTS = 500
"""With more, the slots make compiling several times as slow, and hold megabytes while the plan is kept."""
_LITERAL = re.compile(r"""(?<![\w.$&'"])('[^']*(?:''[^']*)*'|-?[0-9]+(?:\.[0-9]+)?)(?![\w.'])""")
_UNUSUAL = re.compile("[\0\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff\ud800-\udfff]")
"""Characters that no query may hold, and spaces that DuckDB may replace before it parses."""
_IMMUTABLE = frozenset(
    {type(None), bool, int, float, str, bytes, decimal.Decimal, uuid.UUID}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)
_CLOCKS = functions.BARE_NAMES & functions.CLOCKS.keys()
_SEARCHES = frozenset(
    {"~~", "!~~", "~~*", "!~~*", "like_escape", "not_like_escape", "ilike_escape", "not_ilike_escape"}
    | {"starts_with", "prefix", "^@", "ends_with", "suffix", "contains", "list_contains"}
    | {"regexp_matches", "regexp_full_match"}
)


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
    """None if the query or a parameter is too large to keep, is not ordinary text, or could be changed later."""
    if isinstance(given, Mapping):
        names, values = [fold(str(name)) for name in given], list(given.values())
    elif given is None or isinstance(given, list | tuple):
        names, values = [str(place + 1) for place in range(len(given or ()))], list(given or ())
    else:
        return None
    if len(sql) > _LONGEST or _UNUSUAL.search(sql) or not all(map(_may_be_kept, values)):
        return None
    pieces = _LITERAL.split(sql)
    between, literals = pieces[::2], pieces[1::2]
    if len(literals) + len(values) > _MOST_ARGUMENTS:
        return None
    forms = ["'" if each[0] == "'" else (each[0] == "-", "." in each) for each in literals]
    key = (*between, *forms, *names, *map(type, values), isinstance(given, Mapping))
    return Shape(key, [*map(Inline, literals), *values, clock()], between, names)


def _may_be_kept(value: object) -> bool:
    if isinstance(value, str | bytes) and (len(value) > _LONGEST or (isinstance(value, str) and not is_text(value))):
        return False
    return type(value) in _IMMUTABLE


def with_slots(tree: Node, shape: Shape, parameters: Parameters) -> tuple[Slots, dict[str, object]]:
    """Replaces literals by placeholders, in place. The parameters get a slot for each argument that may vary."""
    slots, count = Slots(shape.arguments), len(shape.between) - 1
    indexes = {name: index for index, name in enumerate(shape.names, count)}
    literals = [str(each) for each in shape.arguments[:count]]
    lengths = (len(text.encode()) + len(each.encode()) for text, each in zip(shape.between, literals, strict=False))
    by_end = {end: index for index, end in enumerate(accumulate(lengths))}

    def arguments_in(nodes: Iterator[Node]) -> Iterator[tuple[int, Node]]:
        for node in nodes:
            if isinstance(node, Parameter):
                yield indexes[fold(node.identifier)], node
            elif found := _positioned(node):
                constant, end = found
                if (index := by_end.get(end)) is not None and _is_spelled(constant, literals[index]):
                    yield index, constant

    uses = Counter(index for index, _ in arguments_in(syntax.walk(tree)))
    variable: dict[int, list[Node]] = defaultdict(list)
    for operand, is_in_name in _constant_operands(tree, is_in_name=False):
        for index, node in arguments_in(syntax.walk(operand, lambda node: not isinstance(node, TypeName))):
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
            syntax.overwrite(node, Parameter(name, alias=node.alias))
    for name in parameters:
        is_variable = len(variable[index := indexes[name]]) == uses[index]
        slotted[name] = slots.argument(index) if is_variable else slots.pinned(index)
    return slots, slotted


def _positioned(node: Node) -> tuple[Constant, int] | None:
    """A literal and the byte at which it ends. In `DATE '2020-01-01'`, only the cast has a position."""
    match node:
        case (Constant() as constant) | Cast(Constant(length=0) as constant) if node.length:
            return constant, node.location + node.length
    return None


def _is_spelled(constant: Constant, literal: str) -> bool:
    return constant.length in (0, len(literal.encode())) and constant == Inline(literal).constant()


def _constant_operands(query: Node, *, is_in_name: bool) -> Iterator[tuple[Node, bool]]:
    """The operands without columns that the conditions of a query compare with something.

    A condition gives a boolean, so no value in them can change the result's types, as the 2 in `round(x, 2)` does. With
    each comes whether it stands in an unnamed result column, which takes its name from its text.
    """
    for node in syntax.walk(query, _may_hold_conditions):
        conditions = [node.condition] if isinstance(node, Join) else []
        if isinstance(node, SelectNode):
            conditions.append(node.where)
            # An expression after GROUP BY must be spelled like its repetitions.
            is_plain = all(isinstance(each, ColumnRef | Constant) for each in node.group_by)
            if is_plain and not node.groups_by_all:
                conditions += [node.having, node.qualify]
                for item in node.select_list:
                    yield from _in_subqueries(item, is_in_name=is_in_name or not item.alias)
        for condition in filter(None, conditions):
            yield from ((operand, is_in_name) for operand in _operands(condition) if _is_constant(operand))
            yield from _in_subqueries(condition, is_in_name=is_in_name)


def _may_hold_conditions(node: Node) -> bool:
    return not isinstance(node, Expression | Show | Pivot | TableFunction)


def _in_subqueries(expression: Node, *, is_in_name: bool) -> Iterator[tuple[Node, bool]]:
    for node in syntax.walk(expression, lambda node: not isinstance(node, Star | Lambda | SubqueryExpression)):
        if isinstance(node, SubqueryExpression):
            yield from _constant_operands(node.query, is_in_name=is_in_name)


def _operands(condition: Node) -> Iterator[Node]:
    match condition:
        case Conjunction(_, operands) | Operator("NOT", operands):
            for each in operands:
                yield from _operands(each)
        case FunctionCall(name=name) if name in _SEARCHES:
            yield from condition.arguments
        case Comparison() | Between() | Operator("IN" | "NOT IN" | "IS NULL" | "IS NOT NULL"):
            yield from syntax.children(condition)


def _is_constant(operand: Node) -> bool:
    return not any(
        isinstance(node, SubqueryExpression | Star | Lambda | WindowCall)
        or functions.is_aggregate(node)
        or (isinstance(node, ColumnRef) and fold(".".join(node.names)) not in _CLOCKS)
        for node in syntax.walk(operand)
    )
