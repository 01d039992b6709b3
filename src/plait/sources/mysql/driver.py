"""Runs asyncmy's coroutines on a blocking socket, without an event loop.

A turn of a loop takes longer than a look-up does on the server, and a thread that already runs a loop, as a notebook's
does, cannot run a second. The socket is read only during a call, so a reader that pauses holds the server back.
"""

import asyncio
import contextlib
import math
import selectors
import socket
import ssl
import struct
import threading
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from asyncmy import connection as asyncmy
from asyncmy.charset import charset_by_name
from asyncmy.constants import CLIENT, COMMAND
from asyncmy.errors import MySQLError

from plait.sources.mysql.compression import CompressedSocket

NEEDS_PUBLIC_KEY = 2061
FAR_SECONDS = 0.005
"""A link with so long a round trip leaves the data centre, and is likely to be slower than the server compresses."""
_PINGS = 2
_LONGEST_PACKET = 2**24 - 1
_IDLE_LOOP = asyncio.BaseEventLoop()
"""It never runs. asyncmy asks it for the futures on which its coroutines wait for bytes."""
_IDLE_LOOP.close()

_Result = TypeVar("_Result")


class NoTLS(ConnectionError):
    pass


class Driver:
    """One connection that hands over every value as the bytes that the server sent. It is asyncmy's transport."""

    def __init__(self, connected: socket.socket, began: float, **login: object) -> None:
        """`began` is when the socket began to connect.

        This unsets the event loop of the calling thread, which must therefore be one of Plait's.
        """
        self._asked_at, self._round_trip = began, math.inf
        """The shortest wait for an answer so far. A busy machine can lengthen a wait, but nothing can shorten it."""
        self._unsent: list[bytes] = []
        self._compressed: CompressedSocket | None = None
        self._has_guessed = False
        self._socket, self._closing = connected, threading.Lock()
        self._selector = selectors.DefaultSelector()
        self._selector.register(connected.fileno(), selectors.EVENT_READ)
        asyncio.set_event_loop(_IDLE_LOOP)
        module: Any = asyncmy
        self.client = module.Connection(conv={}, use_unicode=False, autocommit=None, local_infile=False, **login)
        asyncio.set_event_loop(None)
        self.client._proto = self._received = module._MySQLProtocol(_IDLE_LOOP)
        self.client._transport = self

    @property
    def compresses_in_vain(self) -> bool:
        """Whether compression was chosen for a server that has since proved to be near."""
        return self._has_guessed and self._round_trip < FAR_SECONDS

    def log_in(self, context: ssl.SSLContext | None, host: str, *, needs_tls: bool, compress: bool | None) -> None:
        """With None for `compress`, the wait for the server's greeting decides. The choice lasts for the connection."""
        client, patience = self.client, self._socket.gettimeout()
        client._secure = self._socket.family not in (socket.AF_INET, socket.AF_INET6)
        self.run(client._get_server_information(), patience)
        if compress is None:
            compress = not client._secure and self._round_trip >= FAR_SECONDS
            self._has_guessed = compress and bool(client.server_capabilities & CLIENT.COMPRESS)
        if compress:
            client._client_flag |= client.server_capabilities & CLIENT.COMPRESS
        if context and client.server_capabilities & CLIENT.SSL:
            # The server takes the client's capabilities from its request for TLS.
            client._client_flag |= CLIENT.SSL | (client.server_capabilities & CLIENT.DEPRECATE_EOF)
            character_set = charset_by_name("utf8mb4").id
            client.write_packet(struct.pack("<IIB23x", client._client_flag, _LONGEST_PACKET, character_set))
            self._flush()
            # Bytes that came before the encryption must not pass for the server's later answers.
            self._received.pos = self._received.length
            self._socket, client._secure = context.wrap_socket(self._socket, server_hostname=host), True
        elif needs_tls:
            raise NoTLS("the server does not offer TLS")
        try:
            self.run(client._request_authentication(), patience)
        except MySQLError as error:
            if "Public key retrieval" in str(error):
                error.args = NEEDS_PUBLIC_KEY, "without TLS, this login needs the server's public key"
            raise
        client._connected = True
        if client._client_flag & CLIENT.COMPRESS:
            self._compressed, client.read_packet = CompressedSocket(self._socket), self._read_any_packet
        for _ in range(_PINGS):
            if self._has_guessed and not self.compresses_in_vain:
                self.run(client.ping(reconnect=False), patience)

    def run(self, step: Coroutine[Any, Any, _Result], patience: float | None) -> _Result:
        """Raises TimeoutError if the server is silent for `patience` seconds."""
        try:
            if self._socket.gettimeout() != patience:
                self._socket.settimeout(patience)
            while True:
                step.send(None)
                self._flush()
                if count := (self._compressed or self._socket).recv_into(self._received.get_buffer(-1)):
                    self._round_trip = min(self._round_trip, time.monotonic() - self._asked_at)
                    self._received.buffer_updated(count)
                else:
                    self._received.eof_received()
        except StopIteration as end:
            self._flush()
            result: _Result = end.value
            return result
        finally:
            step.close()

    def is_quiet(self) -> bool:
        """A server has nothing to say to an idle session, except that it ends it."""
        has_unread = self._received.pos < self._received.length or (self._compressed and self._compressed.has_unread)
        return not (self.is_closing() or has_unread or self._selector.select(0))

    def interrupt(self) -> None:
        """From another thread: end the wait of `run`."""
        with self._closing, contextlib.suppress(OSError):
            # `close` must then reset the connection. A server that is blocked in a write may otherwise stay so for
            # minutes, even when its session is killed.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def quit(self) -> None:
        """Say goodbye and close, as a server logs a warning about a client that leaves without a word."""
        self.client._result = None
        with contextlib.suppress(MySQLError, OSError):
            self.run(self.client._execute_command(COMMAND.COM_QUIT, b""), 0)
        self.close()

    def write(self, data: bytes) -> None:
        self._unsent.append(data)

    def is_closing(self) -> bool:
        return self._socket.fileno() < 0

    def close(self) -> None:
        with self._closing:
            self._selector.close()
            self._socket.close()

    def _flush(self) -> None:
        if self._unsent:
            message, self._unsent, self._asked_at = b"".join(self._unsent), [], time.monotonic()
            (self._compressed or self._socket).sendall(message)

    async def _read_any_packet(self, *arguments: object) -> object:
        """A server that compresses does not number its packets in sequence, as asyncmy would demand."""
        await self.client._fill_buffer(4)
        self.client._next_seq_id = self._received.buffer[self._received.pos + 3]
        return await type(self.client).read_packet(self.client, *arguments)
