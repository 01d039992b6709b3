"""Databases that Plait reaches through its generic tier. Firebird and ClickHouse run inside the process."""

import contextlib
import datetime
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed import firebird
from testbed.login import Login
from testbed.tables import Database, Table

SERVERS = {
    "firebird": None,
    "clickhouse": None,
    **dict.fromkeys(("pg_alchemy", "pg_adbc", "pg_wire"), "postgresql"),
    **dict.fromkeys(("my_alchemy", "my_wire"), "mariadb"),
}
"""The kinds of database, each with the server that it needs."""
_SCHEMES = {
    "pg_alchemy": "sqlalchemy+postgresql+psycopg",
    "pg_adbc": "adbc+postgresql",
    "pg_wire": "generic+postgresql",
    "my_alchemy": "sqlalchemy+mariadb+pymysql",
    "my_wire": "generic+mysql",
}


def through(kind: str, url: str) -> str:
    """A server's URL, changed so that Plait reaches it by that route."""
    return f"{_SCHEMES[kind]}://{url.partition('://')[2]}"


def new_database(kind: str, servers: Mapping[str, Login], folder: Path) -> Database:
    if server := SERVERS[kind]:
        return _OnServer(server, servers[server].create_database(), servers[server], kind)
    if kind == "clickhouse":
        return _ClickHouse(kind, folder / kind)
    # Only Firebird's own account may use its usual folder for locks.
    os.environ.setdefault("FIREBIRD_LOCK", str(folder.parent.parent / "plait-firebird-locks"))
    os.makedirs(os.environ["FIREBIRD_LOCK"], exist_ok=True)
    firebird.create(folder / "data.fdb")
    return _Firebird(kind, folder / "data.fdb")


@dataclass(frozen=True)
class _OnServer(Database):
    route: str = ""

    @property
    def url(self) -> str:
        return through(self.route, super().url)


class _Firebird(Database):
    @property
    def url(self) -> str:
        return f"firebird+firebird://SYSDBA@/{self.location}?charset=UTF8"

    def fill(self, *contents: Table | str, analyze: bool = False) -> None:
        from firebird import driver

        with driver.connect(str(self.location), user="SYSDBA", charset="UTF8") as connection:
            for each in contents:
                for statement in [each] if isinstance(each, str) else self._statements(each):
                    connection.execute_immediate(statement)
                    if not statement.startswith("INSERT"):
                        connection.commit()
            if connection.is_active():
                connection.commit()

    def _statements(self, table: Table) -> list[str]:
        """Firebird has no word for a column that may be NULL, and wants the collation last."""
        created = re.sub(r"(?<!NOT) NULL", "", table.create(*table.constraints))
        created = re.sub(r"( COLLATE \w+)( NOT NULL)", r"\2\1", created)
        indexes = [f"CREATE INDEX {table.name}_{at} ON {table.name} ({it})" for at, it in enumerate(table.indexes)]
        inserts = [f"INSERT INTO {table.name} VALUES ({', '.join(map(self._literal, row))})" for row in _listed(table)]
        return [f"RE{created}", *indexes, *inserts]

    def _literal(self, value: object) -> str:
        """A timestamp has four digits after the point."""
        return _literal(str(value)[:24] if isinstance(value, datetime.datetime) else value)


class _ClickHouse(Database):
    @property
    def url(self) -> str:
        return f"adbc+chdb:///{self.location}"

    def fill(self, *contents: Table | str, analyze: bool = False) -> None:
        from adbc_driver_chdb import dbapi

        with dbapi.connect(str(self.location)) as connection, contextlib.closing(connection.cursor()) as cursor:
            for each in contents:
                for statement in [each] if isinstance(each, str) else self._statements(each):
                    cursor.execute(statement).fetch_arrow_table()

    def _statements(self, table: Table) -> list[str]:
        def literal(value: object, type_: str) -> str:
            text = _literal(value if value is None else str(value).removesuffix("+00")).replace("\\", "\\\\")
            return text if value is None else f"CAST({text} AS {type_})"

        columns = (
            f"{name} {f'Nullable({it})' if name in table.nullable else it}" for name, it in table.columns.items()
        )
        engine = f"MergeTree ORDER BY ({table.key})"
        rows = [f"({', '.join(map(literal, row, table.columns.values()))})" for row in _listed(table)]
        created = f"CREATE OR REPLACE TABLE {table.name} ({', '.join(columns)}) ENGINE = {engine}"
        return [
            created,
            *(f"INSERT INTO {table.name} VALUES {', '.join(rows[at : at + 500])}" for at in range(0, len(rows), 500)),
        ]


def _listed(table: Table) -> Any:
    assert not isinstance(table.rows, Path)
    return table.rows


def _literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"
