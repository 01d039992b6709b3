"""The way from an engine to the servers, and the count of the bytes that take it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from bench.cases import LAYOUTS
from bench.databases import Databases
from testbed.relay import Link, Relay

LINKS = {
    "loopback": "loopback, with no relay. Bytes are the loopback interface's count: both directions, "
    "with packet headers and any other program's loopback traffic.",
    "slow": "100 Mbit/s each way, shared by all connections, with a 10 ms round trip, through a relay outside "
    "the engine's process. Bytes are the relay's count of both directions. SQLite and Parquet files stay local.",
}


@dataclass(frozen=True)
class Wire:
    urls: dict[str, str]
    bytes_so_far: Callable[[], int]


@contextmanager
def connect(databases: Databases, layout: str, link: str) -> Iterator[Wire]:
    urls = databases.urls(layout)
    if link == "loopback":
        yield Wire(urls, loopback_bytes)
        return
    sources = [source for source in LAYOUTS[layout] if source.is_server]
    shared = slow_link()
    with ExitStack() as stack:
        relays = {source.name: stack.enter_context(Relay(databases.server(source).port, shared)) for source in sources}
        yield Wire(
            urls | {name: relay.url(urls[name]) for name, relay in relays.items()},
            lambda: sum(relay.bytes_both_ways for relay in relays.values()),
        )


def slow_link() -> Link:
    return Link(megabits_per_second=100, round_trip_ms=10)


def loopback_bytes() -> int:
    """Each packet is sent once and received once, whichever way it goes, so one of the two counters has them all."""
    interfaces = psutil.net_io_counters(pernic=True)
    return int(interfaces["lo" if "lo" in interfaces else "lo0"].bytes_sent)
