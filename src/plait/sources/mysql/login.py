"""Reads a MySQL URL, with its TLS options, and logs in."""

import contextlib
import os
import socket
import ssl
import time
from collections.abc import Mapping
from pathlib import Path

from plait import errors
from plait.cancellation import in_thread
from plait.sources import tls
from plait.sources.config import SourceConfig
from plait.sources.mysql.driver import NEEDS_PUBLIC_KEY, Driver, NoTLS

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_POSTGRES_MODES = {"DISABLE": "DISABLED", "PREFER": "PREFERRED", "REQUIRE": "REQUIRED", "VERIFY_FULL": _MODES[-1]}
# SQLAlchemy's URLs often carry `charset`. Text always travels as UTF-8, so it changes nothing.
_FILES = ("ssl-ca", "ssl-cert", "ssl-key", "server-public-key-path")
_OPTIONS = ("ssl-mode", *_FILES, "get-server-public-key", "unix-socket", "compress", "charset")
_TRUTHS = {"true": True, "1": True, "on": True, "": True, "false": False, "0": False, "off": False}


class Login:
    def __init__(self, config: SourceConfig) -> None:
        address = config.address()
        if len(address.hosts) > 1:
            raise config.wrong_url("names several hosts, and MySQL takes one.")
        (host, port), options = address.hosts[0], _options(config, address.options)
        self._address, self._host, self._port = address, host or "localhost", int(port or 3306)
        self._unix_socket = _path(config, options.get("unix-socket"))
        self.database, self.place = address.database, self._unix_socket or f"{self._host}:{self._port}"
        files = {name: _file(config, name, options[name]) for name in _FILES if name in options}
        is_local = bool(self._unix_socket) or tls.is_local(host)
        self._is_verified_by_default = not is_local and not {"ssl-mode", "ssl-ca"} & options.keys()
        mode = "VERIFY_IDENTITY" if self._is_verified_by_default else _mode(config, options)
        self._may_fetch_public_key = bool(_truth(config, options, "get-server-public-key"))
        self.compress = _truth(config, options, "compress")
        """None leaves the choice to the driver."""
        self._tls = None if mode == "DISABLED" else _context(config, mode, files)
        self._needs_tls = mode not in ("DISABLED", "PREFERRED")
        self._public_key = _public_key(config, files.get("server-public-key-path"))
        """The server's RSA key, which encrypts the password where TLS does not."""

    def advice(self, error: BaseException) -> str:
        """What to add to the URL after this failure to connect, with a leading blank; empty if nothing would help."""
        if self._is_verified_by_default and isinstance(error, ssl.SSLError | NoTLS):
            return tls.advice("ssl-mode=VERIFY_IDENTITY&ssl-ca=ca.pem", "ssl-mode=REQUIRED", "ssl-mode=DISABLED")
        if error.args[:1] == (NEEDS_PUBLIC_KEY,):
            return (
                " Use TLS, or add to the URL's options server-public-key-path=public_key.pem for a copy of that key,"
                " or get-server-public-key=true to accept whichever key is sent."
            )
        return ""

    def connect(self, seconds: float, *, compress: bool | None) -> Driver:
        """Raises TimeoutError after so many seconds. Nothing can cut short the look-up of a name, hence the thread."""
        attempt = in_thread(lambda: self._connect(self._tls, seconds, compress))
        try:
            return attempt.result(seconds)
        except BaseException:
            attempt.add_done_callback(lambda late: None if late.exception() else late.result().quit())
            raise

    def _connect(self, context: ssl.SSLContext | None, seconds: float, compress: bool | None) -> Driver:
        began = time.monotonic()
        driver = Driver(
            self._socket(seconds),
            began,
            user=self._address.user,
            password=self._address.password.encode(),  # asyncmy would encode a text as Latin-1
            database=self.database or None,
            program_name="plait",
            server_public_key=self._public_key,
            allow_public_key_retrieval=self._may_fetch_public_key,
        )
        try:
            driver.log_in(context, self._host, needs_tls=self._needs_tls, compress=compress)
        except BaseException as error:
            driver.close()
            if self._needs_tls or not isinstance(error, ssl.SSLError):
                raise
            # TLS was only preferred, and the server's is unusable. Some builds of MySQL 5.7 have none newer than 1.1.
            return self._connect(None, seconds, compress)
        if driver.compresses_in_vain:
            driver.quit()
            return self._connect(context, seconds, False)
        return driver

    def _socket(self, seconds: float) -> socket.socket:
        if self._unix_socket is None:
            connected = socket.create_connection((self._host, self._port), seconds)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connected
        with contextlib.ExitStack() as on_failure:
            connected = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connected.settimeout(seconds)
            connected.connect(self._unix_socket)
            on_failure.pop_all()
        return connected


def _options(config: SourceConfig, given: Mapping[str, str]) -> dict[str, str]:
    options = {}
    for written, value in given.items():
        name = written.replace("_", "-").replace("sslmode", "ssl-mode")
        if name not in _OPTIONS:
            known = [option.replace("-", "_") for option in _OPTIONS] if "_" in written else _OPTIONS
            raise config.unknown_option(written, known)
        options[name] = value
    return options


def _truth(config: SourceConfig, options: Mapping[str, str], name: str) -> bool | None:
    if name not in options:
        return None
    if (truth := _TRUTHS.get(options[name].lower())) is None:
        raise config.wrong_url(f"must give {name} as true or false.")
    return truth


def _mode(config: SourceConfig, options: Mapping[str, str]) -> str:
    """A local socket needs no TLS. Unless TLS is turned off, an authority that is named is checked."""
    is_plain_socket = options.get("unix-socket") and "ssl-ca" not in options and "ssl-cert" not in options
    default = "DISABLED" if is_plain_socket else "PREFERRED"
    written = options.get("ssl-mode", default)
    mode = written.upper().replace("-", "_")
    mode = _POSTGRES_MODES.get(mode, mode)
    if mode not in _MODES:
        hint = errors.suggestion(mode, _MODES) or f" Use {errors.either(_MODES)}."
        raise config.wrong_url(f'has the unknown ssl-mode "{written}".{hint}')
    return "VERIFY_CA" if "ssl-ca" in options and mode in ("PREFERRED", "REQUIRED") else mode


def _file(config: SourceConfig, option: str, written: str) -> str:
    if (path := _path(config, written)) is None:
        raise config.wrong_url(f"gives {option} without a file.")
    if not os.path.isfile(path):
        raise config.wrong_url(f"gives {option} as {path}, which is not a file.")
    return path


def _public_key(config: SourceConfig, path: str | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise config.wrong_url(f"gives server-public-key-path as {path}: {error.strerror}.") from None


def _context(config: SourceConfig, mode: str, files: Mapping[str, str]) -> ssl.SSLContext:
    if "ssl-key" in files and "ssl-cert" not in files:
        raise config.wrong_url("gives ssl-key without ssl-cert.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    try:
        if not mode.startswith("VERIFY"):
            context.verify_mode = ssl.CERT_NONE
        elif "ssl-ca" in files:
            context.load_verify_locations(files["ssl-ca"])
        else:
            context.load_default_certs()
        if "ssl-cert" in files:
            # Without a password, OpenSSL would ask for that of an encrypted key on the terminal.
            context.load_cert_chain(files["ssl-cert"], files.get("ssl-key"), password="")
    except OSError:
        named = errors.either(name for name in files if name.startswith("ssl"))
        raise config.wrong_url(f"gives a file as {named} that cannot be read as unencrypted PEM.") from None
    return context


def _path(config: SourceConfig, written: str | None) -> str | None:
    return str(config.folder / os.path.expanduser(written)) if written else None
