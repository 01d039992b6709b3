"""The functions of texts, on the letters and blanks where databases disagree, and the indexes that serve them."""

import re

import duckdb
import pytest

import plait
from plait.algebra import letters
from plait.algebra.queries import Call, Literal
from plait.algebra.types import VARCHAR
from plait.sources.mysql import text as mysql_text
from testbed.tables import Database, Table
from tests.sources.reading import describe, ref, rows_of, select

KELVIN = "\N{KELVIN SIGN}"
WORDS = [
    *f"kim KIM kİm {KELVIN}Im k\u0131m ki\u0307m KI\u0307M kím \u017fik sik ch cH ß ẞ ss".split(),
    *["ΟΔΟΣ", "οδος", "οδοσ", "οδοϲ", "ÿ", "Ÿ", "Øl", "øL"],
    *["ǅ", "Ⱥ", "ⱥ", "𐐀", "Привет", "a.b%", "A_B!", "a\\[b", "kim ", "kim\n", "kim\t", "Refund", "REFUNDİ", "😀", ""],
]
BLANKS = [
    " a ",
    "\u00a0a\u3000",
    " \u00a0 a\t ",
    "\u2003",
    "  ",
    "a,b,,c",
    ",",
    "aaaaa",
    "e\u0301,É",
    "Aa,a",
    "😀,😁",
    "",
]
UTF8 = "varchar(20) COLLATE utf8mb4_"
MYSQL = [f"{UTF8}{name}" for name in ("general_ci", "unicode_ci", "bin", "turkish_ci", "czech_ci")]
COLUMNS = {
    "postgresql": ["text", 'varchar(20) COLLATE "C"', "char(20)"],
    "mariadb": [*MYSQL, f"{UTF8}general_nopad_ci", "char(20)", "varchar(20) CHARACTER SET latin1"],
    "mysql": [*MYSQL, "varchar(20)", "varchar(20) CHARACTER SET utf8mb3", "varchar(20) CHARACTER SET utf16"],
    "sqlite": ["TEXT", "TEXT COLLATE NOCASE"],
    "mongodb": ["VARCHAR"],
}


def table_of(kind, words, declared):
    names = [f"c{place}" for place in range(len(declared))]

    def held(word, type_):
        return None if word and "latin1" in type_ and not is_in(word, "cp1252") else word

    def is_in(word, encoding):
        return word.encode(encoding, "ignore").decode(encoding) == word

    rows = [
        (place, *(None if "mb3" in each and max(word or " ") > "\uffff" else held(word, each) for each in declared))
        for place, word in enumerate([*words, None])
    ]
    indexes = [f"({case}({name}))" for name in names for case in ("lower", "upper")] if kind == "postgresql" else names
    columns = {"id": "INTEGER", **dict(zip(names, declared, strict=True))}
    return Table("t", columns, rows, indexes=indexes, nullable=names)


def case_tests():
    """Each as its case, its operator, its constants, and DuckDB's SQL."""
    for case in ("lower", "upper"):
        changed = [*dict.fromkeys(letters.changed(case, word) for word in WORDS)]
        patterns = ["k%", "ki_", "%i%m", "%refund%", "si%", "οδο_", "%ß", "a!_b!!", "%!%", "c%", "_", "%"]
        yield from ((case, "=", [each]) for each in [*changed, "Kim", "Øl"])
        yield from ((case, "like", [letters.changed(case, each)]) for each in patterns)
        yield from ((case, "in", each) for each in (changed[::2], changed[1::2], changed[:2], [changed[0], None]))
        yield case, "in", [each for each in changed if each.isascii()]
        yield from ((case, op, changed[:1]) for op in ("<>", "not_distinct"))


def check_cases(session, *, may_decline=()):
    table = describe(session, "t")
    spelled = {"like": "LIKE ? ESCAPE '!'", "not_distinct": "IS NOT DISTINCT FROM ?", "=": "= ?", "<>": "<> ?"}
    session.begin()
    for name in (column.name for column in table.columns if column.name.startswith("c")):
        with duckdb.connect(config={"threads": 1}) as oracle:
            oracle.from_arrow(rows_of(session, select(table, "id", name))).create("t")
            for place, (case, op, constants) in enumerate(case_tests()):
                call = Call(op, (Call(case, (ref(table, name),), VARCHAR), *(Literal(it, VARCHAR) for it in constants)))
                sql = f"{case}({name}) {spelled.get(op) or f'IN ({chr(44).join(chr(63) * len(constants))})'}"
                if place % 5 == 4:
                    call, sql = Call("not", (call,)), f"NOT ({sql})"
                if not session.dialect.is_exact(call):
                    assert op in may_decline
                    continue
                query = select(table, "id", where=(call,))
                wanted = [each for (each,) in oracle.execute(f"SELECT id FROM t WHERE {sql}", constants).fetchall()]
                assert sorted(rows_of(session, query)["id"].to_pylist()) == sorted(wanted), (sql, constants)
    session.end()


@pytest.mark.parametrize("kind", COLUMNS)
def test_comparing_a_case_with_constants_is_exact(make_source, open_session, kind):
    session = open_session(make_source(kind, table_of(kind, WORDS, COLUMNS[kind])))
    check_cases(session, may_decline=("<>", "not_distinct", "in") if kind == "mongodb" else ())


@pytest.mark.parametrize("locale", ["tr", "lt", "el"])
def test_an_index_in_the_locale_of_another_language_loses_no_rows(postgresql_18, open_session, locale):
    name = f"speaks_{locale}"
    postgresql_18.execute(None, f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE '{locale}'")
    Database.on(postgresql_18, name).fill(table_of("postgresql", WORDS, ["text"]))
    check_cases(open_session(postgresql_18.url(name)))


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_what_is_assumed_of_the_servers_letters(request, kind):
    server, every = request.getfixturevalue(kind), "".join(map(chr, [*range(1, 0xD800), *range(0xE000, 0x20000)]))
    collations = [name for (name,) in server.execute(None, "SELECT collation_name FROM information_schema.collations")]
    for case in ("lower", "upper"):
        asked = f"SELECT HEX({case}(_utf8mb4 X'{every.encode().hex()}' COLLATE utf8mb4_bin))"
        theirs, ours = bytes.fromhex(server.execute(None, asked)[0][0]).decode(), letters.changed(case, every)
        for letter, their, our in zip(every, theirs, ours, strict=True):
            if their != our:
                assert not mysql_text.CHANGED_ALIKE.match(letter)
                assert letter in (their, mysql_text.LUNATE_SIGMA)
        for names, blind in mysql_text.BLIND_COLLATIONS.items():
            pairs = [(it, changed) for it in re.findall(blind, every) if (changed := letters.changed(case, it)) != it]
            for collation in (each for each in collations if re.fullmatch(names, each) and each.startswith(("u", "l"))):
                charset = "utf8mb4" if collation.startswith("uca") else collation.partition("_")[0]
                held = [pair for pair in pairs if charset != "latin1" or pair[0] <= "\xff"]
                tests = (f"CONVERT('{a}' USING {charset}) COLLATE {collation} LIKE '{b}'" for a, b in held)
                assert all(server.execute(None, f"SELECT {', '.join(tests)}")[0]), collation


VALUES = [
    *(f"{op}(c0{rest})" for op in ("trim", "ltrim", "rtrim") for rest in ("", ", 'a'", ", 'a, '", ", '😁😀'")),
    *(f"split_part(c0, '{mark}', {place})" for mark in (",", "a") for place in (1, 2, 4, 9, -1, -2, -4, -9)),
    *(f"split_part(c0, 'aa', {place})" for place in (1, 2, 3)),
    *(f"replace(c0, {rest})" for rest in ("'a', 'éé'", "'aa', ''", "' ', 'a'", "'e', 'x'")),
    *(f"strpos(c0, {sought})" for sought in ("'a'", "''", "' '", "'É'", "'😁'", "c0", "'a '")),
    *("lower(c0)", "upper(c0)", "right(c0, 0)", "right(c0, 2)", "substring(c0, 2)", "substring(c0, 99)"),
    *("c0 || ' ' || c0", "concat(c0, 'é', c0)", "concat_ws('😀,', c0, 'a', c0)", "upper(trim(split_part(c0, ',', 1)))"),
]


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_function_gives_duckdbs_groups_at_the_source(make_source, connect, kind):
    url = make_source(kind, table_of(kind, BLANKS + WORDS[:4], COLUMNS[kind][:1]))
    pushed, copied = connect(url), connect(url, "copy")
    by_column = pushed.execute("SELECT reverse(c0), sum(id) FROM t GROUP BY 1").report.steps[0].query
    assert re.search(r"GROUP BY|\$group", by_column)
    for value in VALUES:
        query = f"SELECT {value}, sum(id) FROM t GROUP BY 1 ORDER BY 1"
        cursor = pushed.execute(query)
        assert cursor.fetchall() == copied.execute(query).fetchall(), value
        # A source that cannot compute the value groups by the column.
        assert cursor.report.steps[0].query != by_column, value


PEOPLE = [(n, f"{['Kim', 'ELI', 'bo'][n % 3]}{n}@Mail.example") for n in range(3000)]
SEARCHES = {
    "lower(email) = 'kim3@mail.example' OR lower(email) = 'eli4@mail.example'": [3, 4],
    f"lower(email) IN ({', '.join(repr(email.lower()) for _, email in PEOPLE[:3])})": [0, 1, 2],
    "email ILIKE 'kim299%'": [2991, 2994, 2997],
}
EXACT_SEARCHES = {"email = 'Kim3@Mail.example' OR email = 'kim6@Mail.example' OR email LIKE 'bo2999%'": [3, 2999]}


@pytest.mark.parametrize("kind", ["postgresql", "mariadb", "mysql"])
def test_an_index_serves_a_search_that_ignores_case(request, make_source, connect, kind):
    index = "lower(email) text_pattern_ops" if kind == "postgresql" else "email"
    people = Table("t", {"id": "INTEGER", "email": "VARCHAR(40)"}, PEOPLE, indexes=[index])
    url = make_source(kind, people, analyze=True)
    limited = connect(url, max_scan_rows=1000)
    for condition, ids in (SEARCHES if kind == "postgresql" else SEARCHES | EXACT_SEARCHES).items():
        # Plait is not told whether an index of PostgreSQL's can find a prefix.
        connection = connect(url) if kind == "postgresql" and "LIKE" in condition else limited
        cursor = connection.execute(f"SELECT id FROM t WHERE {condition} ORDER BY id")
        assert [each for (each,) in cursor.fetchall()] == ids
        plan = request.getfixturevalue(kind).execute(url.rpartition("/")[2], f"EXPLAIN {cursor.report.steps[0].query}")
        assert re.search(r"Index (Scan|range scan)|'range'", str(plan)), plan


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
def test_keys_are_looked_up_in_an_index_that_ignores_case(make_source, kind):
    index = "lower(email)" if kind == "postgresql" else "email"
    people = Table("t", {"id": "INTEGER", "email": "VARCHAR(40)"}, PEOPLE, indexes=[index])
    sources = {
        "s": {"url": make_source(kind, people, analyze=True), "max_scan_rows": 1000},
        "few": make_source("sqlite", Table("u", {"email": "TEXT"}, [(f"{KELVIN}İM3@mail.example",), ("nobody",)])),
    }
    with plait.connect(sources=sources) as connection:
        assert connection.execute("SELECT id FROM t JOIN u ON lower(t.email) = lower(u.email)").fetchall() == [(3,)]


def test_a_trigram_index_serves_ilike(postgresql, make_source, connect):
    if postgresql.release < (12,):
        pytest.skip("conda-forge builds the oldest versions without extensions.")
    people = Table("t", {"id": "INTEGER", "email": "TEXT"}, [*PEOPLE, (-1, f"{KELVIN}İM2991@")])
    url = make_source(
        "postgresql", people, "CREATE EXTENSION pg_trgm", "CREATE INDEX ON t USING gin (email gin_trgm_ops)"
    )
    statement = (cursor := connect(url).execute("SELECT id FROM t WHERE email ILIKE '%im2991%'")).report.steps[0].query
    assert sorted(cursor.fetchall()) == [(-1,), (2991,)]
    asked = url.rpartition("/")[2], "SET enable_seqscan = off"
    assert "Index Scan" in str(postgresql.execute(*asked, f"EXPLAIN {statement}"))
    assert sorted(postgresql.execute(*asked, statement)) == [(-1,), (2991,)]


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_a_text_that_may_outgrow_the_servers_packet_is_computed_here(make_source, connect, kind):
    connection = connect(make_source(kind, Table("t", {"body": "LONGTEXT", "word": "VARCHAR(9)"}, [("a", "b")])))
    for value, is_sent in {"word || word": True, "body || word": False, "replace(body, 'a', 'bb')": False}.items():
        cursor = connection.execute(f"SELECT word FROM t WHERE length({value}) = 2")
        assert cursor.fetchall() == [("b",)]
        assert ("WHERE" in cursor.report.steps[0].query) == is_sent


def test_columns_of_the_collations_c_and_posix_can_meet(make_source, connect):
    columns = {"a": 'text COLLATE "C"', "b": 'text COLLATE "POSIX"'}
    connection = connect(make_source("postgresql", Table("t", columns, [("k", "k"), ("k", "z")])))
    for condition in ("a = b", "a || b = 'kk'", "strpos(a, b) = 1"):
        assert connection.execute(f"SELECT b FROM t WHERE {condition}").fetchall() == [("k",)]


@pytest.mark.parametrize(("copies", "is_sent"), [(2048, True), (2049, False)])
def test_mongodb_trims_only_by_as_many_characters_as_it_accepts(make_mongodb, connect, copies, is_sent):
    con = connect(make_mongodb(t=[{"s": "éxé"}, {"s": "y"}]))
    cursor = con.execute("SELECT count(*) FROM t WHERE trim(s, ?) = 'x'", ["é" * copies])
    assert cursor.fetchall() == [(1,)]
    assert ("$trim" in cursor.report.steps[0].query) == is_sent


@pytest.mark.parametrize("kind", ["postgresql", "mariadb", "sqlite"])
@pytest.mark.parametrize("call", ["lower(upper({}))", "right({}, 3)", "split_part({}, '-', 1)"])
def test_nested_functions_that_would_make_a_huge_statement_stay_local(make_source, connect, kind, call):
    value = "s"
    for _ in range(11):
        value = call.format(value)
    connection = connect(make_source(kind, Table("t", {"s": "VARCHAR(9)"}, [("a",), ("c",)])))
    cursor = connection.execute(f"SELECT s FROM t WHERE {value} > 'b'")
    assert cursor.fetchall() == [("c",)]
    assert "WHERE" not in cursor.report.steps[0].query
