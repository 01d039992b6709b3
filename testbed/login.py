"""An administrator's access to a running server."""

import secrets
from dataclasses import dataclass, field
from typing import Any

import psycopg
import pymongo
import pymysql

from testbed.programs import Kind

HOST = "127.0.0.1"


@dataclass(eq=False)
class Login:
    kind: Kind
    port: int
    user: str
    password: str = field(repr=False)

    def url(self, database: str) -> str:
        if self.kind == "mongodb":
            return f"mongodb://{self.user}:{self.password}@{HOST}:{self.port}/{database}?authSource=admin"
        scheme = "postgresql" if self.kind == "postgresql" else "mysql"
        return f"{scheme}://{self.user}:{self.password}@{HOST}:{self.port}/{database}"

    def connect(self, database: str | None = None) -> Any:
        """An autocommit psycopg or PyMySQL connection. The latter has no strict mode, so it can store zero dates.

        For MongoDB, a client.
        """
        if self.kind == "mongodb":
            return pymongo.MongoClient(self.url(database or ""), directConnection=True, uuidRepresentation="standard")
        address: dict[str, Any] = {"host": HOST, "port": self.port, "user": self.user, "password": self.password}
        if self.kind == "postgresql":
            return psycopg.connect(
                **address, dbname=database or "postgres", autocommit=True, client_encoding="UTF8", connect_timeout=10
            )
        return pymysql.connect(
            **address,
            database=database,
            autocommit=True,
            charset="utf8mb4",
            local_infile=True,
            # Otherwise each connection loads the system's certificates, which takes ten times as long as the login.
            ssl_disabled=True,
            init_command="SET SESSION sql_mode = ''",
        )

    def execute(self, database: str | None, *statements: str) -> list[tuple[Any, ...]]:
        """Run the statements as written, in one session, and return the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def create_database(self, name: str | None = None) -> str:
        name = name or f"db_{secrets.token_hex(6)}"
        if self.kind == "mongodb":
            return name  # MongoDB creates a database with its first collection.
        quote = '"' if self.kind == "postgresql" else "`"
        self.execute(None, f"CREATE DATABASE {quote}{name.replace(quote, quote * 2)}{quote}")
        return name
