"""The faults. Each is a context manager, which repairs on exit what it has broken."""

import contextlib
import random
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import plait
from hunt.faults.cluster import Cluster
from hunt.faults.queries import LONG, SHORT, SPILLING
from hunt.faults.victims import Victim

Client = Literal["plain", "cramped", "clustered"]


class Failed(AssertionError):
    pass


class During(Protocol):
    def __call__(self, action: Callable[[], object], within: float = 1) -> None:
        """Calls the action once the victim has sent a random fraction, at most `within`, of its bytes for the query."""


@dataclass(frozen=True)
class Scene:
    victim: Victim
    other: Victim
    """The query's second source."""
    con: plait.Connection
    cluster: Callable[[], Cluster]
    chance: random.Random
    during: During


@dataclass(frozen=True)
class Fault:
    name: str
    context: Callable[[Scene], contextlib.AbstractContextManager[str | None]]
    """Causes the fault. If that changes the victim's tables, it gives statements that do the same in DuckDB."""
    share: int
    """How many of the 250 faults at one victim are of this kind. Those that restart a process are slow, and so rare."""
    cause: str
    """A pattern for what a clear error says."""
    queries: Sequence[str]
    client: Client


FAULTS: dict[str, Fault] = {}
_SOURCE = r'[Ss]ource "{victim}"'
_MIXED = (*SHORT * 3, *LONG)
_EARLY = 0.1
"""A server is stopped within this fraction of a long answer. Later, the rest may already be in the sockets' buffers."""


def _fault(
    share: int, cause: str, queries: Sequence[str], client: Client = "plain"
) -> Callable[[Callable[[Scene], Iterator[str | None]]], None]:
    def note(steps: Callable[[Scene], Iterator[str | None]]) -> None:
        name = steps.__name__.removeprefix("_")
        FAULTS[name] = Fault(name, contextlib.contextmanager(steps), share, cause, queries, client)

    return note


@_fault(74, _SOURCE, _MIXED)
def _link_cut(scene: Scene) -> Iterator[None]:
    scene.during(scene.victim.relay.cut)
    yield


@_fault(50, "cancelled", _MIXED)
def _link_stalled(scene: Scene) -> Iterator[None]:
    """Either the link comes back or the user cancels. Cancelling must not wait for the link."""
    relay, seconds = scene.victim.relay, scene.chance.uniform(0, 0.2)
    end = scene.chance.choice([relay.resume, scene.con.cancel])
    scene.during(lambda: [relay.stall(), time.sleep(seconds), end()])
    try:
        yield
    finally:
        relay.resume()


@_fault(54, _SOURCE, (*SHORT, *LONG))
def _sessions_killed(scene: Scene) -> Iterator[None]:
    scene.during(scene.victim.kill_sessions, scene.chance.choice([_EARLY, 1]))
    yield


@_fault(5, _SOURCE, LONG)
def _server_killed(scene: Scene) -> Iterator[None]:
    scene.during(scene.victim.server.kill, _EARLY)
    yield
    scene.victim.restart()


@_fault(5, _SOURCE, LONG)
def _server_restarted(scene: Scene) -> Iterator[None]:
    scene.during(scene.victim.restart, _EARLY)
    yield


@_fault(14, r'column.*"s"|"s".*not found', SHORT)
def _column_dropped(scene: Scene) -> Iterator[str]:
    with scene.victim.without_column() as change:
        yield change


@_fault(14, r"{victim}\.t\.n\b", SHORT)
def _column_retyped(scene: Scene) -> Iterator[str]:
    if scene.victim.name == "mongodb":
        # A widened field stays wide until a refresh, and Plait would then not notice the next change.
        scene.con.refresh()
        scene.con.explain("FROM mongodb.t")
    with scene.victim.retyped() as change:
        yield change


@_fault(27, r'{victim}.*(denied|not authorized)|no table "(mariadb|mysql)\.t"', SHORT)
def _permission_withdrawn(scene: Scene) -> Iterator[None]:
    """Mostly withdraws it before the query, since a running statement may go on. MySQL and MariaDB hide the table."""
    if scene.chance.random() < 0.7:
        scene.victim.permit(False)
    else:
        scene.during(lambda: scene.victim.permit(False))
    yield
    scene.victim.permit(True)


@_fault(3, "{folder}.*too large", SPILLING, "cramped")
def _spill_folder_full(scene: Scene) -> Iterator[None]:
    """A limit on the size of this process's files stands in for a full disk, which only root could make."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(10 ** scene.chance.uniform(0, 6)), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@_fault(3, 'Worker "(east|west)" was lost|no worker is near it', (*SHORT, *LONG * 2), "clustered")
def _worker_killed(scene: Scene) -> Iterator[None]:
    scene.during(lambda: scene.cluster().kill_worker(scene.chance))
    yield
    # MongoDB keeps the cursor of a killed process until it times out, so the sessions are ended here.
    for each in (each for each in (scene.victim, scene.other) if each.name == "mongodb"):
        each.kill_sessions()
    scene.cluster().replace_workers()


@_fault(1, "Dask scheduler", LONG, "clustered")
def _scheduler_killed(scene: Scene) -> Iterator[None]:
    scene.during(scene.cluster().kill_scheduler)
    yield
    if left := scene.cluster().replace_scheduler():
        raise Failed(f"Left behind: {left}")
