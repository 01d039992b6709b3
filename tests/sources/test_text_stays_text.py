"""Query text, parameters, keys and names cannot write to a source, change a statement, or read other files.

The servers have the settings under which the usual quoting goes wrong.
"""

import contextlib
import json
import secrets
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import sqlalchemy as sa

import plait
from plait.embedded import quote_name, quote_text
from plait.sql.statements import read_statement
from tests.federations import fragment, write
from tests.sources.stored_types import FILES

TEXTS = [
    *("'", "''", '"', "`", "\\", "\\\\", "\\'", "a\\", "\\n", "\\x41", "a\r\nb", "\x1a", "\u02bc", "\u00a0"),
    *("' OR '1' = '1", "\\' OR 1 = 1 -- ", "'); DELETE FROM plain; --", "--", "#", "/*", "*/", "/*! 1 */", "$$"),
    *("%", "_", "!", "!%", "%s", "%(a)s", "{0}", "?", ":a", "$1", "*", "[a]", ".*", "\\E", "(?i)A"),
    *("$s", "$$ROOT", '{"$ne": null}'),
    # In GBK and Shift JIS, the last byte of these letters is a backslash. In UTF-8, it would swallow one there.
    *("縗'", "表'", "中\\' OR 1 = 1 -- "),
]
LISTED = ", ".join(map(quote_text, TEXTS))
WITH_NUL = ["\0", "a\0' OR '1' = '1"]
BYSTANDERS = ["a", "b", "n", *map(str, range(100))]
"""What one of those would match if it were read as anything but text, and so many that keys are worth sending."""
TAG = "\\' OR 1 = 1 -- "
ODD = "'\"`\\; -- %s {0} ?*[é] #"
TABLE, SCHEMA, NUMBER, TEXT = f"t{ODD}", f"{secrets.token_hex(4)}{ODD}", f"n{ODD}", f"$s.{ODD}"
IN_PATHS = ODD.replace("\\", "")
"""A path with both a backslash and a wildcard is refused."""

KINDS = ("postgresql", "mariadb", "mysql", "sqlite", "duckdb", "mongodb", "firebird", *FILES)


@dataclass(frozen=True)
class Source:
    """Holds `rows` twice: in `plain (n, s)`, and in a table whose every name is odd."""

    url: str
    odd: tuple[str, ...]
    """The name of that table."""
    contents: Callable[[], object]
    """All that it holds, as its owner sees it."""


def fill(cursor, mark, odd_table, rows, quoted=quote_name, text="VARCHAR(40)"):
    for table, number, key in [("plain", "n", "s"), (odd_table, quoted(NUMBER), quoted(TEXT))]:
        cursor.execute(f"CREATE TABLE {table} ({number} INTEGER, {key} {text} NOT NULL PRIMARY KEY)")
        into = table.replace("%", "%%") if mark == "%s" else table
        values = ", ".join([f"({mark}, {mark})"] * len(rows))
        cursor.execute(f"INSERT INTO {into} VALUES {values}", [value for row in rows for value in row])


def on_postgresql(server, rows, stack):
    database, odd = server.create_database(), f"{quote_name(SCHEMA)}.{quote_name(TABLE)}"
    owner = stack.enter_context(server.connect(database))
    owner.execute(f"CREATE SCHEMA {quote_name(SCHEMA)}")
    fill(owner, "%s", odd, rows)
    for setting in ("standard_conforming_strings = off", "backslash_quote = on", "client_encoding = SJIS"):
        owner.execute(f"ALTER DATABASE {database} SET {setting}")
    queries = ("TABLE plain", f"TABLE {odd}", "SELECT count(*) FROM pg_class")
    return Source(server.url(database), (SCHEMA, TABLE), lambda: [owner.execute(each).fetchall() for each in queries])


def on_mysql(server, rows, stack):
    def quoted(name):
        return f"`{name.replace('`', '``')}`"

    database, odd = server.create_database(), f"{quoted(server.create_database(SCHEMA))}.{quoted(TABLE)}"
    owner = stack.enter_context(server.connect(database)).cursor()
    stack.callback(owner.execute, f"DROP DATABASE {quoted(SCHEMA)}")
    fill(owner, "%s", odd, rows, quoted, "VARCHAR(40) COLLATE utf8mb4_bin")
    # A server runs its `init_connect` for all but administrators. This user may write.
    owner.execute(f"CREATE USER {database} IDENTIFIED BY '{server.password}'")
    owner.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP ON *.* TO {database}")
    stack.callback(owner.execute, "SET GLOBAL init_connect = ''")
    owner.execute("SET GLOBAL init_connect = %s", ["SET NAMES gbk, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'"])

    def contents():
        queries = ("SELECT * FROM plain", f"SELECT * FROM {odd}", "SHOW TABLES")
        return [owner.execute(each) and owner.fetchall() for each in queries]

    return Source(server.url(database).replace(server.user, database), (SCHEMA, TABLE), contents)


def on_mongodb(server, rows, stack):
    database = stack.enter_context(server.connect())[server.create_database()]
    database.plain.insert_many({"_id": text, "n": number, "s": text} for number, text in rows)
    database[TABLE].insert_many({NUMBER: number, TEXT: text} for number, text in rows)
    return Source(
        server.url(database.name),
        (TABLE,),
        lambda: {it: [*database[it].find()] for it in database.list_collection_names()},
    )


def on_firebird(make_firebird, rows, stack):
    engine = sa.create_engine(url := make_firebird())
    stack.callback(engine.dispose)
    with engine.connect() as owner:
        for table, number, key in [("plain", "n", "s"), map(quote_name, (TABLE, NUMBER, TEXT))]:
            owner.exec_driver_sql(f"CREATE TABLE {table} ({number} INTEGER, {key} VARCHAR(40))")
            owner.commit()
            owner.exec_driver_sql(f"INSERT INTO {table} VALUES (?, ?)", rows)
            owner.commit()

    def contents():
        with engine.connect() as owner:
            tables = ("plain", quote_name(TABLE), "(SELECT count(*) AS n FROM rdb$relations)")
            return [owner.exec_driver_sql(f"SELECT * FROM {table}").all() for table in tables]

    return Source(url, (TABLE,), contents)


def in_folder(kind, folder, rows):
    folder.mkdir()
    contents = partial(files_in, folder)
    if kind in FILES:
        for table, names in {"plain": ["n", "s"], IN_PATHS: [NUMBER, TEXT]}.items():
            data, path = pa.table([*map(list, zip(*rows, strict=True))], names), folder / f"{table}.{kind}"
            if kind == "json":
                path.write_text(json.dumps(data.to_pylist()))
            else:
                {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}[kind](data, path)
        return Source(str(folder), (IN_PATHS,), contents)
    path, schema = folder / f"d{IN_PATHS}.db", (SCHEMA,) if kind == "duckdb" else ()
    plain_path = folder.parent / "new.db"
    with contextlib.closing({"sqlite": sqlite3, "duckdb": duckdb}[kind].connect(plain_path)) as owner:
        for name in schema:
            owner.execute(f"CREATE SCHEMA {quote_name(name)}")
        fill(owner, "?", ".".join(map(quote_name, (*schema, TABLE))), rows)
        owner.commit()
    return Source(f"{kind}:///{plain_path.rename(path)}", (*schema, TABLE), contents)


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_of(texts):
    return list(enumerate(texts))


@pytest.fixture(scope="module", params=KINDS)
def federation(request, tmp_path_factory):
    """The kind, the rows of the source `s`, and a connection. `keys.wanted` has the odd texts, and `keys.nul` more."""
    kind, folder = request.param, tmp_path_factory.mktemp("text")
    rows = rows_of([*TEXTS, *BYSTANDERS, *(() if kind == "postgresql" else WITH_NUL)])
    with contextlib.ExitStack() as stack:
        if kind in ("sqlite", "duckdb", *FILES):
            source = in_folder(kind, folder / f"f{IN_PATHS}", rows)
        else:
            filled = {"postgresql": on_postgresql, "mongodb": on_mongodb, "firebird": on_firebird}.get(kind, on_mysql)
            source = filled(request.getfixturevalue("make_firebird" if kind == "firebird" else kind), rows, stack)
        with contextlib.closing(sqlite3.connect(folder / "keys.db")) as keys, keys:
            for table, texts in {"wanted": TEXTS, "nul": [*TEXTS, *WITH_NUL]}.items():
                keys.execute(f"CREATE TABLE {table} (n INTEGER, s TEXT)")
                keys.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows_of(texts))
        odd = ".".join(map(quote_name, ("s", *source.odd)))
        file = write(
            folder,
            # Over so slow a link, it pays to send every condition and key.
            {
                "s": {"url": source.url, "cost": {"megabytes_per_second": 1e-4}},
                "keys": {"url": "sqlite:///keys.db", "cost": {}},
            },
            views={"odd": f"SELECT {quote_name(NUMBER)} AS n, {quote_name(TEXT)} AS s FROM {odd}"},
            tables={"tagged": {"fragments": [fragment("s.plain", f"s IN ({LISTED})", constants={"tag": TAG})]}},
        )
        before = source.contents()
        with plait.connect(file) as connection:
            yield kind, rows, connection
        assert source.contents() == before


def check(federation, sql, parameters, wanted, *, sent=True):
    """`sent` says that the source itself must have chosen these rows. One behind SQLAlchemy is sent no text."""
    kind, _, connection = federation
    cursor = connection.execute(sql, parameters)
    assert sorted(cursor.fetchall()) == wanted
    if sent and kind != "firebird":
        assert [step.rows for step in cursor.report.steps if step.source == "s"] == [len(wanted)]


@pytest.mark.parametrize("table", ["s.plain", "odd"])
def test_literals_and_parameters(federation, table):
    pairs = " OR ".join(f"n = {number} AND s = {quote_text(text)}" for number, text in rows_of(TEXTS))
    check(federation, f"SELECT n, s FROM {table} WHERE {pairs}", [], rows_of(TEXTS))
    check(federation, f"SELECT n, s FROM {table} WHERE s IN ({', '.join('?' * len(TEXTS))})", TEXTS, rows_of(TEXTS))


def test_a_look_up_by_key(federation):
    for row in federation[1][:: len(TEXTS) // 3]:
        check(federation, "SELECT n, s FROM s.plain WHERE s = ?", row[1:], [row], sent="\0" not in row[1])


def test_like_patterns(federation):
    patterns = [text.replace("@", "@@").replace("%", "@%").replace("_", "@_") + "%" for text in TEXTS]
    wanted = [row for row in federation[1] if row[1].startswith(tuple(TEXTS))]
    like = " OR ".join(["s LIKE ? ESCAPE '@'"] * len(TEXTS))
    check(federation, f"SELECT n, s FROM s.plain WHERE {like}", patterns, wanted)
    wanted = [row for row in federation[1] if row[1].endswith("\\") or "!" in row[1]]
    check(federation, r"SELECT n, s FROM odd WHERE s LIKE '%\' OR s LIKE '%!%'", [], wanted)


@pytest.mark.parametrize("keys", ["s", "n, s"])
def test_keys_from_another_source(federation, keys):
    """Text travels as a list, or in tuples. Only numbers and dates become ranges and bitmaps."""
    check(federation, f"SELECT odd.n, odd.s FROM keys.wanted JOIN odd USING ({keys})", [], rows_of(TEXTS))


def test_nul_ends_no_statement(federation):
    with_nul = [row for row in federation[1] if row[1] in WITH_NUL]
    check(federation, "SELECT n, s FROM odd WHERE s = ? OR s LIKE ?", WITH_NUL, with_nul, sent=False)
    wanted = [*rows_of(TEXTS), *with_nul]
    check(federation, "SELECT odd.n, odd.s FROM keys.nul JOIN odd USING (s)", [], wanted, sent=False)


def test_the_condition_and_the_constant_of_a_fragment(federation):
    check(federation, "SELECT n, s, tag FROM tagged", [], [(*row, TAG) for row in rows_of(TEXTS)])
    check(federation, "SELECT n FROM tagged WHERE s = tag", [], [(TEXTS.index(TAG),)])


def test_aliases(federation):
    name = quote_name(ODD * 20 + "🦆 ")
    inner = f"SELECT n AS {name}, count(*) AS c FROM s.plain AS {name} GROUP BY ALL"
    check(federation, f"SELECT {name}.{name}, c FROM ({inner}) AS {name} WHERE {name} = 1", [], [(1, 1)])


def test_opm_constants(federation):
    check(federation, f"SELECT n, s FROM s:plain WHERE s IN ({LISTED})", [], rows_of(TEXTS))


# Statements


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A folder with `marker.csv`, and a connection to sources that lie in it."""
    folder = tmp_path_factory.mktemp("guarded")
    for name in ("marker.csv", "marker[1].csv"):
        (folder / name).write_text("v\nmarker\n")
    (folder / "files/t").mkdir(parents=True)
    for name in ("t/1", r"t\..\..\marker", r"t\..\..\marker[1]", "*", "latin\udce9"):
        (folder / "files" / f"{name}.csv").write_text(f"v\n{name!a}\n")
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
    (folder / "shop.toml").write_text('tables.t.columns = { id = "Thing.Id" }')
    sources = {"files": "files/", "shop": {"url": "sqlite:///shop.db", "annotations": "shop.toml"}}
    with plait.connect(write(folder, sources, views={"peek": f"FROM read_csv('{folder}/marker.csv')"})) as connection:
        yield folder, connection


READS = [
    "'{marker}'",
    '"{folder}/*.csv"',
    'files."../marker"',
    'files."../marker.csv"',
    'files."t/../../m*"',
    "read_csv('{marker}')",
    "system.main.READ_TEXT('{marker}')",
    "glob('{folder}/*')",
    "query('FROM ''{marker}''')",
    "query_table('{marker}')",
    "json_execute_serialized_sql(json_serialize_sql('FROM ''{marker}'''))",
    "histogram('{marker}', v)",
    "enable_logging(storage = 'file', storage_path = '{folder}/log')",
    "peek",
]
PLACES = [
    "FROM {}",
    "SELECT (FROM {} LIMIT 1) FROM shop.t",
    "WITH c AS (FROM {}) FROM c",
    "FROM range((SELECT count(*) FROM {}))",
    "PIVOT (FROM {}) ON v",
    "EXPLAIN ANALYZE FROM {}",
    "DESCRIBE FROM {}",
    "SUMMARIZE FROM {}",
    "CREATE TEMP TABLE kept AS FROM {}",
    "SELECT Thing.Id WHERE EXISTS (FROM {})",
    "FROM (SELECT id FROM shop:t), {}",
]
EFFECTS = [
    "INSERT INTO shop.t VALUES (2)",
    "UPDATE shop.t SET id = 2",
    "WITH gone AS (DELETE FROM shop.t RETURNING id) FROM gone",
    "DROP TABLE shop.t",
    "CREATE TABLE shop.u AS FROM shop.t",
    "COPY shop.t TO '{marker}'",
    "WITH c AS (COPY (SELECT 1) TO '{marker}') FROM c",
    "EXPORT DATABASE '{folder}/out'",
    "ATTACH '{folder}/out.duckdb'",
    "LOAD '{marker}'",
    "SET threads = 77",
    "PRAGMA threads = 77",
    "CALL read_csv('{marker}')",
]
BEGINNINGS = [
    "",
    "EXPLAIN ANALYZE ",
    "CREATE TEMP TABLE kept AS ",
    "CREATE TEMP TABLE kept AS SELECT 1; ",
    "FROM shop.t; ",
    "PIVOT shop.t ON id; ",
    "SELECT Thing.Id; ",
    "SELECT id FROM shop:t; ",
]


@pytest.mark.parametrize(
    "statements",
    [[place.format(each) for each in READS] for place in PLACES]
    + [[beginning + each for each in EFFECTS] for beginning in BEGINNINGS],
    ids=lambda statements: statements[0],
)
def test_what_would_write_or_read_another_file_is_refused(guarded, statements):
    folder, connection = guarded
    before = files_in(folder)
    for statement in statements:
        with pytest.raises(plait.ProgrammingError, match=r"only reads|cannot call|There is no|Syntax error|one statem"):
            connection.execute(statement.format(folder=folder, marker=folder / "marker.csv"))
    assert files_in(folder) == before
    assert connection.execute("SELECT current_setting('threads') = 77").fetchall() == [(False,)]


@pytest.mark.parametrize("place", PLACES)
def test_those_places_take_a_table(guarded, place):
    assert guarded[1].execute(place.format("files.t").replace("kept", "allowed")).fetchall()


def test_duckdb_itself_has_no_access_to_files(guarded):
    folder, connection = guarded
    (plan,) = connection.execute("SELECT json_serialize_plan(?)", [f"FROM read_csv('{folder}/marker.csv')"]).fetchone()
    assert json.loads(plan)["error_type"] == "permission"


@pytest.mark.parametrize("name", [r"t\..\..\marker", "*"])
def test_the_name_of_a_file_is_no_path_or_pattern(guarded, name):
    assert guarded[1].execute(f"FROM files.{quote_name(name)}").fetchall() == [(ascii(name),)]


@pytest.mark.parametrize(("name", "reason"), [(r"t\..\..\marker[1]", "backslash"), ("latin\ufffd", "not UTF-8")])
def test_a_file_whose_name_duckdb_would_misread_is_listed_but_refused(guarded, name, reason):
    assert (name,) in guarded[1].execute("SHOW TABLES FROM files").fetchall()
    with pytest.raises(plait.OperationalError, match=f"{reason}.*Rename it"):
        guarded[1].execute(f"FROM files.{quote_name(name)}")


def test_a_duckdb_file_is_not_taken_for_another(connect, tmp_path):
    (tmp_path / "a").mkdir()
    duckdb.connect(tmp_path / "a/b.duckdb").close()
    (tmp_path / r"a\b.duckdb").touch()
    with pytest.raises(plait.OperationalError, match="backslash"):
        connect(rf"duckdb:///{tmp_path}/a\b.duckdb").execute("SHOW TABLES FROM s")


def test_the_marks_of_a_pivot_cannot_be_written(guarded):
    """Plait cuts out what stands between two of them, which could bring a literal's text out of its quotes."""
    marked = read_statement("PIVOT t ON v").text
    mark = marked[marked.index("/*") : marked.index("*/") + 2]
    with pytest.raises(plait.ProgrammingError, match="not text"):
        guarded[1].execute(f"SELECT 1 {mark}, '{mark}; SET threads = 77; SELECT 2 --'")
