"""What Plait aims for on TPC-H at scale 1 against DuckDB's scanners, and whether a run shows it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from bench import comparison
from bench.cases import CASES, WORKLOADS
from bench.comparison import FIRST, Row

_PEER = "duckdb"
_TPCH = [case for case in WORKLOADS["tpch"].cases if CASES[case].is_in_mean]


@dataclass(frozen=True)
class _Target:
    name: str
    link: str
    cases: list[str]
    figure: Callable[[dict[str, Row]], float | None]
    """Given only the rows that both engines answered rightly, and at least one."""
    wanted: str
    is_met: Callable[[float], bool]


def _mean(rows: dict[str, Row]) -> float:
    return geometric_mean(comparison.speeds(rows, _PEER, FIRST).values())


def _worst(rows: dict[str, Row]) -> float:
    return 1 / min(comparison.speeds(rows, _PEER, FIRST).values())


def _traffic(rows: dict[str, Row]) -> float | None:
    return comparison.traffic(rows, _PEER)


def _part(rows: dict[str, Row]) -> float | None:
    return rows["small"]["plait"].runs[FIRST].fetched.get("part")


_TARGETS = (
    _Target("Loopback, geometric mean: times as fast", "loopback", _TPCH, _mean, "at least 3", lambda x: x >= 3),
    _Target("Loopback, worst query: times as slow", "loopback", _TPCH, _worst, "at most 1.3", lambda x: x <= 1.3),
    _Target("Slow link, geometric mean: times as fast", "slow", _TPCH, _mean, "at least 12", lambda x: x >= 12),
    _Target("Slow link, total bytes: times as few", "slow", _TPCH, _traffic, "at least 25", lambda x: x >= 25),
    _Target("Small query: times as fast", "loopback", ["small"], _mean, "at least 20", lambda x: x >= 20),
    _Target("Small query: rows fetched from Part", "loopback", ["small"], _part, "under 200", lambda x: x < 200),
)


def lines(layout: str, by_link: dict[str, dict[str, Row]]) -> Iterator[str]:
    yield "\n" + _line(f"Targets for {layout}, first runs", "wanted", "measured", "")
    for target in _TARGETS:
        yield _line(target.name, target.wanted, *_judge(target, by_link.get(target.link, {})))


def _judge(target: _Target, every_row: dict[str, Row]) -> tuple[str, str]:
    """A figure from some of the queries is shown, but meets nothing."""
    rows = {case: every_row[case] for case in target.cases if case in every_row}
    compared = {case: rows[case] for case in comparison.speeds(rows, _PEER, FIRST)}
    figure = target.figure(compared) if compared else None
    shown = "" if figure is None else f"{figure:.2f}".removesuffix(".00")
    if faulty := [case for case, row in rows.items() if "plait" in row and not comparison.is_good(row["plait"])]:
        return shown, f"NOT MET: no right answer to {faulty[0]}"
    if figure is None:
        return shown, "not measured"
    if len(compared) < len(target.cases):
        return shown, f"not judged: {len(compared)} of {len(target.cases)} queries"
    return shown, _verdict(target.is_met(figure))


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "NOT MET"


def _line(name: str, wanted: str, measured: str, verdict: str) -> str:
    return f"{name:<44}{wanted:>12}{measured:>10}  {verdict}".rstrip()
