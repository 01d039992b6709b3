import pytest

from plait.sources.sqlite import session
from plait.sources.sqlite.session import SQLiteSession
from tests.sources.sqlite.work import Work


@pytest.fixture
def work(monkeypatch):
    """Counts what the sessions that are opened from now on do."""
    counted, must_stop, normal, batches = (
        Work(),
        SQLiteSession._must_stop,
        SQLiteSession._normal,
        SQLiteSession._batches,
    )

    def step(self):
        counted.steps += 100
        return must_stop(self)

    def convert(self, *arguments):
        counted.conversions += 1
        return normal(self, *arguments)

    def send(self, query, statement):
        counted.statements.append(statement)
        return batches(self, query, statement)

    monkeypatch.setattr(session, "_STEPS_PER_CHECK", 100)
    monkeypatch.setattr(SQLiteSession, "_must_stop", step)
    monkeypatch.setattr(SQLiteSession, "_normal", convert)
    monkeypatch.setattr(SQLiteSession, "_batches", send)
    return counted
