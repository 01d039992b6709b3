"""Has a source compute expressions of a block, so that their values travel in place of their columns.

Some functions are the same at a source as in DuckDB on all but a few *odd* rows. For those, the source gives the value
on ordinary rows, and the expression's columns on odd ones. Plait then computes the odd rows' values itself.

A value in JSON needs no odd rows: the source gives the piece of JSON at its path, and Plait reads the value from that.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from plait.algebra import types
from plait.algebra.functions import AGGREGATES, FUNCTIONS
from plait.algebra.functions.json import PATH_OPS, parses_text
from plait.algebra.queries import COUNT_ROWS, Call, Expr, Literal, Output, Ref, Subquery, calls, free_refs, walk
from plait.planner.analyze import json_paths
from plait.planner.analyze.lowering import Lowering, filtered_argument
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.time_grain import grain_of
from plait.planner.blocks import Input, JoinGroup, Use, uses
from plait.planner.pushdown.parts import Fetched, Part
from plait.sources.dialect import Dialect
from plait.sql import functions, syntax
from plait.sql.nodes import Comparison, Conjunction, FunctionCall, Lambda, Node, Operator

_OF_ODD_GROUP = {
    "sum": "CAST(v AS {}) * n",
    "count": "CASE WHEN v IS NULL THEN 0 ELSE n END",
    **dict.fromkeys(("min", "max", "bool_and", "bool_or"), "v"),
}
"""The aggregates of `n` rows that all have the value `v`."""


@dataclass(frozen=True)
class _Form:
    """How a source gives the value of an expression."""

    value: Expr
    carried: tuple[tuple[Use, Expr], ...] = ()
    """Unless the value is exact: each of the expression's columns, with an expression that is NULL on ordinary rows."""
    flag: Expr | None = None
    """Tells which rows are odd, if the carried columns do not."""
    is_piece: bool = False
    """Whether `value` is only the `json_piece` of the expression."""


class Computation:
    """Collects what one part computes, and the trees that take the place of those expressions in Plait."""

    def __init__(
        self, part: Part, lowering: Lowering, dialect: Dialect, *, groups: bool, prefers_pieces: bool = True
    ) -> None:
        """`groups` says that the part will be grouped by all the values that are not aggregates.

        With `prefers_pieces`, it groups by a piece of JSON, where it could also aggregate all but the odd rows.
        """
        self._prefers_pieces = prefers_pieces
        self._part, self._lowering, self._dialect, self._groups = part, lowering, dialect, groups
        self._inputs = set(part.inputs())
        self._names: dict[Expr, str] = {}
        self._forms: dict[Expr, _Form | None] = {}
        self.replaced: dict[int, Node] = {}

    @property
    def outputs(self) -> list[Output]:
        return [Output(name, expr) for expr, name in self._names.items()]

    @property
    def aggregates(self) -> list[Expr]:
        return [expr for expr in self._names if calls([expr], *AGGREGATES)]

    @property
    def values(self) -> list[Expr]:
        return [expr for expr in self._names if not calls([expr], *AGGREGATES)]

    # Aggregates

    def can_aggregate(self, tree: Node) -> bool:
        expr = self._lowering.value(tree)
        if not isinstance(expr, Call) or not is_computable(expr, self._part):
            return False
        return self._dialect.is_exact(expr) or self._apart_from_odd(tree, expr) is not None

    def aggregate(self, tree: Node) -> Node:
        """The aggregate's value for one of the part's groups.

        The carried columns are among the keys, so a group has either only ordinary rows, or only equal odd ones.
        """
        expr = self._lowering.value(tree)
        assert isinstance(expr, Call)
        if (found := None if self._dialect.is_exact(expr) else self._apart_from_odd(tree, expr)) is None:
            match expr:
                case Call("count", (Ref() as counted,)) if not self._may_be_null(counted):
                    expr = COUNT_ROWS
            return self._column(expr)
        argument, form = found
        template = _OF_ODD_GROUP[expr.op].format(expr.type)
        odd = syntax.expression(template, v=self._from_carried(argument, form), n=self._column(COUNT_ROWS))
        return self._either(form, odd, self._column(replace(expr, args=(form.value,))))

    def _apart_from_odd(self, tree: Node, aggregate: Call) -> tuple[Node, _Form] | None:
        """The argument of an aggregate and its form, if the source can aggregate the ordinary rows."""
        argument = filtered_argument(tree) if isinstance(tree, FunctionCall) else None
        if argument is None or aggregate.op not in _OF_ODD_GROUP or aggregate.args != (self._lowering.value(argument),):
            return None
        is_by_pieces = calls(aggregate.args, *PATH_OPS) and (self._prefers_pieces or self._has_many_pieces(aggregate))
        form = None if is_by_pieces else self._inexact_form(argument, aggregate.args[0])
        return (argument, form) if form and self._dialect.is_exact(replace(aggregate, args=(form.value,))) else None

    # Values of single rows

    def compute_keys(self, keys: Sequence[Node], trees: Sequence[Node]) -> None:
        """Compute the keys, wherever they stand in `trees`. Of each, the source computes as much as it can."""
        for node in occurrences(keys, trees):
            form = self._cheap_form(node)
            # A server would convert each row's time to the zone and back. The way back can wait for the groups.
            if form and not (form.carried and calls([form.value], "zoned_trunc")):
                self._replace(node, form)
            elif self._compute_grains(node) or not form:
                for piece, form in self._outermost(
                    [node], lambda expr: _cannot_fail(expr) and not calls([expr], "zoned_trunc")
                ):
                    self._replace(piece, form)
            else:
                self._replace(node, form)

    def _compute_grains(self, key: Node) -> bool:
        """Compute the month, day or hour for each function in a key that needs no more. Tells whether there is one."""
        is_found = False
        for node in syntax.walk(key, lambda node: id(node) not in self.replaced):
            if (grain := grain_of(node, self._lowering)) and (form := self._form(grain.start)):
                self.replaced[id(node)] = grain.applied(self._read(grain.start, form))
                is_found = True
        return is_found

    def compute_smaller(self, roots: Sequence[Node], predicates: Sequence[Predicate], others: Iterable[Use]) -> None:
        """Compute what frees the part from sending a column: a piece of a large value, or a condition's recheck.

        `roots` are the trees that are evaluated on single rows, and `others` all the columns that are read elsewhere.
        Rows that Plait would discard are computed too, so nothing is chosen that could raise an error.
        """
        found: list[tuple[Node, _Form]] = []
        for predicate in (each for each in predicates if each.condition and each.inputs <= self._inputs):
            assert predicate.condition is not None
            if predicate.expr and _cannot_fail(predicate.expr) and (form := self._recheck(predicate)):
                found.append((predicate.condition.tree, form))
        trees = [*roots, *(each.condition.tree for each in predicates if each.condition)]
        whole = {id(tree) for tree, _ in found}
        found += self._outermost([it for it in trees if id(it) not in whole], _is_extraction, _reads_large_value)
        if found:
            gone = {id(tree) for tree, _ in found} | self.replaced.keys()
            needed = {*others, *uses(syntax.rebuild(trees, lambda it: syntax.null() if id(it) in gone else None))}
            for tree, form in found:
                if not needed.issuperset(uses(tree)):
                    self._replace(tree, form)

    def _recheck(self, predicate: Predicate) -> _Form | None:
        assert predicate.condition is not None and predicate.expr is not None
        is_sent = Call("holds_or_odd", (predicate.expr,)) in self._part.query.where
        is_own = self._part.group is self._part.block.group
        form = self._form(predicate.condition.tree) if is_own and (is_sent or self._groups) else None
        if form is None or not is_sent:
            return form
        # Every ordinary row that the source sends has met the condition.
        use = form.carried[0][0] if form.carried and form.flag is None else None
        if not (ref := use and self._lowering.ref(use.input, use.index)) or not self._may_be_null(ref):
            return replace(form, value=Literal("true", types.BOOLEAN))
        # A constant or a `coalesce` can make a row with NULL odd. It is then sent, but carries nothing to show that.
        is_given = Call("not", (Call("is_null", (ref,)),))
        return replace(form, value=is_given) if self._can_send(is_given) else form

    def _may_be_null(self, ref: Ref) -> bool:
        return ref.column.nullable or any(isinstance(member, JoinGroup) for member in self._part.members)

    def _outermost(
        self, trees: Sequence[Node], accepts: Callable[[Expr], bool], may_be: Callable[[Node], bool] = lambda _: True
    ) -> Iterator[tuple[Node, _Form]]:
        """The largest accepted expressions that the source can compute. `may_be` is a quick first test."""
        pending = list(reversed(trees))
        while pending:
            if id(node := pending.pop()) in self.replaced or not node.child_fields:
                continue
            expr = self._lowering.value(node) if may_be(node) else None
            if expr is not None and (form := (accepts(expr) and self._cheap_form(node)) or self._piece(node, expr)):
                yield node, form
            else:
                pending += reversed(syntax.children(node))

    def _cheap_form(self, tree: Node) -> _Form | None:
        """Testing JSON for odd values takes a source several times as long as extracting its pieces."""
        form = self._form(tree)
        return None if form and form.carried and calls([form.value], *PATH_OPS) else form

    def _piece(self, tree: Node, expr: Expr) -> _Form | None:
        piece = json_paths.piece_of(tree, expr)
        if piece is None or not (isinstance(piece.args[0], Ref) and is_computable(piece, self._part)):
            return None
        return _Form(piece, is_piece=True) if self._can_send(piece) and not self._has_many_pieces(piece) else None

    def _has_many_pieces(self, expr: Expr) -> bool:
        """Whether the expression follows a path into a document that is cheaper to send than all its wanted pieces."""
        documents = (it.args[0] for it in walk(expr) if isinstance(it, Call) and it.op in (*PATH_OPS, "json_piece"))
        return any(isinstance(it, Ref) and self._piece_counts[it] > self._dialect.most_pieces(it) for it in documents)

    @functools.cached_property
    def _piece_counts(self) -> Counter[Expr]:
        """For each document, how many pieces of it the block's results need."""
        outermost = syntax.walk(self._part.block.results(), lambda node: not json_paths.extraction(node))
        pieces = {json_paths.piece_of(it, self._lowering.value(it)) for it in outermost if json_paths.extraction(it)}
        return Counter(piece.args[0] for piece in pieces if piece)

    def _form(self, tree: Node) -> _Form | None:
        expr = self._lowering.value(tree)
        if not isinstance(expr, Call) or not free_refs(expr) or calls([expr], *AGGREGATES):
            return None
        # An outer join makes a computed value NULL, so the expression must be NULL for NULL columns as well.
        if not is_computable(expr, self._part) or not (self._part.group is self._part.block.group or _is_strict(expr)):
            return None
        if self._has_many_pieces(expr):
            return None
        if expr not in self._forms:
            form = _Form(expr) if self._can_send(expr) else self._inexact_form(tree, expr)
            self._forms[expr] = form if form and self._can_send(form.value) else None
        return self._forms[expr]

    def _inexact_form(self, tree: Node, expr: Expr) -> _Form | None:
        is_odd, carried = Call("is_odd", (expr,)), []
        if not self._dialect.is_exact(is_odd):
            return None
        for use in dict.fromkeys(uses(tree)):
            column = self._lowering.value(use)
            if column is not None and column.type == "JSON":
                column = self._lowering.value(syntax.cast(use, types.VARCHAR))
            if column is None or use.input not in self._inputs or (self._groups and not types.is_key(column.type)):
                return None
            carried.append((use, Call("case", (is_odd, column, Literal(None, column.type)), column.type)))
        flag = None if len(carried) == 1 and _is_strict(expr) else is_odd
        is_possible = all(self._can_send(value) for _, value in carried) and (flag is None or self._can_send(flag))
        return _Form(Call("unless_odd", (expr,), expr.type), tuple(carried), flag) if is_possible else None

    def _can_send(self, expr: Expr) -> bool:
        return self._dialect.can_sort(expr) if self._groups else self._dialect.is_exact(expr)

    def _replace(self, tree: Node, form: _Form) -> None:
        self.replaced[id(tree)] = self._read(tree, form)

    def _read(self, tree: Node, form: _Form) -> Node:
        """The expression's value, from what the source sends."""
        value = syntax.expression("true") if isinstance(form.value, Literal) else self._column(form.value)
        value = json_paths.from_piece(tree, value) if form.is_piece else value
        return self._either(form, self._from_carried(tree, form), value) if form.carried else value

    def _from_carried(self, tree: Node, form: _Form) -> Node:
        columns: dict[Node, Node] = {}
        for use, value in form.carried:
            ref = self._lowering.ref(use.input, use.index)
            assert ref is not None
            columns[use] = self._column(value) if value.type == ref.type else syntax.cast(self._column(value), ref.type)
        return syntax.replace_all(tree, Use, columns.__getitem__)

    def _either(self, form: _Form, odd: Node, ordinary: Node) -> Node:
        test, column = ("c", form.flag) if form.flag else ("c IS NOT NULL", form.carried[0][1])
        return syntax.expression(f"CASE WHEN {test} THEN a ELSE b END", c=self._column(column), a=odd, b=ordinary)

    def _column(self, expr: Expr) -> Node:
        label = expr.op if isinstance(expr, Call) and expr.op[0].isalpha() else "value"
        return Fetched(self._part.inputs()[0], self._names.setdefault(expr, f"{label}_{len(self._names) + 1}"))


def occurrences(keys: Sequence[Node], trees: Sequence[Node]) -> list[Node]:
    """The outermost places outside aggregates where one of the grouping keys stands."""
    outside = syntax.walk(trees, lambda node: not functions.is_aggregate(node) and node not in keys)
    return [node for node in outside if node.child_fields and node in keys]


def is_computable(expr: Expr, part: Part) -> bool:
    """Whether an expression reads only this part's columns, and has no subquery."""
    own = {each.name for each in part.inputs()}
    return all(node.alias in own if isinstance(node, Ref) else type(node) is not Subquery for node in walk(expr))


def can_sort_early(expr: Expr, part: Part, dialect: Dialect) -> bool:
    """Whether a part's source may sort by an expression, also on the rows that Plait would have discarded first."""
    return is_computable(expr, part) and bool(free_refs(expr)) and _cannot_fail(expr) and dialect.can_sort(expr)


def _is_strict(expr: Expr) -> bool:
    """Whether the expression is NULL if all its columns are."""
    if isinstance(expr, Call):
        return FUNCTIONS[expr.op].is_strict and any(map(_is_strict, expr.args))
    return isinstance(expr, Ref)


def _cannot_fail(expr: Expr) -> bool:
    return not any(isinstance(it, Call) and (FUNCTIONS[it.op].may_fail or parses_text(it)) for it in walk(expr))


def _is_extraction(expr: Expr) -> bool:
    """Whether it takes a small piece out of a column, or a piece of such a piece."""
    if not isinstance(expr, Call) or not FUNCTIONS[expr.op].extracts or not _cannot_fail(expr):
        return False
    return isinstance(expr.args[0], Ref) or _is_extraction(expr.args[0])


def with_large_operands(trees: Sequence[Node]) -> set[Input]:
    """The inputs with a column of which some function in the trees might extract a piece."""
    applied = (it for it in syntax.walk(trees) if isinstance(it, FunctionCall | Operator | Lambda))
    return {
        use.input for it in applied if not functions.is_aggregate(it) and _reads_large_value(it) for use in uses(it)
    }


def _reads_large_value(tree: Node) -> bool:
    """Whether the first operand, or its first operand and so on, is a column whose values may be large."""
    if isinstance(tree, Conjunction | Comparison):
        return False
    while operands := syntax.children(tree):
        tree = operands[0]
    if not isinstance(tree, Use) or tree.input.table is None:
        return False
    type_ = tree.input.table.columns[tree.index].type
    return type_ in (types.VARCHAR, "JSON") or type_.endswith("]") or type_.startswith("STRUCT")
