from unittest import mock

import duckdb
import pytest

import plait
from plait.execution import workbench


@pytest.mark.parametrize(
    ("error", "is_kept"),
    [(duckdb.ConversionException("Conversion Error: x"), True), (duckdb.InternalException("INTERNAL Error: x"), False)],
)
def test_an_instance_that_met_a_bug_in_duckdb_is_not_used_again(error, is_kept):
    with plait.connect() as con:
        first = con._pipeline.instances._spare
        with mock.patch.object(workbench, "exportable", side_effect=error), pytest.raises(plait.DatabaseError):
            con.execute("SELECT 1")
        assert con.execute("SELECT 2").fetchall() == [(2,)]
        assert (con._pipeline.instances._spare is first) == is_kept


def test_the_next_query_gets_the_same_instance_with_its_whole_optimizer():
    with plait.connect() as con:
        first = con._pipeline.instances._spare
        assert con.execute("FROM range(2) a(i) SEMI JOIN range(1) b(i) USING (i)").fetchall() == [(0,)]
        assert con._pipeline.instances._spare is first
        assert first.result().execute("SELECT current_setting('disabled_optimizers')").fetchall() == [("",)]
