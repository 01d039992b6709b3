"""Translates an expression of the query into the algebra, where that keeps its exact meaning."""

from collections.abc import Callable, Sequence

from plait.algebra import moments, types
from plait.algebra.functions import AGGREGATES, BY_NAME
from plait.algebra.functions.json import JSON
from plait.algebra.functions.numbers import OF_DOUBLES
from plait.algebra.functions.row import Function, is_integer
from plait.algebra.functions.text import JOINING
from plait.algebra.inversion import as_ranges
from plait.algebra.queries import COUNT_ROWS, Call, Expr, Literal, Ref, Select, Subquery, Within, combine
from plait.algebra.tables import Column
from plait.embedded import quote_name, quote_text
from plait.planner.analyze import casts, json_paths
from plait.planner.analyze.coercion import (
    Unlowerable,
    alike,
    as_type,
    cast,
    comparison,
    derived,
    moment_as,
    require,
    with_texts_cast,
)
from plait.planner.analyze.constants import NULL, STRING, Constants
from plait.planner.analyze.contents import Contents, contents_of
from plait.planner.analyze.native import Natives
from plait.planner.blocks import Block, Input, Query, Use, selects
from plait.sql import syntax
from plait.sql.binder import Typed, result_type
from plait.sql.nodes import (
    Between,
    Case,
    Cast,
    Comparison,
    Conjunction,
    Constant,
    FunctionCall,
    Node,
    Operator,
    SubqueryExpression,
)

COUNT_IF = ("count_if", "countif")
_REPEATING = ("nullif", "greatest", "least")
"""The functions that are lowered to a CASE which repeats their arguments."""


class Lowering:
    def __init__(
        self,
        constants: Constants,
        express: Callable[[Query], Select | None] = lambda _: None,
        natives: Natives | None = None,
    ) -> None:
        """`express` translates a subquery into the algebra, or gives None if it cannot."""
        self._natives = natives
        self.constants = constants
        self._express = express
        self._types: dict[tuple[Query, int], str | None] = {}
        self._origins: dict[tuple[str, str], Use] = {}

    def value(self, tree: Node) -> Expr | None:
        try:
            expr = self._lower(tree)
        except Unlowerable:
            return None
        if isinstance(expr, Literal) and expr.type in (STRING, NULL):
            return as_type([expr], types.VARCHAR, self.constants)[0] if expr.type == STRING else None
        expr, is_exact = as_ranges(expr, is_condition=False, apply=self.constants.derived)
        return expr if is_exact else None

    def condition(self, tree: Node, *, may_weaken: bool = False) -> Expr | None:
        """A condition that holds where the tree is true. With `may_weaken`, it may hold on further rows."""
        try:
            expr, is_exact = as_ranges(self._truth(tree), apply=self.constants.derived)
        except Unlowerable:
            return None
        return expr if is_exact or (may_weaken and not isinstance(expr, Literal)) else None

    def ref(self, input_: Input, index: int) -> Ref | None:
        """The column of an input, or None if the input is a subquery and the column's type is not known."""
        if input_.table is not None:
            column = input_.table.columns[index]
        elif type_ := self._type_in_subquery(input_, index):
            column = Column(f"c{index}", type_)
        else:
            return None
        self._origins[input_.name, column.name] = Use(input_, index)
        return Ref(input_.name, column)

    def origin(self, ref: Ref) -> Use:
        return self._origins[ref.alias, (ref.outer if isinstance(ref, Within) else ref).column.name]

    def contents(self, tree: Node) -> Contents | None:
        return contents_of(tree, lambda use: ref.type if (ref := self.ref(use.input, use.index)) else None)

    def type_of(self, query: Query, index: int) -> str | None:
        """The type of a result column, if every branch gives it that type without a cast."""
        if (query, index) not in self._types:
            trees = [None if each.is_open else each.items[index].tree for each in selects(query) or ()]
            values = [(self.value(tree) or self.contents(tree)) if tree else None for tree in trees]
            found = {None if value is None else value.type for value in values}
            self._types[query, index] = found.pop() if len(found) == 1 else None
        return self._types[query, index]

    def forget_unknown_types(self) -> None:
        """A column that is a scalar subquery gets its type only once `express` can translate subqueries."""
        self._types = {column: type_ for column, type_ in self._types.items() if type_}

    def _type_in_subquery(self, input_: Input, index: int) -> str | None:
        if input_.cte is None:
            return self.type_of(input_.query, index) if input_.query else None
        try:
            return self.type_of(input_.cte, index)
        except RecursionError:
            # The chain of CTEs is too long to follow. An unknown type only keeps the work on this column local.
            return None

    def _lower(self, tree: Node) -> Expr:
        if isinstance(tree, Use):
            ref = self.ref(tree.input, tree.index)
            if ref is None:
                raise Unlowerable
            return ref
        if values := self.constants.values([tree]):
            return values[0]
        try:
            return self._compound(tree)
        except Unlowerable:
            if self._natives is None or (native := self._natives.lowered(tree, self.value)) is None:
                raise
            return native

    def _compound(self, tree: Node) -> Expr:
        match tree:
            case Conjunction(operator, operands):
                return combine(operator.lower(), [*map(self._truth, operands)])
            case Comparison(operator, left, right):
                compared = self._compare("not_distinct" if "DISTINCT" in operator else operator, left, right)
                return Call("not", (compared,)) if operator == "IS DISTINCT FROM" else compared
            case Between(value, lower, upper):
                return self._between(value, lower, upper)
            case Operator(operator):
                return self._operator(operator, tree.flat_operands)
            case Case(whens, otherwise):
                return self._case([(each.condition, each.result) for each in whens], otherwise)
            case Cast():
                return self._cast(tree)
            case _ if json_paths.extraction(tree):
                return json_paths.lower_extraction(tree, self._lower)
            case FunctionCall():
                return self._function(tree)
            case SubqueryExpression():
                return self._subquery(tree)
        raise Unlowerable

    def _truth(self, tree: Node) -> Expr:
        expr = self._lower(tree)
        require(expr.type in (types.BOOLEAN, NULL))
        return Literal(None, types.BOOLEAN) if expr.type == NULL else casts.without_casts(expr, self.constants)

    def _result_type(self, template: str, trees: Sequence[Node], operands: Sequence[Expr]) -> str:
        given: list[Typed | str] = []
        for tree, operand in zip(trees, operands, strict=True):
            if operand.type in (STRING, NULL):
                given.append("''" if operand.type == STRING else "NULL")
            elif isinstance(tree, Constant) and types.is_integer(operand.type):
                given.append(tree.text)
            else:
                given.append(Typed(operand.type))
        if (type_ := result_type(template, tuple(given))) is None:
            raise Unlowerable
        return type_

    # Conditions

    def _compare(self, op: str, left: Node, right: Node) -> Expr:
        return comparison(op, self._lower(left), self._lower(right), self.constants)

    def _between(self, value: Node, lower: Node, upper: Node) -> Expr:
        """DuckDB casts all three operands to one type, so the two comparisons must be made in that type."""
        # The value is written twice, so nested BETWEENs would grow exponentially.
        require(all(not isinstance(node, Between) for node in syntax.walk(value)))
        # DuckDB gets it whole: it misjudges a plain comparison with the hour of a DATE, but not a BETWEEN.
        require(not (isinstance(lowered := self._lower(value), Call) and lowered.op == "native"))
        bounds = [self._lower(lower), self._lower(upper)]
        if bounds[0].type == bounds[1].type:
            return Call("and", (self._compare(">=", value, lower), self._compare("<=", value, upper)))
        middle, low, high = alike([lowered, *bounds], self.constants)
        return Call(
            "and", (comparison(">=", middle, low, self.constants), comparison("<=", middle, high, self.constants))
        )

    def _operator(self, type_: str, children: list[Node]) -> Expr:
        match type_:
            case "NOT":
                return Call("not", (self._truth(children[0]),))
            case "IS NULL":
                return _is_null(self._lower(children[0]))
            case "IS NOT NULL":
                return Call("not", (_is_null(self._lower(children[0])),))
            case "IN" | "NOT IN":
                among = self._among(children[0], self.constants.values(children[1:]))
                return among if type_ == "IN" else Call("not", (among,))
            case "." | "[ ]":
                return self._field(*children)
            case "COALESCE":
                type_, values = self._choices(children)
                return Call("coalesce", values, type_) if len(values) > 1 else values[0]
        raise Unlowerable

    def _among(self, tree: Node, literals: list[Literal] | None) -> Expr:
        require(literals)
        operands = with_texts_cast([self._lower(tree), *dict.fromkeys(literals or ())])
        return Call("in", alike(operands, self.constants))

    def _list_contains(self, items: Expr, sought: Expr) -> Expr:
        type_ = items.type.removesuffix("[]")
        require(not (isinstance(sought, Literal) and sought.is_null))
        require(type_ == types.VARCHAR if sought.type == STRING else types.are_comparable(type_, sought.type))
        return Call("list_contains", (items, *as_type([sought], type_, self.constants)))

    def _subquery(self, node: SubqueryExpression) -> Expr:
        if not isinstance(query := node.query, Query) or (select := self._express(query)) is None:
            raise Unlowerable
        if node.kind == "EXISTS":
            return Subquery("exists", select)
        require(isinstance(query, Block) and len(query.items) == len(select.outputs) == 1)
        type_ = select.outputs[0].value.type
        if node.operand is None:
            require(select.group == ())
            return Subquery("scalar", select, type=type_)
        operand = self._lower(node.operand)
        require(node.operator == "=" and types.are_comparable(operand.type, type_))
        return Subquery("in", select, operand)

    # Values

    def _choices(self, trees: Sequence[Node]) -> tuple[str, tuple[Expr, ...]]:
        """The type of a choice among values, and those values in its family."""
        operands = [self._lower(tree) for tree in trees]
        type_ = self._result_type(f"coalesce({', '.join(['{}'] * len(trees))})", trees, operands)
        values = as_type(operands, type_, self.constants)
        require(types.are_comparable(type_, *(each.type for each in values)))
        return type_, values

    def _case(self, arms: Sequence[tuple[Node, Node]], otherwise: Node) -> Expr:
        type_, (last, *values) = self._choices([otherwise, *(then for _, then in arms)])
        pairs = zip((self._truth(when) for when, _ in arms), values, strict=True)
        return Call("case", (*(part for pair in pairs for part in pair), last), type_)

    def _extreme(self, op: str, trees: Sequence[Node]) -> Expr:
        """`greatest` or `least`, which skip NULL: the first value that no later one beats."""
        type_, values = self._choices(trees)
        arms: list[Expr] = []
        for place, value in enumerate(values[:-1], 1):
            wins = []
            for other in values[place:]:
                beats, is_given = (
                    comparison(op, value, other, self.constants),
                    isinstance(other, Literal) and not other.is_null,
                )
                wins.append(beats if is_given else Call("or", (beats, _is_null(other))))
            arms += [combine("and", wins), value]
        return Call("case", (*arms, values[-1]), type_)

    def _field(self, tree: Node, name: Node) -> Expr:
        struct, literal = self._lower(tree), self._lower(name)
        field = literal.text if isinstance(literal, Literal) and literal.type in (STRING, types.VARCHAR) else None
        require(not isinstance(struct, Literal) and struct.type.startswith("STRUCT(") and struct.type.endswith(")"))
        if not field or not (type_ := result_type("struct_extract({}, {})", (Typed(struct.type), quote_text(field)))):
            raise Unlowerable
        return Call("field", (struct, Literal(field, types.VARCHAR)), type_)

    def _cast(self, node: Cast) -> Expr:
        value, type_ = self._lower(node.operand), casts.target_of(node) or ""
        if type_ == value.type and not types.is_decimal(type_):
            return value
        if value.type == JSON:
            return json_paths.lower_cast(node, value, type_)
        if value.type in moments.TYPES and type_ in moments.TYPES:
            # A date may be too large for a timestamp.
            require(not (node.is_try and value.type == types.DATE))
            return moment_as(value, type_, self.constants)
        # A constant that is still uncast here fails. A source would raise that even if no row needs the value.
        require(not isinstance(value, Literal))
        return cast(value, type_, is_try=node.is_try)

    def _function(self, node: FunctionCall) -> Expr:
        require(node.path[:-1] in ([], ["main"]) and not node.exports_state)
        require(not node.order_by and not node.argument_names)
        rows = BY_NAME.get(node.name, [])
        # Nested calls of such functions would grow exponentially.
        require(
            node.name not in _REPEATING or sum(syntax.function_name(it) in _REPEATING for it in syntax.walk(node)) <= 3
        )
        match node.name, node.arguments:
            case ("nullif", [value, other]):
                return self._case([(Comparison("=", value, other), syntax.null())], value)
            case ("greatest" | "least", [_, _] | [_, _, _] | [_, _, _, _]):
                return self._extreme(">=" if node.name == "greatest" else "<=", node.arguments)
            case ("if", [when, then, otherwise]):
                return self._case([(when, then)], otherwise)
            case ("contains" | "list_contains", [list_, value]) if elements := self.constants.elements(list_):
                require(types.family(elements[0].type) is types.family(self._lower(value).type))
                return self._among(value, elements)
            case ("struct_extract", [struct, field]):
                return self._field(struct, field)
            case (_, [] | [_]) if any(row.op in AGGREGATES for row in rows):
                return self._aggregate(node, rows)
        require(rows)
        operands = [*map(self._lower, node.arguments)]
        if any(row.op == "list_contains" for row in rows) and len(operands) == 2 and operands[0].type.endswith("[]"):
            return self._list_contains(*operands)
        if len(operands) == 1 and operands[0].type.endswith("[]"):
            require(sizes := [row.op for row in rows if row.op in ("list_length", "list_count")])
            return Call(sizes[0], tuple(operands), types.BIGINT)
        return self._call(node, rows, operands)

    def _call(self, node: FunctionCall, rows: Sequence[Function], operands: Sequence[Expr]) -> Expr:
        """The call by the first row of the table of functions whose signature fits."""
        is_real = node.name in OF_DOUBLES.values() and any(each.type == types.DOUBLE for each in operands)
        # A quotient of FLOATs is a FLOAT.
        require(node.name != "/" or is_real or all(each.type != types.FLOAT for each in operands))
        if node.name == "/" or is_real or (node.name in ("floor", "ceil", "ceiling") and is_integer(operands[0])):
            args = as_type(operands, types.DOUBLE, self.constants)
        else:
            args = tuple(
                as_type([it], types.VARCHAR, self.constants)[0] if it.type == STRING else it for it in operands
            )
        if node.name in JOINING and any(each.type == types.VARCHAR for each in args):
            args = tuple(cast(each, types.VARCHAR) for each in args)
        template = f"{quote_name(node.name)}({', '.join(['{}'] * len(args))})"
        for row in rows:
            if call := row.call(
                args, lambda: self._result_type(template, node.arguments, operands), self.constants.timezone
            ):
                return derived(self.constants, row.rewrite, call) if row.rewrite else call
        raise Unlowerable

    def _aggregate(self, node: FunctionCall, rows: Sequence[Function]) -> Expr:
        if (argument := filtered_argument(node)) is None:
            return COUNT_ROWS
        rows = BY_NAME["sum"] if node.name in COUNT_IF else rows
        value, op = self._lower(argument), rows[0].op
        if op == "count" and not node.is_distinct and isinstance(value, Literal) and not value.is_null:
            return COUNT_ROWS
        require(value.type not in (STRING, NULL))
        if node.is_distinct and op not in ("min", "max", "bool_and", "bool_or"):
            require(op == "count")
            return Call("count_distinct", (value,), types.BIGINT)
        return self._call(
            node, rows, [cast(value, types.DOUBLE) if (op, value.type) == ("sum", types.FLOAT) else value]
        )


def filtered_argument(aggregate: FunctionCall) -> Node | None:
    """The argument of an aggregate that skips NULL, and NULL where its FILTER fails. None for a plain `count(*)`.

    That of `count_if` is the number which it sums.
    """
    argument = next(iter(aggregate.arguments), None)
    if argument is not None and aggregate.name in COUNT_IF:
        argument = syntax.expression("CASE WHEN c THEN 1 WHEN NOT c THEN 0 END", c=argument)
    if aggregate.filter is None:
        return argument
    return syntax.expression("CASE WHEN f THEN v END", f=aggregate.filter, v=argument or syntax.integer(1))


def _is_null(value: Expr) -> Expr:
    if isinstance(value, Call) and value.op == "json":
        return Call("json_lacks", value.args)
    return Call("is_null", (value,))
