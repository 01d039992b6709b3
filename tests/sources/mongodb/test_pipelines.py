"""What runs in the server, what stays here, and that the answer is the same."""

import random

import bson
import pytest

import plait
from plait.sources.mongodb.pipelines import pipeline

TOWNS = ["Oslo", "oslo", "Bern", "$town", None]
SLOW = {"megabytes_per_second": 0.01}


@pytest.fixture(scope="module")
def url(make_mongodb, mongodb):
    chance = random.Random(0)

    def sparse(**fields):
        return {key: value for key, value in fields.items() if value is not None or chance.random() < 0.5}

    def person(n):
        friend = bson.ObjectId(f"{n % 3:024x}")
        home = sparse(town=chance.choice(TOWNS), geo=chance.choice([None, {"lat": n % 5 / 2}, {}]))
        return sparse(
            _id=n,
            home=home if n % 9 else None,
            tags=chance.choice([None, [], ["a"], ["b", None], ["a", "b"], "a", "b"]),
            friends=[friend] if n % 2 else friend,
            age=chance.choice([None, *range(20, 25)]),
            owed=chance.choice([None, bson.Decimal128("0.10"), bson.Decimal128("7.25"), 3]),
            trips=[{"to": n, "stops": [n + 1, None]}, {}] if n % 2 else {"to": n, "stops": n + 1},
            grid=[[n]],
            wide=bson.Decimal128("9" * 34),
            either=chance.choice([1, "1", "k", None]),
        )

    words = [{"w": each} for each in ("k", "K", "z")]
    url = make_mongodb(person=[person(n) for n in range(200)], word=words, wanted=[{"n": 7}, {"n": 8}])
    with mongodb.connect() as client:
        database = client[url.rpartition("/")[2].partition("?")[0]]
        database.command("create", "blind", viewOn="word", pipeline=[], collation={"locale": "en", "strength": 1})
        database.command("create", "adult", viewOn="person", pipeline=[{"$match": {"age": {"$gt": 22}}}])
    return url


@pytest.fixture(scope="module")
def ask(url):
    """`ask(query)` gives the rows and the fetch, having compared them with those of a whole copy."""
    sources = {"s": url}
    with (
        plait.connect(sources=sources, pushdown="largest") as pushing,
        plait.connect(sources=sources, pushdown="copy") as copying,
    ):

        def ask(query):
            cursor = pushing.execute(query)
            found, wanted = cursor.fetch_arrow_table(), copying.execute(query).fetch_arrow_table()
            assert found.schema == wanted.schema
            assert sorted(found.to_pylist(), key=repr) == sorted(wanted.to_pylist(), key=repr)
            return found, [step for step in cursor.report.steps if step.source][-1]

        yield ask


@pytest.mark.parametrize(
    "query",
    [
        "SELECT _id FROM person WHERE home.town = 'Oslo'",
        "SELECT _id FROM person WHERE home.town = '$town'",
        "SELECT _id FROM person WHERE coalesce(home.town, '$age') = '$age'",
        "SELECT _id FROM person p WHERE p.HOME.Town <> 'Oslo' OR home['geo'].lat > 1",
        "SELECT _id FROM person WHERE NOT (struct_extract(home, 'town') LIKE 'O%' AND age < 22)",
        "SELECT _id FROM person WHERE home.geo.lat IS NULL AND home.geo IS NOT NULL",
        "SELECT _id FROM person WHERE tags IS NULL OR either IS NULL",
        "SELECT _id FROM person WHERE list_contains(tags, 'a')",
        "SELECT _id FROM person WHERE NOT list_contains(tags, 'a')",
        f"SELECT _id FROM person WHERE contains(friends, '{1:024x}') OR NOT list_has(friends, '{0:024x}')",
        "SELECT _id FROM person WHERE age NOT IN (20, 21) AND owed > 0.1",
        "SELECT _id, home FROM person ORDER BY home.geo.lat DESC NULLS FIRST, age, _id LIMIT 30",
        "SELECT _id FROM person ORDER BY _id DESC LIMIT 3",
        "SELECT home.town, age, count(*), count(owed), sum(owed), avg(age), max(home.geo.lat) FROM person GROUP BY ALL",
        "SELECT age, sum(owed) FROM person GROUP BY age HAVING count(*) > 25 ORDER BY 2 DESC LIMIT 2",
        "SELECT count(*), sum(age), min(owed) FROM person WHERE age > 99",
        "SELECT DISTINCT age FROM adult",
    ],
)
def test_the_server_sends_only_the_answer(ask, query):
    found, fetch = ask(query)
    assert 0 < found.num_rows == fetch.rows < 200


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT _id FROM person WHERE either = '1'", 200),
        ("SELECT _id FROM person WHERE tags[1] = 'a'", 200),
        ("SELECT _id FROM person ORDER BY either, _id LIMIT 3", 200),
        ("SELECT w FROM blind WHERE w = 'k'", 3),
        ("SELECT w, count(*) FROM blind GROUP BY w", 3),
    ],
)
def test_what_the_server_would_get_wrong_stays_here(ask, query, rows):
    assert ask(query)[1].rows == rows


def test_a_sum_beyond_the_servers_digits_stays_here(ask):
    found, fetch = ask("SELECT sum(wide) AS total FROM person")
    assert found["total"][0].as_py() == 200 * (10**34 - 1)
    assert "$toDecimal" not in fetch.query


def test_only_the_columns_used_are_fetched(ask):
    assert ask("SELECT age + 1 FROM person")[1].query.endswith('[{"$project": {"_id": 0, "age": 1}}])')


def test_keys_travel_into_a_collection(ask, connect, url):
    wanted = ask("SELECT _id FROM person WHERE home.town = 'Bern'")[0]["_id"].to_pylist()
    query = "SELECT b._id FROM person a JOIN person b USING (_id) WHERE a.home.town = 'Bern' ORDER BY 1"
    cursor = connect(url, "cost", cost=SLOW).execute(query)
    assert [row[0] for row in cursor.fetchall()] == sorted(wanted)
    assert [step.rows for step in cursor.report.steps if step.source] == [len(wanted)] * 2


@pytest.mark.parametrize(
    ("inner", "rows"),
    [
        ("SELECT _id, unnest(trips).to AS k FROM person", 2),
        ("SELECT _id, t.to AS k FROM (SELECT _id, unnest(trips) AS t FROM person)", 2),
        ("SELECT _id, unnest(flatten(list_transform(trips, lambda t: t.stops))) AS k FROM person", 2),
        ("SELECT _id, unnest(list_transform(trips, lambda t: t.to + 1)) AS k FROM person", 200),
        ("SELECT _id, unnest(flatten(grid)) AS k FROM person", 200),
        ("SELECT _id, trips[1].to AS k FROM person", 200),
        ("SELECT row_number() OVER (ORDER BY _id) AS _id, unnest(trips).to AS k FROM person", 200),
        ("SELECT _id, unnest(trips).to AS k FROM person ORDER BY _id, k LIMIT 11", 200),
    ],
)
def test_keys_travel_into_arrays_where_each_row_stands_alone(ask, connect, url, inner, rows):
    query = f"SELECT u.* FROM ({inner}) u JOIN wanted ON k = n ORDER BY ALL"
    cursor = connect(url, "cost", cost=SLOW).execute(query)
    assert cursor.fetchall() == [tuple(row.values()) for row in ask(query)[0].to_pylist()] != []
    assert [step.rows for step in cursor.report.steps if '"person"' in step.query] == [rows]


def test_the_groups_of_a_nested_field_are_estimated(connect, url):
    plan = connect(url, "cost", cost=SLOW).explain("SELECT home.town, count(*) FROM person GROUP BY ALL")
    assert plan.cost.rows == len(TOWNS)


def test_a_deep_condition_stays_here(ask):
    condition = "age = 20"
    for level in range(40):
        condition = f"coalesce(age > {level} AND ({condition}), age = 23)"
    assert ask(f"SELECT _id FROM person WHERE {condition}")[1].rows == 200


@pytest.mark.usefixtures("large_cache")
def test_like_on_a_long_text_is_never_wrong(make_mongodb, connect):
    connection = connect(make_mongodb(t=[{"s": "ab" * 7_000_000 + "xyz"}]))
    for pattern, count in [("%xy_", 1), ("%q%a%b", 0), ("a%b%", 1), ("a%z", 1)]:
        assert connection.execute("SELECT count(*) FROM t WHERE s LIKE ?", [pattern]).fetchall() == [(count,)]


@pytest.mark.parametrize(
    ("query", "stage"),
    [("SELECT n, count(*) FROM t GROUP BY n", "COLLSCAN"), ("SELECT DISTINCT k FROM t", "DISTINCT_SCAN")],
)
def test_groups_are_found_in_an_index_or_outside_the_slot_based_engine(make_mongodb, collection, connect, query, stage):
    url = make_mongodb(t=[{"n": n % 3, "k": n % 2} for n in range(30)])
    (stored := collection(url)).create_index("k")
    (fetch, _) = connect(url, "largest").explain(query)._steps
    command = {"aggregate": "t", "pipeline": pipeline(fetch.query).stages, "cursor": {}}
    plan = str(stored.database.command("explain", command, verbosity="queryPlanner"))
    assert (f"'stage': '{stage}'" in plan, "'stage': 'GROUP'" in plan) == (True, False)


@pytest.mark.parametrize(("least", "uses"), [(10, 0), (290, 1)])
def test_an_index_serves_only_a_condition_that_keeps_few_documents(make_mongodb, collection, connect, least, uses):
    url = make_mongodb(t=[{"n": n, "k": n} for n in range(300)])
    (stored := collection(url)).create_index("k")
    connection = connect(url, "cost")
    query = f"SELECT n FROM t WHERE k >= {least}"
    assert f"{300 - least} rows" in str(connection.explain(query, analyze=True))
    counts = {each["name"]: each["accesses"]["ops"] for each in stored.aggregate([{"$indexStats": {}}])}
    # The search for values of another type uses the index once.
    assert counts["k_1"] - 1 == uses


@pytest.mark.parametrize("width", [16, 17, 40])
@pytest.mark.parametrize("rest", ["", "JOIN range(0, 900, 2) AS r(n) ON n = _id"])
def test_a_top_n_may_have_more_sort_keys_than_the_server_takes(make_mongodb, width, rest):
    fields = [f"f{place}" for place in range(width - 1)]
    url = make_mongodb(wide=[{"_id": n, **dict.fromkeys(fields, n // 2)} for n in range(900)])
    with plait.connect(sources={"m": {"url": url, "cost": SLOW}}) as con:
        cursor = con.execute(f"SELECT _id FROM wide {rest} ORDER BY {', '.join(fields)}, _id DESC LIMIT 3")
        assert cursor.fetchall() == ([(0,), (2,), (4,)] if rest else [(1,), (0,), (3,)])
