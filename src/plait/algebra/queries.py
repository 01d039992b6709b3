"""The queries that a source can be asked. Every node means what it means in DuckDB.

The operators of a `Call` are in `plait.algebra.functions`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from plait.algebra import types
from plait.algebra.tables import Column, Table
from plait.cancellation import checkpoint

COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">="})
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<=", "not_distinct": "not_distinct"}
"""For each comparison, the one that says the same with its operands swapped."""


@dataclass(frozen=True)
class Ref:
    """A column of the relation with this alias. Aliases are unique in a statement."""

    alias: str
    column: Column

    @property
    def type(self) -> str:
        return self.column.type

    def __hash__(self) -> int:
        """The rest of a column's description is slow to hash, and seldom tells two apart."""
        return hash((self.alias, self.column.name))


@dataclass(frozen=True)
class Within(Ref):
    """The values at `fields` in the column `outer`, through every list on the way and at the end.

    It occurs only in key filters. A condition on it holds if any of the values meets it. `column` is made up, to give
    the values a name and a type.
    """

    outer: Ref
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Literal:
    """A constant, as DuckDB casts it to text (a zoned timestamp in UTC, with `+00`). None is NULL."""

    text: str | None
    type: str

    @property
    def is_null(self) -> bool:
        """Unlike reading `text`, asking this leaves a plan free to serve other values."""
        return self.text is None


@dataclass(frozen=True)
class Call:
    op: str
    args: tuple[Expr, ...]
    type: str = types.BOOLEAN

    def __hash__(self) -> int:
        """Only a sample of the items of a long list is hashed."""
        return hash((self.op, self.args[:: len(self.args) // 16 + 1]))


@dataclass(frozen=True)
class Subquery:
    """Its kind is `exists`, `in` (with an operand), or `scalar`, whose query is an aggregate that gives one row."""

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
    """The part of the table that this scan covers, if a session's `split` has divided the scan."""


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
class Ranking:
    """Keeps the rows to which `row_number`, `rank` or `dense_rank` gives at most `limit` in their partition."""

    function: str
    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]
    limit: int

    def expressions(self) -> list[Expr]:
        return [*self.partition, *(key.value for key in self.order)]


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
    """The planner's estimate, by which a session may choose how to transfer the rows."""
    ranking: Ranking | None = None
    """Only for a whole statement without `group` and `limit`."""
    expected_groups: float | None = field(default=None, compare=False)
    """The groups before `having` and `limit`. It is set only if Plait applies both again, so a session need not."""

    def expressions(self) -> list[Expr]:
        """The expressions of this level, join conditions included."""
        found = [output.value for output in self.outputs]
        found += [*self.where, *(self.group or ()), *self.having, *[key.value for key in self.order]]
        found += self.ranking.expressions() if self.ranking else ()
        return found + [on for each in flattened(self.relations) if isinstance(each, LeftJoin) for on in each.on]

    def levels(self) -> list[Select]:
        """This query and every query nested in it."""
        checkpoint()
        # Not a `cached_property`: before Python 3.12, all threads would wait for its one lock.
        if (nested := vars(self).get("_nested")) is None:
            derived = [each.query for each in flattened(self.relations) if isinstance(each, Derived)]
            inner = (*derived, *(each.query for each in subqueries(*self.expressions())))
            nested = vars(self)["_nested"] = [level for each in inner for level in each.levels()]
        return [self, *nested]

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


def walk(*exprs: Expr) -> list[Expr]:
    """Expressions and their parts, each before its own parts, without entering the queries of subqueries."""
    checkpoint()
    found, pending = [], [*exprs[::-1]]
    while pending:
        found.append(node := pending.pop())
        if type(node) is Call:
            pending += node.args[::-1]
        elif type(node) is Subquery and node.operand is not None:
            pending.append(node.operand)
    return found


def subqueries(*exprs: Expr) -> list[Subquery]:
    return [node for node in walk(*exprs) if type(node) is Subquery]


def calls(exprs: Iterable[Expr], *ops: str) -> bool:
    """Whether any of the operators occurs in the expressions."""
    return any(type(node) is Call and node.op in ops for node in walk(*exprs))


def free_refs(*exprs: Expr) -> list[Ref]:
    """The columns that expressions take from outside themselves, also through correlated subqueries."""
    refs = []
    for node in walk(*exprs):
        if isinstance(node, Ref):
            refs.append(node)
        elif type(node) is Subquery:
            refs += outer_refs(node.query)
    return refs


def outer_refs(query: Select) -> list[Ref]:
    own = {each.alias for each in flattened(query.relations) if not isinstance(each, LeftJoin)}
    return [ref for ref in free_refs(*query.expressions()) if ref.alias not in own]


def field_key(expr: Expr) -> tuple[str, str] | None:
    """The alias and the dotted name of a column, or of a field within one."""
    match expr:
        case Ref(alias, column):
            return alias, column.name
        case Call("field", (inner, Literal(name))) if key := field_key(inner):
            return key[0], f"{key[1]}.{name}"
    return None


def value_key(expr: Expr) -> tuple[str, str]:
    """As `field_key`, for any expression over one table. The name does not read the values of its literals."""
    return field_key(expr) or (free_refs(expr)[0].alias, spelled(expr, lambda literal: f"#{hash(literal)}"))


def spelled(expr: Expr, literal: Callable[[Literal], str] = lambda literal: repr(literal.text)) -> str:
    """A short text for an expression, such as `lower(c.email)`."""
    if isinstance(expr, Call):
        return f"{expr.op}({', '.join(spelled(arg, literal) for arg in expr.args)})"
    if isinstance(expr, Ref):
        return f"{expr.alias}.{expr.column.name}"
    return literal(expr) if isinstance(expr, Literal) else "subquery"


def aliases(expr: Expr) -> set[str]:
    return {ref.alias for ref in free_refs(expr)}


def substitute(expr: Expr, replacement: Callable[[Expr], Expr | None]) -> Expr:
    """Replace the outermost parts for which `replacement` has an answer. Subqueries are left as they are."""
    if (replaced := replacement(expr)) is not None:
        return replaced
    if isinstance(expr, Call):
        return Call(expr.op, tuple([substitute(arg, replacement) for arg in expr.args]), expr.type)
    return expr


def under_alias(expr: Expr, alias: str) -> Expr:
    """An expression over one table, with another alias for that table."""
    return substitute(expr, lambda node: Ref(alias, node.column) if isinstance(node, Ref) else None)


def rewritten(
    query: Select,
    value: Callable[[Expr], Expr] = lambda expr: expr,
    relation: Callable[[Relation], Relation] = lambda relation: relation,
) -> Select:
    """The query with each expression and each relation of this level replaced."""

    def in_relation(each: Relation) -> Relation:
        if isinstance(each, LeftJoin):
            each = LeftJoin(tuple(map(in_relation, each.relations)), tuple(map(value, each.on)))
        return relation(each)

    def in_order(keys: tuple[SortKey, ...]) -> tuple[SortKey, ...]:
        return tuple(replace(key, value=value(key.value)) for key in keys)

    if ranking := query.ranking:
        ranking = replace(ranking, partition=tuple(map(value, ranking.partition)), order=in_order(ranking.order))
    return replace(
        query,
        outputs=tuple(Output(each.name, value(each.value)) for each in query.outputs),
        relations=tuple(map(in_relation, query.relations)),
        where=tuple(map(value, query.where)),
        group=query.group and tuple(map(value, query.group)),
        having=tuple(map(value, query.having)),
        order=in_order(query.order),
        ranking=ranking,
    )


def in_subqueries(expr: Expr, change: Callable[[Select], Select]) -> Expr:
    """The expression with the query of each of its subqueries replaced."""

    def changed(node: Expr) -> Expr | None:
        if not isinstance(node, Subquery):
            return None
        return replace(node, query=change(node.query), operand=node.operand and substitute(node.operand, changed))

    return substitute(expr, changed)


def with_scan_filter(query: Select, alias: str, condition: Expr) -> Select:
    """The query with a condition on one of its tables, at whatever depth that table stands."""

    def has_table(relations: tuple[Relation, ...]) -> bool:
        return any(isinstance(each, Scan) and each.alias == alias for each in relations)

    def in_relation(each: Relation) -> Relation:
        if isinstance(each, LeftJoin) and has_table(each.relations):
            return LeftJoin(each.relations, (*each.on, condition))
        return Derived(filtered(each.query), each.alias) if isinstance(each, Derived) else each

    def filtered(level: Select) -> Select:
        if has_table(level.relations):
            return replace(level, where=(*level.where, condition))
        return rewritten(level, lambda expr: in_subqueries(expr, filtered), in_relation)

    return filtered(query)


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Call) and condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [condition]


def combine(op: str, conditions: list[Expr]) -> Expr:
    """The `and` or `or` of one or more conditions."""
    unique = tuple(dict.fromkeys(conditions))
    return unique[0] if len(unique) == 1 else Call(op, unique)
