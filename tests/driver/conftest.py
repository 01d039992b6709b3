import pytest

import plait


@pytest.fixture(scope="module")
def con():
    with plait.connect(timezone="Europe/Oslo") as connection:
        yield connection


@pytest.fixture
def failing_late(con):
    """DuckDB works up to 10 MiB ahead of its reader, so the failure lies four times as far."""
    return con.execute("SELECT CASE WHEN range < 5_000_000 THEN range ELSE error('late') END FROM range(6_000_000)")
