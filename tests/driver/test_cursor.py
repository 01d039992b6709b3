import functools
import gc
import random

import pytest

import plait


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1)


def test_the_module_is_as_pep_249_asks():
    assert (plait.apilevel, plait.threadsafety, plait.paramstyle) == ("2.0", 2, "qmark")
    assert all(getattr(plait, name) is not None for name in plait.__all__)
    assert issubclass(plait.Connection.DataError, plait.DatabaseError) and not issubclass(plait.Warning, plait.Error)
    moment = plait.Timestamp(2024, 2, 29, 1, 2, 3)
    ticks = moment.timestamp()
    assert plait.TimestampFromTicks(ticks) == moment
    assert (plait.DateFromTicks(ticks), plait.TimeFromTicks(ticks)) == (plait.Date(2024, 2, 29), plait.Time(1, 2, 3))


def test_the_description_has_names_types_and_digits(con):
    cursor = con.cursor()
    assert (cursor.description, cursor.rowcount, cursor.connection) == (None, -1, con)
    cursor.execute("SELECT 1.50 AS n, 'a' AS n, now() AS t, ''::BLOB AS b, [1] AS l LIMIT 0")
    assert cursor.description[0] == ("n", "DECIMAL(3,2)", None, None, 3, 2, None)
    kinds = [plait.NUMBER, plait.STRING, plait.DATETIME, plait.BINARY]
    found = [[place for place, kind in enumerate(kinds) if kind == code] for _, code, *_ in cursor.description]
    assert found == [[0], [1], [2], [3], []]
    assert (cursor.rowcount, cursor.fetchone(), cursor.fetchall()) == (0, None, [])


@pytest.mark.parametrize("seed", range(3))
def test_fetches_in_turns_give_each_row_once(con, seed):
    chance, cursor, seen = random.Random(seed), con.execute("FROM range(400000)"), []
    stream = cursor.fetch_record_batch()
    cursor.arraysize = 7
    fetches = [
        lambda: [cursor.fetchone()[0]],
        lambda: [next(cursor)[0]],
        lambda: [each for (each,) in cursor.fetchmany()],
        lambda: [each for (each,) in cursor.fetchmany(chance.randrange(20_000))],
        lambda: stream.read_next_batch().column(0).to_pylist(),
    ]
    while len(seen) < 250_000:
        seen += chance.choice(fetches)()
    assert seen + cursor.fetch_arrow_table().column(0).to_pylist() == list(range(400_000))
    assert (cursor.rowcount, list(cursor)) == (400_000, [])


def test_executemany_keeps_the_last_result(con):
    cursor = con.cursor().executemany("SELECT ?", [[1], [2]])
    assert cursor.fetchall() == [(2,)]
    assert cursor.executemany("SELECT ?", []).description is None


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda cursor: cursor.fetchone(), "no query has run"),
        (lambda cursor: cursor.execute(b"SELECT 1"), "A query is a text, not bytes"),
        (lambda cursor: cursor.execute("SELECT ?", [nested(201)]), "nested more than 200 levels"),
        (lambda cursor: cursor.execute("SELECT $a", {"a": nested(3000)}), "nested more than 200 levels"),
        (lambda cursor: cursor.execute("SELECT 1").fetchmany(-1), "whole number of 0 or more, not -1"),
        (lambda cursor: cursor.execute("SELECT ?"), "takes 1 parameter, but got 0"),
        (lambda cursor: cursor.execute("SELECT ?", "a"), "a list or a tuple, not str"),
        (lambda cursor: cursor.execute("SELECT $a", {"b": 1}), r"parameter \$a"),
        (lambda cursor: cursor.execute("SELECT ?", [object()]), "object"),
    ],
)
def test_a_misuse_is_named(con, misuse, message):
    with pytest.raises(plait.ProgrammingError, match=message):
        misuse(con.cursor())


def test_a_failed_query_leaves_no_earlier_rows(con):
    cursor = con.execute("SELECT 1")
    with pytest.raises(plait.DataError, match="Could not convert"):
        cursor.execute("SELECT 'x'::INTEGER")
    assert cursor.description is None


def test_a_late_failure_is_raised_by_every_later_fetch(failing_late):
    for fetch in (failing_late.fetch_arrow_table, failing_late.fetchall, failing_late.fetchone):
        with pytest.raises(plait.DataError, match=r"^late$"):
            fetch()


def test_what_is_closed_says_so():
    with plait.connect() as con:
        with con.execute("FROM range(1000000)") as cursor:
            stream = cursor.fetch_record_batch()
        for use in (cursor.fetchone, stream.read_all, lambda: cursor.execute("SELECT 1")):
            with pytest.raises(plait.InterfaceError, match="is closed"):
                use()
        cursor = con.execute("SELECT 1")
    con.close()
    for use in (cursor.fetchone, con.cursor, con.commit, con.refresh, lambda: con.explain("SELECT 1")):
        with pytest.raises(plait.InterfaceError, match="The connection is closed"):
            use()


@pytest.mark.parametrize("rows", [200_000, 300_000, 400_000, 2_000_000])
def test_closing_the_connection_never_shortens_a_stream(rows):
    with plait.connect() as con:
        stream = con.execute("FROM range(?)", [rows]).fetch_record_batch()
    try:
        assert len(stream.read_all()) == rows
    except plait.InterfaceError as error:
        assert str(error) == "The connection is closed."


def test_a_stream_keeps_its_connection_until_it_is_dropped(tmp_path):
    stream = plait.connect(spill_directory=tmp_path).execute("FROM range(1000000)").fetch_record_batch()
    gc.collect()
    assert len(stream.read_all()) == 1_000_000
    del stream
    gc.collect()
    assert not list(tmp_path.iterdir())
