"""What `Connection.diff` reports."""

import threading
from decimal import Decimal

import pytest

import plait
from hunt.diff import small_buckets
from plait.tools.diff import buckets, sides

pytestmark = pytest.mark.filterwarnings("ignore:.*The key (repeats|is NULL)")
ROWS = 40_000
OLD = (
    "CREATE TABLE big (id int PRIMARY KEY, code uuid NOT NULL, name text, price numeric(9, 2))",
    f"INSERT INTO big SELECT n - 100, md5(n::text)::uuid, 'Name ' || n, n / 100.0 FROM generate_series(1, {ROWS}) AS n",
    "ANALYZE",
    "CREATE TABLE city (id int PRIMARY KEY, name text, size numeric, old int)",
    "INSERT INTO city VALUES (1, 'Oslo', 1.5), (2, 'Oslo', 2), (3, 'Oslo', 3), (4, '', 4), (5, 'é', 5), (6, 'Bodø', 6)",
    "CREATE TABLE event (id int PRIMARY KEY, at timestamp, weight float8, done boolean, day date)",
    "INSERT INTO event VALUES (1, '1969-12-31 23:59:59.4', 0.1, true, '2020-01-01'), "
    "(2, '2020-01-01 10:00:00.7', 1, false, NULL), (3, '1999-12-31 23:59:59.1', 1, NULL, NULL)",
    "CREATE TABLE moved (id int PRIMARY KEY, a text, b text, c text)",
    "INSERT INTO moved VALUES (1, 'x,1', 'y', ''), (2, NULL, 'x', ''), (3, 'x', '', NULL), (4, 'a', 'b', 'c')",
    "CREATE TABLE tags (id int PRIMARY KEY, tags text[], span interval, price money, host inet)",
    "INSERT INTO tags SELECT n, ARRAY['a', n::text], n * INTERVAL '1 day', n, '10.0.0.1' FROM generate_series(1, 30) n",
    "CREATE TABLE tags_copy AS SELECT * FROM tags",
    "UPDATE tags_copy SET tags = ARRAY['a,7'] WHERE id = 7",
    "CREATE VIEW dear AS SELECT id, price * 2 AS price FROM big WHERE price > 399",
)
NEW = (
    "CREATE TABLE big (id BIGINT PRIMARY KEY, code CHAR(36) NOT NULL, name VARCHAR(20), price DECIMAL(12, 4))",
    "INSERT INTO big SELECT CAST(seq AS SIGNED) - 100, "
    "INSERT(INSERT(INSERT(INSERT(md5(seq), 9, 0, '-'), 14, 0, '-'), 19, 0, '-'), 24, 0, '-'), "
    "CONCAT('Name ', seq), seq / 100 "
    f"FROM seq_1_to_{ROWS} WHERE seq <> 7",
    "UPDATE big SET name = 'NAME 20100' WHERE id = 20000",
    "ANALYZE TABLE big",
    "CREATE TABLE city (id INT PRIMARY KEY, NAME VARCHAR(9) CHARACTER SET latin1, size DECIMAL(4, 2))",
    "INSERT INTO city VALUES (1, 'Oslo', 1.5), (2, 'OSLO', 2), (3, 'Oslo ', 3), (4, NULL, 4), "
    "(5, 'Ã©', 5), (7, 'Mo', 7)",
    "CREATE TABLE event (id INT PRIMARY KEY, at DATETIME, weight FLOAT, done BOOLEAN, day DATETIME)",
    "INSERT INTO event VALUES (1, '1969-12-31 23:59:59', 0.1, 1, '2020-01-01'), "
    "(2, '2020-01-01 10:00:01', 1, 0, NULL), (3, '2000-01-01 00:00:00.9', 1, NULL, NULL)",
    "UPDATE event SET at = '2000-01-01 00:00:01' WHERE id = 3",
    "CREATE TABLE moved (id INT PRIMARY KEY, a TEXT, b TEXT, c TEXT)",
    "INSERT INTO moved VALUES (1, 'x', '1,y', ''), (2, 'x', NULL, ''), (3, 'x', '', ''), (4, 'a', 'b', 'c')",
)


@pytest.fixture(scope="module")
def urls(make_source):
    return {"old": make_source("postgresql", *OLD), "new": make_source("mariadb", *NEW)}


@pytest.fixture(scope="module")
def con(urls):
    with plait.connect(sources=urls) as con:
        yield con


def changes(cursor):
    return [row[:2] for row in cursor.fetchall()]


def test_values_are_compared_as_in_plait_whatever_the_collation(con, method):
    with pytest.warns(plait.Warning, match="Columns only on the left, and not compared: old"):
        cursor = con.diff("old.city", "new.city")
    assert [each[0] for each in cursor.description] == [
        "change",
        "id",
        "name_left",
        "name_right",
        "size_left",
        "size_right",
    ]
    assert cursor.fetchall() == [
        ("changed", 2, "Oslo", "OSLO", 2, 2),
        ("changed", 3, "Oslo", "Oslo ", 3, 3),
        ("changed", 4, "", None, 4, 4),
        ("changed", 5, "é", "Ã©", 5, 5),
        ("left_only", 6, "Bodø", None, 6, None),
        ("right_only", 7, None, "Mo", None, 7),
    ]
    (summary,) = cursor.summaries
    assert (summary.rows, summary.changed_columns, list(summary.types)) == ((6, 6), {"name": 4}, ["size"])


def test_a_value_that_moves_between_columns_changes_the_sum(con, method):
    assert changes(con.diff("old.moved", "new.moved")) == [("changed", 1), ("changed", 2), ("changed", 3)]


def test_tolerance_and_precision(con, method):
    def found(**options):
        return con.diff("old.event", "new.event", **options).summaries[0]

    assert found().changed_columns == {"at": 3, "weight": 1}
    assert found(tolerance=1e-6, precision=0).changed_columns == {"at": 1}
    assert found(tolerance=1e-12, precision=1).changed_columns == {"at": 3, "weight": 1}
    assert found(precision=0, key=[], exclude="weight").left_only == 2


@pytest.mark.parametrize("key", [None, "code", ["price", "code"]])
def test_few_rows_move_if_few_differ(con, key):
    cursor = con.diff("old.big", "new.big", key=key)
    (summary,) = cursor.summaries
    assert (summary.rows, summary.left_only, summary.right_only, summary.changed) == ((ROWS, ROWS - 1), 1, 0, 1)
    assert sum(step.rows for step in cursor.report.steps) < ROWS / 50


def test_a_side_without_checksums_is_read_once_and_the_other_hardly(con):
    cursor = con.diff("old.big", "SELECT * FROM new.big WHERE reverse(name) <> 'x' QUALIFY row_number() OVER () > 0")
    assert changes(cursor) == [("left_only", -93), ("changed", 20000)]
    assert cursor.summaries[0].fetched[0] < 100
    assert [step.rows for step in cursor.report.steps if step.source == "new"] == [ROWS - 1]


def test_dense_differences_are_read_after_a_sample(con, monkeypatch):
    monkeypatch.setattr(buckets, "FIRST_ROWS", 128)
    cursor = con.diff("old.big", "SELECT id, price + id % 50 // 49 AS price FROM new.big", columns=["price"])
    (summary,) = cursor.summaries
    assert (summary.changed, summary.fetched) == (800, (ROWS, ROWS - 1))
    assert [step.rows for step in cursor.report.steps if "sha256" in step.query] == [16]


def test_conditions_views_and_queries(con, method):
    assert con.diff("old.big", "new.big", where="id > 0 AND lower(name) <> 'name 20100' -- note").is_equal
    assert con.diff("old.dear", "SELECT id, price + price AS price FROM new.big WHERE id > 39800;").is_equal


def test_types_that_only_postgresql_has(con):
    with small_buckets():
        cursor = con.diff("old.tags", "old.tags_copy")
    assert changes(cursor) == [("changed", 7)]
    assert cursor.summaries[0].fetched < (5, 5)


def test_a_field_that_the_sample_has_missed_is_compared(make_mongodb):
    documents = [{"_id": number, "n": 1} for number in range(30_000)]
    a, b = ([*documents[:15_001], {"_id": -1, "rare": value}, *documents[15_001:]] for value in "xy")
    with plait.connect(sources={"m": make_mongodb(a=a, b=b)}) as con:
        assert con.diff("m.a", "m.b").summaries[0].changed_columns == {"rare": 1}


def test_a_decimal_whose_places_are_learned_late(make_source):
    table = "CREATE TABLE {} AS SELECT id, CASE id WHEN 2500 THEN {} ELSE 1 END AS v FROM generate_series(1, 3000) id"
    url = make_source("postgresql", table.format("a", "1.0"), table.format("b", "1 + 1e-25"))
    with plait.connect(sources={"s": url}) as con:
        assert changes(con.diff("s.a", "s.b", key="id")) == [("changed", 2500)]


def test_a_partial_result_is_not_compared(urls, tmp_path):
    sources = {**urls, "lost": f"sqlite:///{tmp_path}/lost.db"}
    with plait.connect(sources=sources, on_unavailable="partial") as con, pytest.raises(plait.OperationalError):
        con.diff("old.city", "SELECT id FROM old.city UNION ALL SELECT id FROM lost.city")


def test_each_side_stays_on_one_snapshot(make_source, postgresql, mariadb, monkeypatch):
    table = (
        "CREATE TABLE t (id int PRIMARY KEY, n int)",
        f"INSERT INTO t VALUES {', '.join(f'({n}, 0)' for n in range(40))}",
    )
    urls = {
        "a": make_source("postgresql", *table),
        "b": make_source("mariadb", *table, "UPDATE t SET n = 1 WHERE id = 9"),
    }
    read = sides.Reader.read

    def after_a_change(reader, side, *arguments):
        database = urls[side.source].rpartition("/")[2].partition("?")[0]
        (postgresql, mariadb)[side.place].execute(database, "UPDATE t SET n = 5")
        read(reader, side, *arguments)

    monkeypatch.setattr(sides.Reader, "read", after_a_change)
    with small_buckets(), plait.connect(sources=urls) as con:
        assert con.diff("a.t", "b.t").fetchall() == [("changed", 9, 0, 1)]


def test_a_side_that_waits_for_the_other_keeps_its_snapshot(urls, monkeypatch):
    read = sides.Reader.read

    def late(reader, side, *arguments):
        threading.Event().wait(2.5 * (side.source == "new"))
        read(reader, side, *arguments)

    monkeypatch.setattr(sides.Reader, "read", late)
    with plait.connect(sources={**urls, "old": {"url": urls["old"], "idle_timeout": 2}}) as con:
        assert con.diff("old.big", "new.big").rowcount == 2


def test_a_row_that_is_too_long_to_hash_is_read(make_source, mariadb):
    [(limit,)] = mariadb.execute(None, "SELECT @@max_allowed_packet")
    view = "CREATE VIEW {0} AS SELECT REPEAT('a', {1}) AS a, REPEAT('b', {1}) AS b, '{0}' AS c"
    url = make_source("mariadb", *(view.format(name, limit // 2 + 1) for name in "vw"))
    with plait.connect(sources={"s": url}) as con, pytest.warns(plait.Warning, match="All rows are read"):
        assert con.diff("s.v", "s.w").summaries[0].left_only == 1


@pytest.mark.parametrize("settings", [{"max_total_connections": 1}, {"pushdown": "copy"}, {"timezone": "Asia/Tokyo"}])
def test_settings_change_no_answer(urls, settings):
    with plait.connect(sources=urls, **settings) as con:
        assert changes(con.diff("old.big", "new.big")) == [("left_only", -93), ("changed", 20000)]


@pytest.fixture(scope="module")
def alone():
    with plait.connect() as con:
        yield con


def test_repeated_and_null_keys_are_compared_as_bags_and_reported(alone):
    left = "FROM (VALUES (1, 'a'), (1, 'a'), (1, 'b'), (NULL, 'c'), (2, 'd'), (3, 'e'), (3, 'e')) AS t(k, v)"
    right = "FROM (VALUES (1, 'b'), (NULL, 'x'), (2, 'y'), (3, 'e'), (3, 'e')) AS t(k, v)"
    with pytest.warns(plait.Warning, match="The key repeats on the left, for 2 values"):
        cursor = alone.diff(left, right, key="k")
    assert cursor.fetchall() == [
        ("left_only", 1, "a", None),
        ("left_only", 1, "a", None),
        ("changed", 2, "d", "y"),
        ("left_only", None, "c", None),
        ("right_only", None, None, "x"),
    ]
    assert (cursor.summaries[0].repeated_keys, cursor.summaries[0].null_keys) == ((2, 1), (1, 1))


@pytest.mark.parametrize(
    ("left", "right", "is_equal"),
    [
        ("1::DECIMAL(38, 0)", "1.0000000001::DECIMAL(38, 10)", False),
        ("1::DECIMAL(38, 0)", "1::DECIMAL(38, 10)", True),
        ("'00000000-0000-0000-0000-00000000000a'::UUID", "'00000000-0000-0000-0000-00000000000A'", True),
        ("NULL::UUID", "'none'", False),
        ("DATE '2020-01-01'", "20200101", False),
        ("1", "'1'", True),
        ("'nan'::DOUBLE", "'nan'::FLOAT", True),
        ("'inf'::DOUBLE", "1e308", False),
        ("-1e308", "1e308", False),
        ("{'a': [1, NULL]}", "{'a': [1.0, NULL]}", True),
        ("INTERVAL 1 MONTH", "INTERVAL 30 DAYS", True),
    ],
)
def test_values_of_different_types(alone, left, right, is_equal):
    sides = f"SELECT 1 AS k, {left} AS v", f"SELECT 1 AS k, {right} AS v"
    assert [alone.diff(*sides, key=key, tolerance=0.5).is_equal for key in ("k", "v", None)] == [is_equal] * 3


def test_nanoseconds_count_unless_a_precision_is_given(alone):
    sides = [
        f"SELECT 1 AS k, {each} AS v"
        for each in ("'2020-01-01 00:00:00.0000002'::TIMESTAMP_NS", "TIMESTAMP '2020-01-01'")
    ]
    found = [alone.diff(*sides, key=key, precision=digits).is_equal for key in ("k", None) for digits in (None, 6, 0)]
    assert found == [False, True, True] * 2


def test_names_of_the_result_may_be_taken(alone):
    query = 'SELECT 1 AS change, {} AS "a ""b", 3 AS c0'
    assert alone.diff(query.format(1.5), query.format(2), key="change").fetchall() == [
        ("changed", 1, Decimal("1.5"), 2, 3, 3)
    ]


def test_tables_larger_than_the_memory_limit():
    rows = "SELECT i AS id, repeat(md5((i + (i = {})::INT)::VARCHAR), 30) AS text FROM range(100000) AS t(i)"
    with plait.connect(memory_limit="150MB") as con:
        assert changes(con.diff(rows.format(-1), rows.format(5), key="id")) == [("changed", 5)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": "idd"}, 'There is no column "idd" in old.big. Did you mean "id"?'),
        ({"right": "new.bigg"}, 'There is no table "new.bigg"'),
        ({"right": "new"}, '"new" is a whole source, but "old.big" is not'),
        ({"left": "old", "right": "new", "key": "id"}, "not for whole sources"),
        ({"right": "SELECT 1 AS other"}, "have no column of the same name"),
        ({"where": "nothing > 1"}, "nothing"),
        ({"where": "true); SELECT (1"}, "one"),
        ({"tolerance": -1}, "0 or more"),
        ({"precision": 7}, "from 0 to 6"),
        ({"columns": [1]}, "list of names"),
        ({"left": None}, "must be a text"),
    ],
)
def test_mistakes(con, arguments, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        con.diff(**{"left": "old.big", "right": "new.big", **arguments})
