"""DuckDB's keywords and functions."""

import functools

from plait import embedded

_COMMON = """
    ALL ANALYZE BY CUBE CURRENT DATE DOUBLE DROP ESCAPE EXCLUDE EXPLAIN FILTER FIRST FOLLOWING LAST MATCH MATERIALIZED
    NULLS OVER PARTITION PRECEDING RECURSIVE REPLACE ROLLUP ROWS SCHEMAS SETS TABLES TEMP UNBOUNDED
"""
"""The unreserved keywords to highlight and complete. Those that are often names, such as `day`, are left out."""


@functools.cache
def reserved() -> frozenset[str]:
    return frozenset(map(str.upper, embedded.reserved_words()))


@functools.cache
def keywords() -> frozenset[str]:
    return frozenset(word for word in reserved() if not word.startswith("XML")) | frozenset(_COMMON.split())


def functions() -> frozenset[str]:
    query = (
        "SELECT function_name FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro', 'window')"
        " AND regexp_full_match(function_name, '[a-z]\\w*') AND NOT regexp_matches(function_name, '^(pg|icu|has)_')"
    )
    with embedded.scratch() as cursor:
        return frozenset(word for (word,) in cursor.execute(query).fetchall())
