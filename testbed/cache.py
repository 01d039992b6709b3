"""The folder, outside the checkout, that keeps installed programs and generated data."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


def _locate() -> Path:
    if chosen := os.environ.get("PLAIT_TESTBED_CACHE"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        # PostgreSQL runs as another user then, who cannot enter root's home.
        return Path("/var/cache/plait-testbed")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait-testbed"


# Fixed at import, because tests point XDG_CACHE_HOME at empty folders.
CACHE = _locate()


@contextmanager
def private_cache() -> Iterator[None]:
    """Points Plait at an empty cache folder, so that it neither reads nor changes the user's learned costs."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_CACHE_HOME=folder):
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other processes from filling it at the same time."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
