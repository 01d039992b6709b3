"""Loads Sakila whole into PostgreSQL, and split in two: the films in MariaDB and the rentals in PostgreSQL."""

import re
from pathlib import Path

from testbed.login import Login

WHOLE = "sakila"
_FILMS = ("language", "category", "actor", "film", "film_actor", "film_category")


def load(checkout: Path, postgresql: Login, mariadb: Login) -> dict[str, str]:
    """`checkout` is a clone of jOOQ's sakila repository. Returns the URL of each half."""
    scripts = checkout / "postgres-sakila-db"
    with postgresql.connect(postgresql.create_database(WHOLE)) as whole:
        schema = (scripts / "postgres-sakila-schema.sql").read_text()
        whole.execute(re.sub(r"(?m)^(ALTER .* OWNER TO|GRANT|REVOKE|CREATE OR REPLACE PROCEDURAL) .*;", "", schema))
        whole.execute("SET session_replication_role = replica")  # Stores and their managers refer to each other.
        dump = (scripts / "postgres-sakila-insert-data-using-copy.sql").read_text()
        for statement, rows in re.findall(r"(?ms)^(COPY [^\n]*;)\n(.*?)^\\\.$", dump):
            with whole.cursor().copy(statement) as copy:
                copy.write(rows)
        whole.execute("ANALYZE")
    postgresql.execute(None, f"CREATE DATABASE rentals TEMPLATE {WHOLE}")
    postgresql.execute("rentals", f"DROP TABLE {', '.join(_FILMS)} CASCADE")
    _load_films(checkout, postgresql, mariadb)
    return {"films": mariadb.url("films"), "rentals": postgresql.url("rentals")}


def _load_films(checkout: Path, postgresql: Login, mariadb: Login) -> None:
    schema = (checkout / "mysql-sakila-db" / "mysql-sakila-schema.sql").read_text()
    creates = {name: text for text, name in re.findall(r"(?s)(CREATE TABLE (\w+) \(.*?;)", schema)}
    with mariadb.connect(mariadb.create_database("films")) as films, films.cursor() as cursor:
        for table in _FILMS:
            cursor.execute(creates[table])
            cursor.execute(f"SELECT * FROM {table}")
            columns = [each[0] for each in cursor.description]
            rows = postgresql.execute(WHOLE, f"SELECT {', '.join(columns)} FROM {table}")
            cursor.executemany(
                f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(columns))})",
                [[_for_mariadb(value) for value in row] for row in rows],
            )
            cursor.execute(f"ANALYZE TABLE {table}")


def _for_mariadb(value: object) -> object:
    """An array becomes a SET, and a CHAR loses its padding."""
    return ",".join(value) if isinstance(value, list) else value.rstrip() if isinstance(value, str) else value
