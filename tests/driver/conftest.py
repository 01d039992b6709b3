import pytest

import plait


@pytest.fixture(scope="module")
def con():
    with plait.connect(timezone="Europe/Oslo") as connection:
        yield connection
