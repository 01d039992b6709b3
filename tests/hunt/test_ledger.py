import pytest

from hunt import campaign, options
from hunt.ledger import AGREED, FAILED, SKIPPED, Entry, Ledger, in_a_row, report

OUTCOMES = {"a": AGREED, "s": SKIPPED, "f": FAILED}


def entries(text):
    """One letter for each seed, and a blank for one that has not run."""
    return [
        Entry(seed, OUTCOMES[letter], "why", ["flatten a subquery"])
        for seed, letter in enumerate(text)
        if letter != " "
    ]


@pytest.mark.parametrize(("text", "count"), [("", 0), ("aaa", 3), ("asa", 2), ("aafa", 2), ("a aaa aa", 3), ("sfs", 0)])
def test_a_failure_or_a_gap_ends_a_run_and_a_skip_adds_nothing(text, count):
    assert in_a_row(entries(text)[::-1]) == count


def test_a_rule_counts_only_in_queries_that_agreed():
    lines = [" ".join(line.split()) for line in report(entries("asfa"), ["sqlite"])]
    assert {"2 flatten a subquery", "0 share a fetch", "1 skipped: why (seeds 1)", "1 failed: why (seeds 2)"} <= {
        *lines
    }


def test_a_failure_stays_though_its_seed_agrees_later(tmp_path):
    ledger = Ledger(tmp_path, ())
    for each in entries("f") + entries("a"):
        ledger.add(each)
    assert Ledger(tmp_path, ()).entries() == entries("f")
    assert Ledger(tmp_path, "other options").entries() == []


def test_a_hunt_goes_on_where_it_stopped_and_in_several_processes(tmp_path, capsys):
    def hunted(*arguments):
        assert campaign.run(options.parse(["--kinds=sqlite", "--drawn", f"--ledger={tmp_path}", *arguments]), {})
        return capsys.readouterr().out.splitlines()[-1].split()[0]

    assert hunted("--seeds=199") == "1"
    assert hunted("--seeds=199:201", "--jobs=2") == "1"
    assert hunted("--seeds=199:201") == "0"
    assert sorted(each.seed for each in Ledger(tmp_path, (("sqlite",), True, 1, 500)).entries()) == [199, 200]


@pytest.mark.parametrize("argument", ["--seeds=5:5", "--seeds=a", "--seeds=1:2:0", "--kinds=oracle", "--jobs=0"])
def test_a_wrong_option_is_named(argument, capsys):
    with pytest.raises(SystemExit):
        options.parse([argument])
    assert f"argument {argument.partition('=')[0]}" in capsys.readouterr().err
