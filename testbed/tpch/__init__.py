"""TPC-H: its data, its queries, two ways to spread it over servers, and the right answers.

    data = tpch.generate(0.01)
    sources = tpch.load("paper", data, postgresql, mariadb)
    with plait.connect(sources=sources) as con, tpch.reference(data) as reference:
        query = tpch.QUERIES["q09"]
        tpch.check(query, con.execute(query.sql).fetch_arrow_table(), reference)

The schema and queries are derived from the TPC Benchmark H specification, copyright the Transaction Processing
Performance Council (TPC). Figures measured with them are not comparable to published TPC-H results.
"""

from pathlib import Path

from testbed.tpch.dataset import generate
from testbed.tpch.layouts import LAYOUTS, WITH_MONGODB, load
from testbed.workloads.answers import WrongAnswer, check, reference
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query, read_queries

__all__ = [
    "LAYOUTS",
    "QUERIES",
    "WITH_MONGODB",
    "Dataset",
    "Query",
    "WrongAnswer",
    "check",
    "generate",
    "load",
    "reference",
]

# The 22 TPC-H queries with their validation parameters, and the Unity paper's small and large query.
QUERIES = read_queries(Path(__file__).parent / "queries", last=("small", "large"))
