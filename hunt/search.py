"""From seeds to verdicts. A seed names one query, and each run of consecutive seeds shares one federation."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from hunt import census, loading, reruns
from hunt.changes import Change, history
from hunt.federations import Federation, federation
from hunt.queries import query
from hunt.trees import CUT, ROUNDED, Node
from hunt.trials import FAILS, Agreed, Answer, Failed, Skipped, Trials, Verdict, opened
from hunt.variants import varied
from hunt.ways import Way, all_ways, rerun_way, without_learning

SEEDS_PER_FEDERATION = 200
_DRAFTS, _VARIANTS = 4, 4


@dataclass(frozen=True)
class Finding:
    seed: int
    federation: Federation
    query: Node
    """If a rerun with other values has failed, it has their variants."""
    verdict: Verdict
    seen: frozenset[str]
    """What the census noted in any of the ways."""
    reruns: tuple[tuple[str, bool], ...] = ()
    """For each run that could have reused a plan, what was new in it, and whether it did."""
    changes: tuple[Change, ...] = ()
    """Those after which the query has failed."""


def search(
    seeds: Iterable[int],
    kinds: Sequence[str],
    servers: loading.Servers,
    ways: Callable[[int], Sequence[Way]] = all_ways,
    *,
    values_every: int = 0,
    changes_every: int = 0,
) -> Iterator[Finding]:
    """One seed in `values_every` is rerun with other values, and one in `changes_every` after changes. 0 means none.

    It patches Plait while it runs a query, so a process runs one search at a time.
    """
    for number, own in itertools.groupby(seeds, lambda seed: seed // SEEDS_PER_FEDERATION):
        drawn = federation(number, kinds)
        with opened(drawn, servers) as trials, census.watching() as seen, without_learning():
            for seed in own:
                tree, expected = _telling_query(seed, drawn, trials)
                seen.clear()
                found = Finding(seed, drawn, tree, trials.judge(tree, ways(seed), expected), frozenset(seen))
                if isinstance(found.verdict, Agreed) and values_every and seed % values_every == 0:
                    found = _with_values(found, trials)
                if isinstance(found.verdict, Agreed) and changes_every and (seed + 1) % changes_every == 0:
                    found = _after_changes(found, servers)
                yield found


def _with_values(found: Finding, trials: Trials) -> Finding:
    tree, kinds = varied(random.Random(f"values {found.seed}"), found.query, found.federation, _VARIANTS)
    runs = reruns.with_values(trials, tree, rerun_way(found.seed))
    named = (replace(run, after=kind) for kind, run in zip(kinds, runs, strict=False))
    return _with_runs(found, named, query=tree)


def _after_changes(found: Finding, servers: loading.Servers) -> Finding:
    if found.query.has(CUT) or found.query.has(ROUNDED):
        return found  # Two engines need not give such a query the same answer.
    drawn, changes = history(random.Random(f"changes {found.seed}"), found.federation, str(found.query))
    with contextlib.closing(reruns.after_changes(drawn, servers, found.query, rerun_way(found.seed), changes)) as runs:
        return _with_runs(found, runs, federation=drawn, changes=changes)


def _with_runs(found: Finding, runs: Iterator[reruns.Rerun], **on_failure: object) -> Finding:
    """The first run compiles the plan, so the census does not count it."""
    for number, run in enumerate(runs):
        if isinstance(run.verdict, Failed):
            return replace(found, verdict=run.verdict, **on_failure)
        if number:
            found = replace(found, reruns=(*found.reruns, (run.after, run.reused_plan)))
    return found


def _telling_query(seed: int, drawn: Federation, trials: Trials) -> tuple[Node, Answer | Skipped]:
    """An error or an empty answer shows few mistakes, so such a query is drawn again, a few times.

    For one seed in four, a query that fails is kept, because a source might overflow silently where DuckDB fails.
    """
    chance = random.Random(f"query {seed}")
    for _ in range(_DRAFTS):
        expected = trials.expected(tree := query(chance, drawn))
        if expected.rows if isinstance(expected, Answer) else (expected == FAILS and seed % 4 == 0):
            break
    return tree, expected
