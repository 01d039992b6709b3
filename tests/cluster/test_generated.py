"""The hunt's queries, on a cluster. PLAIT_RANDOM_QUERIES asks for more of them, on every kind of source."""

import os
import random
from unittest import mock

import pytest

import plait
from hunt.federations import federation
from hunt.queries import query
from hunt.trials import Agreed, Failed, opened
from hunt.values import KINDS
from hunt.ways import Way
from plait.worker import Plugin
from testbed.programs import ALL_KINDS
from tests.cluster.workers import assert_nothing_is_left, crowded

ASKED = int(os.environ.get("PLAIT_RANDOM_QUERIES", 0))
FEDERATIONS, QUERIES_EACH = (-(-ASKED // 25), 25) if ASKED else (1, 8)


def scattered(number):
    """The first federation from this number's own seeds that has several sources."""
    kinds = KINDS if ASKED else ("postgresql", "sqlite", "duckdb")
    drawn = (federation(number + 1000 * len(kinds) * attempt, kinds) for attempt in range(100))
    return next(each for each in drawn if len(each.sources) > 1)


@pytest.mark.parametrize("number", range(FEDERATIONS))
def test_generated_queries(dask, request, number):
    chance, drawn, connect = random.Random(number), scattered(number), plait.connect
    # The client reads the source of place 3 itself.
    near = {place: [kind] for place, kind in zip(chance.sample(range(4), 4), drawn.sources, strict=False)}

    def on_cluster(file, **settings):
        dask.register_plugin(Plugin(file, near, insecure=True))
        return connect(file, cluster=dask, **settings)

    servers, verdicts = {kind: request.getfixturevalue(kind) for kind in drawn.sources if kind in ALL_KINDS}, []
    with mock.patch.object(plait, "connect", on_cluster), opened(drawn, servers) as trials:
        for draw in range(QUERIES_EACH):
            tree = query(chance, drawn)
            verdicts.append((str(tree), trials.judge(tree, [Way(draw=draw)])))
            with crowded():
                verdicts.append((str(tree), trials.judge(tree, [Way("smallest"), Way(draw=draw)])))
    assert [each for each in verdicts if isinstance(each[1], Failed)] == []
    assert Agreed(is_empty=False) in [verdict for _, verdict in verdicts]
    assert_nothing_is_left(dask)
