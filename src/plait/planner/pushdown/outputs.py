"""Pushes projection, aggregation and top-N into the parts of a block."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal, Output, Ref, Select, calls, free_refs
from plait.algebra.tables import distinct_names
from plait.fragments.tables import FRAGMENTED
from plait.planner.analyze import aggregation
from plait.planner.analyze.express import is_of_aggregates
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import row_limit, sort_keys
from plait.planner.blocks import Block, Input, JoinGroup, Query, Use, uses
from plait.planner.pushdown.computed import Computation, is_computable, with_large_operands
from plait.planner.pushdown.early_aggregates import EarlyAggregates
from plait.planner.pushdown.parts import Choice, Choose, Divider, Part, substituted
from plait.sql import functions, syntax
from plait.sql.nodes import Node


class Outputs:
    """Serves one block, under every way of dividing it that the search tries."""

    def __init__(self, block: Block, divider: Divider) -> None:
        self._block, self._divider, self._lowering = block, divider, divider.analysis.lowering
        self._other_uses = uses([block.node.ctes, *(each.node for each in block.group.inputs())])
        self._other_uses += [Use(each, index) for each in block.group.inputs() for index in each.kept]
        self._is_rigid = is_rigid = bool(block.fixed) or block.is_volatile()
        """Whether the block must see every row, so that no part may aggregate or limit them."""
        self._is_aggregated = block.is_aggregated()
        self._offered: set[Choice] = set()
        self._with_large_operands = with_large_operands([*block.results(), *(it.tree for it in block.conditions())])
        self._can_split = not is_rigid and aggregation.only_aggregates(block)
        self._is_set = not is_rigid and block in divider.analysis.as_sets and block.is_plain()
        if self._can_split:
            self._is_set = all(map(aggregation.ignores_duplicates, block.aggregates()))
        self._limit = None if is_rigid or block.has_windows() else row_limit(block, self._lowering)

    def complete(self, parts: list[Part], local: list[Predicate], choose: Choose) -> None:
        """Give the parts their outputs. `local` are the predicates that Plait checks."""
        by_size = largest_first(parts)
        for part, aggregating in self._aggregating(by_size, local, choose).items() if self._can_split else ():
            vars(part).update(vars(aggregating))
        rest = [part for part in by_size if not part.is_aggregating]
        computed = {part: self._smaller_values(part, local) for part in rest}
        replaced = {node: tree for part in parts for node, tree in part.replaced.items()}
        used = self._read(self._block.results(), local, replaced) if rest else []
        for part in rest:
            self._give_columns(part, used, computed[part])
            if self._may_group(part) and (self._is_set or (not self._is_rigid and part.group.kind in ("SEMI", "ANTI"))):
                self._deduplicate(part, choose)
            if part.query.group is None and self._decides_rows(part, local):
                part.query = self._with_top(part, part.query)

    def _aggregating(self, parts: list[Part], local: list[Predicate], choose: Choose) -> dict[Part, Part]:
        """The parts that are chosen to aggregate early, each with a copy that does."""
        root, chosen = self._block.group, dict[Part, Part]()
        joined = {ref for each in local if len(each.inputs) > 1 for ref in _equated(each)}

        def offer(choice: Choice) -> bool:
            self._offered.add(choice)
            return choose(choice)

        for part in parts:
            is_optional = part.group.kind == "LEFT" and part.group in root.members
            if not (part.group is root or is_optional) or not self._may_group(part) or _is_unique(part, joined):
                continue
            choice = Choice("aggregate", anchor(part))
            # Finding out whether a part can aggregate is slow, and seldom changes from one trial to the next.
            if choice in self._offered and not choose(choice):
                continue
            if not chosen:
                is_whole = not local and set(part.members) == set(root.members)
                split = (self._alone(part, local, is_final=True) if is_whole else None) or self._alone(part, local)
                if split is not None and offer(choice):
                    chosen[part] = self._with_less_computing(part, local, split, choose)
            elif not self._is_set and (together := self._aggregated([*chosen, part], local)) and offer(choice):
                chosen = dict(zip([*chosen, part], together, strict=True))
        return chosen

    def _may_group(self, part: Part) -> bool:
        return "aggregate" not in self._divider.offer(part.source).forbid

    def _read(self, trees: Sequence[Node], local: Sequence[Predicate], replaced: Mapping[int, Node]) -> list[Use]:
        """The columns that Plait reads for these trees, for the predicates and elsewhere, once nodes are replaced."""
        if not replaced:
            return [*uses(trees), *(use for each in local for use in each.uses), *self._other_uses]
        conditions = [each.condition.tree for each in local if each.condition]
        return [*uses(substituted([*trees, *conditions], replaced)), *self._other_uses]

    def _outside_aggregates(self) -> list[Node]:
        """The columns and the grouping keys that the block reads outside its aggregates."""
        results, keys = self._block.results(), self._block.keys
        nodes = syntax.walk(results, lambda node: not functions.is_aggregate(node) and node not in keys)
        return [node for node in nodes if isinstance(node, Use | Query) or node in keys]

    def _smaller_values(self, part: Part, local: list[Predicate]) -> list[Output]:
        """Make a part that does not aggregate compute the values that are smaller than their columns."""
        block, dialect = self._block, self._divider.offer(part.source).dialect
        if self._is_rigid or part.source == FRAGMENTED or not block.has_one_grouping:
            return []
        inputs = set(part.inputs())
        if inputs.isdisjoint(self._with_large_operands) and not any(each.inputs <= inputs for each in local):
            return []
        roots, others = block.results(), self._other_uses
        if self._is_aggregated:
            # Above a grouping, an expression may be replaced only within a key, and then in all the key's places.
            roots = [*block.aggregates(), *self._outside_aggregates()]
        computation = Computation(part, self._lowering, dialect, groups=False)
        computation.compute_smaller(roots, local, others)
        outputs = computation.outputs
        if not outputs or not dialect.can_answer(replace(part.query, outputs=tuple(outputs))):
            return []
        part.replaced = computation.replaced
        return outputs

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

    def _grouping_helps(self, part: Part, keys: Iterable[Expr], *, is_limited: bool = False) -> bool:
        """Whether the source can group by these keys, and two rows might share them or a LIMIT may follow."""
        grouped, dialect = set(keys), self._divider.offer(part.source).dialect
        return (is_limited or not _is_unique(part, grouped)) and all(map(dialect.can_sort, grouped))

    def _with_less_computing(self, original: Part, local: list[Predicate], split: Part, choose: Choose) -> Part:
        """Offers to group by a column with few values, which can be cheaper than computing with it on each row.

        That column is the argument of a function, such as a status in `lower(status)`, or a factor, such as a tax rate.
        A piece of JSON is such a column too, and so is the argument of `count(DISTINCT x)`.
        """
        if calls([output.value for output in split.query.outputs], "count_distinct"):
            other = self._alone(original, local)
            split = other if other and not choose(Choice("distinct", anchor(original))) else split
        if calls(split.query.group or (), "json_piece"):
            other = self._alone(original, local, prefers_pieces=False)
            is_other = other is not None and other.query.group != split.query.group
            return other if other and is_other and choose(Choice("compute", anchor(original))) else split
        computes = True
        inputs = free_refs(*(key for key in split.query.group or () if isinstance(key, Call)))
        if inputs and all(ref.type == types.VARCHAR for ref in inputs):
            other = self._alone(original, local, computes=False)
            if other and other.query.group != split.query.group and not choose(Choice("compute", anchor(original))):
                split, computes = other, False
        if not calls([output.value for output in split.query.outputs], "*"):
            return split
        other = self._alone(original, local, computes=computes, multiplies=False)
        is_other = other is not None and other.query.group != split.query.group
        return other if other and is_other and not choose(Choice("multiply", anchor(original))) else split

    def _aggregated(
        self,
        originals: Sequence[Part],
        local: list[Predicate],
        *,
        is_final: bool = False,
        computes: bool = True,
        multiplies: bool = True,
        prefers_pieces: bool = True,
    ) -> list[Part] | None:
        """Copies of the parts that aggregate, if all can. With `is_final`, the groups must be those of the block."""
        block, parts = self._block, [*map(replace, originals)]
        early = EarlyAggregates(originals, self._lowering, self._divider, prefers_pieces=prefers_pieces)
        # A group may span several fragments, so their aggregates are always partial.
        is_whole = is_final and parts[0].source != FRAGMENTED
        split = aggregation.split(
            block, self._lowering, early.can_compute, early.column, is_final=is_whole, multiplies=multiplies
        )
        if split is None or not early.are_exact():
            return None
        key_trees = block.keys if self._is_aggregated else [item.tree for item in block.items]
        for part, computation in zip(parts, early.computations, strict=True):
            if computes and part.group is block.group:
                computation.compute_keys(key_trees, block.results())
            if computes and not is_final:
                merged = [split.merged.get(id(each), each) for each in block.aggregates()]
                others = self._read(self._outside_aggregates(), [], computation.replaced)
                computation.compute_smaller(merged, local, [*others, *self._other_uses])
            part.replaced, part.is_aggregating = split.merged | computation.replaced, True
        replaced = {node: tree for part in parts for node, tree in part.replaced.items()}
        if not block.keeps_keys_apart(lambda tree: substituted(tree, replaced)):
            return self._aggregated(originals, local, is_final=is_final, computes=False) if computes else None
        used = self._read(block.results(), local, replaced)
        for part, computation in zip(parts, early.computations, strict=True):
            keys = (*self._give_columns(part, used, computation.outputs), *computation.values)
            # Grouping merges values such as 0 and -0. That is harmless only for the block's own grouping keys.
            if not (self._are_final(keys, key_trees) if is_final else all(types.is_key(key.type) for key in keys)):
                return None
            # An aggregate without keys gives a row even for no input, which only a block without GROUP BY expects.
            is_total = is_final and computation.aggregates and split.is_all_early and not block.node.grouping_sets
            is_limited = is_whole and self._limit is not None
            if not (keys or is_total) or not self._grouping_helps(part, keys, is_limited=is_limited):
                return None
            part.query = replace(part.query, group=keys)
            if is_whole:
                part.query = self._finished(part, keys)
        return parts

    def _alone(self, original: Part, local: list[Predicate], **how: bool) -> Part | None:
        parts = self._aggregated([original], local, **how)
        return parts[0] if parts else None

    def _are_final(self, keys: Iterable[Expr], key_trees: Sequence[Node]) -> bool:
        lowered = {expr for expr in map(self._lowering.value, key_trees) if not isinstance(expr, Literal)}
        return self._block.has_one_grouping and set(keys) == lowered

    def _finished(self, part: Part, keys: tuple[Expr, ...]) -> Select:
        """Push down HAVING and LIMIT as well. Plait applies both again, which changes nothing."""
        block, dialect = self._block, self._divider.offer(part.source).dialect
        conditions = [self._lowering.condition(each) for each in syntax.conjuncts(block.node.having)]
        possible = (each for each in conditions if each and keys and is_of_aggregates(each))
        having = tuple(each for each in possible if is_computable(each, part) and dialect.is_exact(each))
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
            return is_available and is_computable(value, part) and dialect.can_sort(value)

        if order is None or len(order) > dialect.max_sort_keys or not all(can_sort(key.value) for key in order):
            return query
        return replace(query, order=order, limit=self._limit)


def anchor(part: Part) -> Input:
    """A part's largest input. It identifies the part in a `Choice`, even if other choices change its members."""
    return max(part.inputs(), key=_size)


def _is_unique(part: Part, values: Set[Expr]) -> bool:
    """Whether the values include the primary key of each of the part's tables."""
    return all(
        (table := each.table)
        and table.primary_key
        and all(Ref(each.name, column) in values for column in table.columns if column.name in table.primary_key)
        for each in part.inputs()
    )


def _equated(predicate: Predicate) -> Sequence[Expr]:
    return predicate.expr.args if isinstance(predicate.expr, Call) and predicate.expr.op == "=" else ()


def largest_first(parts: Iterable[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: -_size(anchor(part)))


def _size(input_: Input) -> float:
    return (input_.table.rows or 0) if input_.table else 0
