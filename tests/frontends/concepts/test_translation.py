"""Conceptual queries over PostgreSQL and MariaDB, against hand-written SQL on one DuckDB."""

import re
from collections import Counter

import duckdb
import pytest

import plait

SALES = """
CREATE TABLE nation (n_key INT PRIMARY KEY, n_name VARCHAR(9), n_people INT);
CREATE TABLE customer (c_key INT PRIMARY KEY, c_name VARCHAR(9), c_nation INT,
  FOREIGN KEY (c_nation) REFERENCES nation (n_key));
CREATE TABLE orders (o_key INT PRIMARY KEY, o_customer INT, o_date DATE, o_cents INT);
CREATE TABLE line (l_order INT, l_number INT, l_part INT, l_supplier INT, l_quantity INT, PRIMARY KEY (l_order,
  l_number));
CREATE TABLE parcel (id INT PRIMARY KEY, of_order INT, of_line INT, grams INT);
INSERT INTO nation VALUES (1, 'PERU', 30), (2, 'CHILE', 20), (3, 'MALI', 10);
INSERT INTO customer VALUES (1, 'Ann', 1), (2, 'Bo', 1), (3, 'Cy', NULL), (4, 'Idle', 2), (5, 'Ann', 2);
INSERT INTO orders VALUES (10, 1, '2024-01-05', 1000), (11, 1, '2025-02-01', 1000), (12, 2, '2025-03-01', 250),
  (13, NULL, '2025-04-01', 700), (14, 3, '2025-05-01', 50), (15, 5, '2025-06-01', 1000), (16, 2, '2025-07-01', 9);
INSERT INTO line VALUES (10, 1, 1, 1, 5), (10, 2, 2, 2, 5), (10, 3, 1, 1, 5), (11, 1, 1, 2, 1), (12, 1, NULL, 1, 7),
  (12, 2, 99, 1, 2), (13, 1, 2, 2, 3), (14, 1, 3, NULL, 4), (15, 1, 1, 1, 6), (15, 2, 1, 2, 6);
INSERT INTO parcel VALUES (1, 10, 1, 100), (2, 10, 1, 100), (3, 10, 2, 30), (4, 15, 2, 8), (5, NULL, NULL, 1)
"""
STOCK = """
CREATE TABLE part (p_key INT PRIMARY KEY, p_name VARCHAR(9), p_price INT);
CREATE TABLE supplier (s_key INT PRIMARY KEY, s_name VARCHAR(9), s_nation INT);
CREATE TABLE partsupp (ps_part INT, ps_supplier INT, ps_cost INT, PRIMARY KEY (ps_part, ps_supplier),
  FOREIGN KEY (ps_part) REFERENCES part (p_key), FOREIGN KEY (ps_supplier) REFERENCES supplier (s_key));
CREATE TABLE holiday (name VARCHAR(9), day DATE);
INSERT INTO part VALUES (1, 'bolt', 10), (2, 'nut', 10), (3, 'cog', 40), (4, 'unsold', 1);
INSERT INTO supplier VALUES (1, 'Acme', 1), (2, 'Zenit', 3), (3, 'Nowhere', NULL);
INSERT INTO partsupp VALUES (1, 1, 1), (1, 2, 1), (2, 2, 1), (4, 3, 1);
INSERT INTO holiday VALUES ('May Day', '2025-05-01'), ('Yule', '2025-12-25')
"""
SALES_TERMS = """
scope = "Firm"
tables.nation.columns = { n_key = "Nation.Id", n_name = "Nation.Name", n_people = "Nation.People" }
tables.customer.columns = { c_key = "Customer.Id", c_name = "Customer.Name" }
[tables.orders.columns]
o_key = "Order.Id"
o_customer = "Order.Customer.Id"
o_date = "Order.Date"
o_cents = { name = "Order.Total", value = "o_cents / 100 -- in cents" }
[tables.line.columns]
l_order = "LineItem.Order.Id"
l_number = "LineItem.Number"
l_part = "LineItem.Part.Id"
l_supplier = "LineItem.Supplier.Id"
l_quantity = "LineItem.Quantity"
[tables.parcel.columns]
id = "Parcel.Id"
of_line = "Parcel.LineItem.Number"
of_order = "Parcel.LineItem.Order.Id"
grams = "Parcel.Grams"
"""
STOCK_TERMS = """
scope = "Firm"
tables.part.columns = { p_key = "Part.Id", p_name = "Part.Name", p_price = "Part.Price" }
tables.supplier.columns = { s_key = "Supplier.Id", s_name = "Supplier.Name", s_nation = "Supplier.Nation.Id" }
tables.holiday.columns = { name = "Holiday.Name", day = "Holiday.Day" }
"""
ORDERS = "orders LEFT JOIN customer ON c_key = o_customer"
CUSTOMERS = "orders FULL JOIN customer ON c_key = o_customer"
LINES = """line LEFT JOIN orders ON o_key = l_order LEFT JOIN customer ON c_key = o_customer
    LEFT JOIN part ON p_key = l_part LEFT JOIN supplier ON s_key = l_supplier"""

CASES = {
    "SELECT Customer.Name": "SELECT c_name FROM customer",
    "select distinct customer.NAME": "SELECT DISTINCT c_name FROM customer",
    "SELECT Customer.Name, Order.Date": f"SELECT c_name, o_date FROM {ORDERS}",
    "SELECT p_name, l_quantity, c_name": f"SELECT p_name, l_quantity, c_name FROM {LINES}",
    "SELECT Part.Name, Quantity WHERE Customer.Name = 'Ann'": f"""
        SELECT p_name, l_quantity FROM {LINES} WHERE c_name = 'Ann'""",
    "SELECT Order.Id WHERE Customer.Name IS NULL": "SELECT 13",
    "SELECT LineItem.Part.Id, Part.Id": f"SELECT l_part, p_key FROM {LINES}",
    "SELECT Customer.Name, Customer.Nation.Id": "SELECT c_name, c_nation FROM customer",
    "SELECT Customer.*": "SELECT c_key, c_name FROM customer",
    "SELECT Part.Name, Supplier.Name": """
        SELECT p_name, s_name FROM partsupp, part, supplier WHERE p_key = ps_part AND s_key = ps_supplier""",
    "SELECT Part.Supplier.Name WHERE Part.Id = 1": "VALUES ('Acme'), ('Zenit')",
    "SELECT LineItem.Part.Name, LineItem.Supplier.Name": f"SELECT p_name, s_name FROM {LINES}",
    "SELECT Customer.Nation.Name, Supplier.Nation.Name": f"""SELECT a.n_name, b.n_name FROM {LINES}
        LEFT JOIN nation a ON a.n_key = c_nation LEFT JOIN nation b ON b.n_key = s_nation""",
    "SELECT Customer.Name, Customer.Nation.Supplier.Name": """
        SELECT c_name, s_name FROM customer JOIN supplier ON s_nation = c_nation""",
    "SELECT Parcel.Grams, Part.Name": """SELECT grams, p_name FROM parcel
        LEFT JOIN line ON (l_order, l_number) = (of_order, of_line) LEFT JOIN part ON p_key = l_part""",
    "SELECT Holiday.Name, Customer.Name WHERE Holiday.Day = Order.Date": "SELECT 'May Day', 'Cy'",
    "SELECT Customer.Name, sum(Order.Total)": f"SELECT c_name, sum(o_cents / 100) FROM {CUSTOMERS} GROUP BY ALL",
    "SELECT Customer.Name, sum(Order.Total), sum(LineItem.Quantity)": f"""
        SELECT c_name, sum(o_cents / 100), sum(q) FROM {CUSTOMERS}
        LEFT JOIN (SELECT l_order, sum(l_quantity) q FROM line GROUP BY ALL) ON l_order = o_key GROUP BY ALL""",
    "SELECT count(Customer.Id), count(Order.Customer.Id), count(Order.Id), max(LineItem.Number)": "SELECT 5, 4, 7, 3",
    "SELECT sum(Part.Price), sum(Part.Price * LineItem.Quantity)": f"SELECT 61, sum(p_price * l_quantity) FROM {LINES}",
    "SELECT sum(Order.Total) FILTER (WHERE Part.Name = 'nut'), count(Order.Total)": "SELECT 17, 7",
    "SELECT Part.Name, sum(Customer.Nation.People) WHERE Part.Id < 3": "VALUES ('bolt', 50), ('nut', 30)",
    "SELECT Customer.Name, sum(LineItem.Quantity), sum(Parcel.Grams)": """
        VALUES ('Ann', 28, 238), ('Bo', 9, NULL), ('Cy', 4, NULL), ('Idle', NULL, NULL), (NULL, 3, 1)""",
    "SELECT Customer.Name, count(Order.Id) GROUP BY Customer.Id": f"""
        SELECT c_name, count(o_key) FROM {CUSTOMERS} GROUP BY c_key, c_name""",
    "SELECT year(Order.Date) AS y, sum(Order.Total) AS t WHERE LineItem.Quantity > 0 GROUP BY y HAVING t > 10": """
        SELECT 2025, 30""",
    "SELECT Customer.Name || ': ' || count(Order.Id)": f"""
        SELECT c_name || ': ' || count(o_key) FROM {CUSTOMERS} GROUP BY c_name""",
    "SELECT Customer.Name HAVING count(Order.Id) = 2": "SELECT 'Bo'",
    "SELECT Customer.Name, count(Order.Id) GROUP BY ROLLUP (Customer.Name)": f"""
        SELECT c_name, count(o_key) FROM {CUSTOMERS} GROUP BY ROLLUP (1)""",
    "SELECT Part.Name, grouping(Part.Name), sum(Order.Total) GROUP BY ROLLUP (1) HAVING sum(Order.Total) > 1": """
        VALUES ('bolt', 0, 30), ('nut', 0, 17), (NULL, 0, 2.5), (NULL, 1, 40)""",
    "SELECT round(geomean(Order.Total), 6), wavg(Order.Total, Order.Id), count(LineItem.Number)": """
        SELECT round(geomean(o_cents / 100), 6), wavg(o_cents / 100, o_key), 10 FROM orders""",
    "SELECT json_group_array(Order.Id), min(Order.Id, 2) WHERE Order.Id = 10 AND Quantity > 0": "SELECT '[10]', [10]",
    "SELECT 3 AS k, 9, count(Order.Id) WHERE Quantity > 0 GROUP BY k, 2": "SELECT 3, 9, 6",
    "SELECT unnest([Part.Id, 0]), count(Order.Id) WHERE Part.Id = 1": "VALUES (1, 3), (0, 3)",
    "SELECT list_transform([count(Order.Id)], lambda n: n + Part.Price) WHERE Part.Id = 1": "SELECT [13]",
    "SELECT to_json(struct_pack(Part.Name)) WHERE Part.Id = 1": """SELECT '{"Name":"bolt"}'""",
    "SELECT Customer.Name UNION SELECT Part.Name ORDER BY Customer.Name DESC LIMIT 1": "SELECT 'unsold'",
    "SELECT Customer.Name, rank() OVER (ORDER BY sum(Order.Total) DESC) WHERE LineItem.Number > 0": """
        VALUES ('Ann', 1), (NULL, 2), ('Bo', 3), ('Cy', 4)""",
    "SELECT Order.Id WHERE Order.Total > (SELECT avg(Order.Total))": "VALUES (10), (11), (13), (15)",
    "SELECT Customer.Name WHERE Customer.Id IN (SELECT ps_part FROM stock.partsupp)": """
        VALUES ('Ann'), ('Bo'), ('Idle')""",
    "SELECT sum(Order.Total) WHERE Quantity > 0 AND Order.Id IN (SELECT Order.Id WHERE Part.Id = 2)": "SELECT 17",
    "SELECT Customer.Order_Customer.Id WHERE Customer.Name = 'Bo'": "VALUES (12), (16)",
    "SELECT Customer.Name EXCEPT SELECT Order.Customer.Name": "SELECT 'Idle'",
    "SELECT Part.Name.upper(), list_transform([1], lambda x: x + Part.Price) WHERE Part.Id = 3": "SELECT 'COG', [41]",
    "SELECT Part.Price * 2 AS twice WHERE twice > 30 AND current_date > DATE '2000-01-01'": "SELECT 80",
    "SELECT count(*) + 1, 2 FROM (SELECT Order.Id + 1, Part.Name)": "SELECT count(*) + 1, 2 FROM line",
    "WITH w AS (SELECT Order.Id AS id, Part.Name) SELECT max(id) FROM w": "SELECT 15",
    "SELECT n FROM (SELECT count(*) AS n FROM bought)": "SELECT count(*) FROM line",
}


@pytest.fixture(scope="module")
def file(federate):
    view = '[views]\nbought = "SELECT Order.Date, Part.Name"'
    return federate(view, sales=("postgresql", SALES, SALES_TERMS), stock=("mariadb", STOCK, STOCK_TERMS))


@pytest.fixture(scope="module")
def con(file):
    with plait.connect(file) as connection:
        yield connection


@pytest.fixture(scope="module")
def reference():
    with duckdb.connect() as database:
        yield database.execute(f"{SALES}; {STOCK}")


def bag(rows):
    return Counter(tuple(tuple(each) if isinstance(each, list) else each for each in row) for row in rows)


@pytest.mark.parametrize("query", CASES)
def test_a_query_means_its_hand_written_sql(con, reference, query):
    assert bag(con.execute(query).fetchall()) == bag(reference.execute(CASES[query]).fetchall())


def test_order_limit_and_parameters(con):
    query = "SELECT Customer.Name AS who, sum(Order.Total) WHERE LineItem.Quantity > ? ORDER BY 2 DESC, who LIMIT ?"
    assert con.execute(query, [3, 2]).fetchall() == [("Ann", 20), ("Bo", 2.5)]
    query = "SELECT Order.Id WHERE Customer.Name = $name ORDER BY Order.Date DESC OFFSET 1"
    assert con.execute(query, {"name": "Ann"}).fetchall() == [(11,), (10,)]
    assert con.execute("SELECT Part.Name ORDER BY #1 LIMIT 2").fetchall() == [("bolt",), ("cog",)]


def test_columns_are_labelled_as_typed(con):
    query = (
        'SELECT DISTINCT order.date, p_name, "Order"."Id", SUM( Order.Total )+1, count(*), 1 AS one, f: 2 ORDER BY 1'
    )
    labels = ["order.date", "p_name", "Order.Id", "SUM( Order.Total )+1", "count(*)", "one", "f"]
    assert [each[0] for each in con.execute(query).description] == labels
    assert con.execute("WITH w AS (SELECT 1, 2) SELECT max( Order.Id ), 2*3").description[0][0] == "max( Order.Id )"
    assert [row[0] for row in con.execute("DESCRIBE SELECT Order.Date, max(Order.Id)")] == [
        "Order.Date",
        "max(Order.Id)",
    ]


def test_explain_shows_the_joins_and_sql_that_gives_the_same(con):
    plan = con.explain(query := "SELECT Part.Name, Customer.Name, sum(Order.Total)")
    assert "LineItem -> Part by LineItem.Part, or NULL" in plan.to_dict()["joins"]
    assert "The equivalent SQL:\n    SELECT" in str(plan) in con.execute(f"EXPLAIN {query}").fetchone()[1]
    assert bag(con.execute(plan.to_dict()["sql"]).fetchall()) == bag(con.execute(query).fetchall())


def test_unconnected_concepts_are_an_error(con):
    with pytest.raises(plait.ProgrammingError, match=r"Nothing connects Holiday with Part\. Annotate a reference"):
        con.execute("SELECT Holiday.Day, Part.Price")


def test_a_subquery_that_seems_correlated_gives_a_warning(con):
    with pytest.warns(plait.Warning, match="Part is any Part, not that of the outer query"):
        rows = con.execute("SELECT DISTINCT Part.Id > 0, (SELECT count(*) WHERE LineItem.Part.Id = Part.Id)").fetchall()
    assert rows == [(True, 8)]


def test_a_column_that_is_named_like_other_attributes_gives_a_warning(con):
    with pytest.warns(plait.Warning, match='"Name" is read as Holiday.Name, .* Write Holiday.Name, Customer.Name, '):
        assert con.execute("SELECT max(Name)").fetchall() == [("Yule",)]
    assert con.execute("SELECT max(Grams)").fetchall() == [(100,)]


def test_a_window_that_meets_an_object_twice_gives_a_warning(con):
    with pytest.warns(plait.Warning, match=r"sum\(\) OVER counts each Order once for each LineItem"):
        assert con.execute("SELECT DISTINCT sum(Order.Total) OVER () WHERE Quantity = 6").fetchall() == [(20,)]
    query = "SELECT DISTINCT sum(Quantity) OVER (), max(Order.Total) OVER () WHERE Quantity = 6"
    assert con.execute(query).fetchall() == [(12, 10)]


def test_the_paths_that_an_ambiguity_offers_settle_it(con):
    with pytest.raises(plait.ProgrammingError) as raised:
        con.execute("SELECT Customer.Name, Supplier.Name, Nation.Name")
    assert str(raised.value).splitlines() == [
        "LineItem reaches Nation in several ways. For Nation, write one of these, or add its line under [paths]:",
        '  Supplier.Nation.Name   "LineItem.Nation" = "Supplier.Nation"',
        '  Customer.Nation.Name   "LineItem.Nation" = "Order.Customer.Nation"',
    ]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("SELECT Custmer.Name", 'There is no concept "Custmer". Did you mean "Customer"?'),
        ("SELECT Customer.Nmae", 'There is no attribute "Customer.Nmae". Did you mean "Customer.Name"?'),
        ("SELECT Order.Custmer.Name", 'Did you mean "Order.Customer.Name"?'),
        ("SELECT Order.Customer.Nmae", 'Did you mean "Order.Customer.Name"?'),
        ("SELECT p_nam", 'There is no attribute "p_nam". Did you mean "p_name"?'),
        ("SELECT Part.Name, ps_cost", 'There is no attribute "ps_cost"'),
        ("SELECT Customer", '"Customer" is a concept. Name one of its attributes, such as Customer.Id.'),
        ("SELECT Order.Holiday.Name", "nothing connects Order with Holiday"),
        ("SELECT *, Part.Name", 'A conceptual query has no "*"'),
        ("SELECT Part.Name WHERE #1 = 2", 'A conceptual query has no column "#1"'),
        ("SELECT Part.Name ORDER BY -#1", 'A conceptual query has no column "#1"'),
        pytest.param(
            "SELECT Part.Id AS a0, " + ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in range(50)),
            "uses the aliases of its items more than 2,000 times",
            id="doubling aliases",
        ),
        ("SELECT provenance(lower(Part.Name))", "provenance() takes one attribute"),
        ("SELECT Order.Date,, 1", 'Syntax error at or near ","'),
        ("SELECT Order.Date FROM orders", 'Syntax error at or near "."'),
        ("SELECT Part.Name GROUP BY 2", "GROUP BY 2 names no item"),
        ("SELECT Part.Name, sum(Order.Total) ORDER BY Order.Date", "Order.Date may have several values in a group"),
        ("SELECT count(Order.Id) HAVING year(o_date) > 1", "add GROUP BY Order.Date, or write min(Order.Date)"),
        ("SELECT Customer.Nation", 'Did you mean "Customer.Nation.Id"?'),
        ("SELECT Customer.Nation.Nation.Name", 'There is no attribute "Customer.Nation.Nation.Name"'),
        ('SELECT Part.Id WHERE Part.Name = "screw"', "A text needs single quotes"),
        ("SELECT Part.Name WHERE EXISTS (FROM partsupp WHERE ps_part = Part.Id)", "cannot use the attribute"),
    ],
)
def test_a_mistake_names_its_cause(con, query, complaint):
    with pytest.raises(plait.ProgrammingError, match=re.escape(complaint)):
        con.execute(query)


def test_sql_stays_sql_and_needs_no_annotated_source(tmp_path):
    (terms := tmp_path / "a.toml").write_text('tables.t.columns = { a = "Thing.A", x = "Thing.X" }')
    with plait.connect(sources={"gone": {"url": f"sqlite:///{tmp_path}/none.db", "annotations": terms}}) as con:
        query = "SELECT 1 AS a, a + 1, [y.x + 1 FOR y IN [{'x': 1}]], current_date IS NULL, (SELECT a)"
        assert con.execute(query).fetchall() == [(1, 2, [2], False, 1)]
        assert "sql" not in con.explain("SELECT 1").to_dict()
        with pytest.raises(plait.OperationalError, match="gone"):
            con.execute("SELECT Thing.A")
