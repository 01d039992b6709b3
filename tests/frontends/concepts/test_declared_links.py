"""`[links]` as join paths of conceptual queries, and in `plait check`."""

import pytest

import plait
from plait.cli import main

SOURCES = {
    "gsdb": (
        "sqlite",
        """CREATE TABLE entry (id INTEGER PRIMARY KEY, name TEXT, xref TEXT, size INT);
        INSERT INTO entry VALUES (1, 'ACHE', 'G1', 10), (2, 'BCHE', 'G2', 20), (3, 'lost', 'G0', 40)""",
        'tables.entry.columns = { id = "Entry.Id", name = "Entry.Name", size = "Entry.Size" }',
    ),
    "hgd": (
        "duckdb",
        """CREATE TABLE gene (id INT PRIMARY KEY, acc TEXT, reason TEXT, doc STRUCT(lab INT), refs STRUCT(id INT)[]);
        INSERT INTO gene VALUES (7, 'G1', 'mapped', {lab: 1}, [{id: 1}, {id: 2}, {id: 2}]),
            (8, 'G2', 'cloned', NULL, [{id: 2}]);
        CREATE TABLE note AS SELECT 'G1' AS acc, 'loose' AS words""",
        """tables.gene.columns = { id = "Gene.Id", reason = "Gene.Reason" }
        tables.note.columns = { words = "Note.Words" }""",
    ),
    "lib": (
        "sqlite",
        """CREATE TABLE paper (id INTEGER PRIMARY KEY, title TEXT, pages INT);
        CREATE TABLE lab (id INTEGER PRIMARY KEY, city TEXT);
        INSERT INTO paper VALUES (1, 'first', 3), (2, 'second', 5), (3, 'uncited', 9);
        INSERT INTO lab VALUES (1, 'Oslo'), (2, 'Oslo')""",
        """tables.paper.columns = { id = "Paper.Id", title = "Paper.Title", pages = "Paper.Pages" }
        tables.lab.columns = { id = "Lab.Id", city = "Lab.City" }""",
    ),
}
LINKS = """[links]
"gsdb.entry.locus" = { on = "xref", to = "hgd.gene.acc" }
"hgd.gene.home" = { on = "doc.lab", to = "lib.lab.id" }
"hgd.gene.refs" = { on = "refs.id", to = "lib.paper.id" }
"""
ANSWERS = {
    "SELECT Entry.Name, Gene.Reason": [("ACHE", "mapped"), ("BCHE", "cloned"), ("lost", None)],
    "SELECT Entry.Name WHERE Entry.locus.Reason = 'cloned'": [("BCHE",)],
    "SELECT Entry.Name, Lab.City": [("ACHE", "Oslo"), ("BCHE", None), ("lost", None)],
    "SELECT Gene.Reason, Paper.Title": [("cloned", "second"), ("mapped", "first"), ("mapped", "second")],
    "SELECT sum(Entry.Size), sum(Paper.Pages)": [(70, 17)],
}


@pytest.fixture(scope="module")
def linked(federate):
    with plait.connect(federate(LINKS, **SOURCES)) as connection:
        yield connection


@pytest.mark.parametrize("query", ANSWERS)
def test_links_join_concepts(linked, query):
    assert sorted(linked.execute(query).fetchall()) == ANSWERS[query]


def test_a_link_joins_one_concept_in_two_scopes(connect):
    gsdb = (*SOURCES["gsdb"][:2], 'tables.entry.columns = { id = "Gene.Id", name = "Gene.Name" }')
    connection = connect(LINKS, **{**SOURCES, "gsdb": gsdb})
    assert connection.execute("SELECT Gene.locus.Reason WHERE Gene.Name = 'ACHE'").fetchall() == [("mapped",)]


def test_the_error_for_unconnected_concepts_names_the_link_that_is_broken(connect):
    connection = connect(LINKS.replace("gene.acc", "gene.ac"), **SOURCES)
    with pytest.raises(plait.ProgrammingError, match="Nothing connects Entry with Gene") as raised:
        connection.execute("SELECT Entry.Name, Gene.Reason")
    assert 'In link "gsdb.entry.locus": hgd.gene has no column "ac". Did you mean "acc"?' in str(raised.value)


@pytest.mark.parametrize("mode", ["fail", "partial"])
def test_a_link_through_a_source_that_is_down_is_an_outage(federate, mode):
    file = federate(LINKS, **SOURCES)
    file.write_text(file.read_text().replace("data.duckdb", "missing.duckdb"))
    with plait.connect(file, on_unavailable=mode) as con, pytest.raises(plait.OperationalError, match="hgd"):
        con.execute("SELECT Entry.Name, Lab.City")


def test_check_warns_of_links_that_serve_concepts_badly(federate, capsys):
    more = """"gsdb.entry.note" = { on = "xref", to = "hgd.note.acc" }
        "gsdb.entry.town" = { on = "name", to = "lib.lab.city" }"""
    assert main(["check", "-f", str(federate(LINKS + more, **SOURCES))]) == 0
    out, err = capsys.readouterr()
    assert "link gsdb.entry.locus: ok\nlink hgd.gene.home: ok\nlink hgd.gene.refs: ok\n" in out
    assert [line for line in err.splitlines() if "link" in line.lower()] == [
        'Warning: The link "town" of gsdb.entry finds several rows of lib.lab for Oslo, '
        "so a conceptual query that follows it counts an object more than once.",
        'Warning: Link "gsdb.entry.note" joins no concepts: annotate a "key" of hgd.note.',
    ]


def test_check_reports_each_broken_link(federate, capsys):
    faults = {
        '"gsbd.entry.a" = { on = "xref", to = "hgd.gene.acc" }': 'There is no source "gsbd". Did you mean "gsdb"?',
        '"gsdb.entri.b" = { on = "xref", to = "hgd.gene.acc" }': 'Did you mean "gsdb.entry"?',
        '"gsdb.entry.c" = { on = "xrf", to = "hgd.gene.acc" }': 'gsdb.entry has no column "xrf". Did you mean "xref"?',
        '"gsdb.entry.d" = { on = "id", to = "hgd.gene.doc.lb" }': 'hgd.gene.doc has no field "lb". Did you mean "lab"?',
        '"gsdb.entry.e" = { on = "id", to = "hgd.gene" }': '"to" must name a column, as in "hgd.gene.id".',
        '"gsdb.entry.f" = { on = "id", to = "hgd.gene.doc" }': "which cannot be compared",
        '"gsdb.entry.name.g" = { on = "id", to = "hgd.gene.id" }': "gsdb.entry.name is no nested document",
        '"gsdb.entry.h" = { on = ["id", "xref"], to = ["hgd.gene.id", "hgd.note.acc"] }': "must belong to one table",
    }
    plain = {name: (*each[:2], None) for name, each in SOURCES.items()}
    assert main(["check", "-f", str(federate(LINKS + "\n".join(faults), **plain))]) == 1
    out, err = capsys.readouterr()
    assert (out.count("link "), out.count(": failed")) == (3 + len(faults), len(faults))
    for (link, complaint), line in zip(faults.items(), err.splitlines(), strict=True):
        assert line.startswith(f"Error: In link {link.split()[0]}: ") and complaint in line
