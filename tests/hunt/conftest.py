from contextlib import ExitStack

import pytest

from hunt.trees import ORDER, Node
from hunt.trials import Agreed, opened
from testbed.programs import ALL_KINDS


@pytest.fixture
def servers_for(request):
    """Only the servers that these kinds of source need are started."""
    return lambda kinds: {kind: request.getfixturevalue(kind) for kind in kinds if kind in ALL_KINDS}


@pytest.fixture
def load(servers_for):
    with ExitStack() as cleanup:
        yield lambda federation: cleanup.enter_context(opened(federation, servers_for(federation.sources)))


@pytest.fixture
def answer(load):
    """The rows on which Plait and DuckDB agree, as texts."""

    def agreed(federation, sql, way, *, is_ordered=False):
        trials, query = load(federation), Node("query", (sql, Node(ORDER if is_ordered else "", ())))
        verdict = trials.judge(query, [way])
        assert isinstance(verdict, Agreed), verdict
        return trials.expected(query).texts(is_ordered=is_ordered)

    return agreed
