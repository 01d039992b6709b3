"""The quick slice of the hunt in the readers, and proof that its verdicts and its fence hold."""

import contextlib

import pytest

import plait
from hunt.readers import campaign, samples, trials
from hunt.readers.inputs import VALID, Input
from hunt.readers.trials import FAILED, FENCED, RESULT
from hunt.readers.watching import Watched
from plait.catalog import federation


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    with trials.opened(tmp_path_factory.mktemp("readers")) as opened:
        yield opened.judge


@pytest.mark.parametrize("reader", VALID)
def test_the_inputs_are_valid_before_they_are_damaged(judge, reader):
    for text, queries in VALID[reader].items():
        outcome = judge(Input(reader, text.encode(), *queries[:1]))
        assert outcome.kind == (FENCED if "db.invalid" in text else RESULT), outcome


def test_damaged_inputs_give_a_result_or_an_error(judge):
    assert campaign.run(judge, list(VALID), range(8), shrink_seconds=0)


@pytest.mark.parametrize(
    "text",
    [
        'sources.a = "../a.csv"',
        'sources.a = "sqlite:///%2E%2E/a.db"',
        'sources.a = "sqlite:///FOLDER/a.db"',
        'sources."a{x}" = { url = "{x}FOLDER/a.csv", each = { x = [""] } }',
        'sources.a = { url = "a.csv", annotations = "FOLDER/a.toml" }',
        'settings.spill_directory = "../spill"',
    ],
)
def test_what_lies_outside_the_folder_is_not_touched(judge, tmp_path, text):
    assert judge(Input("federation", text.replace("FOLDER", str(tmp_path)).encode())).kind == FENCED


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        (RecursionError(), "RecursionError in read_federation"),
        (plait.InternalError(), "InternalError in read_federation"),
        (plait.ProgrammingError(f"It is {samples.PASSWORD}."), "a password is shown"),
    ],
)
def test_a_fault_is_caught(judge, monkeypatch, error, fault):
    def read_links(*_):
        raise error

    monkeypatch.setattr(federation, "read_links", read_links)
    outcome = judge(Input("federation", f'sources.a = {{ url = "a", password = "{samples.PASSWORD}" }}'.encode()))
    assert (outcome.kind, outcome.fault[: len(fault)]) == (FAILED, fault)


def test_a_failure_is_shrunk_and_printed_with_its_seed(capsys):
    def judge(given):
        return trials.Outcome(FAILED, "a fault") if b"FROM" in given.data else trials.Outcome(RESULT)

    assert not campaign.run(judge, ["opm"], range(3, 9), shrink_seconds=60)
    assert "--readers opm --seeds 3 fails with a fault\n  ''\n  b'FROM'\n" in capsys.readouterr().out


def test_a_hang_is_a_failure():
    with contextlib.closing(Watched(patience=0.1)) as watched:
        assert watched.judge(Input("opm", b"SELECT sum(hash(range)) FROM range(1e15::BIGINT)")).fault == "a hang"
