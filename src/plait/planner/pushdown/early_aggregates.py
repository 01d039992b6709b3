"""Gives the partial aggregates of one or more parts that are each grouped before they are joined.

A row of the join stands for every combination of the rows in its parts' groups. So a sum or a count from one part is
multiplied by the sizes of the other parts' groups, and the parts then act as the one early input of `aggregation`.
"""

from collections.abc import Sequence

from plait.planner.analyze.aggregation import ignores_duplicates
from plait.planner.analyze.lowering import Lowering
from plait.planner.analyze.nulls import is_null
from plait.planner.pushdown.computed import Computation
from plait.planner.pushdown.parts import Divider, Part
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node


class EarlyAggregates:
    def __init__(self, parts: Sequence[Part], lowering: Lowering, divider: Divider, *, prefers_pieces: bool) -> None:
        self._parts, self._dialects = parts, [divider.offer(part.source).dialect for part in parts]
        self.computations = [
            Computation(part, lowering, dialect, groups=True, prefers_pieces=prefers_pieces)
            for part, dialect in zip(parts, self._dialects, strict=True)
        ]
        self._places: dict[int, tuple[Node, int | None]] = {}

    def can_compute(self, aggregate: Node) -> bool:
        return self._place(aggregate) is not None

    def column(self, aggregate: Node) -> Node:
        """The aggregate's value for one row of the join."""
        assert isinstance(aggregate, FunctionCall)
        counts_rows = not aggregate.arguments and aggregate.filter is None
        own = 0 if counts_rows else self._place(aggregate)
        assert own is not None
        value = self._size(0) if counts_rows else self.computations[own].aggregate(aggregate)
        for other in () if ignores_duplicates(aggregate) else range(len(self._parts)):
            value = value if other == own else syntax.expression("v * n", v=value, n=self._size(other))
        return value

    def are_exact(self) -> bool:
        pairs = zip(self._dialects, self.computations, strict=True)
        return all(dialect.is_exact(each) for dialect, computation in pairs for each in computation.aggregates)

    def _place(self, aggregate: Node) -> int | None:
        """Which of the parts can compute the aggregate."""
        if id(aggregate) not in self._places:
            able = (place for place in range(len(self._parts)) if self._is_able(place, aggregate))
            self._places[id(aggregate)] = aggregate, next(able, None)
        return self._places[id(aggregate)][1]

    def _is_able(self, place: int, aggregate: Node) -> bool:
        # A row without a partner must add nothing to the aggregate, as its early aggregate will be NULL.
        arguments, inputs = (
            aggregate.arguments if isinstance(aggregate, FunctionCall) else [],
            self._parts[place].inputs(),
        )
        is_sound = not self._is_optional(place) or any(is_null(each, set(inputs)) for each in arguments)
        return is_sound and self.computations[place].can_aggregate(aggregate)

    def _size(self, place: int) -> Node:
        """The rows that one of a part's rows stands for. A row that an outer join makes up stands for itself."""
        count = self.computations[place].aggregate(syntax.expression("count(*)"))
        return syntax.expression("coalesce(n, 1)", n=count) if self._is_optional(place) else count

    def _is_optional(self, place: int) -> bool:
        return self._parts[place].group is not self._parts[place].block.group
