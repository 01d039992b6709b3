"""Writes TPC-DS's rows, column types and queries into a folder. It runs where DuckDB's tpcds extension is installed."""

import json
import sys
import sysconfig
import tempfile
from pathlib import Path

import duckdb


def main(scale: float, target: Path) -> None:
    packages = Path(sysconfig.get_path("platlib"))
    [extension] = packages.glob(f"duckdb_extension_tpcds/extensions/v{duckdb.__version__}/*.duckdb_extension")
    with tempfile.TemporaryDirectory(dir=target) as folder, duckdb.connect(Path(folder, "tpcds.duckdb")) as connection:
        connection.load_extension(str(extension))
        connection.execute(f"SET enable_progress_bar = false; CALL dsdgen(sf = {scale})")
        columns = {}
        for (name,) in connection.execute("SHOW TABLES").fetchall():
            table = connection.table(name)
            columns[name] = dict(zip(table.columns, map(str, table.types), strict=True))
            table.write_csv(str(target / f"{name}.csv"), header=True, na_rep="NULL")
        (target / "columns.json").write_text(json.dumps(columns))
        for number, text in connection.execute("FROM tpcds_queries()").fetchall():
            (target / f"q{number:02}.sql").write_text(text.strip().removesuffix(";"))


if __name__ == "__main__":
    main(float(sys.argv[1]), Path(sys.argv[2]))
