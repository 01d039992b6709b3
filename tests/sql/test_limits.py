"""Real use stays within the limits, and input past them is refused with one of Plait's own errors."""

import pytest

import plait

DEEP = 3000
REFUSED = {
    "long": (f"SELECT '{'x' * 10_000_000}'", "more than 10,000,000 characters"),
    "joined": ("FROM (FROM " + ", ".join(f"range(1) t{n}" for n in range(201)) + ")", "joins more than 200 tables"),
    "brackets": (f"SELECT {'(' * DEEP}1{')' * DEEP}", "nested too deeply"),
    "terms": (f"SELECT 1{' + 1' * DEEP}", "nested too deeply"),
    "subqueries": (f"{'FROM (' * DEEP}SELECT 1{')' * DEEP}", "nested too deeply"),
    "OPM classes": ("SELECT 1 FROM " + ", ".join(f"p{n} IN s:person" for n in range(DEEP)), "more than 200 tables"),
    "conceptual steps": (f"SELECT Person{'.Boss' * DEEP}.Id", "more than 250 steps"),
    "conceptual terms": (f"SELECT Person.Id{' + 1' * 100}", "nested too deeply"),
    "views of views": ("FROM chain0", "uses views more than 2000 times"),
    "long views": ("FROM " + ", ".join(f"long AS v{n}" for n in range(11)), "views in the query have more than 10,"),
}


@pytest.fixture(scope="module")
def con(make_source, tmp_path_factory):
    url = make_source(
        "sqlite",
        "CREATE TABLE person (id INTEGER PRIMARY KEY, boss INTEGER REFERENCES person)",
        "INSERT INTO person VALUES (499, NULL), (9999, 499), (10000, 499)",
    )
    folder = tmp_path_factory.mktemp("limits")
    (folder / "s.toml").write_text('tables.person.columns.id = "Person.Id"')
    chain = "".join(f'chain{n} = "FROM chain{n + 1}"\n' for n in range(DEEP))
    (folder / "federation.toml").write_text(f"[views]\n{chain}long = 'SELECT 1 -- {'x' * 10**6}'")
    sources = {"s": {"url": url, "annotations": folder / "s.toml"}}
    with plait.connect(folder / "federation.toml", sources=sources) as connection:
        yield connection


@pytest.mark.parametrize(("sql", "message"), REFUSED.values(), ids=REFUSED)
def test_a_query_past_a_limit(con, sql, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        con.execute(sql)


def test_a_list_of_ten_thousand_values(con):
    listed = ", ".join(map(str, range(10_000)))
    assert con.execute(f"SELECT id FROM s.person WHERE id IN ({listed}) ORDER BY id").fetchall() == [(499,), (9999,)]


def test_a_union_of_five_hundred_branches_whose_tables_do_not_count_as_joined(con):
    union = " UNION ".join(f"SELECT id FROM s.person WHERE id = {n}" for n in range(500))
    assert con.execute(union).fetchall() == [(499,)]


def test_a_condition_that_is_deeper_than_the_source_can_parse(con):
    condition = f"{'(id = 499 OR id > 0 AND ' * 30}id = 9999{')' * 30}"
    assert con.execute(f"SELECT id FROM s:person WHERE {condition} ORDER BY id").fetchall() == [(499,), (9999,)]
