"""A client that sends any bytes, and gives the server's answers in a form that tests can compare."""

import contextlib
import os
import socket
import struct

import psycopg


def message(kind, *fields):
    """A `str` ends with NUL, and an `int` takes two bytes."""
    packed = [
        each.encode() + b"\0" if isinstance(each, str) else struct.pack("!h", each) if isinstance(each, int) else each
        for each in fields
    ]
    return kind.encode() + struct.pack("!i", 4 + sum(map(len, packed))) + b"".join(packed)


def query(sql):
    return message("Q", sql)


def parse(sql, name="", *oids):
    return message("P", name, sql, len(oids), struct.pack(f"!{len(oids)}i", *oids))


def bind(*values, statement="", portal="", formats=()):
    sent = [struct.pack("!i", -1) if each is None else struct.pack("!i", len(each)) + each for each in values]
    return message("B", portal, statement, 0, len(sent), *sent, len(formats), *formats)


def describe(what, name=""):
    return message("D", what.encode(), name)


def execute(portal="", rows=0):
    return message("E", portal, struct.pack("!i", rows))


def startup(version=3 << 16, **given):
    return message("", struct.pack("!i", version), *(word for pair in given.items() for word in pair), "")


SYNC = message("S")


class Client:
    def __init__(self, connected):
        connected.settimeout(30)
        self.socket, self._reader = connected, connected.makefile("rb")

    @classmethod
    def of(cls, served):
        return cls(socket.create_connection(("127.0.0.1", served.port)))

    @classmethod
    @contextlib.contextmanager
    def logged_in(cls, url):
        with (
            contextlib.closing(psycopg.connect(url, sslmode="disable")) as connection,
            contextlib.closing(cls(socket.socket(fileno=os.dup(connection.fileno())))) as client,
        ):
            yield client

    def ask(self, *messages, until="Z"):
        """The answers up to one of the kind `until`, or up to the end of the session."""
        answers = []
        with contextlib.suppress(ConnectionError):
            if messages:
                self.socket.sendall(b"".join(messages))
            while (not answers or answers[-1][0] != until) and (head := self._reader.read(5)):
                answers.append(_essence(chr(head[0]), self._reader.read(int.from_bytes(head[1:]) - 4)))
        return answers

    def close(self):
        self._reader.close()
        self.socket.close()


def _essence(kind, body):
    if kind in "EN":
        return kind, next(field[1:].decode() for field in body.split(b"\0") if field[:1] == b"C")
    return kind, body
