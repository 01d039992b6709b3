"""Those tests of the conformance suite that go through a connection, with the source behind a worker.

The others test a wrapper's session, which is the same on a worker.
"""

import contextlib
import inspect

import pytest

import plait
from plait.worker import Plugin
from testbed import cluster
from testbed.toml_files import toml
from tests.sources import test_conformance
from tests.sources.test_conformance import large, owner  # noqa: F401

globals().update(
    (name, test)
    for name, test in vars(test_conformance).items()
    if name.startswith("test_") and "connect" in inspect.signature(test).parameters
)


@pytest.fixture(scope="module")
def dask():
    with cluster.start(1) as client:
        yield client


@pytest.fixture
def connect(dask, tmp_path):
    with contextlib.ExitStack() as stack:

        def connect(url, pushdown="largest", **keys):
            (file := tmp_path / "worker.toml").write_text(f"sources.s = {toml({'url': url, **keys})}")
            dask.register_plugin(Plugin(file, insecure=True))
            return stack.enter_context(plait.connect(cluster=dask, pushdown=pushdown))

        yield connect
