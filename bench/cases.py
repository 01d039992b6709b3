"""The workloads, and the rows that the benchmark prints for each."""

from collections.abc import Callable
from dataclasses import dataclass

from testbed import star, tpch
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query
from testbed.workloads.sources import Layout


@dataclass(frozen=True)
class Case:
    name: str
    query: Query
    memory_limit: str | None = None

    @property
    def is_in_mean(self) -> bool:
        """The Unity paper's two queries are reported, but are no part of TPC-H."""
        return self.query.name not in ("small", "large")

    @property
    def is_large(self) -> bool:
        return self.query.name == "large"


@dataclass(frozen=True)
class Workload:
    title: str
    generate: Callable[[float], Dataset]
    layouts: dict[str, Layout]
    cases: tuple[str, ...]


CASES = {name: Case(name, query) for name, query in (tpch.QUERIES | star.QUERIES).items()}
CASES["large-500MB"] = Case("large-500MB", tpch.QUERIES["large"], memory_limit="500MB")

WORKLOADS = {
    "tpch": Workload("TPC-H", tpch.generate, tpch.LAYOUTS, (*tpch.QUERIES, "large-500MB")),
    "star": Workload("The star schema", star.generate, star.LAYOUTS, tuple(star.QUERIES)),
}
LAYOUTS = tpch.LAYOUTS | star.LAYOUTS | {"mongodb": tpch.WITH_MONGODB}
