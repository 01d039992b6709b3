"""Plait with one technique turned off, or one way of planning forced, and the table that shows the effect."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

from bench import comparison
from bench.comparison import FIRST, WARM, Row
from bench.engines import ENGINES
from bench.figures import Figure

_PLAIT = ENGINES["plait"]
VARIANTS = {
    variant.name: variant
    for variant in (
        *(replace(_PLAIT, name=f"no_{work}", forbid=(work,)) for work in ("key_filter", "aggregate", "join")),
        *(replace(_PLAIT, name=mode, settings={"pushdown": mode}) for mode in ("largest", "smallest", "copy")),
    )
}


def heading(names: Sequence[str]) -> str:
    return "\n" + _line("Variants, first s", ["default", *names])


def line(case: str, row: Row, names: Sequence[str]) -> str:
    return _line(case, [_total([row[name]], FIRST) for name in ("plait", *names)])


def summary(rows: dict[str, Row], names: Sequence[str]) -> Iterator[str]:
    rows = comparison.in_mean(rows)
    if not rows:
        return
    columns = [[row[name] for row in rows.values()] for name in ("plait", *names)]
    yield _line(f"total ({len(rows)}), first s", [_total(column, FIRST) for column in columns])
    yield _line(f"total ({len(rows)}), warm s", [_total(column, WARM) for column in columns])
    yield _line("wire MB", [_fault(column) or f"{_megabytes(column):.1f}" for column in columns])
    slowdowns = [comparison.speeds(rows, name, FIRST).values() for name in names]
    yield _line("queries compared", ["", *(str(len(each)) for each in slowdowns)])
    for label, combine in (("geometric mean", geometric_mean), ("most", max), ("least", min)):
        yield _line(f"slower, {label}", ["", *(f"{combine(each):.2f}x" if each else "" for each in slowdowns)])


def _fault(figures: Sequence[Figure]) -> str | None:
    return next((figure.verdict for figure in figures if figure.verdict), None)


def _total(figures: Sequence[Figure], run: int) -> str:
    return _fault(figures) or f"{sum(figure.runs[run].seconds for figure in figures):.3f}"


def _megabytes(figures: Sequence[Figure]) -> float:
    return sum(figure.runs[FIRST].bytes for figure in figures) / 1e6


def _line(label: str, cells: Sequence[str]) -> str:
    return f"{label:<24}{''.join(f'{cell:>14}' for cell in cells)}".rstrip()
