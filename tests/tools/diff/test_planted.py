"""`diff` finds just what `EXCEPT ALL` finds in DuckDB. `python -m hunt.diff` runs many more seeds."""

import pytest

from hunt import diff
from hunt.values import KINDS
from testbed.programs import ALL_KINDS

SUMMING = ("postgresql", "mariadb", "mysql", "duckdb")


def seeds(kinds):
    pairs = diff.pairs_of(kinds)
    return [pytest.param(seed, pair, id="-".join(pair)) for seed, pair in enumerate(pairs)]


def servers(request, kinds):
    return {kind: request.getfixturevalue(kind) for kind in kinds if kind in ALL_KINDS}


@pytest.mark.parametrize(("seed", "pair"), seeds(KINDS))
def test_planted_differences_are_found(request, seed, pair):
    diff.check(seed, KINDS, servers(request, pair))


@pytest.mark.parametrize("kind", SUMMING[:-1])
def test_a_server_spells_every_awkward_value_as_duckdb_does(request, kind):
    """Another spelling would give no wrong answer, but have equal rows fetched."""
    diff.check_equal(1, (kind, "duckdb"), servers(request, [kind]))
