"""The quick slice of the hunt: a few queries on each kind of source. `make fuzz` runs long."""

import random

import pytest

from hunt import census
from hunt.federations import Column, Federation, Table, federation
from hunt.queries import query
from hunt.search import SEEDS_PER_FEDERATION, search
from hunt.trees import Node
from hunt.trials import Agreed, Failed
from hunt.values import KINDS
from hunt.ways import Way


@pytest.mark.parametrize("kind", KINDS)
def test_generated_queries_agree(kind, servers_for):
    first = KINDS.index(kind) * SEEDS_PER_FEDERATION
    findings = list(search(range(first, first + 12), [kind], servers_for([kind])))
    assert [(each.seed, str(each.query), each.verdict) for each in findings if isinstance(each.verdict, Failed)] == []
    assert sum(isinstance(each.verdict, Agreed) for each in findings) >= 9


def test_a_seed_decides_everything():
    assert federation(3, KINDS) == federation(3, KINDS) != federation(4, KINDS)
    texts = [str(query(random.Random(seed), federation(3, KINDS))) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize(
    ("way", "encoding", "operator"),
    [
        (Way("largest"), None, None),
        (Way(draw=1), "keys as a list", "in_integers"),
        (Way(draw=1, encoding="bitmap"), "keys as a bitmap", "in_bitmap"),
        (Way(draw=1, encoding="ranges"), "keys as ranges", ">="),
    ],
)
def test_the_census_sees_the_encoding_that_is_forced(load, way, encoding, operator):
    columns, rows = (Column("k", "BIGINT"),), (("1",), ("4",), ("6",))
    trials = load(Federation((Table("a", "postgresql", columns, rows), Table("b", "sqlite", columns, rows))))
    with census.watching() as seen:
        verdict = trials.judge(Node("query", ("SELECT a.k FROM b LEFT JOIN a ON a.k = b.k",)), [way])
    assert verdict == Agreed(is_empty=False)
    assert {each for each in seen if each.startswith("keys as")} == {encoding} - {None}
    assert operator is None or census.sent(operator, "postgresql") in seen
