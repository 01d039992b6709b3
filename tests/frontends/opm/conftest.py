import pytest

import plait

GENES = [
    {
        "id": n,
        "accessionID": f"G{n}",
        "reason": f"reason {n}",
        "aliases": [f"alias {n}", f"old {n}"],
        "refs": [2 * n, 2 * n + 1],
        "source": {"lab": n},
        "loci": [{"band": f"q{n}", "map_id": n}, {"band": f"p{n}", "map_id": n + 1}],
    }
    for n in range(5000)
]
MAPS = [{"_id": n, "chromosome": f"chr{n}", "papers": [n, n + 100]} for n in range(6000)]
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
"hgd.gene.loci.map" = { on = "map_id", to = "hgd.map._id" }
"hgd.map.papers" = { on = "papers", to = "gsdb.paper.id" }
"""


@pytest.fixture(scope="module")
def genes(make_source, make_mongodb, tmp_path_factory):
    """Thousands of objects, so that fetching a whole class would show."""
    (file := tmp_path_factory.mktemp("genes") / "federation.toml").write_text(LINKS)
    urls = {"GSDB": make_source("postgresql", *GSDB), "HGD": make_mongodb(Gene=GENES, Map=MAPS)}
    # So slow that keys pay, whatever is learned of the sources on a busy machine.
    sources = {name: {"url": url, "cost": {"megabytes_per_second": 0.01}} for name, url in urls.items()}
    with plait.connect(file, sources=sources) as connection:
        yield connection
