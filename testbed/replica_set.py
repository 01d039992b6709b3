"""Start a MongoDB replica set of several members on free loopback ports. It has neither passwords nor TLS."""

import contextlib
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pymongo

from testbed.login import HOST
from testbed.programs import find
from testbed.servers import free_port
from testbed.watchdog import Watchdog

_PATIENCE_SECONDS = 120
_OPTIONS = [
    f"--bind_ip={HOST}",
    "--replSet=testbed",
    "--nounixsocket",
    "--oplogSize=100",
    "--wiredTigerCacheSizeGB=0.25",
    "--wiredTigerEngineConfigString=log=(prealloc=false,file_max=10MB)",
    "--setParameter=diagnosticDataCollectionEnabled=false",
    "--setParameter=enableTestCommands=1",
]


class Member:
    """One server. `client` talks to it alone."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        folder.mkdir()
        self.port, self._log = free_port(), folder / "server.log"
        self.address = f"{HOST}:{self.port}"
        watchdog = Watchdog(signal.SIGKILL, folder)
        cleanup.callback(watchdog.dismiss)
        command = [find("mongodb").server, *_OPTIONS, f"--port={self.port}", f"--dbpath={folder}"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self._watchdog = watchdog
        watchdog.watch(self._process.pid)
        self.client: pymongo.MongoClient[Any] = pymongo.MongoClient(
            HOST, self.port, directConnection=True, connect=False
        )
        cleanup.callback(self.stop)

    def stop(self) -> None:
        """End the server at once, as a crash would."""
        self.client.close()
        self._process.kill()
        self._process.wait()
        self._watchdog.watch(None)

    def hello(self) -> dict[str, Any]:
        return self.client.admin.command("hello")

    def wait_until(self, holds: Callable[["Member"], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not holds(self):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.address} is not ready. Its log ends:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.02)

    @contextlib.contextmanager
    def lagging(self) -> Iterator[None]:
        """A secondary that stays in the set and answers reads, but applies no writes."""
        self.client.admin.command("fsync", lock=True)
        try:
            yield
        finally:
            self.client.admin.command("fsyncUnlock")

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


@contextlib.contextmanager
def start(secondaries: int, arbiters: int = 0) -> Iterator[list[Member]]:
    """Gives the primary, the secondaries and the arbiters, in this order. Only the first can become the primary.

    Secondary number `n`, counted from 1, has the tag `member:n`.
    """
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plait-replica-set-")))
        members = [Member(folder / str(number), cleanup) for number in range(1 + secondaries + arbiters)]
        for member in members:
            member.wait_until(Member._listens)
        roles = [{}, *({"priority": 0, "tags": {"member": str(n + 1)}} for n in range(secondaries))]
        roles += [{"arbiterOnly": True}] * arbiters
        listed = [{"_id": n, "host": member.address, **roles[n]} for n, member in enumerate(members)]
        config = {"_id": "testbed", "members": listed, "settings": {"heartbeatIntervalMillis": 200}}
        primary = members[0]
        primary.client.admin.command("replSetInitiate", config)
        for member in members[1 : 1 + secondaries]:
            member.wait_until(lambda each: each.hello()["secondary"])
        primary.wait_until(_is_elected)
        yield members


def _is_elected(member: Member) -> bool:
    """Whether the member is the primary.

    If not, it is told to call an election, which would otherwise take ten seconds.
    """
    with contextlib.suppress(pymongo.errors.OperationFailure):
        if member.hello()["secondary"]:
            member.client.admin.command("replSetStepUp")
    return bool(member.hello()["isWritablePrimary"])
