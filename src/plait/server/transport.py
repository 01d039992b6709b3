"""A client's socket, as a stream of messages each way."""

import contextlib
import select
import socket
import ssl
import time

from plait.server.sqlstate import Fatal

_BUFFER_BYTES = 1 << 16


class Transport:
    """One thread reads and writes. Any other may call `has_left` and `shut`."""

    def __init__(self, client: socket.socket) -> None:
        self._socket = client
        self._received, self._unsent = bytearray(), bytearray()
        self.deadline: float | None = None
        """If set, the time by which everything must have arrived, however often the client sends a byte."""

    @property
    def is_encrypted(self) -> bool:
        return isinstance(self._socket, ssl.SSLSocket)

    def be_patient(self, seconds: float) -> None:
        """Sets how long one read or write may wait."""
        if seconds != self._socket.gettimeout():
            self._socket.settimeout(seconds)

    def encrypt(self, context: ssl.SSLContext) -> None:
        if self._received:
            # Somebody on the way could have added them, and they would pass for encrypted.
            raise Fatal("08P01", "Unencrypted data has followed the request for TLS.")
        self.send(b"S")
        self.flush()
        self._socket = context.wrap_socket(self._socket, server_side=True, do_handshake_on_connect=False)
        self._socket.do_handshake()

    def message(self, most_bytes: int) -> tuple[bytes, bytes]:
        """The kind and the body of the next message."""
        head = self._take(5)
        return head[:1], self._body(int.from_bytes(head[1:]), most_bytes)

    def first_message(self, most_bytes: int) -> bytes:
        """It has no kind."""
        return self._body(int.from_bytes(self._take(4)), most_bytes)

    def send(self, data: bytes | memoryview) -> None:
        if len(self._unsent) + len(data) < _BUFFER_BYTES:
            self._unsent += data
        else:
            self.flush()
            self._write(data)

    def flush(self) -> None:
        if self._unsent:
            unsent, self._unsent = self._unsent, bytearray()
            self._write(unsent)

    def has_left(self) -> bool:
        """Whether the client has closed its end. Only Linux tells that while there is unread data."""
        try:
            if hasattr(select, "POLLRDHUP"):
                (poll := select.poll()).register(self._socket, select.POLLRDHUP)
                return bool(poll.poll(0))
            with socket.fromfd(self._socket.fileno(), self._socket.family, self._socket.type) as plain:
                return bool(select.select([plain], [], [], 0)[0]) and not plain.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except (OSError, ValueError):
            return True

    def shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            # The method of an SSLSocket would also switch off the encryption.
            socket.socket.shutdown(self._socket, how)

    def close(self) -> None:
        self._socket.close()

    def _body(self, size: int, most_bytes: int) -> bytes:
        if not 4 <= size <= most_bytes:
            raise Fatal("08P01", f"A message must have between 4 and {most_bytes:,} bytes, and this one has {size:,}.")
        return self._take(size - 4)

    def _write(self, data: bytes | bytearray | memoryview) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._socket.send(rest[: _BUFFER_BYTES * 4]) :]
        except OSError as error:
            # A caller must tell this from a failure of the statement, also if it is a timeout or an error of TLS.
            raise ConnectionAbortedError("The client no longer reads.") from error

    def _take(self, size: int) -> bytes:
        received = self._received
        while len(received) < size:
            if self.deadline is not None:
                self.be_patient(max(self.deadline - time.monotonic(), 1e-6))
            if not (more := self._socket.recv(_BUFFER_BYTES)):
                raise ConnectionResetError("The client has left.")
            received += more
        taken = bytes(received[:size])
        del received[:size]
        return taken
