"""Checks passwords with SCRAM-SHA-256, in a way that does not tell which names exist."""

import base64
import hmac
import re
import secrets
import statistics
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping

from scramp import ScramException, ScramMechanism

from plait import errors
from plait.catalog.users import User
from plait.server.limits import Limits
from plait.server.messages import INT32, Fields, decoded, message, text
from plait.server.sqlstate import Fatal
from plait.server.transport import Transport

LOGIN_BYTES = 10_000
"""The longest message before a client has logged in."""
_PLAIN, _BOUND = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS"
_VERIFIER = re.compile(r"SCRAM-SHA-256\$([0-9]{1,7}):([\w+/=]{16,})\$([\w+/]{43}=):([\w+/]{43}=)", re.ASCII)
_ITERATIONS = 4096
_MOST_COUNTED = 10_000

_Verifier = tuple[bytes, bytes, bytes, int]
"""The salt, the stored key, the server's key and the count of iterations."""


class Logins:
    def __init__(self, users: Mapping[str, User], limits: Limits, certificate_hash: bytes | None) -> None:
        """With `certificate_hash`, a client may bind its login to the TLS connection."""
        self._users, self._limits, self._binding = users, limits, certificate_hash
        self._key = secrets.token_bytes()
        given = {name: secret for name, user in users.items() if (secret := user.secret())}
        if not given:
            raise errors.ProgrammingError("No user under [users] has a password, so nobody could log in.")
        stored = {name: _stored(name, secret) for name, secret in given.items() if secret.startswith(f"{_PLAIN}$")}
        self._iterations = statistics.mode([each[3] for each in stored.values()] or [_ITERATIONS])
        self._verifiers = {name: stored.get(name) or self._derived(name, secret) for name, secret in given.items()}
        self._lock = threading.Lock()
        self._failures = OrderedDict[tuple[str, str | None], tuple[int, float]]()
        """For an address with a name, and without: how many logins have failed, and until when that counts."""

    def check(self, transport: Transport, address: str, name: str) -> User:
        offered = [_BOUND, _PLAIN] if self._binding else [_PLAIN]
        fields = Fields(_exchange(transport, 10, b"".join(map(text, offered)) + b"\0"))
        mechanism, first = fields.text(), decoded(fields.value() or b"")
        if mechanism not in offered:
            raise Fatal("08P01", f"Plait accepts only {errors.either(offered)}.")
        verifier = self._verifiers.get(name) or (self._salt(name), self._key, self._key, self._iterations)
        binding = ("tls-server-end-point", self._binding) if self._binding else None
        server = ScramMechanism(mechanism).make_server(lambda _: verifier, channel_binding=binding)
        try:
            # PostgreSQL's clients leave the name out here, which scramp refuses. The proof covers what they have sent.
            server.set_client_first(re.sub(",n=[^,]*", ",n=user", first, count=1))
            server.client_first_bare = first.split(",", 2)[2]
            proof = decoded(_exchange(transport, 11, server.get_server_first().encode()))
        except (ScramException, ValueError, LookupError):
            raise Fatal("08P01", "The first SCRAM message is malformed.") from None
        # Under one lock, so that guesses in parallel count as well.
        with self._lock:
            self._check_failures(address, name)
            try:
                server.set_client_final(proof)
                user = self._users[name]
            except (ScramException, ValueError, LookupError):
                self._count_failure(address, name)
                raise Fatal("28P01", f'password authentication failed for user "{name}"') from None
        transport.send(_request(12, server.get_server_final().encode()) + _request(0))
        return user

    def _salt(self, name: str) -> bytes:
        return hmac.digest(self._key, name.encode(), "sha256")[:16]

    def _derived(self, name: str, password: str) -> _Verifier:
        try:
            verifier: _Verifier = ScramMechanism().make_auth_info(password, self._iterations, self._salt(name))
        except ScramException:
            raise errors.ProgrammingError(f'The password of "{name}" has a character that SCRAM forbids.') from None
        return verifier

    def _check_failures(self, address: str, name: str) -> None:
        failures, most, seconds = self._failures, self._limits.failed_logins, self._limits.lockout_seconds
        while failures and (len(failures) > _MOST_COUNTED or next(iter(failures.values()))[1] < time.monotonic()):
            failures.popitem(last=False)
        if failures.get((address, name), (0,))[0] >= most or failures.get((address, None), (0,))[0] >= 10 * most:
            raise Fatal("28000", f"Too many logins have failed. Try again in {seconds:g} seconds.")

    def _count_failure(self, address: str, name: str) -> None:
        for key in ((address, name), (address, None)):
            count, _ = self._failures.pop(key, (0, 0))
            self._failures[key] = count + 1, time.monotonic() + self._limits.lockout_seconds


def _stored(name: str, verifier: str) -> _Verifier:
    found = _VERIFIER.fullmatch(verifier)
    if not found or int(found[1]) < _ITERATIONS or len(found[2]) % 4:
        raise errors.ProgrammingError(
            f'The password of "{name}" begins like a SCRAM verifier, but is none with {_ITERATIONS} iterations or more.'
        )
    salt, stored_key, server_key = map(base64.b64decode, found.groups()[1:])
    return salt, stored_key, server_key, int(found[1])


def _request(step: int, data: bytes = b"") -> bytes:
    return message(b"R", INT32.pack(step) + data)


def _exchange(transport: Transport, step: int, data: bytes) -> bytes:
    transport.send(_request(step, data))
    transport.flush()
    kind, body = transport.message(LOGIN_BYTES)
    if kind != b"p":
        raise Fatal("08P01", "A SCRAM message was expected.")
    return body
