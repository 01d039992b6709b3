"""Tables whose rows a DuckDB script makes, and whose schemas are written in their servers' own SQL."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from testbed.login import Login
from testbed.tables import load_csv
from testbed.workloads.answers import reference
from testbed.workloads.dataset import Dataset
from testbed.workloads.sources import Source


@dataclass(frozen=True)
class ScriptedDataset(Dataset):
    script: str
    schemas: dict[Source, str]

    def copy_into(self, connection: duckdb.DuckDBPyConnection) -> None:
        connection.execute(self.script)
        for source in self.schemas:
            connection.execute(f"CREATE SCHEMA {source.name}")
            for table in source.tables:
                connection.execute(f"CREATE VIEW {source.name}.{table} AS FROM main.{table}")

    def load_source(self, name: str, tables: tuple[str, ...], server: Login, database: str) -> None:
        [schema] = [text for source, text in self.schemas.items() if source.name == name]
        statements = [each for each in re.split(r";\s*$", schema, flags=re.MULTILINE) if each.strip()]
        # An index is built more quickly once the rows are there.
        indexes = [each for each in statements if re.search(r"^CREATE (UNIQUE )?INDEX", each, re.MULTILINE)]
        is_postgresql = server.kind == "postgresql"
        with server.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute("SET TIME ZONE 'UTC'" if is_postgresql else "SET time_zone = '+00:00'")
            for statement in statements:
                if statement not in indexes:
                    cursor.execute(statement)
            for table in tables:
                self._load_rows(table, server, connection)
            analyze = "VACUUM ANALYZE" if is_postgresql else "ANALYZE TABLE"
            for statement in indexes + [f"{analyze} {table}" for table in tables]:
                cursor.execute(statement)

    def _load_rows(self, table: str, server: Login, connection: Any) -> None:
        with reference(self) as answers, tempfile.TemporaryDirectory(dir=self.folder) as folder:
            rows, file = answers.sql(f"FROM main.{table}"), Path(folder, "rows.csv")
            spell = _for_postgresql if server.kind == "postgresql" else _for_mysql
            columns = [spell(f'"{name}"', str(type_)) for name, type_ in zip(rows.columns, rows.types, strict=True)]
            rows.select(", ".join(columns)).write_csv(str(file), header=True, na_rep="NULL")
            load_csv(server.kind, connection, table, file)


def _for_postgresql(column: str, type_: str) -> str:
    if type_.endswith("[]"):
        return f"'{{' || (to_json({column})::VARCHAR)[2:-2] || '}}'"
    return rf"'\x' || hex({column})" if type_ == "BLOB" else column


def _for_mysql(column: str, type_: str) -> str:
    if type_ in ("VARCHAR", "JSON"):
        return rf"replace({column}, '\', '\\')"
    casts = {"BOOLEAN": "INTEGER", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP"}
    return f"{column}::{casts.get(type_, type_)}"
