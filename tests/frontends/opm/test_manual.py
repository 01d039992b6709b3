"""The examples of docs/opm.md, and the paper's query."""

import re
from pathlib import Path

import pytest

import plait

PAGE = (Path(__file__).parents[3] / "docs/opm.md").read_text()
ACHE = """
       SELECT Name = GSDB:Gene.name, Reason = HGD:Gene.reason,
              Annotation = HGD:Gene.annotation
       FROM GSDB:Gene, HGD:Gene
       WHERE HGD:Gene.accessionID = GSDB:Gene.gdb_xref
                                       AND   GSDB:Gene.name = "ACHE" ;
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def federation(make_source, make_mongodb, tmp_path_factory):
    gsdb = make_source(
        "postgresql",
        "CREATE TABLE Lab (id int PRIMARY KEY, city text)",
        "CREATE TABLE Gene (id int PRIMARY KEY, name text, gdb_xref text, lab int REFERENCES Lab)",
        "INSERT INTO Lab VALUES (1, 'Oslo'), (2, 'Bergen')",
        "INSERT INTO Gene VALUES (1, 'ACHE', 'GDB:1', 1), (2, 'BCHE', 'GDB:2', 1), (3, 'MAPK1', 'GDB:0', NULL)",
    )
    genes = [
        ("GDB:1", "mapped", "acetylcholinesterase", ["YT", "ARACHE"], [{"band": "q22", "map_id": 70}]),
        ("GDB:2", "cloned", "butyrylcholinesterase", ["E1"], [{"band": "q26", "map_id": 30}, {"band": "q27"}]),
        *((f"X:{number}", "other", "kinase", []) for number in range(900)),
    ]
    fields = ("accessionID", "reason", "annotation", "aliases", "loci")
    hgd = make_mongodb(
        Gene=[dict(zip(fields, each, strict=False)) for each in genes],
        Map=[{"_id": 70, "chromosome": "7"}, {"_id": 30, "chromosome": "3"}],
    )
    (text,) = blocks("toml")
    (file := tmp_path_factory.mktemp("manual") / "federation.toml").write_text(
        text.replace("postgresql://reader@db1/gsdb", gsdb).replace("mongodb://reader@db2/hgd", hgd)
    )
    return file


@pytest.fixture(scope="module")
def connection(federation):
    with plait.connect(federation) as connection:
        yield connection


@pytest.mark.parametrize("example", blocks("sql"), ids=range(len(blocks("sql"))))
def test_an_example_gives_the_rows_under_it(connection, example):
    rows = connection.execute(example).fetchall()
    shown = [" | ".join("NULL" if value is None else str(value) for value in row) for row in rows]
    assert shown == re.findall(r"^-- (.*)", example, re.MULTILINE)


def test_the_conditions_on_many_values(connection):
    conditions = re.findall(r"^\| `(.*)` \|", PAGE.partition("| Holds for a gene |")[2].partition("\n\n")[0], re.M)
    query = 'SELECT accessionID FROM HGD:Gene WHERE accessionID <= "X:0" AND {} ORDER BY 1'
    found = [" ".join(key for (key,) in connection.execute(query.format(each)).fetchall()) for each in conditions]
    assert found == ["GDB:1", "GDB:1 GDB:2", "GDB:2 X:0", "X:0", "GDB:2"]


def test_the_papers_query_cuts_the_second_subquery_by_the_first(connection):
    cursor = connection.execute(ACHE)
    assert cursor.fetchall() == [("ACHE", "mapped", "acetylcholinesterase")]
    assert [each[0] for each in cursor.description] == ["Name", "Reason", "Annotation"]
    assert [(step.source, step.rows) for step in cursor.report.steps if step.source] == [("GSDB", 1), ("HGD", 1)]


def test_the_smallest_subqueries_are_the_papers(federation):
    with plait.connect(federation, pushdown="smallest") as connection:
        plan = connection.explain(ACHE, analyze=True).to_dict()
    fetches = {step["source"]: step for step in plan["steps"] if step["source"]}
    words = {"name", "gdb_xref", "lab", "ACHE", "reason", "annotation", "accessionID", "aliases", "loci"}
    assert plan["cost"]["subqueries"] == 2
    assert {source: words.intersection(re.findall(r"\w+", step["query"])) for source, step in fetches.items()} == {
        "GSDB": {"name", "gdb_xref", "ACHE"},
        "HGD": {"reason", "annotation", "accessionID"},
    }
    assert [(step["keys"], step["measured"]["rows"]) for step in map(fetches.get, ("GSDB", "HGD"))] == [
        ([], 1),
        ([], 902),
    ]


@pytest.mark.parametrize("query", [ACHE, blocks("sql")[2]], ids=["join", "path"])
def test_explain_shows_sql_with_the_same_answer(connection, query):
    sql = connection.explain(query).to_dict()["sql"]
    assert ":Gene" not in sql
    assert connection.execute(sql).fetchall() == connection.execute(query).fetchall()
    assert connection.execute(f"EXPLAIN {query}").fetchall()[0][1].startswith("The equivalent SQL:")
