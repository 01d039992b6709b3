import pytest

from bench.latency.timing import Line, Trial, medians, same_rows
from testbed.workloads.answers import WrongAnswer


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        (Line("a", 0.006, 0.0005, "added", 5), "5.50 ms added 5 NOT MET"),
        (Line("a", 0.006, 0.002, "added", 5), "4.00 ms added 5 met"),
        (Line("a", 0.4, 0.2, "total", 300), "400.00 ms in all 300 NOT MET"),
        (Line("a", 3, 2, "ratio", 1.7), "1.50 times as slow 1.7 met"),
        (Line("a", 120, 100, "rate", 1.3), "1.20 times as many 1.3 NOT MET"),
        (Line("a", 120, 100, "rate"), "1.20 times as many"),
    ],
)
def test_a_line_is_judged_in_its_own_unit(line: Line, ending: str) -> None:
    assert " ".join(str(line).split()).endswith(ending)


def test_one_wrong_answer_ends_the_measurement() -> None:
    answers = iter([[(1, "a ")], [(1, "b")]])
    trial = Trial(lambda: next(answers), lambda rows: same_rows(rows, [(1, "a")]))
    with pytest.raises(WrongAnswer, match=r"literal.*'b'"):
        medians({"literal": lambda: trial}, 2)
