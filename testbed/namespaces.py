"""Network namespaces, each with a loopback interface of its own and no other. Making one needs Linux and root."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator

from testbed.relay import Relay

_CLONE_NEWNET = 0x40000000
_SET_FLAGS, _UP = 0x8914, 0x1
_OWN = "/proc/thread-self/ns/net"


class Namespace:
    """A network namespace. `Namespace()` is the one that the process started in."""

    def __init__(self, handle: int | None = None) -> None:
        self._handle = handle

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets, threads and processes that this thread makes in the `with` block belong to this namespace."""
        if self._handle is None:
            yield
            return
        with _returning():
            _call("setns", self._handle, _CLONE_NEWNET)
            yield

    @contextlib.contextmanager
    def lend(self, port: int, other: "Namespace") -> Iterator[None]:
        """Makes a port of this namespace reachable in `other`, under the same number."""
        with other.entered():
            listener = socket.create_server(("127.0.0.1", port))
        with self.entered():
            relay = Relay(port, listener=listener)
        try:
            yield
        finally:
            with other.entered():
                relay.close()


@contextlib.contextmanager
def private() -> Iterator[Namespace | None]:
    """A new namespace, or None if this system or user cannot make one."""
    try:
        with _returning():
            _call("unshare", _CLONE_NEWNET)
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            handle = os.open(_OWN, os.O_RDONLY)
    except OSError:
        yield None
        return
    try:
        yield Namespace(handle)
    finally:
        os.close(handle)


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with open(_OWN) as before:
        try:
            yield
        finally:
            if not os.path.samestat(os.fstat(before.fileno()), os.stat(_OWN)):
                _call("setns", before.fileno(), _CLONE_NEWNET)


def _call(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
