"""Sends a speculative limit: ORDER BY ... LIMIT for a part of which Plait may still discard rows.

The block's first sort keys come from this part, so the part's first rows give the block's first rows. If enough of
them survive the joins and conditions, no later row could have been among the result. A step of the plan checks that,
and the query starts again with a larger limit if it does not hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from plait.algebra.queries import Call, Output, Ref, Select, SortKey
from plait.algebra.tables import distinct_names
from plait.planner.analyze.predicates import Predicate
from plait.planner.analyze.top_n import lowered_keys, row_limit
from plait.planner.blocks import Block, Query, SetOperation, blocks, free_uses, nested, queries
from plait.planner.index_order import walked_column
from plait.planner.pushdown.computed import can_sort_early
from plait.planner.pushdown.outputs import anchor, largest_first
from plait.planner.pushdown.parts import Choice, Choose, Divider, Part
from plait.sources.dialect import Dialect
from plait.sql.nodes import BaseTable
from plait.sql.syntax import Trees


@dataclass(frozen=True)
class Speculation:
    part: Part
    sure_query: Select
    """What the part would ask without the speculative limit."""
    wanted: int
    """The rows that the block must give, those that OFFSET skips included."""
    needs_ties: bool
    """Whether a row can be trusted only if all rows that tie with it have arrived too."""
    omits_nulls: bool = False
    """Whether the rows that sort last for being NULL are left out, so that an index can serve the order."""
    least: int = 0
    """The limit that would do if every row had partners."""


class Sizing(Protocol):
    def limits(self, speculation: Speculation, query: Select, local: Sequence[Predicate]) -> tuple[int, int] | None:
        """The limit for the part's sorted query, and `Speculation.least`. None if it would save too few rows."""


class Speculator:
    """Serves one block, under every way of dividing it that the search tries."""

    def __init__(self, block: Block, divider: Divider, sizing: Sizing) -> None:
        self._block, self._divider, self._sizing = block, divider, sizing
        lowering = divider.analysis.lowering
        is_possible = block.node.limit and _can_be_checked(block, is_root=block is divider.analysis.root)
        self._wanted = row_limit(block, lowering) if is_possible else None
        self._order = lowered_keys(block, block.node.order_by, lowering) if self._wanted else []
        self._groups = None
        if self._wanted and block.is_aggregated():
            self._groups = [*map(lowering.value, block.keys)]

    def limit_one(self, parts: Sequence[Part], local: Sequence[Predicate], choose: Choose) -> Speculation | None:
        """Gives one of the parts, which have their outputs, a speculative limit if that is possible and chosen."""
        if not self._wanted or (self._groups is not None and not self._order):
            return None
        for part in largest_first(part for part in parts if part.group is self._block.group):
            dialect = self._divider.offer(part.source).dialect
            if (order := self._leading_keys(part, dialect)) or not self._order:
                return self._limited(part, replace(part.query, order=order), dialect, local, choose)
        return None

    def _leading_keys(self, part: Part, dialect: Dialect) -> tuple[SortKey, ...]:
        """Above a grouping, only its keys count. All the rows of a group then tie, and arrive together."""
        keys = []
        for key in self._order[: dialect.max_sort_keys]:
            if key is None or not can_sort_early(key.value, part, dialect):
                break
            if any(group is not None and key.value not in group for group in (self._groups, part.query.group)):
                break
            keys.append(key)
        return tuple(keys)

    def _limited(
        self, part: Part, query: Select, dialect: Dialect, local: Sequence[Predicate], choose: Choose
    ) -> Speculation | None:
        assert self._wanted
        indexed = _in_index_order(query, dialect)
        # A part that has a sure limit can only gain an index.
        if part.query.limit is not None and (indexed is None or indexed is query):
            return None
        sent = replace(indexed or query, limit=None)
        needs_ties = self._groups is not None or len(sent.order) < len(self._order)
        speculation = Speculation(part, part.query, self._wanted, needs_ties, omits_nulls=sent.where != query.where)
        if not (limits := self._sizing.limits(speculation, sent, local)) or not choose(Choice("limit", anchor(part))):
            return None
        part.query = replace(sent, outputs=_with_sort_keys(sent), limit=limits[0])
        return replace(speculation, least=limits[1])


def _in_index_order(query: Select, dialect: Dialect) -> Select | None:
    """The query if an index serves its order, or else one for its first rows whose order an index serves."""
    if not query.order or not isinstance(first := query.order[0].value, Ref):
        return None
    variants = [query]
    if not query.order[0].nulls_first and dialect.is_exact(is_given := Call("not", (Call("is_null", (first,)),))):
        variants.append(replace(query, where=(*query.where, is_given)))
    variants += [replace(each, order=each.order[:1]) for each in variants if len(each.order) > 1]
    return next((each for each in variants if walked_column(each, dialect)), None)


def _with_sort_keys(query: Select) -> tuple[Output, ...]:
    """The check sorts the rows by what the source sorted them by."""
    given = {output.value for output in query.outputs}
    missing = [value for value in dict.fromkeys(key.value for key in query.order) if value not in given]
    names = distinct_names([*(output.name for output in query.outputs), *["sort_key"] * len(missing)])
    return (*query.outputs, *map(Output, names[len(query.outputs) :], missing))


def _can_be_checked(block: Block, *, is_root: bool) -> bool:
    """Whether the block can run alone, gives as many rows each time, and computes no row from later ones."""
    if block.fixed or block.has_windows() or block.distinct_on or not block.has_one_grouping or block.is_volatile():
        return False
    inner = list(blocks(block))
    reads_cte = any(it.table is None and isinstance(it.node, BaseTable) for each in inner for it in each.group.inputs())
    if not is_root and (reads_cte or free_uses(block) or any(each.fixed for each in inner)):
        return False
    # The check can share the rows of a subquery in FROM with the result, unless that subquery reads a CTE.
    results = block.results() if block.node.distinct or block.is_aggregated() else []
    others: list[Trees] = [block.node.ctes, results, *(each.tree for each in block.conditions())]
    others += [each.node for each in block.group.inputs() if each.query is None or reads_cte]
    return not any(map(picks_rows, nested(others)))


def picks_rows(query: Query) -> bool:
    """Whether two runs of a query may give different rows, because it can choose among rows that tie."""
    return any(
        not each.is_plain
        if isinstance(each, SetOperation)
        else bool(each.fixed or each.node.limit or each.distinct_on or each.has_windows())
        for each in queries(query)
    )
