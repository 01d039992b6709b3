"""The lists of special functions agree with DuckDB's catalog."""

from collections import defaultdict

import duckdb
import pytest

from plait.sql import functions, syntax
from plait.sql.nodes import ColumnRef, QueryNode

with duckdb.connect() as _catalog:
    CATALOG = _catalog.sql(
        "SELECT function_name, function_type, stability, macro_definition FROM duckdb_functions()"
    ).fetchall()


def of_type(*types: str) -> set[str]:
    return {name for name, type_, _, _ in CATALOG if type_ in types}


@pytest.fixture(scope="module")
def macros() -> dict[str, set[str]]:
    """The functions and bare names in each macro's own row, and "select" if it has a subquery."""
    found = defaultdict(set)
    for name, definition in ((name, definition) for name, type_, _, definition in CATALOG if type_ == "macro"):
        (item,) = syntax.parse(f"SELECT {definition}").select_list
        for node in syntax.own_nodes(item):
            is_clock = isinstance(node, ColumnRef) and node.names[0] in functions.CLOCKS
            found[name].add(
                "now" if is_clock else "select" if isinstance(node, QueryNode) else syntax.function_name(node)
            )
    return found


def with_macros(names: set[str], macros: dict[str, set[str]]) -> set[str]:
    while more := {name for name, called in macros.items() if called & names} - names:
        names = names | more
    return names


def test_aggregates(macros: dict[str, set[str]]) -> None:
    assert with_macros(of_type("aggregate"), macros) == functions.AGGREGATES


def test_volatile_functions(macros: dict[str, set[str]]) -> None:
    volatile = with_macros({name for name, _, stability, _ in CATALOG if stability == "VOLATILE"}, macros)
    # An aggregate is never copied or moved in any case.
    assert volatile - functions.AGGREGATES == functions.VOLATILE


def test_functions_that_give_rows(macros: dict[str, set[str]]) -> None:
    assert with_macros({"unnest", "unlist"}, macros) == functions.SET_RETURNING


def test_macros_that_read_the_clock_or_the_catalog(macros: dict[str, set[str]]) -> None:
    assert (
        with_macros({*functions.CLOCKS, "select"}, macros) - {*functions.CLOCKS, "select"} <= functions.OF_THE_INSTANCE
    )


def test_every_other_function_without_arguments_is_the_same_in_each_instance() -> None:
    with duckdb.connect() as first, duckdb.connect() as second:
        listed = first.sql(
            "SELECT function_name FROM duckdb_functions() "
            "WHERE parameters = [] AND varargs IS NULL AND function_type = 'scalar'"
        )
        special = functions.VOLATILE | functions.OF_THE_INSTANCE | set(functions.CLOCKS)
        names = sorted({name for (name,) in listed.fetchall()} - special)
        sql = "SELECT " + ", ".join(f'CAST("{name}"() AS VARCHAR)' for name in names)
        assert "pi" in names
        assert first.sql(sql).fetchall() == second.sql(sql).fetchall()


@pytest.mark.parametrize("name", functions.CLOCKS)
def test_a_clock_is_an_expression_of_one_moment(name: str) -> None:
    call = name if name in ("current_timestamp", "localtimestamp") else f"{name}()"
    ours = functions.CLOCKS[name]
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Pacific/Kiritimati'")
        sql = f"SELECT {call} = {ours}, typeof({call}) = typeof({ours}) FROM (SELECT now() AS moment)"
        assert connection.sql(sql).fetchall() == [(True, True)]


@pytest.mark.parametrize(("name", "function"), sorted(functions.WITHOUT_PARENTHESES.items()))
def test_a_bare_name_calls_a_function(name: str, function: str) -> None:
    with duckdb.connect() as connection:
        assert connection.sql(f'SELECT {name} = "{function}"()').fetchall() == [(True,)]


def test_the_allowed_table_functions_exist() -> None:
    assert of_type("table", "table_macro") >= functions.TABLE_FUNCTIONS


def test_the_aggregate_macros_are_duckdbs():
    with duckdb.connect() as database:
        macros = database.execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'macro'")
        assert {name for (name,) in macros.fetchall()} & functions.AGGREGATES == functions.AGGREGATE_MACROS
