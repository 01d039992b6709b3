"""The arithmetic of comparing Plait with another engine. Only queries that both answered rightly count."""

from collections.abc import Sequence

from bench.cases import is_in_mean
from bench.figures import Figure

Row = dict[str, Figure]
"""The figures of one case, by engine."""

FIRST, WARM = 0, 1


def is_good(figure: Figure | None) -> bool:
    return figure is not None and not figure.fault


def in_mean(rows: dict[str, Row]) -> dict[str, Row]:
    return {case: row for case, row in rows.items() if is_in_mean(case)}


def speed(rows: Sequence[Row], other: str, run: int) -> float | None:
    """How many times as fast as the other Plait was over all these rows."""
    if not all(is_good(row.get(engine)) and run < len(row[engine].runs) for row in rows for engine in ("plait", other)):
        return None
    ours, theirs = (sum(row[engine].runs[run].seconds for row in rows) for engine in ("plait", other))
    return theirs / ours


def speeds(rows: dict[str, Row], other: str, run: int) -> dict[str, float]:
    return {case: ratio for case, row in rows.items() if (ratio := speed([row], other, run))}


def traffic(rows: dict[str, Row], other: str) -> float | None:
    """How many times as many bytes as Plait the other moved in its first runs."""
    both = [rows[case] for case in speeds(rows, other, FIRST)]
    ours, theirs = (sum(row[engine].runs[FIRST].bytes for row in both) for engine in ("plait", other))
    return theirs / ours if ours else None
