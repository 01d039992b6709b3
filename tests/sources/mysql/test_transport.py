import datetime
import uuid

import pytest

import plait

pytestmark = pytest.mark.parametrize("kind", ["mariadb", "mysql"])


def test_a_time_that_is_a_duration_names_its_override(make_source, connect, kind):
    url = make_source(kind, "CREATE TABLE t (v TIME)", "INSERT INTO t VALUES ('-838:00:01'), ('10:00:00')")
    with pytest.raises(plait.DataError, match=r"-838:00:01.*\"t.v\" = \"INTERVAL\""):
        connect(url).execute("FROM s.t").fetchall()
    spans = connect(url, types={"t.v": "INTERVAL"}).execute("FROM s.t ORDER BY v").fetchall()
    assert spans == [(-datetime.timedelta(hours=838, seconds=1),), (datetime.timedelta(hours=10),)]


def test_a_decimal_of_more_than_38_digits_is_refused(make_source, connect, kind):
    url = make_source(kind, "CREATE TABLE t (v DECIMAL(65))", f"INSERT INTO t VALUES ({10**40})")
    with pytest.raises(plait.DataError, match=r"s\.t\.v"):
        connect(url).execute("FROM s.t").fetchall()
    assert connect(url, types={"t.v": "VARCHAR"}).execute("FROM s.t").fetchall() == [(str(10**40),)]


def test_a_day_that_does_not_exist_is_refused(make_source, connect, kind):
    url = make_source(
        kind,
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        "CREATE TABLE t (v DATE)",
        "INSERT INTO t VALUES ('2023-02-30')",
    )
    with pytest.raises(plait.DataError, match=r"s\.t\.v .*2023-02-30"):
        connect(url).execute("FROM s.t").fetchall()


def test_sixteen_bytes_can_be_a_uuid(make_source, connect, kind):
    key = uuid.UUID(int=2**127 + 5)
    url = make_source(kind, "CREATE TABLE t (v BINARY(16))", f"INSERT INTO t VALUES (x'{key.hex}')")
    assert connect(url, types={"t.v": "UUID"}).execute("FROM s.t").fetchall() == [(key,)]
