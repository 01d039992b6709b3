"""Random OPM queries against their meaning in plain Python. `PLAIT_RANDOM_QUERIES` lengthens the search."""

import json
import os
from collections import Counter
from random import Random

import duckdb
import pytest

import plait
from tests.frontends.opm import world

QUERIES = int(os.environ.get("PLAIT_RANDOM_QUERIES", 20))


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


def compare(connection, model, random):
    answered = 0
    for _ in range(QUERIES):
        text, answer = model.query(random)
        expected = answer()
        assert Counter(connection.execute(text).fetchall()) == expected, text
        answered += bool(expected)
    assert answered > QUERIES / 3


@pytest.mark.parametrize("pushdown", ["cost", "largest", "smallest", "copy"])
def test_on_files(pushdown, tmp_path):
    random = Random(f"{pushdown} {QUERIES}")
    model = world.World(world.make_objects(random))
    with plait.connect(store(model.objects, tmp_path), pushdown=pushdown) as connection:
        compare(connection, model, random)


def test_on_distant_servers(make_source, make_mongodb, tmp_path):
    """A slow link makes the keys of even these few objects worth sending."""
    random = Random(QUERIES)
    model = world.World(objects := world.make_objects(random))
    statements = []
    for name in (each for each in world.TABLES if each.startswith("gsdb:")):
        table, rows = name.removeprefix("gsdb:"), json.dumps(objects[name])
        statements.append(f"CREATE TABLE {table} ({world.TABLES[name]})")
        statements.append(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $${rows}$$)")
    urls = {
        "gsdb": make_source("postgresql", *statements, "ANALYZE"),
        "hgd": make_mongodb(gene=objects["hgd:gene"], map=[{"_id": it["id"], **it} for it in objects["hgd:map"]]),
    }
    (file := tmp_path / "federation.toml").write_text(world.LINKS.replace("map.id", "map._id"))
    sources = {name: {"url": url, "cost": {"megabytes_per_second": 0.0001}} for name, url in urls.items()}
    with plait.connect(file, sources=sources) as connection:
        compare(connection, model, random)
