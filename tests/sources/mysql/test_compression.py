"""The compressed protocol, and when it is chosen."""

import pytest

import plait
from plait import errors
from plait.sources.mysql import driver
from testbed.relay import Link, Relay
from tests.sources.reading import describe, read, select

TABLE = (
    "CREATE TABLE t (id INT PRIMARY KEY, body TEXT)",
    f"INSERT INTO t VALUES {', '.join(f'({n}, repeat({n}, 300))' for n in range(3000))}",
)
ROWS = [{"id": n, "body": str(n) * 300} for n in range(3000)]
PLAIN_BYTES = sum(len(row["body"]) for row in ROWS)
NO_TLS = "ssl-mode=DISABLED&get-server-public-key=true"


def is_compressed(session):
    [[(_, state)]] = session._connection.answers(["SHOW SESSION STATUS LIKE 'Compression'"])
    return state == b"ON"


@pytest.mark.parametrize(
    ("round_trip_ms", "options", "compresses"),
    [(10, "", True), (10, "?compress=false", False), (0, "?compress=true", True)],
)
def test_a_far_server_compresses_unless_the_url_decides(
    kind, server, make_source, open_session, round_trip_ms, options, compresses
):
    with Relay(server.port, Link(1000, round_trip_ms)) as relay:
        session = open_session(relay.url(make_source(kind, *TABLE)) + options)
        assert read(session, select(describe(session, "t"), "id", "body")).to_pylist() == ROWS
        assert relay.bytes_down < PLAIN_BYTES / 10 if compresses else relay.bytes_down > PLAIN_BYTES
        assert session.is_usable()


def test_a_near_server_does_not_compress(kind, make_source, open_session, monkeypatch):
    monkeypatch.setattr(driver, "FAR_SECONDS", 60)
    assert not is_compressed(open_session(make_source(kind)))


def test_a_slow_greeting_is_not_taken_for_a_slow_link(kind, make_source, open_session, monkeypatch):
    monkeypatch.setattr(driver, "FAR_SECONDS", 60)
    start = driver.Driver.__init__
    monkeypatch.setattr(driver.Driver, "__init__", lambda it, to, began, **login: start(it, to, began - 99, **login))
    assert not is_compressed(open_session(make_source(kind)))


def test_a_session_is_replaced_once_its_server_proves_near(kind, make_source, open_session, monkeypatch):
    monkeypatch.setattr(driver, "FAR_SECONDS", 0)
    session = open_session(make_source(kind))
    assert is_compressed(session) and session.is_usable()
    monkeypatch.setattr(driver, "FAR_SECONDS", 60)
    assert not session.is_usable()


def test_a_statement_and_a_row_may_take_many_frames(kind, make_source, open_session, set_defaults):
    set_defaults(max_allowed_packet=64 << 20)
    connection = open_session(f"{make_source(kind)}?compress=true")._connection
    text = "0123456789" * 1_700_000
    assert connection.answers([f"SELECT '{text}' AS v", "SELECT 1"]) == [((text.encode(),),), ((b"1",),)]


def test_a_statement_near_the_servers_limit_is_no_outage(kind, make_source, open_session, set_defaults):
    set_defaults(max_allowed_packet=32768)
    session, outcomes = open_session(f"{make_source(kind)}?compress=true"), set()
    for size in range(32700, 32768):
        try:
            with session._refusals():
                session._connection.answers([*session._message([f"DO '{'x' * size}'"]), session._ROLLBACK])
            outcomes.add("answered")
        except errors.TooLarge:
            outcomes.add("refused")
    assert outcomes == {"answered", "refused"}


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_frame_is_an_outage(kind, server, make_source, open_session, damage):
    class Damaging(Relay):
        is_armed = False

        def _deliver(self, block, target, direction):
            if self.is_armed and len(block) > 500 and direction == "down":
                block = block[:400] + bytes(50) + block[450:]
            super()._deliver(block, target, direction)

    with Damaging(server.port) as relay:
        session = open_session(f"{relay.url(make_source(kind, *TABLE))}?compress=true&{NO_TLS}")
        query = select(describe(session, "t"), "id", "body")
        read(session, query)
        relay.is_armed = damage == "changed"
        if damage == "cut":
            relay.cut_after(5000)
        with pytest.raises(errors.Outage):
            read(session, query)


def test_compress_takes_true_or_false(mariadb):
    with pytest.raises(plait.Error, match="must give compress as true or false"):
        plait.connect(sources={"s": mariadb.url("d?compress=zlib")}).execute("FROM s.t")
