"""Accepts clients, gives each a thread, and stops the statements of those that leave."""

import contextlib
import hmac
import ipaddress
import itertools
import secrets
import selectors
import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from plait import errors
from plait.catalog.users import User
from plait.driver.engine import Engine
from plait.driver.user_connection import users_of
from plait.server.limits import Limits
from plait.server.logins import Logins
from plait.server.messages import INT32, message, report
from plait.server.protocol import Protocol, log
from plait.server.session import Session
from plait.server.settings import DATABASE, Settings
from plait.server.sqlstate import Fatal, code_of
from plait.server.startup import Cancel, Startup, read_startup, read_tls
from plait.server.transport import Transport

DEFAULT_USER = "plait"
_WATCH_SECONDS = 0.1
_GOODBYE_SECONDS = 2


@dataclass(eq=False)
class _Client:
    transport: Transport
    address: str
    key: bytes = b""
    """The process id and the secret with which it cancels. Empty until it has a session."""
    protocol: Protocol | None = None


class Server:
    """Serves from its creation until `close`, which leaves the engine open."""

    def __init__(
        self,
        engine: Engine,
        host: str = "127.0.0.1",
        port: int = 5433,
        tls: tuple[Path, Path] | None = None,
        limits: Limits | None = None,
    ) -> None:
        """`tls` has the files of the certificate and of its key."""
        self._engine, self._limits, self._tls = engine, limits or Limits(), read_tls(*tls) if tls else None
        users = users_of(engine)
        self.password = None if users else secrets.token_hex(16)
        """That of the one user, if the federation has none."""
        users = users or {DEFAULT_USER: User(DEFAULT_USER, self.password)}
        self._logins = Logins(users, self._limits, self._tls.certificate_hash if self._tls else None)
        self._socket = _listening(host, port, has_tls=bool(tls))
        self.host, self.port = host, self._socket.getsockname()[1]
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._clients: list[_Client] = []
        """Replaced at each change, so that it can be read without the lock."""
        self._process_ids = itertools.count()
        self._thread = threading.Thread(target=self._accept, name="plait listener", daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        login = f"{DEFAULT_USER}:{self.password}" if self.password else "USER"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"postgresql://{login}@{host}:{self.port}/{DATABASE}{'?sslmode=require' if self._tls else ''}"

    def close(self) -> None:
        """Stops all statements. A client that reads is told why its session ends."""
        self._closing.set()
        self._thread.join()
        self._socket.close()
        for how in (socket.SHUT_RD, socket.SHUT_RDWR):
            deadline = time.monotonic() + _GOODBYE_SECONDS
            for client in self._clients:
                client.transport.shut(how)
            while self._clients and time.monotonic() < deadline:
                self._watch()
                time.sleep(_WATCH_SECONDS / 10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            while not self._closing.is_set():
                try:
                    if selector.select(_WATCH_SECONDS):
                        self._admit(*self._socket.accept())
                except (OSError, RuntimeError):
                    # The client has left already, or the process has no file or thread to spare for now.
                    self._closing.wait(_WATCH_SECONDS)
                self._watch()

    def _watch(self) -> None:
        """A cancellation is repeated, because the first may have come just before the query began."""
        for client in self._clients:
            if (protocol := client.protocol) is None or not protocol.is_working:
                continue
            if protocol.is_cancelled or self._closing.is_set() or client.transport.has_left():
                protocol.cancel()

    def _admit(self, accepted: socket.socket, address: Any) -> None:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(accepted.close)
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            client = _Client(Transport(accepted), address[0])
            with self._lock:
                pending = [each for each in self._clients if not each.key]
                if len(pending) >= self._limits.pending_logins:
                    # The oldest goes, so that silent connections cannot keep everybody else out.
                    pending[-self._limits.pending_logins].transport.shut(socket.SHUT_RDWR)
                threading.Thread(target=self._serve, args=[client], name="plait session", daemon=True).start()
                self._clients = [*self._clients, client]
            on_failure.pop_all()

    def _serve(self, client: _Client) -> None:
        transport = client.transport
        try:
            transport.deadline = time.monotonic() + self._limits.login_seconds
            match read_startup(transport, self._tls):
                case Cancel(key):
                    for other in self._clients:
                        if other.protocol and hmac.compare_digest(other.key, key):
                            other.protocol.cancel()
                case Startup() as startup:
                    self._converse(client, startup, self._logins.check(transport, client.address, startup.user))
        except errors.Error as error:
            _say_last(transport, code_of(error), str(error))
        except ConnectionResetError:
            if self._closing.is_set():
                _say_last(transport, "57P01", "The server is shutting down.")
        except OSError:
            pass
        except Exception:
            log.exception("A session has ended on a fault in Plait.")
        finally:
            with self._lock:
                self._clients = [each for each in self._clients if each is not client]
            transport.close()

    def _converse(self, client: _Client, startup: Startup, user: User) -> None:
        transport, limits = client.transport, self._limits
        if startup.database != DATABASE:
            raise Fatal("3D000", f'There is no database "{startup.database}". Connect to "{DATABASE}".')
        with self._lock:
            if sum(bool(each.key) for each in self._clients) >= limits.sessions:
                raise Fatal("53300", f"The server already has its {limits.sessions} sessions.")
            process_id = next(self._process_ids) % (2**31 - 1) + 1
            client.key = INT32.pack(process_id) + secrets.token_bytes(4)
        defaults = {"TimeZone": self._engine._state.settings.timezone, "max_connections": str(limits.sessions)}
        settings = Settings(user.name, process_id, defaults)
        for name, value in startup.settings.items():
            settings.set(name, value)
        settings.keep_as_defaults()
        transport.deadline = None
        transport.send(message(b"K", client.key))
        session = Session(self._engine, user, settings, limits, transport.send)
        with contextlib.closing(session.backend):
            client.protocol = Protocol(transport, session, limits)
            client.protocol.serve()


def _say_last(transport: Transport, code: str, words: str) -> None:
    with contextlib.suppress(OSError):
        transport.be_patient(_GOODBYE_SECONDS)
        transport.send(report("FATAL", code, words))
        transport.flush()


def _listening(host: str, port: int, *, has_tls: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not has_tls and not ipaddress.ip_address(address[0]).is_loopback:
            raise errors.ProgrammingError(f"Listening on {host} needs TLS. Give --tls-cert and --tls-key.")
        listening = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", "It is no address")).partition(" (while")[0]
        raise errors.OperationalError(f"Cannot listen on {host}, port {port}: {reason}.") from None
    listening.setblocking(False)
    return listening
