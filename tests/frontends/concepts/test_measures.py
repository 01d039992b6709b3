"""Each aggregate has its own rows, and the results meet by the groups."""

from itertools import permutations

import pytest

import plait
from tests.frontends.concepts.rentals import fetched, rows

CASES = {
    "SELECT count(Film.Id), count(Copy.Id), count(Rental.Id)": [(4, 5, 4)],
    "SELECT Film.Title HAVING count(Rental.Id) = 0": [("Unseen",)],
    "SELECT Customer.Name, count(Rental.Id), sum(Payment.Amount)": [
        ("Ann", 2, 7),
        ("Bo", 2, 24),
        ("Idle", 0, None),
        (None, 0, 32),
    ],
    # Dune is in two categories of one name. Odd is in none, and one payment is for no rental.
    "SELECT Category.Name, sum(Payment.Amount)": [("Drama", 7), ("Empty", None), ("Travel", 15), (None, 16)],
    "SELECT coalesce(Category.Name, '?'), sum(Payment.Amount)": [
        ("?", 16),
        ("Drama", 7),
        ("Empty", None),
        ("Travel", 15),
    ],
    "SELECT Category.Name || Payment.Amount % 2, count(Payment.Id) WHERE Film.Id = 1": [
        ("Drama0", 2),
        ("Drama1", 1),
        ("Travel0", 2),
        ("Travel1", 1),
    ],
    "SELECT sum(Payment.Amount) WHERE Category.Name IN ('Drama', 'Travel')": [(15,)],
    "SELECT sum(Payment.Amount) WHERE Category.Name IS NULL": [(16,)],
    "SELECT Store.Id, count(Film.Id), sum(Film.Length)": [(1, 2, 140), (2, 2, 190)],
    "SELECT Film.Title, count_if(Rental.Id > 1), count(DISTINCT Customer.Id) WHERE Film.Length > 60": [
        ("Dune", 1, 1),
        ("Fjord", 1, 1),
        ("Unseen", 0, 0),
    ],
    "SELECT Film.Title, list(Copy.Id ORDER BY Copy.Id) WHERE Film.Length > 95": [("Fjord", [3, 5]), ("Unseen", None)],
    "SELECT Category.Name, grouping(Category.Name), count(Film.Id), count(Copy.Id) GROUP BY ROLLUP (1)": [
        ("Drama", 0, 2, 2),
        ("Empty", 0, 0, 0),
        ("Travel", 0, 2, 4),
        (None, 1, 3, 4),
    ],
    # Only the aggregates say how customers meet staff.
    "SELECT Customer.Name, Staff.Name, count(Rental.Id), sum(Payment.Amount) WHERE Customer.Id = 2": [
        ("Bo", "Sol", 2, 16),
        ("Bo", "Tea", 0, 8),
    ],
    "SELECT Store.Id, City.Name, count(Customer.Id)": [(1, "Lima", 2), (2, "Gao", 1)],
    "SELECT City.Name, count(Customer.Id) WHERE Store.Id = 1": [("Lima", 1), ("Pune", 1)],
    "SELECT count(*), sum(Payment.Amount)": [(6, 63)],
    "SELECT Film.Title, count(Rental.Id) WHERE Film.Id = 0": [],
    "SELECT count(Film.Id), sum(Payment.Amount) WHERE Film.Id = 0": [(0, None)],
}
AGGREGATES = ("count(Film.Id)", "sum(Film.Length)", "count(Copy.Id) FILTER (Rental.Id > 1)", "sum(Payment.Amount)")


@pytest.mark.parametrize("pushdown", ["cost", "copy"])
def test_each_aggregate_has_its_own_rows(rent, pushdown):
    con = rent(pushdown=pushdown)
    assert {query: rows(con, query) for query in CASES} == CASES


@pytest.mark.parametrize("key", ["Category.Name", "Language.Name", "Customer.Name"])
def test_no_aggregate_changes_another(rent, key):
    con = rent()
    for ours, other in permutations(AGGREGATES, 2):
        alone = dict(rows(con, f"SELECT {key}, {ours}"))
        both = {group: value for group, _, value in rows(con, f"SELECT {key}, {other}, {ours}")}
        assert both == {None: 0 if ours.startswith("count") else None} | alone or both == alone


@pytest.mark.parametrize(
    "order",
    [
        "paid DESC, title",
        "paid, title DESC",
        "paid DESC NULLS FIRST, title",
        "rented DESC, title DESC",
        "rented, title",
        "rented DESC, paid, title",
        "round(paid / 2) DESC, title",
        "coalesce(paid, 99) DESC, title",
        "title DESC",
    ],
)
def test_a_top_n_is_the_beginning_of_the_whole(rent, order):
    con = rent()
    query = f"SELECT Film.Title AS title, sum(Payment.Amount) AS paid, count(Rental.Id) AS rented ORDER BY {order}"
    whole = con.execute(query).fetchall()
    assert len(whole) == 5
    assert con.execute(f"{query} LIMIT ?", [1]).fetchall() == whole[:1]
    assert con.execute(f"{query} LIMIT 2 OFFSET 2").fetchall() == whole[2:4]


def test_a_top_n_and_a_having_reach_the_source(rent):
    con, query = rent(pushdown="largest"), "SELECT Customer.Name, sum(Payment.Amount) AS paid"
    assert fetched(con, f"{query} ORDER BY paid DESC LIMIT 1") == 2
    assert fetched(con, f"{query} HAVING paid > 30") == 1


@pytest.mark.parametrize(
    ("query", "is_numbered"),
    [
        ("SELECT Category.Name, sum(Payment.Amount) WHERE Film.Title = 'Fjord'", False),
        ("SELECT Category.Name, count(Payment.Id) GROUP BY ROLLUP (1)", False),
        ("SELECT Category.Name, count(Payment.Amount) GROUP BY ROLLUP (1)", True),
        ("SELECT sum(Payment.Amount) WHERE Category.Id > Payment.Amount", True),
    ],
)
def test_rows_are_numbered_only_as_a_last_resort_since_that_keeps_keys_from_the_source(rent, query, is_numbered):
    assert ("row_number" in rent().explain(query).to_dict()["sql"]) == is_numbered


def test_a_count_of_rows_says_what_it_counts_if_another_aggregate_suggests_otherwise(rent):
    con = rent()
    with pytest.warns(plait.Warning, match=r"It counts each Film\. Did you mean count\(Copy\.Id\)\?"):
        assert rows(con, "SELECT Film.Language.Id, count(*), count(Copy.Id)") == [(1, 3, 5), (2, 1, 0)]
    with pytest.raises(plait.ProgrammingError, match=r"Write count\(Film\.Id\) or count\(Copy\.Id\)"):
        con.execute("SELECT count(*), count(Film.Id), count(Copy.Id)")


def test_a_count_of_rows_suggests_no_count_of_a_reference(connect):
    tables = "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (a INT, c INT, n INT, PRIMARY KEY (a, c))"
    terms = 'tables.a.columns = { id = "A.Id" }\ntables.b.columns = { a = "B.A.Id", c = "B.C.Id", n = "B.Size" }'
    with pytest.warns(plait.Warning, match=r"Did you mean count\(B\.Size\)\?"):
        connect(s=("sqlite", tables, terms)).execute("SELECT A.Id, count(*), sum(B.Size)")
    with pytest.warns(plait.Warning, match=r"Did you mean count\(Concept\.Attribute\)\?"):
        connect(s=("sqlite", tables, terms.replace(', n = "B.Size"', ""))).execute("SELECT A.Id, count(*), max(B.C.Id)")


@pytest.mark.parametrize(
    ("query", "said", "found"),
    [
        ("SELECT Film.Title WHERE Copy.Id IS NULL", r"Write HAVING count\(Copy\.Id\) = 0", []),
        ("SELECT count(Film.Id) WHERE Film.Copy.Id IS NULL", r"Write HAVING count\(Film\.Copy\.Id\) = 0", [(0,)]),
        (
            "SELECT sum(CASE WHEN Category.Name = 'Drama' THEN Film.Length END)",
            "from each combination of Category and Film",
            [(300,)],
        ),
    ],
)
def test_an_idiom_of_sql_that_means_something_else_here_gets_a_warning(rent, query, said, found):
    with pytest.warns(plait.Warning, match=said):
        assert rows(rent(), query) == found
