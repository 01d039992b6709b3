"""Runs asyncmy's coroutines on a blocking socket, without an event loop.

A turn of a loop takes longer than a look-up does on the server, and a thread that already runs a loop, as a notebook's
does, cannot run a second. The socket is read only during a call, so a reader that pauses holds the server back.
"""

import asyncio
import contextlib
import selectors
import socket
import ssl
import struct
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from asyncmy import connection as asyncmy
from asyncmy.charset import charset_by_name
from asyncmy.constants import CLIENT, COMMAND
from asyncmy.errors import MySQLError

NEEDS_PUBLIC_KEY = 2061
_LONGEST_PACKET = 2**24 - 1
_IDLE_LOOP = asyncio.BaseEventLoop()
"""It never runs. asyncmy asks it for the futures on which its coroutines wait for bytes."""
_IDLE_LOOP.close()

_Result = TypeVar("_Result")


class NoTLS(ConnectionError):
    pass


class Driver:
    """One connection that hands over every value as the bytes that the server sent. It is asyncmy's transport."""

    def __init__(self, connected: socket.socket, **login: object) -> None:
        """This unsets the event loop of the calling thread, which must therefore be one of Plait's."""
        self._socket, self._closing = connected, threading.Lock()
        self._selector = selectors.DefaultSelector()
        self._selector.register(connected.fileno(), selectors.EVENT_READ)
        asyncio.set_event_loop(_IDLE_LOOP)
        module: Any = asyncmy
        self.client = module.Connection(conv={}, use_unicode=False, autocommit=None, local_infile=False, **login)
        asyncio.set_event_loop(None)
        self.client._proto = self._received = module._MySQLProtocol(_IDLE_LOOP)
        self.client._transport = self

    def log_in(self, context: ssl.SSLContext | None, host: str, *, needs_tls: bool) -> None:
        client, patience = self.client, self._socket.gettimeout()
        client._secure = self._socket.family not in (socket.AF_INET, socket.AF_INET6)
        self.run(client._get_server_information(), patience)
        if context and client.server_capabilities & CLIENT.SSL:
            # The server takes the client's capabilities from its request for TLS.
            client._client_flag |= CLIENT.SSL | (client.server_capabilities & CLIENT.DEPRECATE_EOF)
            character_set = charset_by_name("utf8mb4").id
            client.write_packet(struct.pack("<IIB23x", client._client_flag, _LONGEST_PACKET, character_set))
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

    def run(self, step: Coroutine[Any, Any, _Result], patience: float | None) -> _Result:
        """Raises TimeoutError if the server is silent for `patience` seconds."""
        try:
            if self._socket.gettimeout() != patience:
                self._socket.settimeout(patience)
            while True:
                step.send(None)
                if count := self._socket.recv_into(self._received.get_buffer(-1)):
                    self._received.buffer_updated(count)
                else:
                    self._received.eof_received()
        except StopIteration as end:
            result: _Result = end.value
            return result
        finally:
            step.close()

    def is_quiet(self) -> bool:
        """A server has nothing to say to an idle session, except that it ends it."""
        return not (self.is_closing() or self._received.pos < self._received.length or self._selector.select(0))

    def interrupt(self) -> None:
        """From another thread: end the wait of `run`."""
        with self._closing, contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def quit(self) -> None:
        """Say goodbye and close, as a server logs a warning about a client that leaves without a word."""
        self.client._result = None
        with contextlib.suppress(MySQLError, OSError):
            self.run(self.client._execute_command(COMMAND.COM_QUIT, b""), 0)
        self.close()

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def is_closing(self) -> bool:
        return self._socket.fileno() < 0

    def close(self) -> None:
        with self._closing:
            self._selector.close()
            self._socket.close()
