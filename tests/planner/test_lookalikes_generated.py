"""Generated unions over sources that look alike, or nearly so, against the plan that copies every table."""

import random

import pytest

import plait
from plait.planner import lookalikes

SOURCES = 6
COLUMNS = ["id INT PRIMARY KEY", "name VARCHAR(9) NOT NULL", "size INT NOT NULL"]
ODDITIES = [(0, "id INT"), (1, "name VARCHAR(9)"), (1, "name TEXT COLLATE NOCASE"), (2, "size INT"), (2, "size BIGINT")]
"""What one source may have in the place of a column, and what a copied plan might wrongly rely on."""
BRANCHES = [
    "SELECT id, name, size FROM {s}.part p",
    "SELECT id, name, size FROM {s}.part p WHERE name = 'a' OR size IS NULL",
    "SELECT DISTINCT id, name, size FROM {s}.part p",
    "SELECT {n} AS id, name, size FROM {s}.part p",
    "SELECT min(id) AS id, name, count(size) AS size FROM {s}.part p GROUP BY name",
    "SELECT p.id, m.name, p.size FROM {s}.part p JOIN {s}.maker m ON m.id = p.size",
    "SELECT p.id, m.name, p.size FROM {s}.part p LEFT JOIN {s}.maker m ON m.id = p.size AND m.name <> 'b'",
    "SELECT id, name, size FROM {s}.part p WHERE size NOT IN (SELECT size FROM {s}.maker m WHERE id < 2)",
    "SELECT id, name, size FROM {s}.part p WHERE size IN (SELECT id FROM other.maker m)",
    "SELECT p.id, md5(m.name) AS name, p.size FROM {s}.part p JOIN {s}.maker m ON md5(m.name) = md5(p.name)",
    "(SELECT id, name, size FROM {s}.part p ORDER BY size DESC, id, name LIMIT 2)",
]
QUERIES = [
    "{u}",
    "SELECT name, count(*), count(size), sum(size), avg(size), count(DISTINCT id) FROM ({u}) GROUP BY ALL",
    "SELECT count(*) FROM ({u}) WHERE id = 2",
    "SELECT DISTINCT size FROM ({u}) WHERE name > $1",
    "SELECT size FROM ({u}) ORDER BY size DESC NULLS FIRST LIMIT 4 OFFSET 1",
    "SELECT count(*) FROM (FROM ({u}) LIMIT 11)",
    "SELECT u.id, m.name FROM ({u}) u JOIN other.maker m ON m.id = u.size WHERE m.id < 3",
    "SELECT m.id, count(u.id) FROM other.maker m LEFT JOIN ({u}) u ON u.size = m.id GROUP BY 1",
    "SELECT id FROM other.part WHERE size NOT IN (SELECT size + 1 FROM ({u}) WHERE name = 'b')",
    "WITH w AS ({u}) SELECT a.name, count(*) FROM w a JOIN w b ON a.size = b.id WHERE b.name = 'a' GROUP BY 1",
    "SELECT a.name, sum(b.id) FROM ({u}) a JOIN ({v}) b ON a.size = b.size WHERE a.id = 1 GROUP BY 1",
    "FROM ({u}) EXCEPT ALL FROM ({v})",
    "{u} UNION {v}",
]


def statements(rng, columns):
    for table in ("part", "maker"):
        yield f"CREATE TABLE {table} ({', '.join(columns)})"
        for number in range(rng.randint(3, 6)):
            name = rng.choice(["'a'", "'A'", "'b'", *["NULL"] * ("NOT NULL" not in columns[1])])
            size = rng.choice([*"12345", *["NULL"] * 3 * ("NOT NULL" not in columns[2])])
            yield f"INSERT INTO {table} VALUES ({number if 'KEY' in columns[0] else number // 2}, {name}, {size})"


def union(rng):
    branch, order = rng.choice(BRANCHES), rng.sample(range(SOURCES), SOURCES)
    order += order[:1] * (rng.random() < 0.2)
    return " UNION ALL ".join(branch.format(s=f"s{n}", n=n) for n in order)


@pytest.mark.parametrize("seed", range(2))
def test_a_copied_plan_gives_what_copying_the_tables_gives(seed, make_source, monkeypatch):
    rng, copied, fetching = random.Random(seed), [], lookalikes._fetching
    monkeypatch.setattr(lookalikes, "_FEWEST", 99)
    monkeypatch.setattr(lookalikes, "_FAST_LINK", 1)
    monkeypatch.setattr(lookalikes, "_fetching", lambda *given: copied.append(given) or fetching(*given))
    place, odd = rng.choice(ODDITIES)
    columns = {f"s{n}": COLUMNS for n in range(1, SOURCES)} | {"other": COLUMNS}
    columns["s0"] = [*COLUMNS[:place], odd, *COLUMNS[place + 1 :]]
    sources = {name: make_source("sqlite", *statements(rng, each)) for name, each in columns.items()}
    queries = [(it.format(u=union(rng), v=union(rng)), ["A"] if "$1" in it else None) for it in QUERIES]

    def answers(pushdown):
        with plait.connect(sources=sources, pushdown=pushdown) as con:
            return {each[0]: sorted(con.execute(*each).fetchall(), key=repr) for each in queries}

    right = answers("copy")
    monkeypatch.setattr(lookalikes, "_FEWEST", 3)
    assert answers(("cost", "largest", "smallest")[seed % 3]) == right
    assert copied
