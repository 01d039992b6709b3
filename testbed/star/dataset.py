"""Generate the tables as CSV files with DuckDB."""

from pathlib import Path

import duckdb

from testbed.cache import CACHE
from testbed.star.schema import TABLES
from testbed.workloads.dataset import Dataset

_ROWS = {"plays": 3_000_000, "viewers": 400_000, "titles": 50_000}
_FEWEST_ROWS = 500


def generate(scale: float, folder: Path | None = None) -> Dataset:
    """The data at this scale. It is generated once, into `folder` or the testbed's cache."""
    data = Dataset(scale, folder or CACHE / "star" / f"sf{scale:g}", TABLES)
    data.fill_once(lambda target: _write(scale, target))
    return data


def _write(scale: float, target: Path) -> None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        for name, rows in _ROWS.items():
            connection.execute(f"CREATE MACRO {name}() AS {max(round(rows * scale), _FEWEST_ROWS)}")
        connection.execute(Path(__file__).with_name("rows.sql").read_text())
        for table in TABLES.values():
            ordered = connection.sql(f"SELECT {', '.join(table.columns)} FROM {table.name} ORDER BY {table.key}")
            ordered.write_csv(str(target / f"{table.name}.csv"), header=True, na_rep="NULL")
