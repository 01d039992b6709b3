"""Chooses among the replicas of a fragment."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from plait import errors
from plait.algebra.costs import Costs, Work
from plait.catalog.source import Source

_NEARLY = 1.5
"""Costs are rough, so replicas within this factor of the quickest take turns."""


def balanced(names: Sequence[str], sources: Mapping[str, Source], work: Work, given: Counter[str]) -> str:
    """The replica that would finish first, counting the pieces already `given` to each, and other queries' fetches."""

    def finish(name: str) -> float:
        try:
            return sources[name].costing.costs(Costs()).seconds(work) * (1 + given[name] + sources[name].pool.in_use)
        except errors.OperationalError:
            return math.inf

    times = {name: finish(name) for name in names}
    quick = [name for name in names if times[name] <= _NEARLY * min(times.values())]
    chosen = min(quick, key=lambda name: sources[name].times_chosen)
    sources[chosen].times_chosen += 1
    return chosen
