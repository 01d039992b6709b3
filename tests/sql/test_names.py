"""Table names, qualified columns and views, also in the queries that run from their own text."""

from collections.abc import Callable, Iterator

import pytest

import plait

VIEWS = {
    "everyone": "SELECT id, name FROM shop.person UNION ALL SELECT id, name FROM crm.person -- both",
    "late": "WITH w AS (FROM everyone) SELECT id + 1, name FROM w WHERE id > 1;",
    "item": "SELECT id * 10 AS id FROM shop.item",
    "counted": "PIVOT shop.item ON colour USING count(*)",
    "loose": "SELECT name AS outer_name",
    "hen": "FROM egg",
    "egg": "FROM hen",
    "broken": "SELECT FROM WHERE",
    "asking": "SELECT ?",
}


@pytest.fixture(scope="module", params=["cost", "copy"])
def con(
    request: pytest.FixtureRequest, make_source: Callable[..., str], tmp_path_factory: pytest.TempPathFactory
) -> Iterator[plait.Connection]:
    shop = make_source(
        "duckdb",
        "CREATE TABLE person AS FROM (VALUES (1, 'Ann'), (2, 'Bo')) t(id, name)",
        "CREATE TABLE item AS FROM (VALUES (1, 'red'), (2, 'red'), (3, 'blue')) t(id, colour)",
        "CREATE SCHEMA old; CREATE TABLE old.person AS SELECT 2 AS id, 'Old' AS name",
    )
    crm = make_source("sqlite", "CREATE TABLE person (id INTEGER, name TEXT)", "INSERT INTO person VALUES (2, 'Cy')")
    views = "".join(f'{name} = "{text}"\n' for name, text in VIEWS.items())
    file = tmp_path_factory.mktemp("names") / "federation.toml"
    file.write_text(f'[sources.shop]\nurl = "{shop}"\n[sources.crm]\nurl = "{crm}"\n[views]\n{views}')
    with plait.connect(file, pushdown=request.param) as connection:
        yield connection


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT shop.person.name, person.id FROM shop.person WHERE shop.main.person.id = 1", [("Ann", 1)]),
        ("SELECT shop.person.name, crm.person.name FROM shop.person JOIN crm.person USING (id)", [("Bo", "Cy")]),
        ("SELECT old.person.name, main.person.name FROM shop.old.person JOIN shop.person USING (id)", [("Old", "Bo")]),
        ("SELECT name FROM shop.person WHERE EXISTS (FROM crm.person WHERE crm.person.id = shop.person.id)", [("Bo",)]),
        ("SELECT id FROM shop.person JOIN crm.person USING (id)", [(2,)]),
        ("FROM shop.person JOIN crm.person USING (id)", [(2, "Bo", "Cy")]),
        ("FROM shop.person, crm.person ORDER BY ALL", [(1, "Ann", 2, "Cy"), (2, "Bo", 2, "Cy")]),
        ("SELECT item.colour FROM shop.item JOIN crm.person item USING (id)", [("red",)]),
        ("SELECT crm_person.name FROM crm_person", [("Cy",)]),
        ("WITH person AS (SELECT 7 AS id) SELECT x.id, y.id FROM person x, crm.person y", [(7, 2)]),
        ("SELECT name FROM everyone WHERE everyone.id = 2 ORDER BY 1", [("Bo",), ("Cy",)]),
        ("SELECT count(*) FROM everyone x JOIN everyone y USING (id)", [(5,)]),
        ('WITH w AS (SELECT 1), everyone AS (FROM w) SELECT max("(id + 1)") FROM late, everyone', [(3,)]),
        ("SELECT colour FROM shop.item WHERE EXISTS (FROM item WHERE item.id = shop.item.id * 15)", [("red",)]),
        ("SELECT item.id, colour FROM item JOIN shop.item ON item.id = shop.item.id + 7", [(10, "blue")]),
        ("SELECT (SELECT crm.person.id + person.id FROM (SELECT 5 AS id) person) FROM crm.person", [(7,)]),
        ("SELECT (WITH person AS (SELECT 5 AS id) SELECT crm.person.id FROM person) FROM crm.person", [(2,)]),
        ("SELECT max(n) FROM item AS t(n)", [(30,)]),
        ("SELECT n FROM item AS t(n) WHERE n IN (FROM item WHERE id < 20)", [(10,)]),
        ("SELECT (SELECT count(*) FROM everyone e WHERE e.id = p.id) FROM crm.person p", [(2,)]),
        ("FROM item UNION FROM item ORDER BY 1 LIMIT 1", [(10,)]),
        (
            "WITH RECURSIVE item AS (FROM item UNION SELECT id + 10 FROM item WHERE id < 40) SELECT max(id) FROM item",
            [(40,)],
        ),
        ("SELECT red, blue FROM counted WHERE id = 3", [(0, 1)]),
        ("PIVOT (SELECT 'é', name FROM late /* c */) ON name USING count(*)", [("é", 1, 1)]),
        ("PIVOT (SELECT crm.person.name FROM crm /* c */ . person) ON name", [(1,)]),
        ('PIVOT (SELECT name FROM "crm"."person"/* c */WHERE true) ON name -- c', [(1,)]),
        ("PIVOT crm.person ON name || '_' || id USING max(id)", [(2,)]),
        ('PIVOT (TABLE crm."person") ON name USING max(id)', [(2,)]),
        ("PIVOT (SELECT column_type FROM (SUMMARIZE item)) ON column_type", [(1,)]),
        ("PIVOT (SELECT p.name FROM p: crm.person) ON name", [(1,)]),
        ("PIVOT (SELECT n FROM crm.person p(i, n)) ON n", [(1,)]),
        ("WITH step_1 AS (SELECT 1 AS x) PIVOT (SELECT name FROM step_1, crm.person) ON name", [(1,)]),
        ("WITH everyone AS (SELECT 1 AS x) PIVOT (SELECT name FROM everyone, late) ON name", [(1, 1)]),
        ("WITH unused AS (FROM crm.person) PIVOT (SELECT colour FROM shop.item) ON colour", [(1, 2)]),
        ("SELECT count(*) FROM (SUMMARIZE everyone)", [(2,)]),
    ],
)
def test_a_name_finds_its_table(con: plait.Connection, sql: str, rows: list[tuple[object, ...]]) -> None:
    assert con.execute(sql).fetchall() == rows


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nmae FROM crm.person", 'There is no column "nmae". Did you mean "name"?'),
        ("SELECT p.nmae FROM crm.person p", '"p" has no column "nmae". Did you mean "name"?'),
        ("SELECT person.name, crm.person.id FROM shop.person, crm.person", "is ambiguous"),
        ("SELECT nmae FROM (TABLE everyone)", 'There is no column "nmae". Did you mean "name"?'),
        ("SELECT mni FROM (SUMMARIZE crm.person)", 'There is no column "mni".'),
        ("FROM hen", "hen uses egg uses hen"),
        ("FROM broken", 'In view "broken"'),
        ("FROM asking", "without parameters"),
        ("SELECT (FROM loose) FROM crm.person", 'In view "loose": There is no column "name".'),
    ],
)
def test_a_mistake(con: plait.Connection, sql: str, message: str) -> None:
    with pytest.raises(plait.ProgrammingError) as caught:
        con.execute(sql)
    assert message in str(caught.value)
