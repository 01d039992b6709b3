"""What Plait has beyond the suite's defaults, and what it lacks of them."""

from sqlalchemy.testing import exclusions
from sqlalchemy.testing.requirements import SuiteRequirements

_HAS = """
    aggregate_order_by array_type boolean_col_expressions ctes ctes_with_values date_historic datetime_historic
    datetime_interval datetime_literals datetime_timezone datetime_timezone_historic except_ fetch_expression
    fetch_first fetch_no_order_by infinity_floats intersect json_type mod_operator_as_percent_sign nullsordering
    order_by_label_with_expression percent_schema_names precision_numerics_enotation_small
    precision_numerics_many_significant_digits precision_numerics_retains_significant_digits regexp_match
    regexp_replace supports_bitwise_and supports_bitwise_not supports_bitwise_or supports_bitwise_shift
    supports_bitwise_xor supports_distinct_on table_value_constructor time_timezone timestamp_microseconds tuple_in
    unicode_ddl uuid_data_type views window_functions window_range window_range_numeric window_range_non_numeric
    float_or_double_precision_behaves_generically repeated_column_foreign_keys legacy_unconditional_json_extract
"""
_LACKS = {
    "Plait reflects no indexes, and of constraints only the columns of primary and foreign keys.": """
        index_reflection unique_constraint_reflection named_constraints implicitly_named_constraints
    """,
    "The suite's temporary tables are the writer's, which no other session sees.": """
        temp_table_reflection temporary_tables
    """,
}


class Requirements(SuiteRequirements):
    """Closed by default, and so skipped: comments, checks, defaults, identities, sequences and two-phase commits,
    which Plait neither makes nor reflects; FETCH with PERCENT or TIES, which DuckDB lacks; and a default schema."""

    def get_order_by_collation(self, config):
        return "nocase"


for _name in _HAS.split():
    setattr(Requirements, _name, property(lambda _: exclusions.open()))
for _name in " ".join(_LACKS.values()).split():
    setattr(Requirements, _name, property(lambda _: exclusions.closed()))
