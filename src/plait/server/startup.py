"""What a client says before it logs in: whether it wants TLS, and who it is or which statement to cancel."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from plait import errors
from plait.server.logins import LOGIN_BYTES
from plait.server.messages import INT32, Fields, message, text
from plait.server.sqlstate import Fatal
from plait.server.transport import Transport

_CANCEL, _TLS, _GSS = 80877102, 80877103, 80877104
_VERSION = 3 << 16


@dataclass(frozen=True)
class Tls:
    context: ssl.SSLContext
    certificate_hash: bytes | None
    """As RFC 5929 defines it, which it does not for every kind of signature."""


@dataclass(frozen=True)
class Cancel:
    key: bytes


@dataclass(frozen=True)
class Startup:
    user: str
    database: str
    settings: dict[str, str]


def read_tls(certificate: Path, key: Path) -> Tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, password="")
        leaf = x509.load_pem_x509_certificate(certificate.read_bytes())
    except (OSError, ValueError) as error:
        is_malformed = isinstance(error, ssl.SSLError | ValueError)
        reason = "They must be PEM files that belong together, without a passphrase" if is_malformed else error.args[1]
        raise errors.ProgrammingError(
            f"Cannot use the certificate {certificate} with the key {key}: {reason}."
        ) from None
    if (algorithm := leaf.signature_hash_algorithm) is None:
        return Tls(context, None)
    return Tls(context, leaf.fingerprint(hashes.SHA256() if algorithm.name in ("md5", "sha1") else algorithm))


def read_startup(transport: Transport, tls: Tls | None) -> Startup | Cancel:
    askable = {_TLS, _GSS}
    while (code := (fields := Fields(transport.first_message(LOGIN_BYTES))).integer()) in askable:
        askable.remove(code)
        if code == _TLS and tls:
            transport.encrypt(tls.context)
            askable.clear()
        else:
            transport.send(b"N")
            transport.flush()
    if code == _CANCEL:
        # Most clients send this without TLS.
        return Cancel(fields.take(8))
    if code >> 16 != _VERSION >> 16:
        raise Fatal("0A000", "Plait speaks only version 3 of PostgreSQL's protocol.")
    if tls and not transport.is_encrypted:
        raise Fatal("28000", "This server needs TLS. Connect with sslmode=verify-full or sslmode=require.")
    given = {name: fields.text() for name in iter(fields.text, "")}
    fields.end()
    extensions = [name for name in given if name.startswith("_pq_.")]
    if extensions or code != _VERSION:
        transport.send(
            message(b"v", INT32.pack(_VERSION) + INT32.pack(len(extensions)) + b"".join(map(text, extensions)))
        )
    if not (user := given.pop("user", "")):
        raise Fatal("28000", "The client has named no user.")
    if given.pop("replication", "off").lower() not in ("off", "false", "no", "0"):
        raise Fatal("0A000", "Plait has no replication.")
    database, options = given.pop("database", "") or user, _options(given.pop("options", ""))
    return Startup(user, database, options | {name: value for name, value in given.items() if name not in extensions})


def _options(line: str) -> dict[str, str]:
    """Reads `-c name=value` and `--name=value`. A backslash keeps a blank in a value."""
    words = [re.sub(r"\\(.)", r"\1", word) for word in re.findall(r"(?:\\.|\S)+", line)]
    pairs = [re.sub("^-[-c]", "", word).partition("=") for word in words if word != "-c"]
    if not all(equals for _, equals, _ in pairs):
        raise Fatal("42601", "The options of a connection are written as -c name=value.")
    return {name.replace("-", "_"): value for name, _, value in pairs}
