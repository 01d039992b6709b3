"""The nodes of a query's syntax tree, and where each of their fields stands in DuckDB's JSON.

The `tags` of a class are its JSON object's "class/type", or its type alone. A field's key is its own name, unless
`Annotated` gives another. A key with a dot is in a nested object. After the key may come Plait's values for DuckDB's.

Two nodes are equal if they say the same, wherever and under whichever alias they were written.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal, dataclass_transform, get_args

Json = object
"""A part of the tree that Plait only prints back. It keeps DuckDB's own form, and may hold nodes."""

_COMPARATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
    "INVALID": None,
}
_OPERATORS = {
    **{f"OPERATOR_{each.replace(' ', '_')}": each for each in ("NOT", "IS NULL", "IS NOT NULL", "COALESCE", "TRY")},
    "COMPARE_IN": "IN",
    "COMPARE_NOT_IN": "NOT IN",
    "GROUPING_FUNCTION": "GROUPING",
    "STRUCT_EXTRACT": ".",
    "ARRAY_EXTRACT": "[ ]",
    "ARRAY_SLICE": "[ : ]",
    "ARRAY_CONSTRUCTOR": "ARRAY",
    "OPERATOR_UNPACK": "*",
}
_DIRECTIONS = {"ORDER_DEFAULT": "", "ASCENDING": "ASC", "DESCENDING": "DESC"}
_COMMANDS = {"SUMMARY": "SUMMARIZE", "SHOW_SPECIAL": "SHOW", "SHOW_FROM": "SHOW FROM", "SHOW": "SHOW COLUMNS"}
_MATERIALIZED = {"CTE_MATERIALIZE_DEFAULT": None, "CTE_MATERIALIZE_ALWAYS": True, "CTE_MATERIALIZE_NEVER": False}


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
    tags: ClassVar[str]
    _none: ClassVar[None] = None

    def __init_subclass__(cls, tags: str = "") -> None:
        # Without a docstring, `dataclass` would take long to make one.
        cls.tags, cls.__doc__ = tags, cls.__doc__ or cls.__name__
        # The methods below serve all subclasses, since generating them for each would slow every start of Plait.
        own = fields(dataclass(cls, eq=False, repr=False))
        names = (each.name for each in own if _holds_nodes(each.type))
        # A walk follows the text, in which ORDER BY and LIMIT come last.
        cls.child_fields = tuple(sorted(names, key=lambda name: name == "modifiers"))
        # With only one name, `attrgetter` would not give a tuple.
        cls.reversed_children = attrgetter(*reversed(cls.child_fields), "_none", "_none")
        cls.compared = attrgetter("__class__", *(each.name for each in own if each.compare), "_none")

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and type(self).compared(self) == type(self).compared(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items() if value)})"


def _holds_nodes(type_: Any) -> bool:
    return type_ is Json or (type(type_) is type and issubclass(type_, Node)) or any(map(_holds_nodes, get_args(type_)))


# Expressions

Comparator = Literal["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
OperatorName = Literal[
    "NOT", "IS NULL", "IS NOT NULL", "IN", "NOT IN", "COALESCE", "TRY", "GROUPING", ".", "[ ]", "[ : ]", "ARRAY", "*"
]


class Expression(SqlNode):
    alias: str = field(default="", compare=False, kw_only=True)
    location: Annotated[int, "query_location"] = field(default=-1, compare=False, kw_only=True)
    length: Annotated[int, "query_location_length"] = field(default=0, compare=False, kw_only=True)
    """Where it stands in the query's text, in bytes. The length is 0 if the parser or Plait has made it up."""


class Constant(Expression, tags="CONSTANT/VALUE_CONSTANT"):
    """A literal. `text` is a string's value, or the spelling of anything else."""

    kind: Annotated[
        Literal["STRING", "INTEGER", "NUMERIC", "BOOLEAN", "NULL", "HEX", "BIT"],
        "literal.kind",
        {"NULL_LITERAL": "NULL"},
    ]
    text: Annotated[str, "literal.text"] = ""


class Parameter(Expression, tags="PARAMETER/VALUE_PARAMETER"):
    """`?`, `$1` or `$name`. The first `?` has the identifier "1"."""

    identifier: str


class ColumnRef(Expression, tags="COLUMN_REF/COLUMN_REF"):
    """A name with dots, of which only the tables can tell where the qualifier ends and the struct fields begin."""

    names: Annotated[list[str], "column_names"]
    is_lambda_parameter: bool = False
    """Not in the JSON. The planner sets it when it resolves names."""


class PositionalRef(Expression, tags="POSITIONAL_REFERENCE/POSITIONAL_REFERENCE"):
    """`#1`"""

    index: int


class Star(Expression, tags="STAR/STAR"):
    """`*`, `table.*` or `COLUMNS(pattern)`. The key of ORDER BY ALL is `COLUMNS(*)`."""

    table: Annotated[str, "relation_name"] = ""
    excluded: Annotated[list[str], "exclude_list"] = field(default_factory=list)
    qualified_excluded: Annotated[list[Json], "qualified_exclude_list"] = field(default_factory=list)
    replaced: Annotated[list[Json], "replace_list"] = field(default_factory=list)
    renamed: Annotated[list[Json], "rename_list"] = field(default_factory=list)
    is_columns: Annotated[bool, "columns"] = False
    pattern: Annotated[Node | None, "expr"] = None

    @property
    def is_plain(self) -> bool:
        """Whether it gives all columns of its tables, unchanged, but for those that are `excluded`."""
        return not (self.qualified_excluded or self.replaced or self.renamed or self.is_columns or self.pattern)


class Comparison(Expression, tags="COMPARISON/"):
    operator: Annotated[Comparator, "type", _COMPARATORS]
    left: Node
    right: Node


class Between(Expression, tags="BETWEEN/COMPARE_BETWEEN"):
    value: Annotated[Node, "input"]
    lower: Node
    upper: Node


class Conjunction(Expression, tags="CONJUNCTION/"):
    operator: Annotated[Literal["AND", "OR"], "type", {"CONJUNCTION_AND": "AND", "CONJUNCTION_OR": "OR"}]
    operands: Annotated[list[Node], "children"]


class Operator(Expression, tags="OPERATOR/"):
    """Syntax that is no function call. The first operand of IN is the value, and the others are its list."""

    operator: Annotated[OperatorName, "type", _OPERATORS]
    operands: Annotated[list[Node], "children"]

    @property
    def flat_operands(self) -> list[Node]:
        """The operands, with the items of a `LongList` in its place."""
        return [item for each in self.operands for item in (each.items if isinstance(each, LongList) else [each])]


class LongList(Expression):
    """The list of an IN with hundreds of items, each a `Constant` or a `Parameter`. A walk does not enter it."""

    items: list[Any]


class When(SqlNode):
    condition: Annotated[Node, "when_expr"]
    result: Annotated[Node, "then_expr"]


class Case(Expression, tags="CASE/CASE_EXPR"):
    """The parser spells out the comparisons of `CASE x WHEN ...`, and a missing ELSE."""

    whens: Annotated[list[When], "case_checks"]
    otherwise: Annotated[Node, "else_expr"]


class TypeName(Expression, tags="TYPE/TYPE"):
    """A type, such as `DECIMAL(9, 2)`. The alias is the name of a struct's field."""

    path: Annotated[list[str], "qualified_name.path"]
    arguments: Annotated[list[Node], "children"]
    alias: str = field(default="", kw_only=True)


class Cast(Expression, tags="CAST/OPERATOR_CAST"):
    """CAST, TRY_CAST, `::` or a typed literal."""

    operand: Annotated[Node, "child"]
    type: Annotated[TypeName, "type_expr"]
    is_try: Annotated[bool, "try_cast"] = False

    @property
    def simple_type(self) -> str | None:
        """The type's name in upper case, unless the type has arguments."""
        return None if self.type.arguments else self.type.path[-1].upper()


class Collate(Expression, tags="COLLATE/COLLATE"):
    operand: Annotated[Node, "child"]
    collation: str


class Lambda(Expression, tags="LAMBDA/LAMBDA"):
    """`lambda x: body`. Without the keyword it is `a -> b`, which reads JSON."""

    parameters: Annotated[Node, "lhs"]
    body: Annotated[Node, "expr"]
    has_keyword: Annotated[bool, "syntax_type", {"LAMBDA_KEYWORD": True, "SINGLE_ARROW": False}]


class OrderKey(SqlNode):
    """An entry of ORDER BY."""

    expression: Node
    direction: Annotated[Literal["", "ASC", "DESC"], "type", _DIRECTIONS] = ""
    nulls: Annotated[Literal["", "NULLS FIRST", "NULLS LAST"], "null_order", _DIRECTIONS] = ""


class Invocation(Expression):
    """What a call of a function has, with or without OVER."""

    path: Annotated[list[str], "qualified_name.path"]
    arguments: list[Node]
    argument_names: list[str] = field(default_factory=list)
    """One for each argument, or none if no argument has a name."""
    is_distinct: Annotated[bool, "distinct"] = False
    order_by: Annotated[list[OrderKey], "order_bys"] = field(default_factory=list)
    filter: Node | None = None

    @property
    def name(self) -> str:
        return self.path[-1].lower()


class FunctionCall(Invocation, tags="FUNCTION/FUNCTION"):
    """A scalar function, an aggregate, or an operator such as `+` or `~~` (LIKE)."""

    is_operator: bool = False
    exports_state: Annotated[bool, "export_state"] = False


class WindowCall(Invocation, tags="WINDOW/"):
    """A call with OVER. The fields of its frame hold DuckDB's own tags."""

    order_by: Annotated[list[OrderKey], "arg_orders"] = field(default_factory=list)
    filter: Annotated[Node | None, "filter_expr"] = None
    partition_by: Annotated[list[Node], "partitions"] = field(default_factory=list)
    window_order: Annotated[list[OrderKey], "orders"] = field(default_factory=list)
    start_offset: Annotated[Node | None, "start_expr"] = None
    end_offset: Annotated[Node | None, "end_expr"] = None
    tag: Annotated[str, "type"] = ""
    start: str = ""
    end: str = ""
    exclusion: Annotated[str, "exclude_clause"] = ""
    ignores_nulls: Annotated[bool, "ignore_nulls"] = False
    mentions_nulls: Annotated[bool, "has_ignore_nulls"] = False


class SubqueryExpression(Expression, tags="SUBQUERY/SUBQUERY"):
    """`(query)`, `EXISTS (query)` or `operand operator ANY (query)`. IN is `= ANY`."""

    kind: Annotated[Literal["SCALAR", "EXISTS", "ANY"], "subquery_type"]
    query: Annotated[Node, "subquery.node"]
    operand: Annotated[Node | None, "child"] = None
    operator: Annotated[Comparator | None, "comparison_type", _COMPARATORS] = None


class OtherExpression(Expression):
    """An expression that no rule of Plait's looks into, such as DEFAULT."""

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
    column_aliases: Annotated[list[str], "column_name_alias"] = field(default_factory=list, kw_only=True)
    sample: Sample | None = field(default=None, kw_only=True)
    location: Annotated[int, "query_location"] = field(default=-1, compare=False, kw_only=True)


class NoTable(FromItem, tags="EMPTY"):
    """What a SELECT without FROM reads."""


class BaseTable(FromItem, tags="BASE_TABLE"):
    """A table, a view or a CTE, by its name."""

    path: Annotated[list[str], "qualified_name.path"]
    version: Annotated[Json, "at_clause"] = None
    """The AT clause."""

    @property
    def name(self) -> str:
        return self.path[-1]


class DerivedTable(FromItem, tags="SUBQUERY"):
    """A subquery in FROM."""

    query: Annotated[Node, "subquery.node"]


class Join(FromItem, tags="JOIN"):
    """A comma is an implicit CROSS join."""

    kind: Annotated[Literal["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"], "join_type"]
    left: Node
    right: Node
    condition: Node | None = None
    manner: Annotated[Literal["", "CROSS", "NATURAL", "POSITIONAL", "ASOF", "NEAREST"], "ref_type", {"REGULAR": ""}] = (
        ""
    )
    using: Annotated[list[str], "using_columns"] = field(default_factory=list)
    is_implicit: bool = False
    ranking: Annotated[Node | None, "ranking_expression"] = None
    nearest_count: int = 1
    nearest_direction: Annotated[Literal["ASC", "DESC"], "nearest_order_type", _DIRECTIONS] = "ASC"
    is_approximate: Annotated[bool, "nearest_approx"] = False


class TableFunction(FromItem, tags="TABLE_FUNCTION"):
    """A call in FROM, such as `range(3)`."""

    call: Annotated[Node, "function"]
    has_ordinality: Annotated[bool, "with_ordinality", {"WITH_ORDINALITY": True, "WITHOUT_ORDINALITY": False}]


class ValuesList(FromItem, tags="EXPRESSION_LIST"):
    rows: Annotated[list[list[Node]], "values"]


class PivotColumn(SqlNode):
    """`ON expressions IN (entries)`"""

    expressions: Annotated[list[Node], "pivot_expressions"]
    unpivot_names: list[str]
    entries: list[Json]
    enum: Annotated[str, "pivot_enum"]


class Pivot(FromItem, tags="PIVOT"):
    """PIVOT, or UNPIVOT if it has `unpivot_names`."""

    source: Node
    aggregates: list[Node]
    unpivot_names: list[str]
    columns: Annotated[list[PivotColumn], "pivots"]
    group_by: Annotated[list[str], "groups"]
    includes_nulls: Annotated[bool, "include_nulls"]


class Show(FromItem, tags="SHOW_REF"):
    """A statement about a query, or about what `path` names."""

    command: Annotated[Literal["DESCRIBE", "SUMMARIZE", "SHOW", "SHOW FROM", "SHOW COLUMNS"], "show_type", _COMMANDS]
    query: Node | None
    path: Annotated[list[str], "qualified_name.path"] = field(default_factory=list)


class OtherTable(FromItem):
    """An entry of FROM that no rule of Plait's looks into."""

    json: Json


# Queries


class Distinct(SqlNode, tags="DISTINCT_MODIFIER"):
    """DISTINCT, or DISTINCT ON."""

    on: Annotated[list[Node], "distinct_on_targets"] = field(default_factory=list)


class OrderBy(SqlNode, tags="ORDER_MODIFIER"):
    keys: Annotated[list[OrderKey], "orders"]


class Limit(SqlNode, tags="LIMIT_MODIFIER"):
    """LIMIT, OFFSET or both."""

    count: Annotated[Node | None, "limit"]
    offset: Node | None = None
    is_percent: Annotated[bool, "limit_type", {"PERCENTAGE": True, "ROW_COUNT": False}] = False


Modifier = Distinct | OrderBy | Limit


class Cte(SqlNode):
    """An entry of WITH."""

    name: Annotated[str, "key"]
    query: Annotated[Node, "value.query_node"]
    column_aliases: Annotated[list[str], "value.aliases"] = field(default_factory=list)
    is_materialized: Annotated[bool | None, "value.materialized", _MATERIALIZED] = None
    key: Annotated[list[Node], "value.key_targets"] = field(default_factory=list)
    key_aggregates: Annotated[list[Node], "value.payload_aggregates"] = field(default_factory=list)


class QueryNode(SqlNode):
    """A whole SELECT or set operation."""

    modifiers: list[Modifier] = field(default_factory=list, kw_only=True)
    """In the order in which they apply."""
    ctes: Annotated[list[Cte], "cte_map.map"] = field(default_factory=list, kw_only=True)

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


class SelectNode(QueryNode, tags="SELECT_NODE"):
    """One SELECT. Each of its `grouping_sets` lists places in `group_by`, and a plain GROUP BY has one."""

    select_list: list[Node]
    from_table: Node = field(default_factory=NoTable)
    where: Annotated[Node | None, "where_clause"] = None
    group_by: Annotated[list[Node], "group_expressions"] = field(default_factory=list)
    grouping_sets: Annotated[list[list[int]], "group_sets"] = field(default_factory=list)
    groups_by_all: Annotated[bool, "aggregate_handling", {"FORCE_AGGREGATES": True, "STANDARD_HANDLING": False}] = False
    having: Node | None = None
    qualify: Node | None = None
    sample: Sample | None = None

    def results(self) -> list[Node]:
        """What is evaluated after FROM and WHERE."""
        return [*self.select_list, *self.modifiers, *self.group_by, *filter(None, (self.having, self.qualify))]


class SetOperationNode(QueryNode, tags="SET_OPERATION_NODE"):
    """UNION, INTERSECT or EXCEPT of two or more branches."""

    operator: Annotated[
        Literal["UNION", "UNION BY NAME", "INTERSECT", "EXCEPT"], "setop_type", {"UNION_BY_NAME": "UNION BY NAME"}
    ]
    branches: Annotated[list[Node], "children"]
    is_all: Annotated[bool, "setop_all"]


class RecursiveUnion(SetOperationNode, tags="RECURSIVE_CTE_NODE"):
    """The body of a recursive CTE, whose second branch reads the CTE's `name`."""

    is_all: Annotated[bool, "union_all"]
    name: Annotated[str, "cte_name"]
    column_aliases: Annotated[list[str], "aliases"]
    key: Annotated[list[Node], "key_targets"]
