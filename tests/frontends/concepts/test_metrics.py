import re

import pytest

import plait
from plait.cli import main
from tests.frontends.concepts.rentals import rows

METRICS = """[metrics]
Revenue = "sum(Payment.Amount)"
PerRental = { value = "Revenue / count(Rental.Id)", description = "Takings for each rental" }
Large = "sum(Payment.Amount) FILTER (WHERE Payment.Amount > 3) -- in coins"
Travel = "revenue FILTER (WHERE Category.Name = 'Travel')"
Share = "Revenue / (SELECT Revenue)"
"""
CASES = {
    "SELECT Revenue, Large, Travel": [(63, 60, 15)],
    "SELECT Customer.Name, PerRental WHERE Customer.Id < 3": [("Ann", 3.5), ("Bo", 12)],
    "SELECT Customer.Name HAVING Revenue > 10 ORDER BY Revenue LIMIT 1": [("Bo",)],
    "SELECT Staff.Name, round(Share * 9), rank() OVER (ORDER BY Revenue), sum(Revenue) OVER ()": [
        ("Sol", 7, 2, 63),
        ("Tea", 2, 1, 63),
    ],
    "SELECT Large FILTER (Staff.Name = 'Tea'), PerRental FILTER (WHERE Customer.Id = 1)": [(12, 3.5)],
    "SELECT Revenue + 1 AS Revenue, Revenue, 5 AS amount, Large ORDER BY Revenue": [(64, 63, 5, 60)],
    "SELECT count(*) FROM payment WHERE amount > (SELECT Revenue / 4)": [(2,)],
    "SELECT revenue FROM (SELECT 1 AS revenue)": [(1,)],
}


def test_a_metric_works_wherever_an_aggregate_does(rent):
    con = rent(METRICS)
    assert {query: rows(con, query) for query in CASES} == CASES
    assert [each[0] for each in con.execute("SELECT revenue, Large FILTER (Staff.Id = 1)").description] == [
        "revenue",
        "Large FILTER (Staff.Id = 1)",
    ]


@pytest.mark.parametrize(
    ("lines", "query", "complaint"),
    [
        ("", "SELECT Revenu", 'Did you mean "Revenue"?'),
        ("", "SELECT Customer.Name WHERE Revenue > 1", "Put such a condition in HAVING"),
        ("", "SELECT avg(Revenue)", "avg() cannot take sum() or a metric"),
        ('A = "Payment.Amount * 2"', "SELECT A", "must put Payment.Amount inside an aggregate"),
        ('A = "B + 1"\nB = "(SELECT A)"', "SELECT A", "uses itself: A -> B -> A"),
        ('A = "sum(Payment.Amount) FROM payment"', "SELECT A", "must be one expression"),
        ('A = "sum(Payment.Amount * ?)"', "SELECT A", "without parameters"),
        ('A = "sum("', "SELECT A", '"A" of [metrics] in'),
        ('A = { description = "x" }', "SELECT 1", 'has no "value"'),
        pytest.param(
            "\n".join(['M0 = "Revenue"', *(f'M{n + 1} = "M{n} + M{n}"' for n in range(40))]),
            "SELECT M40",
            "more than 2,000 times",
            id="doubling",
        ),
    ],
)
def test_a_mistake_names_its_cause(rent, lines, query, complaint):
    with pytest.raises(plait.ProgrammingError, match=re.escape(complaint)):
        rent(METRICS + lines).execute(query)


def test_annotations_may_define_metrics_and_the_federation_overrules_them(connect):
    def source(function):
        terms = f'tables.t.columns = {{ n = "T.N" }}\nmetrics = {{ Size = "{function}(T.N)", Rows = "count(T.N)" }}'
        return "sqlite", "CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2)", terms

    con = connect(a=source("min"), b=source("max"))
    assert rows(con, "SELECT Rows") == [(4,)]
    with pytest.raises(plait.ProgrammingError, match=r"a\.toml differs from that in .*b\.toml"):
        con.execute("SELECT Size")
    assert rows(connect('[metrics]\nsize = "sum(T.N)"', a=source("min"), b=source("max")), "SELECT Size") == [(6,)]


def test_check_computes_each_metric(rental_file, capsys):
    (file := rental_file.with_name("checked.toml")).write_text(
        f'{rental_file.read_text()}\n{METRICS}A = "sum(Film.Lenght)"'
    )
    assert main(["check", "-f", str(file)]) == 1
    (line,) = (each for each in capsys.readouterr().err.splitlines() if "[metrics]" in each)
    assert line.startswith('Error: "A" of [metrics]') and 'Did you mean "Film.Length"?' in line
