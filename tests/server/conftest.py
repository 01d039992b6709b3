"""Servers that run in threads of the test process."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import pytest

import plait
from plait.server.limits import Limits
from plait.server.listener import Server


class Served(Server):
    def url_for(self, user: str, password: str) -> str:
        return f"postgresql://{quote(user)}:{quote(password, safe='')}@{self.url.partition('@')[2]}"


@pytest.fixture(scope="module")
def serve() -> Iterator[Callable[..., Served]]:
    """`serve(federation, limits=..., tls=(certificate, key), ...)` also takes the other arguments of `Engine`."""
    with contextlib.ExitStack() as running:

        def start(
            federation: Path | None = None,
            *,
            limits: Limits | None = None,
            tls: tuple[Path, Path] | None = None,
            **arguments: object,
        ) -> Served:
            engine = running.enter_context(plait.Engine(federation, **arguments))
            return running.enter_context(Served(engine, port=0, tls=tls, limits=limits))

        yield start
