"""The faults. Each is a context: what it has broken is mended when that ends."""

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
        """Calls once the victim has sent a random part, up to this share, of what it sends for the query."""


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
    """It may give the statements that change DuckDB's tables as it has changed the victim's."""
    share: int
    """How often it comes, in 250 faults at one victim. Starting a process takes seconds."""
    cause: str
    """A pattern for what a clear error says."""
    queries: Sequence[str]
    client: Client


FAULTS: dict[str, Fault] = {}
_SOURCE = r'[Ss]ource "{victim}"'
_MIXED = (*SHORT * 3, *LONG)
_EARLY = 0.1
"""Later on, the rest of a long answer may lie in the sockets' buffers, and a server's end would do no harm."""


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
    """The link comes back, or the user gives up, and must not have to wait for it."""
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
        # A field that has once been widened stays so, and the next change would go unnoticed.
        scene.con.refresh()
        scene.con.explain("FROM mongodb.t")
    with scene.victim.retyped() as change:
        yield change


@_fault(27, r'{victim}.*(denied|not authorized)|no table "(mariadb|mysql)\.t"', SHORT)
def _permission_withdrawn(scene: Scene) -> Iterator[None]:
    """A statement that has begun may go on, so this mostly comes first. MySQL and MariaDB then hide the table."""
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
    # Only its timeout would end the cursor of a process that is gone.
    for each in (each for each in (scene.victim, scene.other) if each.name == "mongodb"):
        each.kill_sessions()
    scene.cluster().replace_workers()


@_fault(1, "Dask scheduler", LONG, "clustered")
def _scheduler_killed(scene: Scene) -> Iterator[None]:
    scene.during(scene.cluster().kill_scheduler)
    yield
    if left := scene.cluster().replace_scheduler():
        raise Failed(f"Left behind: {left}")
