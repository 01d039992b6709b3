"""Reads a MySQL URL, with its TLS options, and logs in."""

import asyncio
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from asyncmy.connection import Connection
from asyncmy.constants import CLIENT

from plait import errors
from plait.sources.config import SourceConfig

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_POSTGRES_MODES = {"DISABLE": "DISABLED", "PREFER": "PREFERRED", "REQUIRE": "REQUIRED", "VERIFY_FULL": _MODES[-1]}
# SQLAlchemy's URLs often carry `charset`. Text always travels as UTF-8, so it changes nothing.
_OPTIONS = ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "unix-socket", "charset")


@dataclass(frozen=True)
class Login:
    host: str
    port: int
    unix_socket: str | None
    user: str
    password: str = field(repr=False)
    database: str
    tls: ssl.SSLContext | None
    needs_tls: bool

    @property
    def place(self) -> str:
        return self.unix_socket or f"{self.host}:{self.port}"

    async def connect(self) -> Any:
        """An asyncmy connection that hands over every value as the bytes that the server sent."""
        untyped: Any = _Connection
        connection = untyped(
            host=self.host,
            port=self.port,
            unix_socket=self.unix_socket,
            user=self.user,
            password=self.password.encode(),  # asyncmy would encode a text as Latin-1
            database=self.database or None,
            ssl=self.tls,
            conv={},
            use_unicode=False,
            autocommit=None,
            local_infile=False,
            program_name="plait",
            allow_public_key_retrieval=True,
            connect_timeout=24 * 3600,  # it covers only part of the handshake, so the caller sets the limit
        )
        connection.needs_tls = self.needs_tls
        try:
            await connection.connect()
        except BaseException:
            await connection.abort()
            raise
        return connection


class _Connection(Connection):
    async def _request_authentication(self: Any) -> None:
        """asyncmy starts TLS without looking whether the server's greeting offers it."""
        if self._ssl_context and not self.server_capabilities & CLIENT.SSL:
            if self.needs_tls:
                raise ConnectionError("the server does not offer TLS")
            self._ssl_context = None
            self._client_flag &= ~CLIENT.SSL
        driver: Any = Connection
        await driver._request_authentication(self)

    def close(self: Any) -> None:
        """An orderly close waits for the peer, which may never answer."""
        if self._transport is not None:
            self._transport.abort()
        Connection.close(self)

    async def abort(self) -> None:
        self.close()
        # A transport closes its socket on a later turn of the loop, and TLS adds a layer.
        for _ in range(3):
            await asyncio.sleep(0)


def read_login(config: SourceConfig) -> Login:
    address = config.address()
    if len(address.hosts) > 1:
        raise config.wrong_url("names several hosts, and MySQL takes one.")
    options = {}
    for written, value in address.options.items():
        name = written.replace("_", "-").replace("sslmode", "ssl-mode")
        if name not in _OPTIONS:
            known = [option.replace("-", "_") for option in _OPTIONS] if "_" in written else _OPTIONS
            raise config.unknown_option(written, known)
        options[name] = value
    mode, (host, port) = _mode(config, options), address.hosts[0]
    return Login(
        host=host or "localhost",
        port=int(port or 3306),
        unix_socket=_path(config, options.get("unix-socket")),
        user=address.user,
        password=address.password,
        database=address.database,
        tls=None if mode == "DISABLED" else _context(config, mode, options),
        needs_tls=mode not in ("DISABLED", "PREFERRED"),
    )


def _mode(config: SourceConfig, options: Mapping[str, str]) -> str:
    """As in MySQL's own client, naming an authority asks for its check, and a local socket needs no TLS."""
    default = "VERIFY_CA" if "ssl-ca" in options else "DISABLED" if "unix-socket" in options else "PREFERRED"
    written = options.get("ssl-mode", default)
    mode = written.upper().replace("-", "_")
    mode = _POSTGRES_MODES.get(mode, mode)
    if mode not in _MODES:
        hint = errors.suggestion(mode, _MODES) or f" Use {errors.either(_MODES)}."
        raise config.wrong_url(f'has the unknown ssl-mode "{written}".{hint}')
    return mode


def _context(config: SourceConfig, mode: str, options: Mapping[str, str]) -> ssl.SSLContext:
    files = {name: _path(config, options.get(name)) for name in ("ssl-ca", "ssl-cert", "ssl-key")}
    for name, path in files.items():
        if path and not os.path.isfile(path):
            raise config.wrong_url(f"gives {name} as {path}, which is not a file.")
    if files["ssl-key"] and not files["ssl-cert"]:
        raise config.wrong_url("gives ssl-key without ssl-cert.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    try:
        if not mode.startswith("VERIFY"):
            context.verify_mode = ssl.CERT_NONE
        elif files["ssl-ca"]:
            context.load_verify_locations(files["ssl-ca"])
        else:
            context.load_default_certs()
        if files["ssl-cert"]:
            # Without a password, OpenSSL would ask for that of an encrypted key on the terminal.
            context.load_cert_chain(files["ssl-cert"], files["ssl-key"], password="")
    except OSError:
        named = errors.either(name for name, path in files.items() if path)
        raise config.wrong_url(f"gives a file as {named} that cannot be read as unencrypted PEM.") from None
    return context


def _path(config: SourceConfig, written: str | None) -> str | None:
    return str(config.folder / os.path.expanduser(written)) if written else None
