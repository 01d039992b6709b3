"""`python -m hunt.concepts`: starts the servers, hunts, and counts what was reached."""

import argparse
import itertools
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from hunt.concepts.loading import KINDS
from hunt.concepts.trials import Finding, search
from hunt.loading import started
from hunt.options import seeds
from testbed.cache import private_cache


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m hunt.concepts", description="Compare conceptual queries with their meaning in plain Python."
    )
    parser.add_argument("--seeds", type=seeds, default=range(1000), help="N, FROM:TO or FROM:TO:STEP (default: 0:1000)")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="the sources to use (default: all)")
    parser.add_argument("--every", type=int, default=8, metavar="N", help="run each Nth on the sources (default: 8)")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no seed after so long")
    chosen = parser.parse_args(arguments)
    if chosen.every < 1:
        parser.error("--every must be above 0.")
    kinds = [each for each in KINDS if each in chosen.kinds]
    with private_cache(), started(kinds) as servers:
        deadline = time.monotonic() + chosen.seconds
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, chosen.seeds)
        return 1 if _report(search(in_time, kinds, servers, chosen.every)) else 0


def _report(findings: Iterable[Finding]) -> int:
    """Prints the findings, and returns the number of failures."""
    outcomes, reached = Counter({"agreed": 0, "were rightly refused": 0, "failed": 0}), Counter[str]()
    for each in findings:
        if each.failure:
            print(f"Seed {each.seed}: {each.question}\n{each.failure}\n", flush=True)
        else:
            reached.update(each.features)
        outcomes["failed" if each.failure else "were rightly refused" if each.is_refused else "agreed"] += 1
    lines = [
        *sorted(reached.items(), key=lambda each: each[0].lower()),
        ("queries", outcomes.total()),
        *outcomes.items(),
    ]
    print(*(f"{count:>10,}  {name}" for name, count in lines), sep="\n")
    return outcomes["failed"]


if __name__ == "__main__":
    sys.exit(main())
