"""Load one table into a server, with its keys, indexes and statistics."""

from testbed.login import Login
from testbed.workloads.dataset import Dataset, Table


def load_table(server: Login, database: str, name: str, data: Dataset) -> None:
    load = _into_postgresql if server.kind == "postgresql" else _into_mysql
    load(server, database, data.tables[name], data)


def _into_postgresql(server: Login, database: str, table: Table, data: Dataset) -> None:
    with server.connect(database) as connection, connection.cursor() as cursor:
        # A table filled in the transaction that made it is written once, already frozen, and skips the log.
        with connection.transaction(), data.csv(table.name).open("rb") as file:
            cursor.execute(table.create())
            with cursor.copy(f"COPY {table.name} FROM STDIN (FORMAT csv, HEADER, NULL 'NULL', FREEZE)") as copy:
                while block := file.read(1 << 20):
                    copy.write(block)
        cursor.execute(f"ALTER TABLE {table.name} ADD PRIMARY KEY ({table.key})")
        for columns in table.indexes:
            cursor.execute(f"CREATE INDEX ON {table.name} ({columns})")
        cursor.execute(f"VACUUM ANALYZE {table.name}")


def _into_mysql(server: Login, database: str, table: Table, data: Dataset) -> None:
    with server.connect(database) as connection, connection.cursor() as cursor:
        cursor.execute(table.create(f"PRIMARY KEY ({table.key})"))
        cursor.execute(
            f"LOAD DATA LOCAL INFILE %s INTO TABLE {table.name} "
            "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES",
            [str(data.csv(table.name))],
        )
        # LOAD DATA LOCAL only warns when it skips or truncates a row.
        if warnings := connection.show_warnings():
            raise ValueError(f"{table.name} did not load cleanly at scale {data.scale:g}: {warnings[0][2]}")
        for columns in table.indexes:
            cursor.execute(f"ALTER TABLE {table.name} ADD INDEX ({columns})")
        cursor.execute(f"ANALYZE TABLE {table.name}")
