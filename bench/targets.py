"""What Plait aims for at scale 1 against DuckDB's scanners, and whether a run shows it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from bench import comparison
from bench.cases import WORKLOADS, is_in_mean
from bench.comparison import FIRST, Row

_PEER = "duckdb"
# By layout, how many times as fast Plait should be: in the geometric mean, and on its worst query.
_ON_LOOPBACK = {"paper": (3.3, 1.0), "scattered": (3.1, 1.0), "tpcds": (4.5, 0.8), "everyday": (5, 0.8)}
_FOR_AN_APPLICATION = (4, 0.8)
_ON_THE_SLOW_LINK = {"tpch": 12, "everyday": 10}

_Figure = Callable[[dict[str, Row]], float | None]


@dataclass(frozen=True)
class _Target:
    name: str
    link: str
    cases: list[str]
    figure: _Figure
    """Given only the rows that both engines answered rightly, and at least one."""
    wanted: str
    is_met: Callable[[float], bool]


def _mean(rows: dict[str, Row]) -> float:
    return geometric_mean(comparison.speeds(rows, _PEER, FIRST).values())


def _worst(rows: dict[str, Row]) -> float:
    return min(comparison.speeds(rows, _PEER, FIRST).values())


def _traffic(rows: dict[str, Row]) -> float | None:
    return comparison.traffic(rows, _PEER)


def _part(rows: dict[str, Row]) -> float | None:
    return rows["small"]["plait"].runs[FIRST].fetched.get("part")


def _at_least(name: str, link: str, cases: list[str], figure: _Figure, least: float) -> _Target:
    return _Target(name, link, cases, figure, f"at least {least:g}", lambda measured: measured >= least)


def _targets(workload: str, layout: str) -> Iterator[_Target]:
    if workload == "star":
        return
    cases = list(filter(is_in_mean, WORKLOADS[workload].names))
    mean, worst = _ON_LOOPBACK.get(layout, _FOR_AN_APPLICATION)
    yield _at_least("Loopback, geometric mean: times as fast", "loopback", cases, _mean, mean)
    yield _at_least("Loopback, worst query: times as fast", "loopback", cases, _worst, worst)
    if workload in _ON_THE_SLOW_LINK:
        yield _at_least("Slow link, geometric mean: times as fast", "slow", cases, _mean, _ON_THE_SLOW_LINK[workload])
    if workload == "tpch":
        yield _at_least("Slow link, total bytes: times as few", "slow", cases, _traffic, 25)
        yield _at_least("Small query: times as fast", "loopback", ["small"], _mean, 20)
        yield _Target(
            "Small query: rows fetched from Part", "loopback", ["small"], _part, "under 200", lambda x: x < 200
        )


def lines(workload: str, layout: str, by_link: dict[str, dict[str, Row]]) -> Iterator[str]:
    if targets := list(_targets(workload, layout)):
        yield "\n" + _line(f"Targets for {layout}, first runs", "wanted", "measured", "")
    for target in targets:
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
