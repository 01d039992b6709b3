"""Keeps long intervals from wrapping around in Arrow, whose nanoseconds hold only 2,562,047 hours."""

import duckdb

from plait.embedded import quote_text

_MOST_HOURS = 2_500_000
_TOO_MANY_HOURS = r"(?:2[5-9]\d{5}|[3-9]\d{6}|\d{8,}):\d\d:\d\d"
_REFUSAL = "A nested INTERVAL has more than 2,500,000 hours, which Arrow cannot hold. Cast it to VARCHAR."


def exportable(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    types = [str(type_) for type_ in relation.types]
    if not any("INTERVAL" in type_ for type_ in types):
        return relation
    return relation.project(", ".join(f"{_safe(f'#{at}', type_)} AS c{at}" for at, type_ in enumerate(types, 1)))


def _safe(value: str, type_: str) -> str:
    """Moves whole days from the hours of a long interval to its days. DuckDB and Python see the same value."""
    if type_ == "INTERVAL":
        days = f"hour({value}) // 24"
        moved = f"{value} - to_hours({days} * 24) + to_days(CAST({days} AS INTEGER))"
        return f"CASE WHEN abs(hour({value})) >= {_MOST_HOURS} THEN {moved} ELSE {value} END"
    if "INTERVAL" not in type_:
        return value
    is_long = f"regexp_matches(CAST({value} AS VARCHAR), {quote_text(_TOO_MANY_HOURS)})"
    # CASE cannot return every nested type, so the value is picked from a list instead.
    return f"[{value}][CASE WHEN {is_long} THEN error({quote_text(_REFUSAL)}) ELSE 1 END]"
