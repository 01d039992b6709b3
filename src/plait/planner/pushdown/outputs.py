"""Pushes projection, aggregation and top-N into the parts of a block."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal, Output, Ref, Select, Subquery, aliases, calls, walk
from plait.algebra.tables import distinct_names
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze import aggregation
from plait.planner.analyze.express import is_of_aggregates
from plait.planner.analyze.nulls import is_null
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit, sort_keys
from plait.planner.blocks import Block, Input, JoinGroup, Use, uses
from plait.planner.pushdown.parts import Choice, Choose, Divider, Fetched, Part
from plait.sql import functions, syntax
from plait.sql.nodes import FunctionCall, Node


class Outputs:
    """Serves one block, under every way of dividing it that the search tries."""

    def __init__(self, block: Block, divider: Divider) -> None:
        self._block, self._divider, self._lowering = block, divider, divider.analysis.lowering
        self._other_uses = uses([block.node.ctes, *(each.node for each in block.group.inputs())])
        self._other_uses += [Use(each, index) for each in block.group.inputs() for index in each.kept]
        self._is_rigid = is_rigid = bool(block.fixed) or block.is_volatile()
        """Whether the block must see every row, so that no part may aggregate or limit them."""
        self._is_aggregated = block.is_aggregated()
        self._can_split = not is_rigid and aggregation.only_aggregates(block)
        self._is_set = not is_rigid and block in divider.analysis.as_sets and block.is_plain()
        if self._can_split:
            self._is_set = all(map(aggregation.ignores_duplicates, block.aggregates()))
        self._limit = None if is_rigid or block.has_windows() else row_limit(block, self._lowering)

    def complete(self, parts: list[Part], local: list[Predicate], choose: Choose) -> None:
        """Give the parts their outputs. `local` are the predicates that Plait checks. Only one part may aggregate."""
        checked = [*self._other_uses, *(use for predicate in local for use in predicate.uses)]
        root, replaced = self._block.group, {}
        rest = sorted(parts, key=lambda part: -_size(anchor(part)))
        for part in rest if self._can_split else ():
            is_optional = part.group.kind == "LEFT" and part.group in root.members
            if not (part.group is root or is_optional) or not self._may_group(part):
                continue
            is_whole = not local and set(part.members) == set(root.members)
            final = self._aggregated(part, checked, is_final=True) if is_whole else None
            split = final or self._aggregated(part, checked, is_final=False)
            if split is not None and choose(Choice("aggregate", anchor(part))):
                split = self._with_fewer_products(part, checked, split, choose)
                part.query, part.columns, part.replaced = split.query, split.columns, split.replaced
                replaced = part.replaced
                rest.remove(part)
                break
        used = [*self._result_uses(replaced), *checked] if rest else []
        for part in rest:
            self._give_columns(part, used)
            if self._may_group(part) and (self._is_set or (not self._is_rigid and part.group.kind in ("SEMI", "ANTI"))):
                self._deduplicate(part, choose)
            if part.query.group is None and self._decides_rows(part, local):
                part.query = self._with_top(part, part.query)

    def _may_group(self, part: Part) -> bool:
        return "aggregate" not in self._divider.offer(part.source).forbid

    def _result_uses(self, replaced: dict[int, Node]) -> list[Use]:
        """The columns that the block's results read once these nodes are replaced."""
        results = self._block.results()
        return uses(syntax.rebuild(results, lambda node: replaced.get(id(node))) if replaced else results)

    def _give_columns(self, part: Part, used: Iterable[Use], computed: Sequence[Output] = ()) -> list[Ref]:
        """Make the part return the `computed` values, and those of the used columns that are its own."""
        places = {each: place for place, each in enumerate(part.inputs())}
        ordered = sorted({use for use in used if use.input in places}, key=lambda use: (places[use.input], use.index))
        refs = {use: ref for use in ordered if (ref := self._lowering.ref(use.input, use.index))}
        names = distinct_names([*(each.name for each in computed), *(use.name for use in refs)])[len(computed) :]
        part.columns = dict(zip(refs, names, strict=True))
        part.query = replace(part.query, outputs=(*map(Output, names, refs.values()), *computed))
        return list(refs.values())

    def _deduplicate(self, part: Part, choose: Choose) -> None:
        """Push down DISTINCT. That is sound where the block only asks whether a row exists, never how many do."""
        keys = tuple(output.value for output in part.query.outputs)
        if not keys:
            part.query = replace(part.query, limit=1)
            return
        is_possible = all(types.is_key(key.type) for key in keys) and self._grouping_helps(part, keys)
        if is_possible and choose(Choice("aggregate", anchor(part))):
            part.query = replace(part.query, group=keys)

    def _grouping_helps(self, part: Part, keys: Iterable[Expr]) -> bool:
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

    def _with_fewer_products(self, original: Part, checked: list[Use], split: Part, choose: Choose) -> Part:
        """Offers to group by a factor, such as a tax rate, which can be cheaper than multiplying each row by it."""
        if not calls([output.value for output in split.query.outputs], "*"):
            return split
        other = self._aggregated(original, checked, is_final=False, multiplies=False)
        is_other = other is not None and other.query.group != split.query.group
        return other if other and is_other and not choose(Choice("multiply", anchor(original))) else split

    def _aggregated(
        self, original: Part, checked: list[Use], *, is_final: bool, multiplies: bool = True
    ) -> Part | None:
        """A copy of the part that aggregates, if it can. With `is_final`, its groups must be those of the block."""
        block, part = self._block, replace(original)
        dialect = self._divider.offer(part.source).dialect
        is_optional = part.group is not block.group
        has_outer_join = any(isinstance(member, JoinGroup) for member in part.members)
        computed: dict[Expr, str] = {}

        def is_early(tree: Node) -> bool:
            expr = self._lowering.value(tree)
            if not isinstance(expr, Call) or not _is_computable(expr, part) or not dialect.is_exact(expr):
                return False
            # A row without a partner must add nothing to the aggregate, as its early aggregate will be NULL.
            arguments = tree.arguments if isinstance(tree, FunctionCall) else []
            return not is_optional or any(is_null(each, set(part.inputs())) for each in arguments)

        def column(tree: Node) -> Node:
            expr = self._lowering.value(tree)
            assert isinstance(expr, Call)
            match expr:
                case Call("count", (Ref(_, counted),)) if not counted.nullable and not has_outer_join:
                    expr = replace(expr, args=())
            return Fetched(
                computed.setdefault(expr, f"{expr.op if expr.op[0].isalpha() else 'value'}_{len(computed) + 1}")
            )

        # A group may span several fragments, so their aggregates are always partial.
        is_whole = is_final and part.source != FRAGMENTED
        split = aggregation.split(
            block, self._lowering, is_early, column, is_optional=is_optional, is_final=is_whole, multiplies=multiplies
        )
        if split is None or not all(map(dialect.is_exact, computed)):
            return None
        replaced, partials = split.merged, len(computed)
        key_trees = block.keys if self._is_aggregated else [item.tree for item in block.items]
        lowered = [self._lowering.value(key) for key in key_trees]
        # Grouping sets tell their keys apart by their text, so no two may become one column.
        would_merge = not block.has_one_grouping and len(set(lowered) - {None}) < len(lowered) - lowered.count(None)
        for key, expr in () if is_optional or would_merge else zip(key_trees, lowered, strict=True):
            if isinstance(expr, Call) and _is_computable(expr, part) and aliases(expr) and dialect.can_sort(expr):
                outside = syntax.walk(block.results(), lambda node: not functions.is_aggregate(node))
                replaced |= dict.fromkeys((id(node) for node in outside if node == key), column(key))
        part.replaced = replaced
        outputs = [Output(name, expr) for expr, name in computed.items()]
        refs = self._give_columns(part, [*self._result_uses(replaced), *checked], outputs)
        keys = (*refs, *list(computed)[partials:])
        # Grouping merges values such as 0 and -0. That is harmless only for the block's own grouping keys.
        lowered_keys = {expr for expr in lowered if not isinstance(expr, Literal)}
        if is_final and not (set(keys) == lowered_keys and block.has_one_grouping):
            return None
        if not is_final and not all(types.is_key(key.type) for key in keys):
            return None
        # An aggregate without keys gives a row even for no input, which only a block without GROUP BY expects.
        if not keys and not (is_final and partials and split.is_all_early and not block.node.grouping_sets):
            return None
        if not self._grouping_helps(part, keys):
            return None
        part.query = replace(part.query, group=keys)
        if is_whole:
            part.query = self._finished(part, keys)
        return part

    def _finished(self, part: Part, keys: tuple[Expr, ...]) -> Select:
        """Push down HAVING and LIMIT as well. Plait applies both again, which changes nothing."""
        block, dialect = self._block, self._divider.offer(part.source).dialect
        conditions = [self._lowering.condition(each) for each in syntax.conjuncts(block.node.having)]
        possible = (each for each in conditions if each and keys and is_of_aggregates(each))
        having = tuple(each for each in possible if _is_computable(each, part) and dialect.is_exact(each))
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
            and all(isinstance(member, JoinGroup) and member.kind == "LEFT" for member in others)
            and not (self._is_aggregated or block.node.distinct)
        )

    def _with_top(self, part: Part, query: Select) -> Select:
        """Push down ORDER BY and LIMIT. That is sound only if no later predicate can discard one of the part's rows."""
        order = None if self._limit is None else sort_keys(self._block, self._lowering)
        dialect = self._divider.offer(part.source).dialect

        def can_sort(value: Expr) -> bool:
            is_available = query.group is None or value in query.group or is_of_aggregates(value)
            return is_available and _is_computable(value, part) and dialect.can_sort(value)

        if order is None or not all(can_sort(key.value) for key in order):
            return query
        return replace(query, order=order, limit=self._limit)


def anchor(part: Part) -> Input:
    """A part's largest input. It identifies the part in a `Choice`, even if other choices change its members."""
    return max(part.inputs(), key=_size)


def _size(input_: Input) -> float:
    return (input_.table.rows or 0) if input_.table else 0


def _is_computable(expr: Expr, part: Part) -> bool:
    """Whether an expression reads only this part's columns, and has no subquery."""
    own = {each.name for each in part.inputs()}
    return all(node.alias in own if isinstance(node, Ref) else type(node) is not Subquery for node in walk(expr))
