from dataclasses import replace

import pytest

from bench import options, report, targets, variants
from bench.figures import Figure, Run


def row(case: str, ours: float, theirs: float, other: str = "duckdb") -> report.Row:
    return {
        engine: Figure(engine, "paper", "loopback", case, "today", runs=[Run(seconds, 1000, 1, 1, [])] * 2)
        for engine, seconds in (("plait", ours), (other, theirs))
    }


def test_the_mean_covers_only_right_answers_to_tpch_queries() -> None:
    rows = {case: row(case, 1, theirs) for case, theirs in {"q01": 8, "q02": 0.5, "q03": 99, "small": 99}.items()}
    rows["q03"]["plait"] = replace(rows["q03"]["plait"], wrong="3 rows, not 10")
    total, first, *_ = report.Table(["plait", "duckdb"]).summary(rows)
    assert "WRONG" in total
    assert first.endswith("over 2 queries: geometric mean 2.00x, worst 0.50x (q02)")


def test_figures_from_an_earlier_run_are_marked() -> None:
    ours, theirs = row("q01", 1, 1).values()
    notes = list(report.notes([ours, replace(theirs, measured_at="yesterday")], "today"))
    assert "NOT FROM ONE RUN: the figures for duckdb were saved on yesterday." in notes


def test_queries_and_settings_are_read_as_typed() -> None:
    chosen = options.parse(["--queries", "1,q9,small", "--set", "timeout=5", "--set", "pushdown=largest"])
    assert chosen.queries == ["q01", "q09", "small"]
    assert dict(chosen.set) == {"timeout": 5, "pushdown": "largest"}


def test_the_workload_decides_the_layouts_and_queries(capsys: pytest.CaptureFixture[str]) -> None:
    chosen = options.parse(["--workload", "star"])
    assert chosen.layout == ["star_pg", "star_my"]
    assert "top_n" in chosen.queries
    with pytest.raises(SystemExit):
        options.parse(["--workload", "star", "--queries", "1"])
    assert "'1' is not one of anti_join" in capsys.readouterr().err


@pytest.mark.parametrize(
    "given", ["--mongodb --concepts", "--serve --cluster", "--concepts 0.5", "--concepts 10,0", "--checkout nowhere"]
)
def test_options_that_cannot_be_followed_are_refused(given: str, capsys: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(SystemExit):
        options.parse(given.split())
    assert "error: argument --c" in capsys.readouterr().err


def test_a_variant_that_fails_has_no_total_and_a_mean_of_the_rest() -> None:
    rows = {"q01": row("q01", 1, 4, other="copy"), "q02": row("q02", 1, 99, other="copy")}
    rows["q02"]["copy"] = replace(rows["q02"]["copy"], runs=[], error="timed out")
    lines = [" ".join(line.split()) for line in variants.summary(rows, ["copy"])]
    assert {"total (2), first s 2.000 FAILED", "queries compared 1", "slower, geometric mean 4.00x"} <= set(lines)


def verdict(target: str, rows: dict[str, report.Row]) -> str:
    [line] = [line for line in targets.lines("tpch", "paper", {"loopback": rows}) if line.startswith(target)]
    return " ".join(line.split())


def all_of_tpch() -> dict[str, report.Row]:
    return {f"q{number:02}": row(f"q{number:02}", 1, 4) for number in range(1, 23)}


def test_each_target_is_judged_on_its_own_link() -> None:
    rows = all_of_tpch() | {"q13": row("q13", 1.5, 1)}
    assert verdict("Loopback, geometric mean", rows).endswith("3.69 met")
    assert verdict("Loopback, worst query", rows).endswith("0.67 NOT MET")
    assert verdict("Slow link, total bytes", rows).endswith("not measured")


def test_no_target_is_met_by_some_of_the_queries() -> None:
    rows = all_of_tpch()
    rows["q05"]["duckdb"] = replace(rows["q05"]["duckdb"], runs=[], error="timed out")
    assert verdict("Loopback, geometric mean", rows).endswith("4 not judged: 21 of 22 queries")
    rows["q07"]["plait"] = replace(rows["q07"]["plait"], wrong="3 rows, not 4")
    assert verdict("Loopback, geometric mean", rows).endswith("NOT MET: no right answer to q07")


@pytest.mark.parametrize(
    ("fetched", "ending"), [({"part": 76}, "76 met"), ({"part": 200}, "200 NOT MET"), ({}, "not measured")]
)
def test_the_rows_from_part_must_be_known_and_few(fetched: dict[str, int], ending: str) -> None:
    small = row("small", 1, 30)
    small["plait"] = replace(small["plait"], runs=[Run(1, 1, 1, 1, [], fetched)] * 2)
    assert verdict("Small query: rows", {"small": small}).endswith(ending)
