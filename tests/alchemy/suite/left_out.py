"""The tests of SQLAlchemy's suite that do not apply, by their reasons. Each pattern matches from `Class.test`'s start.

The suite skips others by itself, where `requirements.py` does not name what they need.
"""

LEFT_OUT = {
    "They test writing, which here would test PostgreSQL's dialect.": [
        r"(Future)?TableDDLTest",
        "LongNameBlowoutTest",
        "LastrowidTest",
        "InsertBehaviorTest",
        "Returning(Guards)?Test",
        "RowCountTest",
        "SimpleUpdateDeleteTest",
        "TableViaSelectTest",
        r"ExceptionTest\.test_integrity_error",
        r"JSONTest\.test_round_trip_custom_json",
    ],
    "Text has no length in DuckDB.": [r"ComponentReflectionTestExtra\.test_(string_length|varchar)_reflection"],
    "DuckDB reads a number in JSON as a DOUBLE, which has fewer digits than this one.": [
        r"JSONTest\.test_\w+_typed_\w+\[_decimal1"
    ],
    "Plait reflects no indexes, and SQLAlchemy 2.0 does not skip these for that.": [
        "HasIndexTest",
        r"QuotedNameArgumentTest\.test_get_indexes",
    ],
    "Plait does not read the queries of a source's views, which are not in its SQL.": [
        r"\w+\.test_get_view_definition\[",
    ],
    "Plait does not keep the names of keys.": [r"RepeatedColumnForeignKeyTest\.test_get_foreign_keys"],
    "They expect an order without ORDER BY.": [r"WindowFunctionTest\.test_window_range(_numeric)?$"],
}
