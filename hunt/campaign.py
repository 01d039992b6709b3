"""Runs a hunt on servers that are up, and prints what it finds."""

import argparse
import functools
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from hunt import loading
from hunt.ledger import FAILED, Ledger, entry, is_idle, report
from hunt.search import SEEDS_PER_FEDERATION, Finding, search
from hunt.shrinking import Case, as_test, shrunk
from hunt.teeth import TEETH, bite
from hunt.trials import Failed
from hunt.ways import all_ways, drawn_ways
from testbed.cache import private_cache

_Task, _Result = TypeVar("_Task"), TypeVar("_Result")


def run(options: argparse.Namespace, servers: loading.Servers) -> bool:
    """Whether no query failed, or with `teeth`, whether every broken condition was caught."""
    with tempfile.TemporaryDirectory() as scratch, private_cache():
        began = time.time()
        if options.teeth is not None:
            numbers = options.teeth or range(1, len(TEETH) + 1)
            caught = sum(_spread(functools.partial(_bite, options, servers), numbers, options.jobs))
            print(f"{caught} of {len(numbers)} broken conditions were caught, in {time.time() - began:,.0f} s")
            return caught == len(numbers)
        ledger = Ledger(
            options.ledger or Path(scratch), (options.kinds, options.drawn, options.values, options.changes)
        )
        done = {each.seed for each in ledger.entries() if each.outcome != FAILED}
        pending = (seed for seed in options.seeds if seed not in done)
        batches = [list(own) for _, own in itertools.groupby(pending, lambda seed: seed // SEEDS_PER_FEDERATION)]
        hunts = functools.partial(_hunt, options, servers, began + options.seconds, ledger)
        count = sum(_spread(hunts, batches, options.jobs))
        entries = ledger.entries()
        print(*report(entries, options.kinds), f"{count:>10,}  ran now, in {time.time() - began:,.0f} s", sep="\n")
        return all(each.outcome != FAILED for each in entries) and not is_idle(entries)


def _spread(work: Callable[[_Task], _Result], tasks: Iterable[_Task], jobs: int) -> list[_Result]:
    if jobs == 1:
        return list(map(work, tasks))
    context = multiprocessing.get_context("spawn")
    numbers = context.SimpleQueue()
    for number in range(jobs):
        numbers.put(number)
    with ProcessPoolExecutor(jobs, context, _take_core, (numbers,)) as pool:
        return list(pool.map(work, tasks))


def _take_core(numbers: "multiprocessing.SimpleQueue[int]") -> None:
    """Keeps this process on a core of its own. DuckDB then starts no threads, which only cost time on so few rows."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[numbers.get() % len(cores)]})


def _until(deadline: float, seeds: Sequence[int]) -> Iterator[int]:
    return itertools.takewhile(lambda _: time.time() < deadline, seeds)


def _hunt(
    options: argparse.Namespace, servers: loading.Servers, deadline: float, ledger: Ledger, seeds: Sequence[int]
) -> int:
    count = 0
    ways = drawn_ways if options.drawn else all_ways
    reruns = {"values_every": options.values, "changes_every": options.changes}
    for finding in search(_until(deadline, seeds), options.kinds, servers, ways, **reruns):
        ledger.add(entry(finding))
        count += 1
        if isinstance(finding.verdict, Failed):
            print(_described(finding, finding.verdict, servers, options.shrink), flush=True)
    return count


def _described(finding: Finding, failure: Failed, servers: loading.Servers, seconds: float) -> str:
    case = shrunk(Case(finding.federation, finding.query, failure, finding.changes), servers, seconds)
    detail = "".join(f"# {line}\n" for line in case.failure.detail.splitlines())
    return f"# Seed {finding.seed}: {failure.symptom}\n{detail}{as_test(case, f'seed_{finding.seed}')}"


def _bite(options: argparse.Namespace, servers: loading.Servers, number: int) -> bool:
    tooth = TEETH[number - 1]
    finding = bite(tooth, _until(time.time() + options.seconds, options.seeds), options.kinds, servers)
    outcome = "NOT CAUGHT" if finding is None else f"caught by seed {finding.seed}"
    print(f"{number:>2}  {outcome:<20}  {tooth.condition}", flush=True)
    return finding is not None
