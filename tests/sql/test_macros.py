import duckdb

from plait.sql import functions
from plait.sql.macros import AGGREGATE_MACROS


def test_the_list_is_duckdbs():
    with duckdb.connect() as database:
        macros = database.execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'macro'")
        assert {name for (name,) in macros.fetchall()} & functions.AGGREGATES == AGGREGATE_MACROS
