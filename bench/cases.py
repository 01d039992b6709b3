"""The rows of the benchmark: the 24 queries, and the large one again with little memory."""

from dataclasses import dataclass

from testbed.tpch import QUERIES, Query


@dataclass(frozen=True)
class Case:
    name: str
    query: Query
    memory_limit: str | None = None

    @property
    def is_tpch(self) -> bool:
        return self.name.startswith("q")

    @property
    def is_large(self) -> bool:
        return self.query.name == "large"


CASES = {name: Case(name, query) for name, query in QUERIES.items()}
CASES["large-500MB"] = Case("large-500MB", QUERIES["large"], memory_limit="500MB")
