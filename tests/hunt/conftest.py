from contextlib import ExitStack

import pytest

from hunt.reruns import after_changes, first_failure, with_values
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


@pytest.fixture
def rerun_failure(load, servers_for):
    """Runs the queries in turn on one engine, or the first after each change. None if DuckDB agrees each time."""

    def failure(federation, queries, way, *, changes=(), is_ordered=False):
        query = Node("query", (Node("", (queries[0],), variants=tuple(queries)), Node(ORDER if is_ordered else "", ())))
        if changes:
            return first_failure(after_changes(federation, servers_for(federation.sources), query, way, changes))
        return first_failure(with_values(load(federation), query, way))

    return failure
