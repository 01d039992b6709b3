"""Random OPM queries against their meaning in plain Python. `PLAIT_RANDOM_QUERIES` lengthens the search."""

import os
from collections import Counter
from random import Random

import duckdb
import pytest

import plait
from tests.unify.opm import world

QUERIES = int(os.environ.get("PLAIT_RANDOM_QUERIES", 25))


def store(objects, folder):
    for name, columns in world.TABLES.items():
        source, table = name.split(":")
        with duckdb.connect(folder / f"{source}.duckdb") as database:
            database.execute(f"CREATE TABLE {table} ({columns})")
            rows = [list(each.values()) for each in objects[name]]
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    sources = "".join(f'[sources.{name}]\nurl = "duckdb:///{name}.duckdb"\n' for name in ("hgd", "gsdb"))
    (file := folder / "federation.toml").write_text(sources + world.LINKS)
    return file


@pytest.mark.parametrize("pushdown", ["cost", "largest", "smallest", "copy"])
def test_random_queries_mean_what_python_computes(pushdown, tmp_path):
    random = Random(f"{pushdown} {QUERIES}")
    model = world.World(world.make_objects(random))
    answered = 0
    with plait.connect(store(model.objects, tmp_path), pushdown=pushdown) as connection:
        for _ in range(QUERIES):
            text, answer = model.query(random)
            expected = answer()
            assert Counter(connection.execute(text).fetchall()) == expected, text
            answered += bool(expected)
    assert answered > QUERIES / 2
