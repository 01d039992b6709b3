import contextlib

import pytest

import plait
from plait.worker import Plugin
from testbed import cluster as clusters
from tests.cluster.workers import assert_nothing_is_left
from tests.federations import write


@pytest.fixture(scope="module")
def dask():
    """A client of three workers in this process, named 0, 1 and 2."""
    with clusters.start(3) as client:
        yield client


@pytest.fixture(scope="module")
def offer(dask, tmp_path_factory):
    """`offer(sources, near, **settings)` sets the workers up. `near` has the sources of each, in order."""

    def offer(sources, near, **settings):
        file = write(tmp_path_factory.mktemp("workers"), sources)
        dask.register_plugin(
            Plugin(file, {place: names.split() for place, names in enumerate(near)}, insecure=True, **settings)
        )

    return offer


@pytest.fixture
def join(dask):
    """`join(file, **settings)` gives a connection. When the test ends, the workers must hold nothing of its queries."""
    with contextlib.ExitStack() as stack:
        yield lambda *file, **settings: stack.enter_context(plait.connect(*file, cluster=dask, **settings))
    assert_nothing_is_left(dask)
