"""Conceptual subqueries inside SQL."""

import pytest

import plait
from tests.frontends.concepts.rentals import rows

CASES = {
    "SELECT title FROM film WHERE id IN (SELECT Film.Id WHERE Category.Name = 'Travel')": [("Dune",), ("Fjord",)],
    "SELECT title FROM film WHERE length > (SELECT avg(Film.Length) + 20)": [("Unseen",)],
    "SELECT title, n FROM film JOIN (SELECT Film.Id AS id, count(Copy.Id) AS n) USING (id) WHERE n < 2": [
        ("Odd", 1),
        ("Unseen", 0),
    ],
    "SELECT f.title FROM film f WHERE NOT EXISTS (SELECT Rental.Id WHERE Film.Id = f.id)": [("Unseen",)],
    "SELECT c.name, (SELECT sum(Payment.Amount) WHERE Customer.Id = c.id) FROM customer c": [
        ("Ann", 7),
        ("Bo", 24),
        ("Idle", None),
    ],
    "SELECT c.name, n FROM category c, LATERAL (SELECT count(Rental.Id) n WHERE Category.Id = c.id) WHERE c.id > 2": [
        ("Empty", 0),
        ("Travel", 3),
    ],
    "SELECT count(*) FROM staff HAVING count(*) < (SELECT count(Film.Id))": [(2,)],
    "SELECT id FROM film ORDER BY id LIMIT (SELECT count(Store.Id))": [(1,), (2,)],
    "VALUES ((SELECT count(Copy.Id)))": [(5,)],
    "FROM staff SELECT name WHERE id IN (SELECT Store.Manager.Id WHERE Store.Id = 1 UNION SELECT 0)": [("Tea",)],
    "SELECT Film.Title WHERE Film.Id IN (FROM copies SELECT film_id WHERE id IN (SELECT max(Rental.Copy.Id)))": [
        ("Odd",)
    ],
    "SELECT title FROM films.film f WHERE id IN (SELECT film_category.Category.Id + 1) AND id < 3": [("Fjord",)],
    # What is valid SQL stays SQL, also beside a conceptual subquery.
    "SELECT (SELECT film.length + 1) FROM film WHERE id = 1": [(91,)],
    "SELECT (SELECT film.length + 1), (SELECT count(Copy.Id)) FROM film WHERE id = 1": [(91, 5)],
    "SELECT (SELECT film.title), (SELECT film.language_id) FROM film WHERE length = (SELECT min(Film.Length))": [
        ("Odd", 1)
    ],
    "SELECT (SELECT film.title) FROM (SELECT {'title': 'x'} AS film)": [("x",)],
}


def test_a_conceptual_subquery_stands_wherever_a_sql_one_does(rent):
    con = rent()
    assert {query: rows(con, query) for query in CASES} == CASES


def test_a_condition_on_an_outer_column_works_for_a_composite_key_in_several_sources(connect):
    tables = "CREATE TABLE t (a INT, b INT, n INT, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 1, {})"
    terms = 'scope = "X"\ntables.t.columns = { a = "Box.Row", b = "Box.Place", n = "Box.Size" }'
    con = connect(one=("sqlite", tables.format(5), terms), two=("sqlite", tables.format(6), terms))
    query = "SELECT x FROM (VALUES (5), (6)) v (x) WHERE EXISTS (SELECT Box.Row WHERE Box.Size = v.x)"
    assert rows(con, query) == [(5,)]


def test_a_view_may_have_one_and_so_may_a_query_with_parameters(rent):
    con = rent('[views]\nrented = "SELECT title FROM film WHERE id IN (SELECT Film.Id HAVING count(Rental.Id) > 1)"')
    assert rows(con, "FROM rented") == [("Dune",)]
    query = "SELECT id FROM film WHERE id > ? AND id IN (SELECT Film.Id WHERE Customer.Name = ?)"
    assert [rows(con, query, values) for values in ([2, "Bo"], [0, "Ann"])] == [[(4,)], [(1,)]]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("SELECT 1 FROM film WHERE id IN (SELECT Copy.Flim.Id)", 'Did you mean "Copy.Film.Id"'),
        ("SELECT 1 FROM city c WHERE EXISTS (SELECT Film.Id WHERE Film.Id = country_id)", r"as in c\.country_id"),
        ("SELECT titel, (SELECT film.language_id) FROM film", "titel"),
    ],
)
def test_a_mistake_names_its_cause(rent, query, complaint):
    with pytest.raises(plait.ProgrammingError, match=complaint):
        rent().execute(query)
