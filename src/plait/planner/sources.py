"""The planner's only access to the sources. The catalog implements it, and so does a made-up catalog in tests."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from plait.algebra.costs import Costs
from plait.algebra.queries import Select
from plait.sources.dialect import Offer


class Sources(Protocol):
    def offer(self, source: str) -> Offer: ...

    def costs(self, source: str) -> Costs: ...

    def rows(self, queries: Sequence[Select]) -> Mapping[Select, float]:
        """Estimate the rows of each query. A query for which there is no estimate is left out of the answer.

        Each query reads one table, and has conditions, or one grouping key, or neither. A grouped query with the
        output `count(*)` asks for the rows of the largest group instead. That answer is 0 if no group stands out.
        """
