"""A distributed plan under construction: the steps that have workers so far, with their columns and sizes."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from plait import embedded
from plait.planner.physical.traits import traits_of
from plait.planner.steps import CLIENT, Compute, Exchange, Fetch, Spread, Step
from plait.sources.decoding import PLACEHOLDER, arrow_type
from plait.sql import syntax
from plait.sql.binder import Binder, Columns
from plait.sql.names import STEP_PREFIX
from plait.sql.nodes import BaseTable, Node
from plait.sql.parameters import Parameters, used_in
from plait.sql.syntax import Trees

_MEMORY_FRACTION = 1 / 3
"""The fraction of a worker's memory that fetched rows may take before they spill."""


class Draft:
    def __init__(self, planned: Sequence[Step], workers: Mapping[str, int], binder: Binder) -> None:
        """`workers` maps each worker to the bytes of memory that it may give to the query."""
        self.workers, self._binder = workers, binder
        self.steps: dict[str, Step] = {}
        self._parameters: Parameters = {
            name: value for step in planned if isinstance(step, Compute) for name, value in step.parameters.items()
        }
        self._held: dict[str, Counter[str]] = {}
        """The estimated bytes of each step's rows, by the places that make them."""
        self.columns: dict[str, Columns] = {}
        self._numbers = itertools.count(len(planned))

    def new_name(self) -> str:
        return f"{STEP_PREFIX}{next(self._numbers)}"

    def add_fetch(self, step: Fetch) -> None:
        homes = Counter(step.homes if isinstance(step, Spread) and step.homes else step.places)
        size = max(step.work.bytes, 1)
        self._held[step.name] = Counter({place: round(size * n / homes.total()) + 1 for place, n in homes.items()})
        columns = tuple((output.name, output.value.type) for output in step.query.outputs)
        self.steps[step.name], self.columns[step.name] = step, columns or ((PLACEHOLDER.name, '"NULL"'),)

    def add(self, step: Compute, places: Sequence[str], size: float, columns: Columns | None = None) -> None:
        self.steps[step.name] = replace(step, workers=tuple(place for place in places if place != CLIENT))
        self._held[step.name] = Counter({place: round(size / len(places)) + 1 for place in places})
        if columns is not None:
            self.columns[step.name] = columns

    def compute(self, name: str, query: Node, exchanges: Sequence[Exchange] = ()) -> Compute:
        """A step for a query that reads earlier steps, either whole or through these exchanges."""
        steps = {exchange.name: exchange.step for exchange in exchanges}
        read = (steps.get(table.name, table.name) for table in syntax.find(query, BaseTable))
        inputs = tuple(name for name in dict.fromkeys(read) if name in self.steps)
        text, parameters = syntax.show(query), used_in(query, self._parameters)
        return Compute(name, text, inputs, parameters, exchanges=tuple(exchanges), tree=query, traits=traits_of(query))

    def read_by(self, tree: Trees) -> list[str]:
        """The steps that a tree reads, once for each time that it reads them."""
        return [table.name for table in syntax.find(tree, BaseTable) if table.name in self.steps]

    def held(self, steps: Iterable[str]) -> Counter[str]:
        return sum((self._held[name] for name in steps), Counter())

    def size(self, steps: Iterable[str]) -> int:
        return self.held(steps).total()

    def home(self, steps: Iterable[str]) -> str:
        """The place that holds most of these steps' bytes. In a tie a worker wins, since the client is further away."""
        held = self.held(steps)
        return max(sorted(held, key=lambda place: (place == CLIENT, place)), key=held.__getitem__, default=CLIENT)

    @property
    def room(self) -> float:
        return min(self.workers.values()) * _MEMORY_FRACTION

    def fits(self, steps: Sequence[str]) -> bool:
        """Whether the place that holds most of their rows should take them all.

        The client always should: it spills sooner than it could send its rows through the scheduler.
        """
        home = self.home(steps)
        return home == CLIENT or len(self.workers) < 2 or self.size(steps) <= self.workers[home] * _MEMORY_FRACTION

    def workers_for(self, steps: Sequence[str]) -> list[str]:
        """As many workers as the rows of these steps need. Those that hold most of the rows are chosen first."""
        held, count = self.held(steps), max(math.ceil(self.size(steps) / self.room), 2)
        return sorted(sorted(self.workers, key=lambda name: (-held[name], name))[:count])

    def bound(self, query: Node, more: Mapping[str, Columns] | None = None) -> Columns | None:
        """The query's columns over the steps and `more` tables. None if it does not bind alone, as when correlated."""
        return self._binder.bind_part(query, (self.columns | dict(more or {})).get, self._parameters)


def survives_arrow(columns: Columns | None) -> bool:
    """Whether columns of these types keep their types and values when they are sent as Arrow."""
    return columns is not None and all(_survives_arrow(type_) for _, type_ in columns)


@functools.lru_cache(maxsize=1024)
def _survives_arrow(type_: str) -> bool:
    # Arrow's intervals have a smaller range than DuckDB's, and its dictionaries lose the order of an enum.
    if any(word in type_ for word in ("INTERVAL", "ENUM", "UNION", "VARIANT", "AGGREGATE_STATE")):
        return False
    try:
        with embedded.scratch() as cursor:
            return str(cursor.from_arrow(pa.table({"c": pa.nulls(0, arrow_type(type_))})).types[0]) == type_
    except embedded.FAILURES:
        return False
