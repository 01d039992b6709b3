"""The queries that a source can be asked. Every node means what it means in DuckDB.

The planner makes implicit casts explicit, so the operands of a comparison, `in`, `case` or `coalesce` are of
one family. The operators of a `Call`:

| Operator | Arguments |
| --- | --- |
| `and` `or` `not` `is_null` | |
| `=` `<>` `<` `<=` `>` `>=` `not_distinct` | two; a literal stands on the right |
| `in` | a value, then one or more literals |
| `like` | a text, then a literal pattern in which `!` escapes `%`, `_` and itself |
| `+` `-` `*` | two exact numbers; the result never needs rounding |
| `%` | an integer, then a positive integer literal |
| `/` | a `double` call, then a DOUBLE literal of ordinary size that is not zero |
| `double` | an exact number that DuckDB converts to the nearest DOUBLE |
| `case` | condition, value, ..., else |
| `coalesce` | |
| `year` `month` `day` | a DATE or TIMESTAMP |
| `length` | a text |
| `substring` | a text, a literal start of 1 or more, a literal length of 0 or more |
| `field` | a STRUCT, then the name of one of its fields as a literal, in any case |
| `list_contains` | a list, then a literal of its items' family that is not NULL |
| `count` `count_distinct` `sum` `min` `max` | one, or none for `count(*)` |
| `in_integers` | an integer column, then a text literal such as `1,5,8` |
| `in_tuples` | integer columns, then a text literal such as `(1,5),(8,2)` |
| `in_bitmap` | an integer column, literal bounds, and base 64 of one bit for each value between them, lowest first |
| `stored` | a column, as the source holds it; only a dialect makes this, to widen a condition |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from plait.algebra import types
from plait.algebra.tables import Column, Table
from plait.cancellation import checkpoint

COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">="})
AGGREGATES = frozenset({"count", "count_distinct", "sum", "min", "max"})


@dataclass(frozen=True)
class Ref:
    """A column of the relation with this alias. Aliases are unique in a statement."""

    alias: str
    column: Column

    @property
    def type(self) -> str:
        return self.column.type


@dataclass(frozen=True)
class Literal:
    """A constant, as DuckDB casts it to text (a zoned timestamp in UTC, with `+00`). None is NULL."""

    text: str | None
    type: str


@dataclass(frozen=True)
class Call:
    op: str
    args: tuple[Expr, ...]
    type: str = types.BOOLEAN


@dataclass(frozen=True)
class Subquery:
    """`exists`, `in` (with an operand), or `scalar`, whose query is an aggregate that gives one row."""

    kind: str
    query: Select
    operand: Expr | None = None
    type: str = types.BOOLEAN


Expr = Ref | Literal | Call | Subquery
COUNT_ROWS = Call("count", (), types.BIGINT)


@dataclass(frozen=True)
class Scan:
    table: Table
    alias: str
    part: object = None
    """Set by a wrapper's `split`, to the part of the table that this scan covers."""


@dataclass(frozen=True)
class Derived:
    query: Select
    alias: str


@dataclass(frozen=True)
class LeftJoin:
    """Outer-joins `relations` to those that stand before it."""

    relations: tuple[Relation, ...]
    on: tuple[Expr, ...]


Relation = Scan | Derived | LeftJoin


@dataclass(frozen=True)
class Output:
    name: str
    value: Expr


@dataclass(frozen=True)
class SortKey:
    value: Expr
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True)
class Select:
    """One SELECT. `order` only chooses the rows that `limit` keeps: they may arrive in any order."""

    outputs: tuple[Output, ...]
    relations: tuple[Relation, ...]
    where: tuple[Expr, ...] = ()
    group: tuple[Expr, ...] | None = None
    """None without aggregation; empty for an aggregate over all rows."""
    having: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    limit: int | None = None
    expected_rows: float | None = field(default=None, compare=False)
    """The planner's estimate, by which a wrapper may choose how the rows travel."""

    def expressions(self) -> Iterator[Expr]:
        """The expressions of this level, join conditions included."""
        yield from (output.value for output in self.outputs)
        yield from (*self.where, *(self.group or ()), *self.having)
        yield from (key.value for key in self.order)
        for relation in flattened(self.relations):
            if isinstance(relation, LeftJoin):
                yield from relation.on

    def levels(self) -> Iterator[Select]:
        """This query and every query nested in it."""
        yield self
        for relation in flattened(self.relations):
            if isinstance(relation, Derived):
                yield from relation.query.levels()
        for expression in self.expressions():
            for node in walk(expression):
                if isinstance(node, Subquery):
                    yield from node.query.levels()

    def scans(self) -> list[Scan]:
        """Every table that the query reads, at any level."""
        return [each for level in self.levels() for each in flattened(level.relations) if isinstance(each, Scan)]


def is_grouped_in_key_order(query: Select) -> bool:
    """Whether a query groups one table by the integer that its primary key begins with, and so needs no hash table."""
    match query:
        case Select(relations=(Scan(table),), group=(Ref(_, column),)):
            return table.primary_key[:1] == (column.name,) and types.is_integer(column.type)
    return False


def flattened(relations: tuple[Relation, ...]) -> Iterator[Relation]:
    for relation in relations:
        yield relation
        if isinstance(relation, LeftJoin):
            yield from flattened(relation.relations)


def walk(expr: Expr) -> Iterator[Expr]:
    """An expression and its parts, without entering the queries of subqueries."""
    checkpoint()
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending.extend(reversed(node.args))
        elif isinstance(node, Subquery) and node.operand is not None:
            pending.append(node.operand)


def free_refs(expr: Expr) -> list[Ref]:
    """The columns that an expression takes from outside itself, also through correlated subqueries."""
    refs = []
    for node in walk(expr):
        if isinstance(node, Ref):
            refs.append(node)
        elif isinstance(node, Subquery):
            refs.extend(outer_refs(node.query))
    return refs


def outer_refs(query: Select) -> list[Ref]:
    own = {each.alias for each in flattened(query.relations) if not isinstance(each, LeftJoin)}
    return [ref for expr in query.expressions() for ref in free_refs(expr) if ref.alias not in own]


def field_key(expr: Expr) -> tuple[str, str] | None:
    """The alias and the dotted name of a column, or of a field within one."""
    match expr:
        case Ref(alias, column):
            return alias, column.name
        case Call("field", (inner, Literal(name))) if key := field_key(inner):
            return key[0], f"{key[1]}.{name}"
    return None


def aliases(expr: Expr) -> set[str]:
    return {ref.alias for ref in free_refs(expr)}


def substitute(expr: Expr, replacement: Callable[[Expr], Expr | None]) -> Expr:
    """Replace the outermost parts for which `replacement` has an answer. Subqueries are left as they are."""
    if (replaced := replacement(expr)) is not None:
        return replaced
    if isinstance(expr, Call):
        return replace(expr, args=tuple(substitute(arg, replacement) for arg in expr.args))
    return expr


def with_scan_filter(query: Select, alias: str, condition: Expr) -> Select:
    """The query with a condition on one of its tables, at whatever depth that stands."""

    def in_expr(expr: Expr) -> Expr:
        def nested(node: Expr) -> Expr | None:
            if not isinstance(node, Subquery):
                return None
            operand = node.operand and in_expr(node.operand)
            return replace(node, query=with_scan_filter(node.query, alias, condition), operand=operand)

        return substitute(expr, nested)

    def in_conditions(relations: tuple[Relation, ...], conditions: tuple[Expr, ...]) -> tuple[Expr, ...]:
        is_here = any(isinstance(each, Scan) and each.alias == alias for each in relations)
        return (*conditions, condition) if is_here else tuple(map(in_expr, conditions))

    def in_relation(relation: Relation) -> Relation:
        if isinstance(relation, LeftJoin):
            return LeftJoin(tuple(map(in_relation, relation.relations)), in_conditions(relation.relations, relation.on))
        return (
            replace(relation, query=with_scan_filter(relation.query, alias, condition))
            if isinstance(relation, Derived)
            else relation
        )

    relations = tuple(map(in_relation, query.relations))
    return replace(query, relations=relations, where=in_conditions(query.relations, query.where))


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Call) and condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [condition]


def combine(op: str, conditions: list[Expr]) -> Expr:
    """The `and` or `or` of one or more conditions."""
    unique = tuple(dict.fromkeys(conditions))
    return unique[0] if len(unique) == 1 else Call(op, unique)
