"""What each route into the generic tier is sent, what it is not, and that the answers are those of whole tables."""

import re
import threading
from collections import Counter

import pyarrow as pa
import pytest

import plait
from plait.extension import check_conformance
from testbed.generic import SERVERS, new_database
from testbed.tables import Table
from tests.sources.reading import describe, select

ALL = set(SERVERS)
BYTEWISE, OF_POSTGRESQL = ALL - {"firebird"}, {kind for kind in ALL if kind.startswith("pg")}
SLOW = {"megabytes_per_second": 0.01}
MOST = 2**63 - 1
BLIND = "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"


def declared(kind, type_):
    own = {
        "firebird": {"VARCHAR": "VARCHAR(20) COLLATE UNICODE_CI_AI"},
        "clickhouse": {"VARCHAR": "String", "CHAR(4)": "String", "DATE": "Date32", "BOOLEAN": "Bool"},
        "postgresql": {"VARCHAR": "VARCHAR(20) COLLATE blind"},
        "mariadb": {"VARCHAR": "VARCHAR(20)", "TIMESTAMP": "DATETIME(6)"},
    }
    return {"DOUBLE": "DOUBLE PRECISION", **own[SERVERS[kind] or kind]}.get(type_, type_)


def stored(kind, name, columns, rows, **keys):
    nullable = [each for each in columns if each != "id"]
    return Table(name, {column: declared(kind, it) for column, it in columns.items()}, rows, nullable=nullable, **keys)


def shop(kind):
    people = [(1, "k", "ab"), (2, "K", "AB"), (3, "k ", "ab"), (4, "é", None), (5, None, ""), (6, "kilo", "c")]
    sales = [(n, n % 4 or None, f"{n}.25", f"2024-01-{n % 9 + 1:02}", MOST - n, n / 2) for n in range(1, 41)]
    columns = {
        "id": "INTEGER",
        "who": "INTEGER",
        "total": "DECIMAL(6,2)",
        "sold": "DATE",
        "big": "BIGINT",
        "f": "DOUBLE",
    }
    yield from [BLIND] * (kind in OF_POSTGRESQL)
    yield stored(kind, "person", {"id": "INTEGER", "name": "VARCHAR", "code": "CHAR(4)"}, people, key="id")
    yield stored(kind, "word", {"id": "INTEGER", "name": "VARCHAR"}, [(n, f"é{n}") for n in range(200)], key="id")
    yield stored(kind, "sale", columns, sales, key="id", indexes=["who"])


CASES = [
    # A query, a pattern, and the kinds whose last statements have that pattern.
    ("SELECT count(*) FROM sale", r"count\(\*\)", ALL),
    ("SELECT who, sum(total), min(sold), max(id), count(f) FROM sale GROUP BY who", "(?i)sum.*GROUP BY", ALL),
    ("SELECT who, count(DISTINCT sold) FROM sale GROUP BY who", "GROUP BY", ALL),
    ("SELECT sum(total), min(sold) FROM sale WHERE id > 99", "(?i)sum.*WHERE", ALL),
    # Firebird's sum overflows, so Plait starts again and adds the values itself.
    ("SELECT sum(big) FROM sale WHERE id > 3", "(?i)sum", ALL - {"firebird"}),
    # ClickHouse's products wrap around.
    ("SELECT id FROM sale WHERE total * total > 1500", r" \* ", ALL - {"clickhouse"}),
    ("SELECT id FROM sale WHERE big * total > 0 AND id = 1", r" \* ", ALL - {"firebird", "clickhouse"}),
    ("SELECT sum(f) FROM sale WHERE f > 3", "(?i)sum|WHERE", set()),
    ("SELECT id FROM sale WHERE total = 1.25 OR total IN (2.25, 3) OR sold < '2024-01-02'", "OR", ALL),
    ("SELECT id FROM sale WHERE who NOT IN (1, NULL) OR id = 1", " IN ", set()),
    ("SELECT sum(CASE WHEN who = 1 THEN total ELSE 0 END) FROM sale", "CASE", ALL),
    ("SELECT who = 1, count(*) FROM sale GROUP BY ALL", "GROUP BY", ALL),
    ("SELECT id FROM sale ORDER BY who, id LIMIT 3", "ORDER BY", ALL),
    ("SELECT id FROM sale ORDER BY who DESC NULLS FIRST, id LIMIT 3", "ORDER BY", ALL),
    ("SELECT id FROM sale ORDER BY f DESC LIMIT 3", "ORDER BY", set()),
    ("SELECT p.id, s.id FROM person p JOIN sale s ON s.who = p.id", "JOIN", ALL),
    # ClickHouse fills the rows without a partner with zeros.
    ("SELECT p.id, s.id FROM person p LEFT JOIN sale s ON s.who = p.id", "JOIN", ALL - {"clickhouse"}),
    ("SELECT id FROM person p WHERE NOT EXISTS (FROM sale WHERE who = p.id)", "EXISTS", ALL - {"clickhouse"}),
    ("SELECT id FROM person WHERE id NOT IN (SELECT who FROM sale)", r"\(SELECT", ALL - {"clickhouse"}),
    # MariaDB's cache would answer for 'K' with what it found for 'k'.
    ("FROM person p WHERE NOT EXISTS (FROM person WHERE name = p.name AND id = 1)", "EXISTS", OF_POSTGRESQL),
    ("SELECT id FROM person WHERE name = 'k'", "WHERE", ALL),
    ("SELECT id FROM person WHERE name IN ('k ', 'é') OR code = ''", "WHERE", ALL),
    ("SELECT id FROM person WHERE code = 'ab '", "WHERE", ALL),
    ("SELECT id FROM person WHERE name LIKE 'k%'", "LIKE", ALL),
    ("SELECT id FROM person WHERE name LIKE 'k_'", "LIKE N?'k%'", ALL),
    ("SELECT id FROM person WHERE name LIKE '_'", "LIKE", set()),
    ("SELECT id FROM person WHERE name = 'a\\'", "WHERE", set()),
    ("SELECT id FROM person WHERE name <> 'k'", "WHERE", BYTEWISE),
    ("SELECT id FROM person WHERE name NOT LIKE '%k%'", "WHERE", BYTEWISE),
    ("SELECT name, code, count(*) FROM person GROUP BY ALL", "GROUP BY", BYTEWISE),
    ("SELECT min(name), max(code) FROM person", "(?i)max", BYTEWISE),
    ("SELECT id FROM person ORDER BY name LIMIT 2", "ORDER BY", BYTEWISE),
    ("SELECT a.id, b.id FROM person a JOIN person b USING (name)", "JOIN", BYTEWISE),
]


@pytest.mark.parametrize("kind", SERVERS)
def test_what_is_sent_and_that_it_changes_no_answer(connect, shared_generic, kind):
    url = shared_generic(kind, shop)
    pushing, copying = connect(url), connect(url, "copy")
    for query, pattern, kinds in CASES:
        cursor = pushing.execute(query)
        assert Counter(cursor.fetchall()) == Counter(copying.execute(query).fetchall()), query
        sent = [step.query for step in cursor.report.steps if step.source]
        assert any(re.search(pattern, each) for each in sent) == (kind in kinds), (query, sent)


@pytest.mark.parametrize("kind", ["firebird", "clickhouse", "pg_adbc", "my_alchemy"])
def test_text_keys_reach_the_source(connect, shared_generic, kind):
    connection = connect(shared_generic(kind, shop), "cost", cost=SLOW)
    connection.execute("CREATE TEMP TABLE wanted AS SELECT unnest(['é4', 'é6']) AS name")
    cursor = connection.execute("SELECT id FROM word JOIN wanted USING (name) ORDER BY id")
    assert cursor.fetchall() == [(4,), (6,)]
    assert [step.rows for step in cursor.report.steps if step.source == "s"] == [2]


@pytest.mark.parametrize("kind", ["firebird", "clickhouse", "pg_adbc", "my_alchemy"])
def test_conformance(make_generic, kind):
    names = {pa.bool_(): "BOOLEAN", pa.int64(): "BIGINT", pa.float64(): "DOUBLE", pa.string(): "VARCHAR"}
    names |= {pa.decimal128(18, 2): "DECIMAL(18,2)", pa.date32(): "DATE", pa.timestamp("us"): "TIMESTAMP"}
    # MariaDB has no BOOLEAN, and all of ClickHouse's timestamps have a zone.
    lacking = {"my_alchemy": "BOOLEAN", "clickhouse": "TIMESTAMP"}.get(kind)
    quote = "`" if kind.startswith("my") else '"'

    def quoted(name):
        return name if name in ("id", "v") else f"{quote}{name}{quote}"

    def store(tables):
        contents = (
            stored(
                kind,
                name,
                {quoted(it.name): names[it.type] for it in table.schema},
                [[*it.values()] for it in table.to_pylist()],
            )
            for name, table in tables.items()
        )
        return make_generic(kind, *[BLIND] * (kind in OF_POSTGRESQL), *contents)

    check_conformance(store, [each for each in names.values() if each != lacking])


@pytest.mark.parametrize("kind", ["firebird", "pg_alchemy", "pg_adbc", "pg_wire", "my_alchemy", "my_wire"])
def test_a_long_statement_is_stopped_at_the_source(connect, shared_generic, kind):
    tables = ", ".join(f"sale t{number}" for number in range(8))
    query = f"FROM native('s', 'SELECT count(*) AS n FROM {tables} WHERE t0.id + t7.id > 0')"
    connection = connect(shared_generic(kind, shop), native=True)
    connection.execute("FROM sale").fetchall()
    timer = threading.Timer(0.3, connection.cancel)
    timer.start()
    with pytest.raises(plait.OperationalError, match="cancel"):
        connection.execute(query).fetchall()
    timer.join()
    assert connection.execute("SELECT count(*) FROM sale").fetchall() == [(40,)]


@pytest.mark.parametrize("kind", ["firebird", "pg_alchemy", "pg_adbc", "pg_wire", "my_alchemy", "my_wire"])
def test_the_reads_of_a_query_share_a_snapshot(request, open_session, tmp_path, kind):
    server = SERVERS[kind] or "make_firebird"
    database = new_database(kind, {server: request.getfixturevalue(server)}, tmp_path)
    database.fill(Table("t", {"id": "INTEGER"}, [(1,)]))
    session = open_session(database.url)
    query = select(describe(session, "t"), "id")

    def rows():
        return sum(batch.num_rows for batch in session.read(query, print))

    session.begin()
    before = rows()
    database.fill("INSERT INTO t VALUES (2)")
    during = rows()
    session.end()
    assert (before, during, rows()) == (1, 1, 2)


def test_clickhouses_own_types_keep_their_meaning(connect, make_generic):
    columns = "e Enum8('z' = 1, 'a' = 2), seen DateTime('Asia/Tokyo'), wide Int128, tags Array(String)"
    url = make_generic(
        "clickhouse",
        f"CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY ()",
        "INSERT INTO t VALUES ('z', '2024-01-01 09:00:00', -5, ['x']), ('a', '2024-01-02 09:00:00', 7, [])",
    )
    connection = connect(url, native=True)
    for table in ("t", "native('s', 'SELECT * FROM t')"):
        query = f"SELECT e, seen::VARCHAR, wide, tags FROM {table} WHERE seen < '2024-01-01 00:00:01+00' AND e > 'b'"
        assert connection.execute(query).fetchall() == [("z", "2024-01-01 00:00:00+00", "-5", ["x"])]


@pytest.mark.parametrize("kind", ["pg_alchemy", "pg_adbc"])
@pytest.mark.parametrize("type_", ["date", "timestamp"])
def test_a_moment_that_the_driver_cannot_give_is_an_error(connect, make_generic, kind, type_):
    url = make_generic(kind, f"CREATE TABLE t AS SELECT 'infinity'::{type_} AS v")
    with pytest.raises(plait.Error, match=r"infinity|overflow"):
        connect(url).execute("FROM t").fetchall()


def test_a_database_without_fixed_types_only_scans(connect, make_source):
    url = make_source("sqlite", "CREATE TABLE t (id INTEGER)", "INSERT INTO t VALUES (1), (2)")
    cursor = connect(f"sqlalchemy+{url}").execute("SELECT count(*) FROM t WHERE id > 1")
    assert cursor.fetchall() == [(1,)]
    assert [step.query for step in cursor.report.steps if step.source] == ['SELECT "t".id FROM t AS "t"']
