"""The nodes of a query's syntax tree. `serialization` translates them from and to DuckDB's JSON.

Two nodes are equal if they say the same, wherever and under whichever alias they were written.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, ClassVar, Literal, dataclass_transform, get_args

Json = object
"""A part of the tree that Plait only prints back. It keeps DuckDB's own form, and may hold nodes."""


class Node:
    alias: str = ""
    child_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that can hold other nodes. A walk looks at no others."""
    reversed_children: ClassVar[Callable[["Node"], tuple[Any, ...]]]


class Leaf(Node):
    """An object that a later stage puts into a tree, such as a resolved column. It cannot be printed."""


@dataclass_transform(field_specifiers=(field,))
class SqlNode(Node):
    """A node that DuckDB knows. Each subclass becomes a dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    compared: ClassVar[Callable[["SqlNode"], tuple[Any, ...]]]

    def __init_subclass__(cls) -> None:
        # The methods below serve all subclasses, since generating them for each would slow every start of Plait.
        own = fields(dataclass(cls, eq=False, repr=False))
        names = (each.name for each in own if _holds_nodes(each.type))
        # A walk follows the text, in which ORDER BY and LIMIT come last.
        cls.child_fields = tuple(sorted(names, key=lambda name: name == "modifiers"))
        # With only one name, `attrgetter` would not give a tuple.
        cls.reversed_children = attrgetter(*reversed(cls.child_fields), "_none", "_none")
        cls.compared = attrgetter("__class__", *(each.name for each in own if each.compare), "_none")

    _none: ClassVar[None] = None

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and type(self).compared(self) == type(self).compared(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items() if value)})"


def _holds_nodes(type_: Any) -> bool:
    return type_ is Json or (type(type_) is type and issubclass(type_, Node)) or any(map(_holds_nodes, get_args(type_)))


# Expressions

Comparator = Literal["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]


class Expression(SqlNode):
    """Anything that has a value."""

    alias: str = field(default="", compare=False, kw_only=True)
    location: int = field(default=-1, compare=False, kw_only=True)
    length: int = field(default=0, compare=False, kw_only=True)
    """Where it stands in the query's text, in bytes. The length is 0 if the parser or Plait has made it up."""


class Constant(Expression):
    """A literal. `text` is a string's value, or the spelling of anything else."""

    kind: Literal["STRING", "INTEGER", "NUMERIC", "BOOLEAN", "NULL", "HEX", "BIT"]
    text: str = ""


class Parameter(Expression):
    """`?`, `$1` or `$name`. The first `?` has the identifier "1"."""

    identifier: str


class ColumnRef(Expression):
    """A name with dots, of which only the tables can tell where the qualifier ends and the struct fields begin."""

    names: list[str]
    is_lambda_parameter: bool = False
    """Set once names are resolved."""


class PositionalRef(Expression):
    """`#1`"""

    index: int


class Star(Expression):
    """`*`, `table.*` or `COLUMNS(pattern)`. The key of ORDER BY ALL is `COLUMNS(*)`."""

    table: str = ""
    excluded: list[str] = field(default_factory=list)
    qualified_excluded: list[Json] = field(default_factory=list)
    replaced: list[Json] = field(default_factory=list)
    renamed: list[Json] = field(default_factory=list)
    is_columns: bool = False
    pattern: Node | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it gives all columns of its tables, unchanged, but for those that are `excluded`."""
        return not (self.qualified_excluded or self.replaced or self.renamed or self.is_columns or self.pattern)


class Comparison(Expression):
    """`left operator right`"""

    operator: Comparator
    left: Node
    right: Node


class Between(Expression):
    """`value BETWEEN lower AND upper`"""

    value: Node
    lower: Node
    upper: Node


class Conjunction(Expression):
    """Two or more conditions, joined by AND or by OR."""

    operator: Literal["AND", "OR"]
    operands: list[Node]


class Operator(Expression):
    """Syntax that is no function call. The first operand of IN is the value, and the others are its list."""

    operator: Literal[
        "NOT",
        "IS NULL",
        "IS NOT NULL",
        "IN",
        "NOT IN",
        "COALESCE",
        "TRY",
        "GROUPING",
        ".",
        "[ ]",
        "[ : ]",
        "ARRAY",
        "*",
    ]
    operands: list[Node]

    @property
    def flat_operands(self) -> list[Node]:
        """The operands, with the items of a `LongList` in its place."""
        return [item for each in self.operands for item in (each.items if isinstance(each, LongList) else [each])]


class LongList(Expression):
    """The list of an IN with hundreds of items, each a `Constant` or a `Parameter`. A walk does not enter it."""

    items: list[Any]


class When(SqlNode):
    """`WHEN condition THEN result`"""

    condition: Node
    result: Node


class Case(Expression):
    """The parser spells out the comparisons of `CASE x WHEN ...`, and a missing ELSE."""

    whens: list[When]
    otherwise: Node


class TypeName(Expression):
    """A type, such as `DECIMAL(9, 2)`. The alias is the name of a struct's field."""

    path: list[str]
    arguments: list[Node]
    alias: str = field(default="", kw_only=True)


class Cast(Expression):
    """CAST, TRY_CAST, `::` or a typed literal."""

    operand: Node
    type: TypeName
    is_try: bool = False

    @property
    def simple_type(self) -> str | None:
        """The type's name in upper case, unless the type has arguments."""
        return None if self.type.arguments else self.type.path[-1].upper()


class Collate(Expression):
    """`operand COLLATE collation`"""

    operand: Node
    collation: str


class Lambda(Expression):
    """`lambda x: body`. Without the keyword it is `a -> b`, which reads JSON."""

    parameters: Node
    body: Node
    has_keyword: bool


class OrderKey(SqlNode):
    """An entry of ORDER BY."""

    expression: Node
    direction: Literal["", "ASC", "DESC"] = ""
    nulls: Literal["", "NULLS FIRST", "NULLS LAST"] = ""


class Invocation(Expression):
    """What a call of a function has, with or without OVER."""

    path: list[str]
    arguments: list[Node]
    argument_names: list[str] = field(default_factory=list)
    """One for each argument, or none if no argument has a name."""
    is_distinct: bool = False
    order_by: list[OrderKey] = field(default_factory=list)
    filter: Node | None = None

    @property
    def name(self) -> str:
        return self.path[-1].lower()


class FunctionCall(Invocation):
    """A scalar function, an aggregate, or an operator such as `+` or `~~` (LIKE)."""

    is_operator: bool = False
    exports_state: bool = False


class WindowCall(Invocation):
    """A call with OVER. The fields of its frame hold DuckDB's own tags."""

    partition_by: list[Node] = field(default_factory=list)
    window_order: list[OrderKey] = field(default_factory=list)
    start_offset: Node | None = None
    end_offset: Node | None = None
    tag: str = ""
    start: str = ""
    end: str = ""
    exclusion: str = ""
    ignores_nulls: bool = False
    mentions_nulls: bool = False


class SubqueryExpression(Expression):
    """`(query)`, `EXISTS (query)` or `operand operator ANY (query)`. IN is `= ANY`."""

    kind: Literal["SCALAR", "EXISTS", "ANY"]
    query: Node
    operand: Node | None = None
    operator: Comparator | None = None


class OtherExpression(Expression):
    """One that no rule of Plait's looks into, such as DEFAULT."""

    kind: str
    json: Json


# FROM


class Sample(SqlNode):
    """TABLESAMPLE or USING SAMPLE."""

    size: float
    is_percent: bool
    json: Json


class FromItem(SqlNode):
    """Anything that can stand in FROM."""

    alias: str = field(default="", kw_only=True)
    column_aliases: list[str] = field(default_factory=list, kw_only=True)
    sample: Sample | None = field(default=None, kw_only=True)
    location: int = field(default=-1, compare=False, kw_only=True)


class NoTable(FromItem):
    """What a SELECT without FROM reads."""


class BaseTable(FromItem):
    """A table, a view or a CTE, by its name."""

    path: list[str]
    version: Json = None
    """The AT clause."""

    @property
    def name(self) -> str:
        return self.path[-1]


class DerivedTable(FromItem):
    """A subquery in FROM."""

    query: Node


class Join(FromItem):
    """A comma is an implicit CROSS join."""

    kind: Literal["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
    left: Node
    right: Node
    condition: Node | None = None
    manner: Literal["", "CROSS", "NATURAL", "POSITIONAL", "ASOF", "NEAREST"] = ""
    using: list[str] = field(default_factory=list)
    is_implicit: bool = False
    ranking: Node | None = None
    nearest_count: int = 1
    nearest_direction: Literal["ASC", "DESC"] = "ASC"
    is_approximate: bool = False


class TableFunction(FromItem):
    """A call in FROM, such as `range(3)`."""

    call: Node
    has_ordinality: bool


class ValuesList(FromItem):
    """`VALUES (...), (...)`"""

    rows: list[list[Node]]


class PivotColumn(SqlNode):
    """`ON expressions IN (entries)`"""

    expressions: list[Node]
    unpivot_names: list[str]
    entries: list[Json]
    enum: str


class Pivot(FromItem):
    """PIVOT, or UNPIVOT if it has `unpivot_names`."""

    source: Node
    aggregates: list[Node]
    unpivot_names: list[str]
    columns: list[PivotColumn]
    group_by: list[str]
    includes_nulls: bool


class Show(FromItem):
    """A statement about a query, or about what `path` names."""

    command: Literal["DESCRIBE", "SUMMARIZE", "SHOW", "SHOW FROM", "SHOW COLUMNS"]
    query: Node | None
    path: list[str] = field(default_factory=list)


class OtherTable(FromItem):
    """One that no rule of Plait's looks into."""

    kind: str
    json: Json


# Queries


class Distinct(SqlNode):
    """DISTINCT, or DISTINCT ON."""

    on: list[Node] = field(default_factory=list)


class OrderBy(SqlNode):
    """The ORDER BY of a query."""

    keys: list[OrderKey]


class Limit(SqlNode):
    """LIMIT, OFFSET or both."""

    count: Node | None
    offset: Node | None = None
    is_percent: bool = False


Modifier = Distinct | OrderBy | Limit


class Cte(SqlNode):
    """An entry of WITH."""

    name: str
    query: Node
    column_aliases: list[str] = field(default_factory=list)
    is_materialized: bool | None = None
    key: list[Node] = field(default_factory=list)
    key_aggregates: list[Node] = field(default_factory=list)


class QueryNode(SqlNode):
    """A whole SELECT or set operation."""

    modifiers: list[Modifier] = field(default_factory=list, kw_only=True)
    """In the order in which they apply."""
    ctes: list[Cte] = field(default_factory=list, kw_only=True)

    @property
    def distinct(self) -> Distinct | None:
        return next((each for each in self.modifiers if isinstance(each, Distinct)), None)

    @property
    def order_by(self) -> list[OrderKey]:
        return [key for each in self.modifiers if isinstance(each, OrderBy) for key in each.keys]

    @property
    def orders_by_all(self) -> bool:
        return [key.expression for key in self.order_by] == [Star(is_columns=True)]

    @property
    def limit(self) -> Limit | None:
        return next((each for each in self.modifiers if isinstance(each, Limit)), None)


class SelectNode(QueryNode):
    """One SELECT. Each of its `grouping_sets` lists places in `group_by`, and a plain GROUP BY has one."""

    select_list: list[Node]
    from_table: Node = field(default_factory=NoTable)
    where: Node | None = None
    group_by: list[Node] = field(default_factory=list)
    grouping_sets: list[list[int]] = field(default_factory=list)
    groups_by_all: bool = False
    having: Node | None = None
    qualify: Node | None = None
    sample: Sample | None = None

    def results(self) -> list[Node]:
        """What is evaluated after FROM and WHERE."""
        return [*self.select_list, *self.modifiers, *self.group_by, *filter(None, (self.having, self.qualify))]


class SetOperationNode(QueryNode):
    """UNION, INTERSECT or EXCEPT of two or more branches."""

    operator: Literal["UNION", "UNION BY NAME", "INTERSECT", "EXCEPT"]
    branches: list[Node]
    is_all: bool


class RecursiveUnion(SetOperationNode):
    """The body of a recursive CTE, whose second branch reads the CTE's `name`."""

    name: str
    column_aliases: list[str]
    key: list[Node]
