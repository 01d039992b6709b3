import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.relay import Link, Relay


class SendAsManyAsAsked(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(OSError):
            for line in self.rfile:
                self.wfile.write(bytes(int(line)))


@pytest.fixture
def port() -> Iterator[int]:
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SendAsManyAsAsked) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture(params=[None, Link()], ids=["plain", "slow"])
def relay(request: pytest.FixtureRequest, port: int) -> Iterator[Relay]:
    with Relay(port, request.param) as relay:
        yield relay


def connect(relay: Relay) -> socket.socket:
    return socket.create_connection(("127.0.0.1", relay.port), timeout=10)


def ask(client: socket.socket, size: int) -> int:
    client.sendall(b"%d\n" % size)
    with client.makefile("rb") as stream:
        return len(stream.read(size))


def test_counts_each_way(relay: Relay) -> None:
    with connect(relay) as client:
        assert ask(client, 300_000) == 300_000
    assert (relay.bytes_up, relay.bytes_down, relay.connections) == (7, 300_000, 1)


def test_cut_ends_open_connections_only(relay: Relay) -> None:
    with connect(relay) as client:
        ask(client, 1)
        relay.cut()
        assert client.recv(1) == b""
    with connect(relay) as client:
        assert ask(client, 1) == 1


def test_cut_after_delivers_exactly_that_much(relay: Relay) -> None:
    relay.cut_after(100_001)
    with connect(relay) as client:
        assert ask(client, 50_000_000) == 100_001


def test_stall_holds_bytes_back_until_resumed(relay: Relay) -> None:
    relay.stall()
    with connect(relay) as client:
        client.settimeout(0.1)
        with pytest.raises(TimeoutError):
            ask(client, 1)
        relay.resume()
        client.settimeout(10)
        assert client.recv(1) == b"\0"


def test_closes_while_stalled(relay: Relay) -> None:
    with connect(relay) as client:
        client.sendall(b"50000000\n")
        client.recv(1)
        relay.stall()
        relay.close()
    with pytest.raises(ConnectionRefusedError):
        connect(relay)


def test_url_keeps_all_but_the_port(relay: Relay) -> None:
    assert relay.url("mysql://u:p@127.0.0.1:1/db?a=b") == f"mysql://u:p@127.0.0.1:{relay.port}/db?a=b"


def test_a_link_delays_each_round_trip(port: int) -> None:
    with Relay(port, Link(round_trip_ms=10)) as relay, connect(relay) as client:
        began = time.monotonic()
        for _ in range(10):
            ask(client, 1)
        assert time.monotonic() - began >= 0.1


def test_relays_share_the_bandwidth_of_a_link(port: int) -> None:
    link = Link(megabits_per_second=100)
    with Relay(port, link) as one, Relay(port, link) as other, connect(one) as a, connect(other) as b:
        began = time.monotonic()
        with ThreadPoolExecutor() as pool:
            assert sum(pool.map(ask, (a, b), (2_500_000, 2_500_000))) == 5_000_000
        assert time.monotonic() - began >= 0.4
