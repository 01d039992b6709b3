"""A star schema that owes nothing to TPC-H: the plays of a video service. It is used just as `testbed.tpch` is.

Scale 1 has 3 million plays, and 0.002 is enough for every query to return rows.
"""

from pathlib import Path

from testbed.star.dataset import generate
from testbed.star.layouts import LAYOUTS, load
from testbed.workloads.answers import WrongAnswer, check, reference
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query, read_queries

__all__ = ["LAYOUTS", "QUERIES", "Dataset", "Query", "WrongAnswer", "check", "generate", "load", "reference"]

QUERIES = read_queries(Path(__file__).parent / "queries")
