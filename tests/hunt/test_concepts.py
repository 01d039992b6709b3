"""The quick slice of `python -m hunt.concepts`."""

import pytest

from hunt.concepts.__main__ import main
from hunt.concepts.loading import KINDS
from hunt.concepts.trials import SEEDS_PER_FEDERATION, search
from plait.frontends.concepts import repeats


@pytest.mark.parametrize("federation", range(3))
def test_conceptual_queries_agree_with_their_meaning(federation, servers_for):
    kinds, end = ["sqlite"] if federation else KINDS, (federation + 1) * SEEDS_PER_FEDERATION
    findings = list(search(range(end - 12, end), kinds, servers_for(kinds), every=8))
    assert [(each.seed, each.question, each.failure) for each in findings if each.failure] == []
    assert {"an object in several sources", "run on the sources"} <= {it for each in findings for it in each.features}


def test_a_wrong_answer_is_printed_with_its_seed(monkeypatch, capsys):
    monkeypatch.setattr(repeats, "minds_repeats", lambda node: False)
    assert main(["--seeds", "7", "--kinds", "sqlite"]) == 1
    assert capsys.readouterr().out.startswith("Seed 7: SELECT ")
