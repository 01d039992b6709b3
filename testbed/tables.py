"""Puts a typed table into any kind of source, for the tests, the hunt and the benchmark."""

import csv
import datetime
import json
import re
import sqlite3
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bson
import duckdb
import pyarrow as pa

from testbed.login import Login

FILE_FORMATS = ("csv", "json", "parquet")
OBJECT_ID = "ObjectId"
"""A type that only MongoDB has. Its values are written as 24 hexadecimal digits."""

_DUCKDB: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
# A server that gathered statistics by itself would change its plans in the middle of a run.
_NO_AUTOVACUUM, _NO_RECALCULATION = "WITH (autovacuum_enabled = false)", "STATS_AUTO_RECALC = 0"


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]
    """Each column's type, in the SQL of the database that will hold it. For MongoDB and files, that is DuckDB's."""
    rows: Sequence[Sequence[object]] | Path = ()
    """A value is None, a Python value, or a text that DuckDB would cast to the column's type.

    Many rows load faster from a CSV file, which has a header line and spells a missing value NULL.
    """
    key: str = ""
    """The columns of the primary key, separated by a comma and a space. Each index is written in the same way."""
    indexes: Sequence[str] = ()
    nullable: Collection[str] = ()
    """All other columns are NOT NULL."""
    foreign_keys: Sequence[str] = ()
    """As constraints in SQL."""

    @property
    def constraints(self) -> list[str]:
        return [f"PRIMARY KEY ({self.key})"] * bool(self.key) + list(self.foreign_keys)

    def create(self, *constraints: str) -> str:
        columns = [f"{name} {type_} {'NOT ' * (name not in self.nullable)}NULL" for name, type_ in self.columns.items()]
        return f"CREATE TABLE {self.name} ({', '.join([*columns, *constraints])})"


@dataclass(frozen=True)
class Database:
    """A database on a server, a SQLite or DuckDB file, or a folder with a file for each table."""

    kind: str
    location: str | Path
    """Its name on the server, or else its path."""
    server: Login | None = None

    @staticmethod
    def on(server: Login, name: str | None = None) -> "Database":
        """An existing database of a server, or without a name, a new one."""
        return Database(server.kind, name or server.create_database(), server)

    @property
    def url(self) -> str:
        if self.server:
            return self.server.url(str(self.location))
        return str(self.location) if self.kind in FILE_FORMATS else f"{self.kind}:///{self.location}"

    def fill(self, *contents: Table | str, analyze: bool = False) -> None:
        """Load the tables and run the statements, in order and in one session. A table replaces any of its name.

        `analyze` gathers statistics on the tables, in the databases that keep any.
        """
        with closing(self._connect()) as connection:
            for each in contents:
                if isinstance(each, str):
                    (connection.cursor() if self.server else connection).execute(each)
                elif self.kind in FILE_FORMATS:
                    _into_file(connection, each, Path(self.location) / f"{each.name}.{self.kind}")
                elif self.kind == "duckdb":
                    into_duckdb(connection, each)
                elif self.kind == "mongodb":
                    _into_mongodb(connection[self.location], each)
                else:
                    _SQL_LOADERS[self.kind](connection, each, analyze)
            if self.kind == "sqlite":
                connection.commit()

    def drop(self) -> None:
        """Remove it from its server. Files go with their temporary folder."""
        if self.kind == "mongodb":
            with self._connect() as client:
                client.drop_database(self.location)
        elif self.server:
            self.server.execute(None, f"DROP DATABASE {self.location}{' WITH (FORCE)' * (self.kind == 'postgresql')}")

    def _connect(self) -> Any:
        if self.server:
            return self.server.connect(str(self.location))
        if self.kind == "sqlite":
            return sqlite3.connect(self.location).execute("PRAGMA synchronous = OFF").connection
        return duckdb.connect(self.location if self.kind == "duckdb" else ":memory:", config=_DUCKDB)


def into_duckdb(connection: duckdb.DuckDBPyConnection, *contents: Table | str) -> None:
    """`Database.fill` for a DuckDB database that is open. A table gets its constraints, but no further indexes."""
    for each in contents:
        if isinstance(each, str):
            connection.execute(each)
            continue
        connection.execute(f"DROP TABLE IF EXISTS {each.name}; {each.create(*each.constraints)}")
        if isinstance(each.rows, Path):
            connection.execute(f"COPY {each.name} FROM ? (HEADER, NULL 'NULL', AUTO_DETECT false)", [str(each.rows)])
        elif each.rows:
            # DuckDB casts texts from Arrow as it would cast literals, and far more quickly.
            connection.from_arrow(_as_arrow(each)).insert_into(each.name)


def tables_of(script: str) -> list[Table]:
    """The tables that a script in DuckDB's SQL makes, for a source that has no SQL. Their names are not quoted."""
    with duckdb.connect(config=_DUCKDB) as database:
        made = {
            name: database.sql(f'FROM "{name}"') for (name,) in database.execute(f"{script}; SHOW TABLES").fetchall()
        }
        return [
            Table(name, dict(zip(it.columns, map(str, it.types), strict=True)), it.fetchall(), nullable=it.columns)
            for name, it in made.items()
        ]


def _texts(table: Table) -> Iterator[list[str | None]]:
    if isinstance(table.rows, Path):
        with table.rows.open(encoding="utf-8", newline="") as file:
            next(lines := csv.reader(file))
            yield from ([None if each == "NULL" else each for each in line] for line in lines)
    else:
        yield from ([None if each is None else _text(each) for each in row] for row in table.rows)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else str(value)


def _converted(table: Table, convert: Any) -> Iterator[list[object]]:
    """The rows, after `convert(text, type)` has changed each value that is not NULL."""
    types = [each.upper() for each in table.columns.values()]
    for row in _texts(table):
        yield [None if text is None else convert(text, type_) for text, type_ in zip(row, types, strict=True)]


def blob_bytes(text: str) -> bytes:
    """From DuckDB's text of a BLOB."""
    return text.encode().decode("unicode_escape").encode("latin-1")


def _as_arrow(table: Table) -> pa.Table:
    columns = list(zip(*_texts(table), strict=True)) or [()] * len(table.columns)
    return pa.table([pa.array(each, pa.string()) for each in columns], list(table.columns))


def _create_indexes(table: Table, indexes: Iterable[str]) -> list[str]:
    return [f"CREATE INDEX {table.name}_index_{place} ON {table.name} ({each})" for place, each in enumerate(indexes)]


def load_csv(kind: str, connection: Any, table: str, path: Path, *, freeze: bool = False) -> None:
    """Add a file's rows to a table on a SQL server. The file has a header line, and spells a missing value NULL."""
    with connection.cursor() as cursor:
        if kind == "postgresql":
            statement = f"COPY {table} FROM STDIN (FORMAT csv, HEADER, NULL 'NULL', FREEZE {freeze})"
            with cursor.copy(statement) as copy, path.open("rb") as file:
                while block := file.read(1 << 20):
                    copy.write(block)
            return
        fields = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES"
        cursor.execute(f"LOAD DATA LOCAL INFILE %s INTO TABLE {table} {fields}", [str(path)])
        # LOAD DATA LOCAL only warns when it skips or truncates a row.
        if warnings := connection.show_warnings():
            raise ValueError(f"{path} did not load cleanly: {warnings[0][2]}")


def _into_postgresql(connection: Any, table: Table, analyze: bool) -> None:
    def convert(text: str, type_: str) -> object:
        if type_ == "BYTEA":
            return blob_bytes(text)
        return text.replace("[", "{").replace("]", "}") if type_.endswith("[]") else text.replace("(BC)", "BC")

    # A large table loads faster if its key is added afterwards.
    first, later = ([], table.constraints) if isinstance(table.rows, Path) else (table.constraints, [])
    with connection.transaction(), connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE IF EXISTS {table.name}; {table.create(*first)} {_NO_AUTOVACUUM}")
        if isinstance(table.rows, Path):
            # FREEZE spares PostgreSQL from writing every page again later. It needs the table's own transaction.
            load_csv("postgresql", connection, table.name, table.rows, freeze=True)
        else:
            with cursor.copy(f"COPY {table.name} FROM STDIN") as copy:
                for row in _converted(table, convert):
                    copy.write_row(row)
    statements = [f"ALTER TABLE {table.name} ADD {each}" for each in later] + _create_indexes(table, table.indexes)
    for statement in statements + [f"VACUUM ANALYZE {table.name}"] * analyze:
        connection.execute(statement)


def _into_mysql(connection: Any, table: Table, analyze: bool) -> None:
    def convert(text: str, type_: str) -> object:
        if type_.startswith("VARBINARY"):
            return blob_bytes(text)
        return text.removesuffix("+00") if type_.startswith("TIMESTAMP") else text

    def with_prefixes(index: str) -> str:
        """MySQL can index only a prefix of a TEXT column."""
        return ", ".join(name + "(4)" * (table.columns[name] == "TEXT") for name in index.split(", "))

    with connection.cursor() as cursor:
        cursor.execute("SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES'")
        cursor.execute(f"DROP TABLE IF EXISTS {table.name}")
        cursor.execute(f"{table.create(*table.constraints)} {_NO_RECALCULATION}")
        if isinstance(table.rows, Path):
            load_csv("mysql", connection, table.name, table.rows)
        else:
            places = ", ".join(["%s"] * len(table.columns))
            cursor.executemany(f"INSERT INTO {table.name} VALUES ({places})", list(_converted(table, convert)))
        indexes = _create_indexes(table, map(with_prefixes, table.indexes))
        for statement in indexes + [f"ANALYZE TABLE {table.name}"] * analyze:
            cursor.execute(statement)


def _into_sqlite(connection: sqlite3.Connection, table: Table, analyze: bool) -> None:
    def convert(text: str, type_: str) -> object:
        """SQLite itself turns a text into a number where the column is declared as one."""
        if type_ == "BLOB":
            return blob_bytes(text)
        if type_ in ("BOOLEAN", "DOUBLE"):
            return text == "true" if type_ == "BOOLEAN" else float(text)
        return f"{text}:00" if type_ == "TIMESTAMPTZ" else text

    connection.execute(f"DROP TABLE IF EXISTS {table.name}")
    connection.execute(table.create(*table.constraints))
    places = ", ".join("?" * len(table.columns))
    connection.executemany(f"INSERT INTO {table.name} VALUES ({places})", _converted(table, convert))
    for statement in _create_indexes(table, table.indexes) + [f"ANALYZE {table.name}"] * analyze:
        connection.execute(statement)


_SQL_LOADERS = {"postgresql": _into_postgresql, "mariadb": _into_mysql, "mysql": _into_mysql, "sqlite": _into_sqlite}


def _into_mongodb(database: Any, table: Table) -> None:
    """NULL is a null in even rows and an absent field in odd ones. So the first document has every field, in order."""
    database.drop_collection(table.name)
    collection = database.create_collection(table.name)
    if table.rows:
        collection.insert_many(
            {name: value for name, value in zip(table.columns, row, strict=True) if value is not None or place % 2 == 0}
            for place, row in enumerate(_converted(table, _bson))
        )
    for index in filter(None, (table.key, *table.indexes)):
        collection.create_index(index.split(", "), unique=index == table.key)


def _bson(text: str, type_: str) -> object:
    if type_ == "UUID":
        return bson.Binary.from_uuid(uuid.UUID(text))
    if re.match(r"STRUCT|BOOLEAN|\w*INT(EGER)?$|.*\]$", type_):
        return json.loads(text)
    if type_.startswith(("DATE", "TIMESTAMP")):
        return datetime.datetime.fromisoformat(text)
    if type_.startswith("DECIMAL"):
        return bson.Decimal128(text)
    if type_ == OBJECT_ID.upper():
        return bson.ObjectId(text)
    return float(text) if type_.startswith(("DOUBLE", "FLOAT")) else text


def _into_file(writer: duckdb.DuckDBPyConnection, table: Table, path: Path) -> None:
    """A CSV file holds the values as they were written. The other formats hold them cast to their types."""
    path.parent.mkdir(exist_ok=True)
    quoted = {'"' + name.replace('"', '""') + '"': type_ for name, type_ in table.columns.items()}
    if path.suffix == ".csv":
        quoted = dict.fromkeys(quoted, "VARCHAR")
    into_duckdb(writer, Table("written", quoted, table.rows, nullable=quoted))
    writer.execute(f"COPY written TO ? (FORMAT {path.suffix[1:]})", [str(path)])
