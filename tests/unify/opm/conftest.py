import pytest

import plait

HGD = [
    """CREATE TABLE Gene (
        id INT PRIMARY KEY, accessionID TEXT, reason TEXT, aliases TEXT[], refs INT[], source STRUCT(lab INT),
        loci STRUCT(band TEXT, map_id INT)[]
    )""",
    """INSERT INTO Gene SELECT i, 'G' || i, 'reason ' || i, ['alias ' || i, 'old ' || i], [2 * i, 2 * i + 1], {lab: i},
        [{band: 'q' || i, map_id: i}, {band: 'p' || i, map_id: i + 1}] FROM range(5000) AS t(i)""",
    "CREATE TABLE Map (id INT PRIMARY KEY, chromosome TEXT, papers INT[])",
    "INSERT INTO Map SELECT i, 'chr' || i, [i, i + 100] FROM range(6000) AS t(i)",
]
GSDB = [
    "CREATE TABLE Lab (id int PRIMARY KEY, city text)",
    "INSERT INTO Lab SELECT i, 'city ' || i FROM generate_series(0, 4999) AS i",
    "CREATE TABLE Gene (id int PRIMARY KEY, name text, gdb_xref text, lab int REFERENCES Lab)",
    "INSERT INTO Gene SELECT i, 'name ' || i, 'G' || i, i FROM generate_series(0, 4999) AS i",
    "CREATE TABLE Paper (id int PRIMARY KEY, title text)",
    "INSERT INTO Paper SELECT i, 'title ' || i FROM generate_series(0, 9999) AS i",
    "ANALYZE",
]
LINKS = """
[links]
"gsdb.gene.locus" = { on = "gdb_xref", to = "hgd.gene.accessionID" }
"hgd.gene.refs" = { on = "refs", to = "gsdb.paper.id" }
"hgd.gene.lab" = { on = "source.lab", to = "gsdb.lab.id" }
"hgd.gene.loci.map" = { on = "map_id", to = "hgd.map.id" }
"hgd.map.papers" = { on = "papers", to = "gsdb.paper.id" }
"""


@pytest.fixture(scope="module")
def genes(make_source, tmp_path_factory):
    """Thousands of objects, so that fetching a whole class would show."""
    (file := tmp_path_factory.mktemp("genes") / "federation.toml").write_text(LINKS)
    sources = {"GSDB": make_source("postgresql", *GSDB), "HGD": make_source("duckdb", *HGD)}
    with plait.connect(file, sources=sources) as connection:
        yield connection
