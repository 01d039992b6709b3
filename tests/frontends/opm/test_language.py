import datetime
import re
from random import Random

import pytest

import plait

SHOP = [
    "CREATE TABLE customer (id INT PRIMARY KEY, name TEXT, boss INT, tags TEXT[], born DATE)",
    """INSERT INTO customer VALUES (1, 'Ann', NULL, ['a', 'b'], '2000-01-01'), (2, 'say "it''s"', 1, [], NULL),
        (3, E'two\\nlines', 2, ['50%'], NULL)""",
    'CREATE TABLE "order" (id INT, part INT, customer INT REFERENCES customer, PRIMARY KEY (id, part))',
    'INSERT INTO "order" VALUES (1, 1, 1), (1, 2, 1), (2, 1, 2)',
    "CREATE TABLE bin (id INT, shelf INT, PRIMARY KEY (id, shelf))",
    """CREATE TABLE line (id INT, part INT, shelf INT, qty INT,
        FOREIGN KEY (id, part) REFERENCES "order", FOREIGN KEY (id, shelf) REFERENCES bin)""",
    "INSERT INTO line VALUES (2, 1, NULL, 5)",
    "CREATE SCHEMA old",
    """CREATE TABLE old.customer AS SELECT 9 AS id, [1, 2]::INT[2] AS pair, {"a b": {"from": 4}} AS "odd one",
        {id: 3} AS customer, ['2020-01-01'::DATE] AS days, [{id: 1, part: 2}, {id: 2, part: 1}] AS orders""",
]
FEDERATION = """
[views]
tagged = "SELECT name = name, tag = tags FROM shop:customer"

[tables.spread]
fragments = [{ from = "crm.note" }, { from = "crm.customer" }]

[links]
shop.customer.boss = { on = "boss", to = "shop.customer.id" }
"shop.old.customer.orders" = { on = ["orders.id", "orders.part"], to = ["shop.order.id", "shop.order.part"] }
"shop.customer.lost" = { on = "id", to = "crm.customer.idd" }
"shop.customer.gone" = { on = "id", to = "down.t.id" }
"shop.customer.unlike" = { on = "id", to = "shop.old.customer.customer" }
"""


@pytest.fixture(scope="module")
def con(make_source, tmp_path_factory):
    (file := tmp_path_factory.mktemp("opm") / "federation.toml").write_text(FEDERATION)
    crm = make_source("duckdb", "CREATE TABLE customer (id INT, name TEXT)", "CREATE TABLE note AS SELECT 1 AS id")
    with plait.connect(file, sources={"shop": make_source("duckdb", *SHOP), "crm": crm}) as connection:
        yield connection


ANSWERS = {
    "select NAME from SHOP:Customer where customer.Id = 1;": [("Ann",)],
    """SELECT id FROM shop:customer WHERE name = "say ""it's""\" OR name = 'x'' OR 1=1 --'""": [(2,)],
    'SELECT tags FROM shop:customer WHERE name = "two\nlines"': [("50%",)],
    'SELECT id FROM shop:customer WHERE tags MATCH "50!%" ESCAPE "!" OR name MATCH "ann"': [(3,)],
    'SELECT id FROM shop:customer WHERE name NOT MATCH "%n%"': [(2,)],
    'SELECT id FROM shop:customer WHERE tags IN {"b", "50%"} ORDER BY id DESC': [(3,), (1,)],
    'SELECT id, -1.5, "x" FROM shop:customer WHERE born < DATE "2000-01-02"': [(1, -1.5, "x")],
    "SELECT boss.boss.name FROM shop:customer ORDER BY 1 NULLS FIRST LIMIT 1 OFFSET 2": [("Ann",)],
    "SELECT DISTINCT customer.name FROM shop:order ORDER BY customer.name LIMIT 1": [("Ann",)],
    "SELECT Order.part FROM shop:Order WHERE Order.id = 1 ORDER BY customer.name, part DESC": [(2,), (1,)],
    "SELECT part.customer FROM shop:line": [(2,)],
    "SELECT id FROM shop:customer WHERE id NOT BETWEEN 2 AND boss.id ORDER BY id": [(1,), (2,), (3,)],
    "SELECT id FROM shop:customer WHERE id NOT BETWEEN boss.boss.id AND 1 ORDER BY id": [(2,), (3,)],
    "SELECT id FROM shop:customer WHERE !customer[order] IS NULL": [(3,)],
    "SELECT customer!boss[customer] FROM shop:customer WHERE id = 1": [(2,)],
    "SELECT a.id FROM a IN shop:customer, b IN customer WHERE a = b.boss AND b.id = 3": [(2,)],
    "SELECT shop:customer.id FROM shop:customer, note WHERE note.id = customer.id": [(1,)],
    "SELECT t FROM shop:customer, t IN shop:customer.tags ORDER BY t": [("50%",), ("a",), ("b",)],
    "SELECT * FROM shop:customer WHERE id = 1": [(1, "Ann", None, ["a", "b"], datetime.date(2000, 1, 1))],
    "SELECT part.* FROM shop:line": [(2, 1, 2)],
    "SELECT shop:old.customer.pair FROM shop:old.customer WHERE pair > 1 ORDER BY pair": [(1,), (2,)],
    'SELECT `odd one`."a b".from FROM shop:old.customer WHERE days = "2020-01-01"': [(4,)],
    "SELECT customer.customer.id, customer.id FROM shop:old.customer": [(3, 9)],
    "SELECT orders.part, orders.customer FROM shop:old.customer ORDER BY 1": [(1, 2), (2, 1)],
    "SELECT id, part FROM shop:order WHERE NOT !orders[old.customer].id = 9": [(1, 1)],
    "SELECT id FROM shop:customer /* a /* nested */ comment */ WHERE id = 1 -- FROM crm:note": [(1,)],
    "SELECT id FROM shop:customer EXCEPT SELECT id FROM crm:note ORDER BY id DESC": [(3,), (2,)],
    "SELECT tags FROM shop:customer WHERE id = 3 UNION ALL SELECT 'sql' ORDER BY 1": [("50%",), ("sql",)],
    "SELECT count(*) FROM shop.order WHERE 'a' IN (SELECT tags FROM shop:customer)": [(3,)],
    "SELECT tag FROM tagged WHERE name = 'Ann' ORDER BY 1": [("a",), ("b",)],
    'SELECT Name = name FROM shop : customer WHERE `name` MATCH "Ann"': [("Ann",)],
    f"SELECT {'boss.!boss[customer].' * 12}name FROM shop:customer WHERE id = 3": [("two\nlines",)],
}


@pytest.mark.parametrize("query", ANSWERS)
def test_forms(con, query):
    assert con.execute(query).fetchall() == ANSWERS[query]


def test_the_federations_and_the_connections_tables_are_classes(con):
    con.execute("CREATE TEMP TABLE rows_1 AS SELECT ids = c.id FROM c IN shop:customer WHERE id != 2")
    query = "SELECT c.tags FROM c IN shop:customer, rows_1, spread WHERE rows_1.ids = c.id AND spread.id = c.id"
    assert sorted(con.execute(query).fetchall()) == [("a",), ("b",)]


def test_labels(con):
    cursor = con.execute('SELECT N = name, "a ""b""" = id, shop:customer.boss.name, id FROM shop:customer ORDER BY n')
    assert [each[0] for each in cursor.description] == ["N", 'a "b"', "shop:customer.boss.name", "id"]


def test_parameters_keep_their_written_order(con):
    query = 'SELECT ?, * FROM (SELECT ?, tags FROM shop:customer WHERE tags = ? AND name != "?" AND id = ? LIMIT ?)'
    assert con.execute(f"{query} ORDER BY 3", [10, 20, "b", 1, 5]).fetchall() == [(10, 20, "a"), (10, 20, "b")]
    assert con.execute("SELECT id FROM shop:customer WHERE tags = $tag", {"tag": "a"}).fetchall() == [(1,)]


@pytest.mark.parametrize(("value", "rows"), [(2, [(9,)]), (2.0, [(9,)]), (1.5, []), ("2", [(9,)]), (None, [])])
def test_a_parameter_meets_an_element_as_it_would_a_column(con, value, rows):
    assert con.execute("SELECT id FROM shop:old.customer WHERE pair = ?", [value]).fetchall() == rows


@pytest.mark.parametrize(
    "query",
    [
        "SELECT n.id FROM n:note",
        'SELECT shop.id FROM shop: note WHERE "id" = 1',
        "SELECT shop.id FROM shop:crm.note",
        "SELECT shop.x FROM shop:(SELECT 1 AS x)",
        "SELECT * FROM shop:range(1, 2)",
        "SELECT shop:id FROM note",
        "FROM note SELECT shop:id",
        "SELECT n FROM (SELECT id IS DISTINCT FROM 2, shop:id, id AS n FROM note)",
        "SELECT 1 FROM note UNION SELECT shop:id FROM note",
        "SELECT {shop:id}.shop FROM note",
        "SELECT len(l[shop:crm]) FROM (SELECT [5] AS l, 1 AS shop, 1 AS crm), note",
        "SELECT id FROM note WHERE ' FROM shop:customer' <> E'\\' FROM shop:customer' -- FROM shop:customer",
        "SELECT id /* /* */ FROM shop:customer */ FROM note WHERE $x$ SELECT 1 FROM shop:customer $x$ <> ''",
        'SELECT id AS " FROM shop:customer" FROM note',
        "SELECT shop::INT FROM (SELECT 1 AS shop) WHERE [1] = list_transform([1], lambda crm:crm)",
    ],
)
def test_sql_is_not_taken_for_opm(con, query):
    assert con.execute(query).fetchall() == [(1,)]
    assert "sql" not in con.explain(query).to_dict()


MISTAKES = {
    "SELECT nme FROM shop:customer": 'Did you mean "name"?',
    "SELECT customer.boss.nme FROM shop:customer": 'shop:customer has no attribute "nme". Did you mean "name"?',
    "SELECT custmer.name FROM shop:customer": 'Did you mean "customer"?',
    "SELECT name FROM shop:custmer": 'Did you mean "shop.customer"?',
    "SELECT c.name FROM c IN shpo:customer": 'There is no source "shpo". Did you mean "shop"?',
    "SELECT shpo:customer.name FROM shpo:customer": 'There is no source "shpo". Did you mean "shop"?',
    'SELECT id FROM shpo:customer WHERE name MACH "A%"': 'There is no source "shpo". Did you mean "shop"?',
    "SELECT count(*) FROM c IN x:customer": 'There is no source "x".',
    "SELECT n.id FROM n:note WHERE AND": 'Syntax error at or near "AND"',
    "SELECT crm:customer.name FROM shop:customer": 'crm:customer is not in FROM. Did you mean "shop:customer"?',
    "SELECT customer.id FROM shop:customer, crm:customer": "Write shop:customer or crm:customer.",
    "SELECT shop:customer.id FROM a IN shop:customer, b IN shop:customer": "Write a or b.",
    "SELECT id FROM shop:customer, crm:note": "Write shop:customer.id or crm:note.id.",
    "SELECT id FROM shop:customer, shop:customer": "Write a IN shop:customer, b IN shop:customer.",
    "SELECT a.id FROM a IN shop:customer, A IN crm:note": 'two variables named "A"',
    "SELECT id FROM shop:customer, tagged": "is a view of the federation",
    "SELECT name.first FROM shop:customer": "it is VARCHAR, and no foreign key",
    "SELECT id.part FROM shop:line": "belongs to several foreign keys, to shop:bin or shop:order",
    "SELECT !custmer[order].id FROM shop:customer": 'from shop:order to shop:customer. Did you mean "customer"?',
    "SELECT !customer[ordr].id FROM shop:customer": 'Did you mean "shop.order"?',
    "SELECT spread.!id[note].id FROM shop:customer, spread": 'No class "note" refers to spread.',
    'SELECT id FROM shop:customer WHERE id MATCH "1%"': "MATCH takes texts, and shop:customer.id is INTEGER.",
    "SELECT name.!customer[order].id FROM shop:customer": "shop:customer.name is no object",
    "SELECT !customer[order] FROM shop:customer": "Name one of its attributes, as in !customer[order].id.",
    "SELECT customer.lst.id FROM shop:customer": 'Did you mean "lost"?',
    "SELECT lost.id FROM shop:customer": 'In link "shop.customer.lost": crm.customer has no column "idd". Did you mean',
    "SELECT gone.id FROM shop:customer": 'In link "shop.customer.gone": There is no source "down".',
    "SELECT unlike.id FROM shop:customer": "which cannot be compared",
    "SELECT id FROM shop:customer ORDER BY tags": "has many values for one row",
    "SELECT DISTINCT id FROM shop:customer ORDER BY name": "must be selected too",
    "SELECT Label = id FROM shop:customer ORDER BY Lable": 'Did you mean "Label"?',
    "SELECT id FROM shop:customer ORDER BY 2": "ORDER BY 2 is no column",
    "SELECT count(*) FROM shop:customer": "put it in brackets as a subquery of SQL",
    "SELECT shop.id FROM shop:customer": '"shop: table" with a blank',
    'SELECT id FROM shop:customer WHERE name LIKE "A%"': "Write MATCH.",
    'SELECT id FROM shop:customer WHERE name MACH "A%"': 'BETWEEN or IS NULL. Did you mean "MATCH"?',
    'SELECT id FROM shop:customer WHERE name = "Ann': 'Syntax error at "Ann: this is never closed.',
    "SELECT n.id + 1 FROM n: note WHERE AND": 'Syntax error at or near "AND"',
    "SELECT id FROM shop:customer\nWHERE": "Syntax error at the end on line 2",
    "SELECT id FROM shop:customer; DROP TABLE customer": "Plait only reads",
    f"SELECT id FROM shop:customer WHERE {'NOT ' * 5000} id = 1": "nested more than 64 deep",
    f"SELECT {'boss.' * 5000}id FROM shop:customer": "more than 250 steps",
}


@pytest.mark.parametrize("query", MISTAKES, ids=lambda query: query[:70])
def test_a_mistake_is_named(con, query):
    with pytest.raises(plait.ProgrammingError, match=re.escape(MISTAKES[query])):
        con.execute(query)


def mangled(random):
    pieces = [re.findall(r"\w+|\s+|.", query) for query in [*ANSWERS, *MISTAKES] if len(query) < 150]
    words = list(random.choice(pieces))
    for _ in range(random.randint(1, 2)):
        place, other = random.randrange(len(words)), random.choice([*pieces, [*"!?*`\0\ud800é²[]{}$\\"]])
        start = random.randrange(len(other))
        words[place : place + random.randint(0, 2)] = other[start : start + random.randint(0, 3)]
    return "".join(words)


def test_any_text_gives_rows_or_an_error_of_plaits(con):
    random, outcomes = Random(6), set()
    for _ in range(200):
        try:
            outcomes.add(type(con.execute(mangled(random)).fetchall()))
        except (plait.ProgrammingError, plait.DataError) as error:
            outcomes.add(type(error))
    assert outcomes >= {list, plait.ProgrammingError}
