"""A value at a path in JSON is DuckDB's, however the source keeps the document and spells the value."""

import re

import bson
import pytest

import plait
from tests.sources.comparing import filled, twins

NUMBERS = "0 -0 7 -7 0.0 -0.0 7.0 1.5 1.50 2.5 1e2 1E+2 0.000001 0.0000001 0.1234567890123456789 123456789012345.5"
VALUES = [
    *NUMBERS.split(),
    *["18446744073709551615", "123456789012345678901234567890", "100000000000000000000000.0", "true", "false", "null"],
    *['"a"', '"A"', '"a "', '""', '"7"', '"007"', '"1.50"', '"null"', '"true"', '"!"', '"[1]"', '"é😀"', '"\\u0061"'],
    *['"\\ud83d\\ude00"', '"a\\/\\n\\"\\\\"', "[]", "[1]", '[ "a", 2.50 ]', '{"k": "a"}', '{"z": 1, "k": [7]}'],
]
DOCUMENTS = [
    *(f'{{"k": {value}}}' for value in VALUES),
    *['{"k": "a", "k": "b"}', '{"k": "b", "k": "a"}', '{"k": {}, "k": {"k": "a"}}', '{"\\u006b": "a"}', '{"K": "a"}'],
    *['{"a b": "a", "é": "a", "0": "a", "k.k": "a"}', '["a", {"k": "a"}]', '[["a"]]', '"a"', "7", "null", "{}"],
]
ONLY_AS_TEXT = [
    '{"k": "a", "z": "\\u0000"}',
    '{"k": "a",}',
    '{"k": NaN}',
    '{"k": "a", "z": ' + "[" * 120 + "]" * 120 + "}",
]
MALFORMED = [
    "",
    "a",
    '{"k": "a"} x',
    '{"k": "a", "z": 1.}',
    '{"k": "a", "z": -}',
    '{"k": "\\a"}',
    '{"k": "a", "z": 1e}',
]
COLUMNS = {
    "postgresql-jsonb": DOCUMENTS,
    "postgresql-json": DOCUMENTS + ONLY_AS_TEXT[:1],
    "postgresql_18-text": DOCUMENTS + ONLY_AS_TEXT,
    "mysql-json": DOCUMENTS,
    "mysql-text": DOCUMENTS + ONLY_AS_TEXT,
    "mariadb-text": DOCUMENTS + ONLY_AS_TEXT,
    "sqlite-text": DOCUMENTS + ONLY_AS_TEXT,
    "duckdb-json": DOCUMENTS,
    "duckdb-text": DOCUMENTS + ONLY_AS_TEXT,
}
TEXTS = [name for name in COLUMNS if name.endswith("text")]
PATHS = ["'k'", "'$'", "'$.k.k'", "'k.k'", "'a b'", "'é'", "'0'", "0", "'$[0][0]'", "'$[1].k'", "'$.\"k\"[0]'"]
WHOLE_COLUMN = re.compile(r'^SELECT (["`]t["`]\.["`]id["`], )?\(?["`]t["`]\.["`]j["`](::text| COLLATE \w+\))?(,| FROM)')


@pytest.fixture(scope="module")
def source(request, make_source):
    kind, declared = request.param.split("-")
    statements = filled(kind, "t", declared, COLUMNS[request.param])
    statements += filled(kind, "broken", declared, MALFORMED) if declared == "text" else []
    statements += filled(kind, "plain", declared, [f'{{"k": {at % 9}, "z": "{"ab"[at % 2]}"}}' for at in range(90)])
    with twins(make_source(kind, *statements)) as compared:
        yield compared


everywhere = pytest.mark.parametrize("source", COLUMNS, indirect=True)


@everywhere
def test_only_the_value_at_a_path_travels(source):
    values = [f"j {op} {path}" for path in PATHS for op in ("->", "->>")]
    values += ["j->'k'->>'k'", "json_extract_string(j::JSON, '$.k')", "(j->'k') IS NULL", "(j->'k')::VARCHAR"]
    for start in range(0, len(values), 6):
        assert not WHOLE_COLUMN.match(source.sent(f"SELECT id, {', '.join(values[start : start + 6])} FROM s.t"))


@everywhere
def test_other_paths_give_the_same_answer(source):
    source.sent("SELECT j->>-1, j->>'/k/0', j->>'$.*', j->>'', j->>'$[#-1]', j->>'k\"', j->>['k', 'z'] FROM s.t")
    source.sent("SELECT id, j::VARCHAR FROM s.t WHERE j::VARCHAR LIKE '%\"k\": 1%'")


@everywhere
def test_conditions_narrow_the_rows(source):
    texts = ["a", "a ", "", "7", "0", "1.5", "1.50", "100.0", "1e-7", "true", "null", "[1]", '{"k":"a"}', "é😀", "😀"]
    tests = [f"(j->>'k') = '{text}'" for text in texts]
    tests += [f"(j->>{path}) = 'a'" for path in PATHS[2:]]
    tests += ["(j->>'k') IN ('a', '7')", "(j->>'k') LIKE 'a%'", "(j->>'k') LIKE '%.5'", "(j->>'k') > 'a'"]
    tests += ["(j->'k') IS NULL", "(j->>'k') IS NULL", "TRY_CAST(j->>'k' AS INTEGER) = 7"]
    tests += ["TRY_CAST(j->>'k' AS DOUBLE) = 1.5", "TRY_CAST(j->>'k' AS BOOLEAN)"]
    for test in tests:
        assert source.rows_fetched(f"SELECT id FROM s.t WHERE {test}") < len(DOCUMENTS), test
    for test in [
        "(j->>'k') <> 'a'",
        "(j->>'k') <> '1.5'",
        "(j->>'k') IS DISTINCT FROM 'a'",
        "(j->>'k') NOT IN ('7', NULL)",
    ]:
        source.sent(f"SELECT id FROM s.t WHERE {test}")


@everywhere
def test_groups_and_aggregates(source):
    source.sent("SELECT j->>'k', count(*), count(j->>'$.k.k') FROM s.t GROUP BY ALL")
    source.sent("SELECT count(DISTINCT j->>'k'), max(j->>'k'), sum(TRY_CAST(j->>'k' AS INTEGER)) FROM s.t")
    source.sent("SELECT count(*) FILTER ((j->>'k') = 'a'), count_if((j->>'k') < '2') FROM s.t")
    source.sent("SELECT x.id, y.j->>'k' FROM s.t x LEFT JOIN s.t y ON y.id = x.id + 40 AND (y.j->>'k') <> '1.5'")
    query = "SELECT j->>'z', avg((j->>'k')::INTEGER), sum((j->'k')::DECIMAL(4, 1)) FROM s.plain GROUP BY ALL"
    # MySQL and MariaDB group a long text by its first characters, so they only send the pieces.
    assert source.rows_fetched(query) <= (91 if "`" in source.sent(query) else 19)


@everywhere
def test_a_cast_of_json_is_not_that_of_its_text(source):
    """2.5 is 2, and `true` is 1."""
    ids = ", ".join(str(VALUES.index(each)) for each in ("0", "-0", "7", "2.5", "1e2", "true", "false", "null"))
    for test in ["(j->'k')::INTEGER = 2", "(j->'k')::INTEGER < 2", "(j->'k')::BOOLEAN", "(j->'k')::DOUBLE < 2"]:
        source.sent(f"SELECT id FROM s.t WHERE CASE WHEN id IN ({ids}) THEN {test} END")
    assert source.rows_fetched("SELECT id FROM s.plain WHERE (j->'k')::INTEGER > 7") == 10
    with pytest.raises(plait.DataError):
        source.pushing.execute(
            f"""SELECT count(*) FROM s.t WHERE id = {VALUES.index('"007"')} AND (j->'k')::INT = 7"""
        ).fetchall()


@pytest.mark.parametrize("source", TEXTS, indirect=True)
def test_a_text_that_is_no_json_fails_only_where_it_is_read(source):
    source.sent("SELECT id, CASE WHEN json_valid(j) THEN length(j->>'k') END, TRY(j->>'k') FROM s.broken")
    source.sent("SELECT id, CASE WHEN id > 99 THEN length(j->>'k') END FROM s.broken")
    for place in range(len(MALFORMED)):
        with pytest.raises(plait.DataError, match="Malformed JSON"):
            source.pushing.execute(f"SELECT count(*) FROM s.broken WHERE id = {place} AND j->>'k' = 'a'").fetchall()


@pytest.mark.parametrize("source", ["postgresql-jsonb", "mysql-json"], indirect=True)
def test_a_comparison_that_no_spelling_can_change_is_exact(source):
    assert source.rows_fetched("SELECT id FROM s.t WHERE j->>'k' = 'a' ORDER BY id LIMIT 1") == 1
    assert "LIMIT" not in source.sent("SELECT id FROM s.t WHERE j->>'k' = '1.5' ORDER BY id LIMIT 1")


@pytest.mark.parametrize(("index", "is_gin"), [("USING gin (j)", True), ("((j ->> 'k'))", False)])
def test_postgresqls_indexes_serve_a_comparison(postgresql, make_source, index, is_gin):
    url = make_source("postgresql", *filled("postgresql", "t", "jsonb", DOCUMENTS), f"CREATE INDEX its ON t {index}")
    with twins(url) as source:
        for test in ["j->>'k' = 'a'", "j->>'k' IN ('7', 'true', 'a\"')", *["j->>'$[1].k' = 'a'"] * is_gin]:
            asked = source.sent(f"SELECT id FROM s.t WHERE {test}")
            plan = postgresql.execute(url.rpartition("/")[2], "SET enable_seqscan = off", f"EXPLAIN {asked}")
            assert ("@>" in asked, " its " in str(plan)) == (is_gin, True)


def test_mongodb_filters_by_a_value_in_a_field_that_is_read_as_json(make_mongodb):
    values = ["a", "A", "7", 7, 7.0, 2**40, True, None, ["a"], {"k": "a"}, bson.ObjectId(bytes(12))]
    documents = [*({"k": each} for each in values), {}, {"k.k": "a"}, [{"k": "a"}], "a", None]
    url = make_mongodb(t=[{"id": place, "j": each} for place, each in enumerate(documents)])
    with twins({"url": url, "types": {"t.j": "JSON"}}) as source:
        for text in ["a", "7", "7.0", "1099511627776", "true", '["a"]']:
            assert source.rows_fetched(f"SELECT id FROM s.t WHERE j->>'k' = '{text}'") <= 7
        for test in [
            "(j->>'k') IS NULL",
            "j->>'$.k.k' = 'a'",
            "j->>'k.k' = 'a'",
            "j->>'$' = 'a'",
            "j->>'$.k[0]' = 'a'",
        ]:
            source.sent(f"SELECT id, j->>'k' FROM s.t WHERE {test}")


def test_mariadb_sends_short_documents_whole_where_several_pieces_are_wanted(make_source):
    def table(name, padding):
        document = f"JSON_OBJECT('k', seq % 9, 'z', seq % 2, 'note', REPEAT('x', {padding}))"
        return f"CREATE TABLE {name} SELECT seq AS id, {document} AS j FROM seq_1_to_8000; ANALYZE TABLE {name}"

    with twins(make_source("mariadb", *f"{table('short', 1)}; {table('wide', 900)}".split("; "))) as source:
        assert "JSON_EXTRACT" not in source.sent("SELECT id, j->>'k', j->>'z' FROM s.short")
        assert "JSON_EXTRACT" not in source.sent("SELECT j->>'k', sum((j->>'z')::INT) FROM s.short GROUP BY ALL")
        assert "JSON_EXTRACT" in source.sent("SELECT id, j->>'k' FROM s.short")
        assert "JSON_EXTRACT" in source.sent("SELECT id, j->>'k', j->>'z' FROM s.wide")
