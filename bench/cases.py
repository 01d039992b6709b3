"""The workloads, and the rows that the benchmark prints for each."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.engines import environments
from testbed import star, tpcds, tpch
from testbed.applications import APPLICATIONS, Application
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query
from testbed.workloads.sources import Layout


@dataclass(frozen=True)
class Case:
    name: str
    query: Query
    memory_limit: str | None = None

    @property
    def is_large(self) -> bool:
        return self.query.name == "large"


@dataclass(frozen=True)
class Workload:
    title: str
    generate: Callable[[float], Dataset]
    layouts: dict[str, Layout]
    names: tuple[str, ...]
    """Those of the cases, which are known before the data is generated."""
    cases: Callable[[Dataset], dict[str, Case]]
    knows_schemas: bool = True
    """Whether an engine connects and reads the schemas before the clock starts."""
    has_scale: bool = True


def is_in_mean(case: str) -> bool:
    """The Unity paper's two queries are reported, but are no part of TPC-H."""
    return case not in ("small", "large", "large-500MB")


def _cases(queries: dict[str, Query]) -> dict[str, Case]:
    return {name: Case(name, query) for name, query in queries.items()}


def _application(name: str, application: Application) -> Workload:
    cases, layouts = _cases(application.queries), {name: application.layout}
    title = f"The {name} application"
    return Workload(title, lambda _: application.generate(), layouts, tuple(cases), lambda _: cases, has_scale=False)


TPCH_CASES = _cases(tpch.QUERIES) | {"large-500MB": Case("large-500MB", tpch.QUERIES["large"], memory_limit="500MB")}

WORKLOADS = {
    "tpch": Workload(
        "TPC-H", tpch.generate, tpch.LAYOUTS, tuple(TPCH_CASES), lambda _: TPCH_CASES, knows_schemas=False
    ),
    "star": Workload(
        "The star schema",
        star.generate,
        star.LAYOUTS,
        tuple(star.QUERIES),
        lambda _: _cases(star.QUERIES),
        knows_schemas=False,
    ),
    "tpcds": Workload(
        "TPC-DS",
        lambda scale: tpcds.generate(scale, environments.scanners),
        {"tpcds": tpcds.LAYOUT},
        tpcds.NAMES,
        lambda data: _cases(tpcds.queries(data)),
    ),
    **{name: _application(name, application) for name, application in APPLICATIONS.items()},
}
LAYOUTS = {name: layout for workload in WORKLOADS.values() for name, layout in workload.layouts.items()}
LAYOUTS["mongodb"] = tpch.WITH_MONGODB
