"""Decides what each part of a block returns: its rows, its groups, or only the first of them."""

from collections.abc import Iterable
from dataclasses import replace

from plait.algebra import types
from plait.algebra.functions import FUNCTIONS
from plait.algebra.queries import Call, Expr, Literal, Output, Ref, Select, Subquery, aliases, walk
from plait.algebra.tables import distinct_names
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze import aggregation
from plait.planner.analyze.express import is_of_aggregates
from plait.planner.analyze.key_graph import ColumnId, column_id
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit, sort_keys
from plait.planner.blocks import Block, Group, Input, Tree, Use, uses
from plait.planner.pushdown.parts import Choice, Choose, Divider, Fetched, Part
from plait.sql import functions, syntax


class Outputs:
    """For one block, whichever way it is divided."""

    def __init__(self, block: Block, divider: Divider) -> None:
        self._block, self._divider, self._lowering = block, divider, divider.analysis.lowering
        self._result_uses = uses(block.results())
        self._other_uses = uses([block.node.ctes, *(each.node for each in block.group.inputs())])
        self._other_uses += [Use(each, index) for each in block.group.inputs() for index in each.kept]
        is_rigid = bool(block.fixed) or block.is_volatile()
        self._is_aggregated = block.is_aggregated()
        self._can_split = not is_rigid and aggregation.only_aggregates(block)
        self._is_set = not is_rigid and block in divider.analysis.as_sets and block.is_plain()
        if self._can_split:
            self._is_set = all(map(aggregation.ignores_duplicates, block.aggregates()))
        self._is_rigid = is_rigid
        self._limit = None if is_rigid or block.has_windows() else row_limit(block, self._lowering)
        self._lowered: dict[int, tuple[Tree, Expr | None]] = {}

    def complete(self, parts: list[Part], local: list[Predicate], choose: Choose) -> None:
        """Gives the parts their outputs. `local` are the block's conditions that no part settles."""
        checked = [*self._other_uses, *(use for predicate in local for use in predicate.uses)]
        results, may_split = self._result_uses, self._can_split
        rest = sorted(parts, key=lambda part: -_size(anchor(part)))
        for part in list(rest):
            is_whole = not local and set(part.members) == set(self._block.group.members)
            is_eligible = may_split and part.group in self._optional_or_root() and self._may_group(part)
            split = self._split(part, checked, is_whole) if is_eligible else None
            if split is not None and choose(Choice("aggregate", anchor(part))):
                split = self._with_fewer_products(part, checked, split, choose)
                part.query, part.columns, part.replaced = split.query, split.columns, split.replaced
                results, may_split = uses(self._rewritten_results(part.replaced)), False
                rest.remove(part)
        for part in rest:
            self._give_columns(part, [*results, *checked])
            if self._may_group(part) and (self._is_set or (not self._is_rigid and part.group.kind in ("SEMI", "ANTI"))):
                self._deduplicate(part, choose)
            if part.query.group is None and self._decides_rows(part, local):
                part.query = self._with_top(part, part.query)

    def _optional_or_root(self) -> list[Group]:
        return [self._block.group, *(each for each in self._block.group.subgroups() if each.kind == "LEFT")]

    def _may_group(self, part: Part) -> bool:
        return "aggregate" not in self._divider.offer(part.source).forbid

    def _lower(self, tree: Tree) -> Expr | None:
        if id(tree) not in self._lowered:
            self._lowered[id(tree)] = tree, self._lowering.value(tree)
        return self._lowered[id(tree)][1]

    def _rewritten_results(self, replaced: dict[int, Tree]) -> list[Tree]:
        return syntax.rebuild(self._block.results(), lambda node: replaced.get(id(node)))

    def _refs(self, part: Part, used: Iterable[Use]) -> dict[ColumnId, Ref]:
        inputs = {each: place for place, each in enumerate(part.inputs())}
        values = {column_id(use): use for use in used if use.input in inputs}
        ordered = sorted(values.items(), key=lambda pair: (inputs[pair[1].input], pair[1].index))
        return {value: ref for value, use in ordered if (ref := self._lowering.ref(use.input, use.index))}

    def _give_columns(self, part: Part, used: Iterable[Use], computed: Iterable[Output] = ()) -> None:
        refs, more = self._refs(part, used), list(computed)
        wanted = [*(each.name for each in more), *(_name(value) for value in refs)]
        part.columns = dict(zip(refs, distinct_names(wanted)[len(more) :], strict=True))
        part.query = replace(part.query, outputs=(*(Output(part.columns[v], ref) for v, ref in refs.items()), *more))

    def _deduplicate(self, part: Part, choose: Choose) -> None:
        """Sound where the block only asks whether a row exists, and never how many like it."""
        keys = tuple(output.value for output in part.query.outputs)
        if not keys:
            part.query = replace(part.query, limit=1)
        elif (
            all(types.is_key(key.type) for key in keys)
            and self._reduces(part, keys)
            and choose(Choice("aggregate", anchor(part)))
        ):
            part.query = replace(part.query, group=keys)

    def _reduces(self, part: Part, keys: Iterable[Expr]) -> bool:
        """Whether the source can group by these keys, and two rows might share them."""
        grouped = set(keys)
        tables = [(each.name, each.table) for each in part.inputs()]
        is_unique = all(
            table
            and table.primary_key
            and all(Ref(alias, column) in grouped for column in table.columns if column.name in table.primary_key)
            for alias, table in tables
        )
        return not is_unique and all(map(self._divider.offer(part.source).dialect.can_sort, grouped))

    def _split(self, original: Part, checked: list[Use], is_whole: bool) -> Part | None:
        """A copy of the part that aggregates early, if it can."""
        if is_whole and (final := self._aggregated(original, checked, is_final=True)):
            return final
        return self._aggregated(original, checked, is_final=False)

    def _with_fewer_products(self, original: Part, checked: list[Use], split: Part, choose: Choose) -> Part:
        """Where a factor has few values, as a rate has, grouping by it costs a source less than multiplying by it."""
        outputs = (output.value for output in split.query.outputs)
        if not any(isinstance(node, Call) and node.op == "*" for each in outputs for node in walk(each)):
            return split
        other = self._aggregated(original, checked, is_final=False, multiplies=False)
        is_other = other is not None and other.query.group != split.query.group
        return other if other and is_other and not choose(Choice("multiply", anchor(original))) else split

    def _aggregated(
        self, original: Part, checked: list[Use], *, is_final: bool, multiplies: bool = True
    ) -> Part | None:
        """`is_final`: each of the part's groups must be one of the block's, so HAVING and LIMIT can follow."""
        block, part = self._block, replace(original)
        dialect = self._divider.offer(part.source).dialect
        own, is_optional = {each.name for each in part.inputs()}, part.group is not block.group
        has_outer_join = any(isinstance(member, Group) for member in part.members)
        computed: dict[Expr, str] = {}

        def is_here(expr: Expr | None) -> bool:
            return expr is not None and aliases(expr) <= own and not any(type(each) is Subquery for each in walk(expr))

        def is_early(tree: Tree) -> bool:
            expr = self._lowering.value(tree)
            if not isinstance(expr, Call) or not is_here(expr) or not dialect.is_exact(expr):
                return False
            return not is_optional or (bool(expr.args) and _is_null_without_row(expr.args[0]))

        def column(tree: Tree) -> Tree:
            expr = self._lowering.value(tree)
            assert isinstance(expr, Call)
            match expr:
                case Call("count", (Ref(_, counted),)) if not counted.nullable and not has_outer_join:
                    expr = replace(expr, args=())
            return Fetched(
                computed.setdefault(expr, f"{expr.op if expr.op[0].isalpha() else 'value'}_{len(computed) + 1}")
            )

        # Each fragment gives its own share of a group.
        is_whole = is_final and part.source != FRAGMENTED
        split = aggregation.split(
            block, self._lowering, is_early, column, is_optional=is_optional, is_final=is_whole, multiplies=multiplies
        )
        if split is None or not all(map(dialect.is_exact, computed)):
            return None
        replaced, partials = split.merged, len(computed)
        key_trees = block.keys if self._is_aggregated else [item.tree for item in block.items]
        lowered = [self._lower(key) for key in key_trees]
        # Grouping sets tell their keys apart by their text, so no two may become one column.
        would_merge = not block.has_one_grouping and len(set(lowered) - {None}) < len(lowered) - lowered.count(None)
        for key in () if is_optional or would_merge else key_trees:
            if (
                isinstance(expr := self._lower(key), Call)
                and is_here(expr)
                and aliases(expr)
                and dialect.can_sort(expr)
            ):
                outside = syntax.walk(block.results(), lambda node: not functions.is_aggregate(node))
                replaced |= dict.fromkeys((id(node) for node in outside if node == key), column(key))
        part.replaced = replaced
        used = [*uses(self._rewritten_results(replaced)), *checked]
        self._give_columns(part, used, (Output(name, expr) for expr, name in computed.items()))
        keys = (*self._refs(part, used).values(), *list(computed)[partials:])
        # 0 and -0 are one group, but only a key of the block itself may forget which of them it was.
        lowered_keys = {expr for expr in lowered if not isinstance(expr, Literal)}
        if is_final and not (set(keys) == lowered_keys and block.has_one_grouping):
            return None
        if not is_final and not all(types.is_key(key.type) for key in keys):
            return None
        # Without keys there is one row even for no input, as only a block without GROUP BY expects.
        if not keys and not (is_final and partials and split.is_all_early and not block.node.grouping_sets):
            return None
        if not self._reduces(part, keys):
            return None
        part.query = replace(part.query, group=keys)
        if is_whole:
            part.query = self._finished(part, keys)
        return part

    def _finished(self, part: Part, keys: tuple[Expr, ...]) -> Select:
        """Send HAVING and LIMIT as well. Both are applied here again, to the same effect."""
        block, dialect = self._block, self._divider.offer(part.source).dialect
        own = {each.name for each in part.inputs()}
        conditions = [self._lowering.condition(each) for each in syntax.conjuncts(block.node.having)]
        having = tuple(
            each
            for each in conditions
            if each is not None and keys and is_of_aggregates(each) and aliases(each) <= own
            if not any(isinstance(node, Subquery) for node in walk(each)) and dialect.is_exact(each)
        )
        query = replace(part.query, having=having)
        if len(having) < len(conditions) or (self._is_aggregated and block.node.distinct):
            return query
        return self._with_top(part, query)

    def _decides_rows(self, part: Part, local: list[Predicate]) -> bool:
        """Whether each row of the part gives the block at least one row."""
        block = self._block
        others = [member for member in block.group.members if member not in part.members]
        return (
            part.group is block.group
            and not any(predicate.condition in block.group.conditions for predicate in local)
            and all(isinstance(member, Group) and member.kind == "LEFT" for member in others)
            and not (self._is_aggregated or block.node.distinct)
        )

    def _with_top(self, part: Part, query: Select) -> Select:
        """Sound only when the part's rows are final: a later condition could discard some, and none would follow."""
        order = None if self._limit is None else sort_keys(self._block, self._lowering)
        if order is None:
            return query
        dialect, own = self._divider.offer(part.source).dialect, {each.name for each in part.inputs()}
        for value in (key.value for key in order):
            if any(isinstance(node, Subquery) for node in walk(value)) or not aliases(value) <= own:
                return query
            if not dialect.can_sort(value) or not (
                query.group is None or value in query.group or is_of_aggregates(value)
            ):
                return query
        return replace(query, order=order, limit=self._limit)


def anchor(part: Part) -> Input:
    """The input that stands for a part in choices, however the part grows or shrinks."""
    return max(part.inputs(), key=_size)


def _size(input_: Input) -> float:
    return (input_.table.rows or 0) if input_.table else 0


def _name(value: ColumnId) -> str:
    assert isinstance(value.owner, Input)
    return Use(value.owner, value.index).name


def _is_null_without_row(expr: Expr) -> bool:
    if isinstance(expr, Call):
        return FUNCTIONS[expr.op].is_strict and any(map(_is_null_without_row, expr.args))
    return isinstance(expr, Ref)
