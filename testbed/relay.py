"""A loopback TCP relay that counts, breaks, stalls and slows the traffic to one server.

It runs on threads of the process that makes it, which sleep in system calls between blocks of up to 64 KB.
To keep it out of a measurement, make it in the parent of the measured process, as the benchmark does.
"""

import contextlib
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self
from urllib.parse import urlsplit

from testbed.link import Direction, Link

__all__ = ["Link", "Relay"]

_HOST = "127.0.0.1"
_BLOCK_BYTES = 64 * 1024
_BLOCKS_IN_FLIGHT = 64
# The next block is queued this long before the link falls idle, so that waking late wastes no bandwidth.
_LEAD_SECONDS = 0.004


class Relay:
    """Listens on `.port`, or takes a `listener`, and forwards to `server_port`. "Up" is towards the server."""

    def __init__(self, server_port: int, link: Link | None = None, listener: socket.socket | None = None) -> None:
        self._server_port = server_port
        self._link = link
        self._listener = listener or socket.create_server((_HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self.connections = 0
        self._counts: dict[Direction, int] = {"up": 0, "down": 0}
        self._due: tuple[int, Callable[[], object]] | None = None
        self._stalled = False
        self._closed = False
        self._live: set[socket.socket] = set()
        self._state = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def bytes_up(self) -> int:
        return self._counts["up"]

    @property
    def bytes_down(self) -> int:
        return self._counts["down"]

    @property
    def bytes_both_ways(self) -> int:
        return self.bytes_up + self.bytes_down

    @property
    def open_connections(self) -> int:
        return len(self._live) // 2

    def url(self, server_url: str) -> str:
        """The server's URL, changed to go through this relay."""
        parts = urlsplit(server_url)
        credentials, at, _ = parts.netloc.rpartition("@")
        return parts._replace(netloc=f"{credentials}{at}{_HOST}:{self.port}").geturl()

    def cut(self) -> None:
        """End every open connection, in a way that looks like an ordinary end of stream. New ones still work."""
        with self._state:
            self._drop(*self._live)

    def after(self, size: int, action: Callable[[], object]) -> None:
        """Deliver exactly `size` more bytes from the server, then call `action`, once. That connection waits for it."""
        with self._state:
            self._due = self.bytes_down + size, action

    def cut_after(self, size: int) -> None:
        self.after(size, self.cut)

    def stall(self) -> None:
        """Deliver nothing, on open connections or new ones, until `resume`."""
        with self._state:
            self._stalled = True

    def resume(self) -> None:
        with self._state:
            self._stalled = False
            self._state.notify_all()

    def close(self) -> None:
        """Cut every connection and refuse new ones, like a server that has died."""
        if self._closed:
            return
        self._closed = True
        # Closing a listener does not wake the thread that waits on it.
        socket.create_connection((_HOST, self.port)).close()
        self._acceptor.join()
        self._listener.close()
        self.cut()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            if self._closed:
                client.close()
                return
            server = socket.socket()
            with self._state:
                self.connections += 1
                self._live |= {client, server}
            thread = threading.Thread(target=self._serve, args=(client, server), daemon=True)
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
            thread.start()

    def _serve(self, client: socket.socket, server: socket.socket) -> None:
        with client, server:
            with contextlib.suppress(OSError):
                if self._link:
                    time.sleep(self._link.round_trip)  # TCP's handshake
                server.connect((_HOST, self._server_port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if client in self._live:
                    upward = threading.Thread(target=self._pump, args=(client, server, "up"), daemon=True)
                    upward.start()
                    self._pump(server, client, "down")
                    upward.join()
            self._drop(client, server)

    def _pump(self, origin: socket.socket, target: socket.socket, direction: Direction) -> None:
        blocks = _delayed(origin, self._link, direction) if self._link else _blocks(origin)
        try:
            for block in blocks:
                self._deliver(block, target, direction)
        except OSError:
            # Only a reset frees a sender that is waiting for room in a window that will never open.
            with contextlib.suppress(OSError):
                origin.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._drop(origin, target)
            for _ in blocks:  # This lets the reading thread of a slow link finish.
                pass
            return
        with contextlib.suppress(OSError):
            self._deliver(b"", target, direction)  # A stall also holds back the end of the stream.
            target.shutdown(socket.SHUT_WR)

    def _deliver(self, block: bytes, target: socket.socket, direction: Direction) -> None:
        with self._state:
            self._state.wait_for(lambda: not self._stalled or target not in self._live)
            if target not in self._live:
                raise ConnectionAbortedError
            action, rest = None, b""
            if direction == "down" and self._due and (room := self._due[0] - self.bytes_down) <= len(block):
                block, rest, action, self._due = block[:room], block[room:], self._due[1], None
            # Counted before it is sent, so that whoever has received a byte finds it in the count.
            self._counts[direction] += len(block)
        try:
            target.sendall(block)
        finally:
            if action:
                action()
        if rest:
            self._deliver(rest, target, direction)

    def _drop(self, *ends: socket.socket) -> None:
        with self._state:
            for end in self._live.intersection(ends):
                self._live.remove(end)
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._state.notify_all()


def _blocks(origin: socket.socket) -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        while block := origin.recv(_BLOCK_BYTES):
            yield block


def _delayed(origin: socket.socket, link: Link, direction: Direction) -> Iterator[bytes]:
    """Each block at the moment it would arrive. A thread reads ahead, so that latency does not limit bandwidth."""
    in_flight: queue.Queue[tuple[float, bytes] | None] = queue.Queue(_BLOCKS_IN_FLIGHT)

    def read() -> None:
        for block in _blocks(origin):
            departure = link.reserve(direction, len(block))
            in_flight.put((departure + link.round_trip / 2, block))
            _sleep_until(departure - _LEAD_SECONDS)
        in_flight.put(None)

    threading.Thread(target=read, daemon=True).start()
    for arrival, block in iter(in_flight.get, None):
        _sleep_until(arrival)
        yield block


def _sleep_until(moment: float) -> None:
    if (seconds := moment - time.monotonic()) > 0:
        time.sleep(seconds)
