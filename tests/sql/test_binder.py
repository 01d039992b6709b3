import contextlib

import pytest

import plait
from plait.algebra.tables import Column, Table, TableName
from plait.sql.binder import Binder


def test_a_shape_has_no_rowid_to_hide_a_column_of_that_name():
    with contextlib.closing(Binder("UTC")) as binder:
        plain, named = (
            binder.shape_of(Table(TableName("", "", "t"), (Column(name, "VARCHAR"),))) for name in ("a", "rowid")
        )
        assert binder.bind(f'SELECT (SELECT RowId FROM "{plain}") AS x FROM "{named}"', {}) == (("x", "VARCHAR"),)
        with pytest.raises(plait.ProgrammingError, match='There is no column "rowid"'):
            binder.bind(f'SELECT rowid FROM "{plain}"', {})
