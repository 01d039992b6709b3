"""Following a link fetches only the objects referred to."""

import pytest

CASES = {
    "a column": ('SELECT locus.reason FROM GSDB:Gene WHERE name = "name 7"', ["reason 7"], 1, 1),
    "a nested field": ("SELECT lab.city FROM HGD:Gene WHERE id = 7", ["city 7"], 1, 1),
    "an array": ("SELECT refs.title FROM HGD:Gene WHERE id = 7", ["title 14", "title 15"], 2, 1),
    "arrays one after the other": (
        'SELECT locus.loci.map.papers.title FROM GSDB:Gene WHERE name = "name 7"',
        ["title 107", "title 108", "title 7", "title 8"],
        1 + 4,
        1 + 2,
    ),
    "a condition": ('SELECT reason FROM HGD:Gene WHERE id = 7 AND refs.title != "title 14"', ["reason 7"], 1, 1),
    "a negated condition": ('SELECT id FROM HGD:Gene WHERE id IN (7, 8) AND NOT refs.title = "title 14"', [8], 4, 2),
    "a variable": ("SELECT r.title FROM g IN HGD:Gene, r IN g.refs WHERE g.id = 7 AND r.id != 14", ["title 15"], 1, 1),
    "a join on an array": (
        "SELECT p.title FROM p IN GSDB:Paper, g IN HGD:Gene WHERE g.refs = p.id AND g.id = 7",
        ["title 14", "title 15"],
        2,
        1,
    ),
    "a limit": (
        "SELECT refs.title FROM HGD:Gene ORDER BY id DESC LIMIT 2 OFFSET 2",
        ["title 9996", "title 9997"],
        8,
        4,
    ),
    "a search in an array": ('SELECT lab.city FROM HGD:Gene WHERE aliases IN ("old 7", "x")', ["city 7"], 1, 1),
    "a search among nested documents": ('SELECT lab.city FROM HGD:Gene WHERE loci.band = "q7"', ["city 7"], 1, 5000),
    "an array after such a search": (
        'SELECT refs.title FROM HGD:Gene WHERE id < 9 AND loci.band MATCH "q7%"',
        ["title 14", "title 15"],
        2,
        9,
    ),
    "a step back": ("SELECT !locus[Gene].name FROM HGD:Gene WHERE id = 7", ["name 7"], 1, 1),
    "a condition at the far end": ('SELECT name FROM GSDB:Gene WHERE locus.reason = "reason 7"', ["name 7"], 1, 1),
    "a condition behind an array": ("SELECT id FROM GSDB:Paper WHERE !refs[Gene].id = 7", [14, 15], 2, 1),
    "back to a nested field": ("SELECT !lab[HGD:Gene].reason FROM GSDB:Lab WHERE id = 7", ["reason 7"], 1, 1),
    "back through an array": ("SELECT !refs[Gene].reason FROM GSDB:Paper WHERE id = 15", ["reason 7"], 1, 1),
    "back through nested documents": ("SELECT !map[Gene].id FROM HGD:Map WHERE _id = 7", [6, 7], 0, 1 + 2),
    "a link after that": ("SELECT !refs[Gene].lab.city FROM GSDB:Paper WHERE id = 15", ["city 7"], 1 + 1, 1),
    "a condition back through an array": (
        'SELECT title FROM GSDB:Paper WHERE id = 15 AND !refs[Gene].reason != "x"',
        ["title 15"],
        1,
        1,
    ),
    "objects that are referred to": ("SELECT _id FROM HGD:Map WHERE _id = 7 AND !map[Gene] IS NOT NULL", [7], 0, 1 + 2),
    "a join to an array": (
        "SELECT g.id FROM p IN GSDB:Paper, g IN HGD:Gene WHERE g.refs = p.id AND p.id = 15",
        [7],
        1,
        1,
    ),
}


@pytest.mark.parametrize(("query", "values", "from_gsdb", "from_hgd"), CASES.values(), ids=CASES)
def test_keys_travel(genes, query, values, from_gsdb, from_hgd):
    cursor = genes.execute(query)
    assert sorted(value for (value,) in cursor.fetchall()) == values
    fetched = [sum(step.rows for step in cursor.report.steps if step.source == name) for name in ("GSDB", "HGD")]
    assert fetched == [from_gsdb, from_hgd]


def test_a_path_within_one_source_is_joined_there(genes):
    cursor = genes.execute('SELECT name FROM GSDB:Gene WHERE lab.city = "city 7" AND lab.!lab[GSDB:Gene].id < 9')
    assert cursor.fetchall() == [("name 7",)]
    assert max(step.rows for step in cursor.report.steps) == 1
