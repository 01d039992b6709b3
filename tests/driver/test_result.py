"""What a result does when its query starts again before any row has been given out."""

import threading

import pyarrow as pa
import pytest

from plait import errors
from plait.driver.result import Result, gathered
from plait.engine.items import Report, Restart, given_rows
from plait.engine.job import Job
from plait.execution.workbench import BATCH_ROWS


def restarted(*names):
    """A result with the columns a and z, which are then replaced by `names`."""

    def items(names, rows):
        batch = pa.record_batch({name: pa.repeat(name, rows) for name in names})
        return given_rows(tuple((name, "VARCHAR") for name in names), batch, Report())

    def work(cancellation, warn):
        yield from items(("a", "z"), BATCH_ROWS)
        yield Restart(errors.Widened("late was not in the sample"))
        yield from items(names, 1)

    return Result(Job(lambda *given: gathered("", work(*given)), None), threading.Event(), "UTC", None)


def test_a_late_field_becomes_a_column():
    assert restarted("a", "late", "z").rows(None) == [("a", "late", "z")]


def test_a_late_field_puts_no_value_under_a_name_that_the_caller_has_seen():
    (same := restarted("a", "z")).describe()
    assert same.rows(None) == [("a", "z")]
    (wider := restarted("a", "late", "z")).describe()
    with pytest.raises(errors.DataError, match="late was not in the sample"):
        wider.rows(None)
