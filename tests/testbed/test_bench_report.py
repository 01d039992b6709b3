from dataclasses import replace

from bench import options, report
from bench.figures import Figure, Run


def row(case: str, ours: float, theirs: float) -> report.Row:
    return {
        engine: Figure(engine, "paper", "loopback", case, "today", runs=[Run(seconds, 1000, 1, 1, [])] * 2)
        for engine, seconds in (("plait", ours), ("duckdb", theirs))
    }


def test_the_mean_covers_only_right_answers_to_tpch_queries() -> None:
    rows = {case: row(case, 1, theirs) for case, theirs in {"q01": 8, "q02": 0.5, "q03": 99, "small": 99}.items()}
    rows["q03"]["plait"] = replace(rows["q03"]["plait"], wrong="3 rows, not 10")
    total, first, *_ = report.Table(["plait", "duckdb"]).summary(rows)
    assert "WRONG" in total
    assert first.endswith("over 2 TPC-H queries: geometric mean 2.00x, worst 0.50x (q02)")


def test_figures_from_an_earlier_run_are_marked() -> None:
    ours, theirs = row("q01", 1, 1).values()
    notes = list(report.notes([ours, replace(theirs, measured_at="yesterday")], "today"))
    assert "NOT FROM ONE RUN: the figures for duckdb were saved on yesterday." in notes


def test_queries_and_settings_are_read_as_typed() -> None:
    chosen = options.parse(["--queries", "1,q9,small", "--set", "timeout=5", "--set", "pushdown=largest"])
    assert chosen.queries == ["q01", "q09", "small"]
    assert dict(chosen.set) == {"timeout": 5, "pushdown": "largest"}
