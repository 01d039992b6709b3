"""DuckDB's functions whose result is not simply one value computed from the arguments of one row.

Asking DuckDB's catalog would cost every process some 50 ms, so they are listed here, and a test compares the lists.
"""

import functools
from typing import TypeGuard

from plait import embedded, errors
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node, SelectNode, WindowCall
from plait.sql.syntax import Trees


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


AGGREGATE_MACROS = _names(
    """
    geomean geometric_mean json_group_array json_group_object json_group_structure variant_group_array wavg weighted_avg
    """
)
"""The aggregates that DuckDB defines as macros over other aggregates."""
AGGREGATES = _names(
    """
    any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last
    arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and
    bool_or combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first
    fsum geomean geometric_mean group_concat histogram histogram_exact json_group_array json_group_object
    json_group_structure kahan_sum kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by
    mode product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope
    regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum
    sum_no_overflow sumkahan var_pop var_samp variance variant_group_array variant_group_object wavg weighted_avg
    """
)
IGNORING_REPEATS = _names(
    "any_value approx_count_distinct arbitrary bit_and bit_or bool_and bool_or first last max min"
)
STRICT_AND_INFALLIBLE = _names(
    """
    ~~ !~~ ~~* !~~* contains day ends_with length lower month prefix regexp_full_match regexp_matches starts_with suffix
    trim upper year
    """
)
"""These give NULL for a NULL argument, and no value makes them fail."""
VOLATILE = _names(
    """
    assert_true current_connection_id current_query current_query_id current_transaction_id currval error
    gen_random_uuid nextval pg_sleep random setseed setval sleep_ms stats uuid uuidv4 uuidv7 vector_type write_log
    """
)
SET_RETURNING = _names("unnest unlist generate_subscripts regexp_split_to_table")
NAMED_BY_ARGUMENT = _names("alias struct_pack")
"""The functions whose result depends on how an argument without a name is spelled."""
OF_THE_INSTANCE = _names(
    """
    age ago current_localtime current_setting format_type get_block_size get_current_time pg_conf_load_time
    pg_get_constraintdef pg_get_viewdef pg_postmaster_start_time txid_current
    """
)
"""The functions that are constant in a query, but differ between the DuckDB instances that plan and run it."""

CLOCKS = {
    **dict.fromkeys(("now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"), "moment"),
    **dict.fromkeys(("today", "current_date"), "CAST(moment AS DATE)"),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), "CAST(moment AS TIMESTAMP)"),
}
"""The functions that read the clock, each as an expression of the moment at which the query starts."""

WITHOUT_PARENTHESES = {
    **{name: name for name in _names("current_catalog current_role current_schema current_user session_user user")},
    "current_time": "get_current_time",
    "localtime": "current_localtime",
}
"""Beside the clocks, the bare names that call a function unless they are columns."""
BARE_NAMES = frozenset({*WITHOUT_PARENTHESES, "current_date", "current_timestamp", "localtimestamp"})
"""The parser takes these for columns, and the binder for functions where there is no such column."""

TABLE_FUNCTIONS = _names(
    """
    duckdb_functions duckdb_keywords duckdb_types generate_series icu_calendar_names json_each json_tree
    pg_timezone_names pragma_collations pragma_platform pragma_version range repeat repeat_row test_all_types unnest
    """
)
"""The table functions that a query may call. The others read files, run text as SQL, or change the instance."""


_INTROSPECTIVE = _names(
    """
    current_query current_setting currval format_type get_block_size getenv getvariable index_key json_serialize_plan
    nextval pg_get_constraintdef pg_get_viewdef setval stats write_log
    """
)
"""These read or change the instance: its settings, its catalog, the text that it runs, or a column's hidden range."""


def refuse_introspection(tree: Trees) -> None:
    for call in syntax.find(tree, FunctionCall):
        if call.name in _INTROSPECTIVE or call.name.startswith(("duckdb_", "pragma_", "__internal")):
            raise errors.NotAllowed(f'The function "{call.name}" is not available to the users of a server.')


def is_aggregate(node: Node | None) -> TypeGuard[FunctionCall]:
    return isinstance(node, FunctionCall) and node.name in AGGREGATES


def aggregates_in(tree: Trees) -> list[FunctionCall]:
    """The aggregates of one SELECT, without those of its subqueries."""
    return [node for node in syntax.own_nodes(tree) if is_aggregate(node)]


def is_aggregated(select: SelectNode) -> bool:
    return bool(select.grouping_sets or select.groups_by_all or select.having or aggregates_in(select.results()))


def has_windows(tree: Trees) -> bool:
    return any(isinstance(node, WindowCall) for node in syntax.own_nodes(tree))


def is_chained(node: Node) -> bool:
    """In `text.upper()`, what stands as the function's schema may be a column, which only DuckDB resolves."""
    return isinstance(node, FunctionCall) and len(node.path) > 1


def calls(tree: Trees, names: frozenset[str]) -> bool:
    return any(isinstance(node, FunctionCall) and node.name in names for node in syntax.walk(tree))


def macro_definition(call: FunctionCall) -> Node | None:
    """The expansion of a call of an aggregate macro. None for any other call, or for one that DuckDB will refuse."""
    if call.name not in AGGREGATE_MACROS or call.filter or call.order_by:
        return None
    parameters, definition = _definitions()[call.name]
    given = zip(call.argument_names or parameters, parameters, call.arguments, strict=False)
    arguments = {name.lower() or parameter: value for name, parameter, value in given}
    is_complete = len(call.arguments) == len(parameters) and arguments.keys() == set(parameters)
    return syntax.expression(definition, **arguments) if is_complete else None


@functools.cache
def _definitions() -> dict[str, tuple[list[str], str]]:
    query = "SELECT function_name, parameters, macro_definition FROM duckdb_functions() WHERE function_name IN ?"
    with embedded.scratch() as cursor:
        rows = cursor.execute(query, [list(AGGREGATE_MACROS)]).fetchall()
    return {name: (parameters, definition) for name, parameters, definition in rows}
