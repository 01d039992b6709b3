"""TPC-DS: its data and its 99 queries, both from DuckDB's generator, and one way to spread it over servers.

The workload is derived from the TPC Benchmark DS specification, copyright the Transaction Processing Performance
Council (TPC). Figures measured with it are not comparable to published TPC-DS results.
"""

import json
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from testbed.cache import CACHE
from testbed.tpcds.schema import LAYOUT, table
from testbed.workloads.dataset import Dataset
from testbed.workloads.queries import Query, read_queries

__all__ = ["LAYOUT", "NAMES", "generate", "queries"]

NAMES = tuple(f"q{number:02}" for number in range(1, 100))


def generate(scale: float, python: Callable[[], Path]) -> Dataset:
    """The data at this scale factor. `python` gives an interpreter that has DuckDB's tpcds extension."""
    data = Dataset(scale, CACHE / "tpcds" / f"sf{scale:g}", {})
    generator = Path(__file__).with_name("generator.py")
    data.fill_once(lambda target: subprocess.run([python(), "-I", generator, str(scale), target], check=True))
    columns = json.loads((data.folder / "csv" / "columns.json").read_text())
    return replace(data, tables={name: table(name, each) for name, each in columns.items()})


def queries(data: Dataset) -> dict[str, Query]:
    return read_queries(data.folder / "csv")
