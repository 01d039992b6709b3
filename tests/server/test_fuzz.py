"""Damaged messages get an error or end their session. They never meet a fault, and the server goes on."""

import contextlib
import os
import random
import socket
import struct

import psycopg
import pytest

from plait import errors
from plait.server import grammar, types
from plait.server.values import parameters
from tests.server.raw import SYNC, Client, bind, describe, execute, message, parse, query, startup

_SEED, _EFFORT = int(os.environ.get("PLAIT_FUZZ_SEED", "1")), int(os.environ.get("PLAIT_FUZZ_EFFORT", "1"))
_STATEMENTS = (
    *("BEGIN ISOLATION LEVEL READ COMMITTED", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s", "SET TIME ZONE 'UTC'", ""),
    *("SET a.b = E'\\x41', $$x$$, -1.5", "SHOW ALL", "PREPARE p (int[]) AS SELECT $1", "EXECUTE p('{1}')", "CLOSE c"),
    *("DECLARE c CURSOR WITH HOLD FOR SELECT 1", "FETCH ABSOLUTE 1 FROM c", "MOVE c", "DISCARD ALL", "SELECT 1 /* */"),
    "COPY (SELECT 1 AS a) TO STDOUT (FORMAT csv, FORCE_QUOTE (a), NULL 'x')",
)
_MESSAGES = (
    *map(query, _STATEMENTS),
    *map(parse, _STATEMENTS),
    *(parse("SELECT $1", "s", 23), bind(b"1", statement="s", portal="c", formats=[1]), message("C", b"S", "s")),
    *(bind(), describe("S"), describe("P"), execute(), execute("c", 1), SYNC, message("H"), message("F")) * 4,
)
_EDGES = (b"\0", b"\xff", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\x80\0", b"'", b'"', b"(", b",", b"$", b"9" * 30)


def _damaged(chance, data):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(data))
        piece = chance.choice([b"", chance.randbytes(1), chance.choice(_EDGES), data[chance.randint(0, start) : start]])
        data = data[:start] + piece + data[start + chance.choice([0, len(piece), 5]) :]
    return data


def _damaged_message(chance, whole, kind_size=1):
    """Most keep a true length, so that the reader gets as far as their fields."""
    if chance.random() < 0.02:
        return _damaged(chance, whole)
    return message(whole[:kind_size].decode(), _damaged(chance, whole[kind_size + 4 :]))


def _last_answers(client, messages):
    client.socket.sendall(b"".join(messages))
    with contextlib.suppress(OSError):
        client.socket.shutdown(socket.SHUT_WR)
    return client.ask(until="")


@pytest.fixture(scope="module")
def served(serve):
    return serve()


@pytest.fixture(autouse=True)
def no_fault(served, caplog):
    yield
    assert not caplog.get_records("call")
    with psycopg.connect(served.url) as con:
        assert con.execute("SELECT 1").fetchone() == (1,)


def test_before_the_login(served):
    chance, answers = random.Random(_SEED), set()
    first = message("p", "SCRAM-SHA-256", struct.pack("!i", 11), b"n,,n=,r=abc")
    for _ in range(300 * _EFFORT):
        steps = [startup(user="x", options="-c a.b=c"), first, message("p", b"c=biws,r=abc,p=AAAA")]
        place = chance.randrange(3)
        steps[place] = _damaged_message(chance, steps[place], min(place, 1))
        with contextlib.closing(Client.of(served)) as client:
            answers |= {*_last_answers(client, steps)}
    assert {("E", "08P01"), ("E", "28P01")} <= answers
    assert ("R", bytes(4)) not in answers


def test_in_a_session(served):
    chance, codes = random.Random(_SEED), set()
    for _ in range(30 * _EFFORT):
        chosen = [each for whole in chance.choices(_MESSAGES, k=60) for each in (whole, SYNC)[: chance.randint(1, 2)]]
        sent = [_damaged_message(chance, each) if chance.random() < 0.3 else each for each in chosen]
        with Client.logged_in(served.url) as client:
            codes |= {code for kind, code in _last_answers(client, sent) if kind == "E"}
    assert "08P01" in codes
    assert "XX000" not in codes


def test_statements_and_parameters():
    chance, outcomes = random.Random(_SEED), set()
    values = (
        b"{{1},{NULL}}",
        b"1e5",
        b"2024-01-01 10:00+01",
        b"\\x00",
        bytes(8),
        struct.pack("!7i", 1, 0, 23, 1, 1, 0, 0),
    )
    for _ in range(10_000 * _EFFORT):
        data, type_ = _damaged(chance, chance.choice(values)), chance.choice([*types.BY_OID.values()])
        try:
            if chance.random() < 0.5:
                grammar.read(_damaged(chance, chance.choice(_STATEMENTS).encode()).decode("latin-1"))
            else:
                parameters.read_all([data], [type_], [chance.random() < 0.5])
            outcomes.add("read")
        except errors.Error:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
