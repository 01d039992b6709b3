"""Small, awkward tables: NULLs, duplicates, keys without a partner, texts that differ in case, and no rows at all."""

import random

from testbed.tables import Table

VALUES = {
    "k": ("INTEGER", ["0", "1", "2", "3", "4", "5", "-1"]),
    "j": ("BIGINT", ["0", "1", "2", "3", "7"]),
    "m": ("DECIMAL(10, 2)", ["0", "1", "1.5", "2", "-2.25", "3", "10.01"]),
    "f": ("DOUBLE PRECISION", ["0", "0.5", "1", "2", "-1.25", "3"]),
    "s": ("VARCHAR(10)", ["a", "A", "a ", "b", "", "é", "1", "a%"]),
    "d": ("DATE", ["2020-01-01", "2020-01-02", "2020-02-29", "2021-06-15", "1999-12-31"]),
}
SIZES = {"a": 12, "b": 9, "c": 6, "e": 0}

OTHERS = {
    "p": [
        "CREATE TABLE p (pid BIGINT PRIMARY KEY, parent BIGINT, digits VARCHAR(10), flag BOOLEAN, ts TIMESTAMP)",
        """INSERT INTO p VALUES (1, NULL, '1', true, '2020-01-01 00:00:00'), (2, 1, '01', false, '2020-01-01 23:30:00'),
        (3, 1, '2', NULL, '2020-01-02 12:00:00'), (4, 3, NULL, true, NULL),
        (5, 4, ' 1', true, '2020-03-29 02:30:00')""",
    ],
    "n": [
        "CREATE TABLE n (id INTEGER, l INTEGER[], st STRUCT(k INTEGER, t VARCHAR), tz TIMESTAMPTZ, r FLOAT)",
        """INSERT INTO n VALUES (1, [1, 2], {k: 1, t: 'a'}, '2020-01-01 23:30:00+00', 0.1),
        (2, [], {k: NULL, t: 'B'}, '2020-01-01 00:00:00+00', 1), (3, NULL, NULL, NULL, NULL),
        (4, [3, NULL, 3], {k: 3, t: NULL}, '2020-03-29 01:30:00+00', 2.5)""",
    ],
    "odd": [
        'CREATE TABLE "o d""d" ("select" INTEGER, "a.b" VARCHAR, "Ä" INTEGER, "ä" INTEGER, "1" INTEGER, a INTEGER)',
        """INSERT INTO "o d""d" VALUES (1, 'x', 1, 2, 3, 4), (2, 'y', 5, 6, 7, 1), (NULL, NULL, 0, 0, 0, 0)""",
    ],
}


def contents(table: str, kind: str) -> list[Table | str]:
    """What gives a database of this kind the table, with the same types and rows as in any other."""
    if table in OTHERS:
        return OTHERS[table]
    chance = random.Random(table)
    rows = [
        [(None if chance.random() < 0.2 else chance.choice(values)) for _, values in VALUES.values()]
        for _ in range(SIZES[table] - 1)
    ]
    columns = {"id": "BIGINT", **{name: type_ for name, (type_, _) in VALUES.items()}}
    if kind == "sqlite":
        # These are the types that Plait gives SQLite's columns, so DuckDB's copy needs them too.
        columns |= {"k": "BIGINT", "f": "DOUBLE"}
    numbered = [(number, *row) for number, row in enumerate(rows + rows[:1], 1)]
    return [Table(table, columns, numbered, key="id", nullable=VALUES)]
