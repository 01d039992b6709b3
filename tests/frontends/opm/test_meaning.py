"""Random OPM queries against their meaning in plain Python. `PLAIT_RANDOM_QUERIES` lengthens the search."""

import os
from collections import Counter
from random import Random

import pytest

import plait
from testbed.tables import Database, Table
from tests.frontends.opm import world

QUERIES = int(os.environ.get("PLAIT_RANDOM_QUERIES", 20))


def tables(objects, source):
    for name, columns in world.TABLES.items():
        if name.startswith(f"{source}:"):
            rows = [list(each.values()) for each in objects[name]]
            references = ["FOREIGN KEY (lab) REFERENCES lab"] * ("lab" in columns)
            nullable = columns.keys() - {"id"}
            yield Table(name.partition(":")[2], columns, rows, key="id", nullable=nullable, foreign_keys=references)


def store(objects, folder):
    for source in ("hgd", "gsdb"):
        Database("duckdb", folder / f"{source}.duckdb").fill(*tables(objects, source))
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
    urls = {
        "gsdb": make_source("postgresql", *tables(objects, "gsdb"), analyze=True),
        "hgd": make_mongodb(gene=objects["hgd:gene"], map=[{"_id": it["id"], **it} for it in objects["hgd:map"]]),
    }
    (file := tmp_path / "federation.toml").write_text(world.LINKS.replace("map.id", "map._id"))
    sources = {name: {"url": url, "cost": {"megabytes_per_second": 0.0001}} for name, url in urls.items()}
    with plait.connect(file, sources=sources) as connection:
        compare(connection, model, random)
