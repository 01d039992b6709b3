"""Which route a concept takes: direct references, `[paths]`, and the questions that are left."""

import re

import pytest

import plait
from plait.cli import main
from tests.frontends.concepts.rentals import rows

PATHS = """[paths]
"Payment.Country" = "Customer.City.Country"
Payment.Store = "Rental.Copy.Store"
"""


def routes(con, query):
    return con.execute(query).report.routes


@pytest.mark.parametrize(
    ("query", "taken"),
    [
        ("SELECT Film.Title, Language.Name", {"Language": ["Film.Language"]}),
        ("SELECT Staff.Name, Store.Id", {"Store": ["Staff.Store"]}),
        ("SELECT Customer.Name, Country.Name", {"Country": ["Customer.City.Country"]}),
        ("SELECT Country.Name, count(Copy.Id)", {"Country": ["Copy.Store.City.Country"]}),
        ("SELECT Film.Title, Customer.Name", {"Customer": ["Film.Copy.Rental.Customer"]}),
        (
            "SELECT Payment.Amount, Customer.Name, Film.Title, City.Name",
            {"Customer": ["Payment.Customer"], "Film": ["Payment.Rental.Copy.Film"], "City": ["Payment.Customer.City"]},
        ),
        ("SELECT Store.Id, count(Customer.Id), count(Copy.Id)", {"Store": ["Customer.Store", "Copy.Store"]}),
        ("SELECT Film.Title", {}),
        ("SELECT title FROM film", {}),
    ],
)
def test_the_report_has_the_only_sensible_route(rent, query, taken):
    con = rent()
    assert routes(con, query) == routes(con, query) == taken


@pytest.mark.parametrize(
    ("query", "answers"),
    [
        (
            "SELECT DISTINCT Film.Title WHERE Country.Name = 'India'",
            {
                '"Film.Country" = "Copy.Store.City.Country"': [],
                '"Film.Country" = "Copy.Rental.Customer.City.Country"': [("Dune",)],
                '"Film.Country" = "Copy.Rental.Staff.City.Country"': [],
            },
        ),
        (
            "SELECT Store.Id, sum(Payment.Amount)",
            {
                '"Payment.Store" = "Customer.Store"': [(1, 31), (2, None), (None, 32)],
                '"Payment.Store" = "Staff.Store"': [(1, 49), (2, 14)],
                '"Payment.Store" = "Rental.Copy.Store"': [(1, 33), (2, 14), (None, 16)],
            },
        ),
        (
            "SELECT Staff.Name WHERE Customer.Name = 'Bo'",
            {
                '"Customer.Staff" = "Payment.Staff"': [("Sol",), ("Tea",)],
                '"Customer.Staff" = "Rental.Staff"': [("Sol",), ("Sol",)],
            },
        ),
    ],
)
def test_rival_routes_are_a_question_whose_every_line_settles_it(rent, query, answers):
    with pytest.raises(plait.ProgrammingError, match="in several ways") as raised:
        rent().execute(query)
    assert re.findall(r'".*"', str(raised.value)) == list(answers)
    assert len(str(raised.value)) < 500
    assert {line: rows(rent(f"[paths]\n{line}"), query) for line in answers} == answers


def test_a_default_path_holds_for_what_lies_along_it_and_in_written_paths(rent):
    con = rent(PATHS)
    assert routes(con, "SELECT City.Name, sum(Payment.Amount)") == {"City": ["Payment.Customer.City"]}
    assert rows(con, "SELECT Payment.Country.Name WHERE Payment.Id = 1") == [("India",)]
    assert rows(con, "SELECT Payment.Staff.Country.Name WHERE Payment.Id = 1") == [("Peru",)]


def test_a_condition_does_not_change_the_route_of_a_group(rent):
    con = rent(PATHS)
    assert rows(con, "SELECT Store.Id, sum(Payment.Amount) WHERE Customer.Name = 'Ann'") == [(1, 1), (2, 6)]
    assert rows(con, "SELECT sum(Payment.Amount) WHERE Store.Id = 2 AND Country.Name = 'India'") == [(6,)]
    assert rows(con, "SELECT Store.Id, Country.Name, sum(Payment.Amount) WHERE Store.Id = 2") == [(2, "Mali", 14)]


def test_a_broken_path_stops_only_the_queries_that_need_it(rent):
    con = rent('[paths]\n"Payment.Store" = "Rental.Cpy.Store"')
    assert rows(con, "SELECT count(Payment.Id) WHERE Customer.Name = 'Bo'") == [(2,)]
    with pytest.raises(plait.ProgrammingError, match=r'Nothing leads from Rental to "Cpy"\. Did you mean "Copy"'):
        con.execute("SELECT Store.Id, Customer.Name, Payment.Amount")


def test_check_follows_each_path(rental_file, capsys):
    lines = '[paths]\n"Payment.Customer" = "Rental.Customer"\n"Payment.City" = "Staff"\n"Paymnt.Store" = "Staff.Store"'
    (file := rental_file.with_name("checked.toml")).write_text(f"{rental_file.read_text()}\n{lines}")
    assert main(["check", "-f", str(file)]) == 1
    said = capsys.readouterr().err
    assert "the direct reference Customer wins" in said
    assert "It ends at Staff, not at City." in said
    assert 'There is no concept "Paymnt". Did you mean "Payment"?' in said


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('Payment = "Staff"', "must name two concepts"),
        ('"Payment.Store" = ["Staff", "Store"]', "must be a text"),
        ('"Payment.Store" = "Staff..Store"', "must be a path"),
    ],
)
def test_a_malformed_path_is_refused_at_once(rent, line, complaint):
    with pytest.raises(plait.ProgrammingError, match=complaint):
        rent(f"[paths]\n{line}")


def test_a_line_does_not_settle_the_route_between_other_concepts(rent):
    with pytest.raises(plait.ProgrammingError, match="Customer reaches Staff in several ways"):
        rent(PATHS).execute("SELECT Staff.Name, count(Customer.Id)")


def test_a_condition_that_could_mean_the_group_or_what_is_counted_is_a_question(rent):
    con, query = rent(), "SELECT Store.Id, count(Customer.Id) WHERE {} = 'Peru'"
    with pytest.raises(plait.ProgrammingError, match=r"Write Store.City.Country.Name or Customer.City.Country.Name\."):
        con.execute(query.format("Country.Name"))
    assert rows(con, query.format("Store.City.Country.Name")) == [(1, 2)]
    assert rows(con, query.format("Customer.City.Country.Name")) == [(1, 1)]
    assert rows(con, "SELECT Store.Id, count(Copy.Id) WHERE Country.Name = 'Mali'") == [(2, 3)]


def test_in_a_condition_the_reference_or_line_of_what_is_counted_wins(rent):
    con = rent(PATHS)
    assert rows(con, "SELECT Store.Id, sum(Payment.Amount) WHERE Country.Name = 'India'") == [(1, 1), (2, 6)]
    assert rows(con, "SELECT Store.Id, count(Customer.Id) WHERE City.Name = 'Pune'") == [(1, 1), (2, 1)]
