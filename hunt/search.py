"""From seeds to verdicts. A seed names one query, and with its neighbours one federation."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from hunt import census, loading
from hunt.federations import Federation, federation
from hunt.queries import query
from hunt.trees import Node
from hunt.trials import FAILS, Answer, Skipped, Trials, Verdict, opened
from hunt.ways import Way, all_ways

SEEDS_PER_FEDERATION = 200
_DRAFTS = 4


@dataclass(frozen=True)
class Finding:
    seed: int
    federation: Federation
    query: Node
    verdict: Verdict
    seen: frozenset[str]
    """What the census noted in any of the ways."""


def search(
    seeds: Iterable[int],
    kinds: Sequence[str],
    servers: loading.Servers,
    ways: Callable[[int], Sequence[Way]] = all_ways,
) -> Iterator[Finding]:
    """It patches Plait while it runs a query, so a process runs one search at a time."""
    for number, own in itertools.groupby(seeds, lambda seed: seed // SEEDS_PER_FEDERATION):
        drawn = federation(number, kinds)
        with opened(drawn, servers) as trials, census.watching() as seen:
            for seed in own:
                tree, expected = _telling_query(seed, drawn, trials)
                seen.clear()
                verdict = trials.judge(tree, ways(seed), expected)
                yield Finding(seed, drawn, tree, verdict, frozenset(seen))


def _telling_query(seed: int, drawn: Federation, trials: Trials) -> tuple[Node, Answer | Skipped]:
    """An error or an empty answer shows few mistakes, so such a query gives way to another, a few times.

    For one seed in four an error stays, since a source may overflow without a word.
    """
    chance = random.Random(f"query {seed}")
    for _ in range(_DRAFTS):
        expected = trials.expected(tree := query(chance, drawn))
        if expected.rows if isinstance(expected, Answer) else (expected == FAILS and seed % 4 == 0):
            break
    return tree, expected
