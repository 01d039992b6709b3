import pytest

from tests.execution.watching import Database, eventually, plait_threads


@pytest.fixture(scope="package", params=["postgresql", "mariadb"])
def served(request):
    return Database(request.getfixturevalue(request.param))


@pytest.fixture
def database(served):
    """Whatever a test does, nothing of it may be left, here or on the server."""
    before = plait_threads()
    yield served
    eventually(lambda: not served.sessions())
    eventually(lambda: plait_threads() <= before)
