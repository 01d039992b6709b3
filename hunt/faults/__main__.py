"""`python -m hunt.faults`: starts the servers, deals out the faults, and counts how their queries end."""

import argparse
import contextlib
import os
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from unittest import mock

from hunt import faults, options
from hunt.faults.campaign import Outcome, campaign
from hunt.faults.kinds import FAULTS, Failed, Fault
from testbed import servers
from testbed.programs import ALL_KINDS


def _deck() -> list[tuple[Fault, int]]:
    """Each fault by its share, with each victim's number. An idle cluster is costly, so its faults go last."""
    deck = [(fault, place) for fault in FAULTS.values() for place in range(len(ALL_KINDS)) for _ in range(fault.share)]
    random.Random(0).shuffle(deck)
    return sorted(deck, key=lambda card: card[0].client == "clustered")


def _table(heading: str, rows: Mapping[str, Counter[Outcome]]) -> Iterator[str]:
    yield f"{heading:<22}{'faults':>9}{'hit':>9}" + "".join(f"{each.value:>9}" for each in [*Outcome][1:])
    for name, counts in [*sorted(rows.items()), ("all", sum(rows.values(), Counter()))]:
        numbers = [counts.total(), counts.total() - counts[Outcome.MISSED], *(counts[it] for it in [*Outcome][1:])]
        yield f"{name:<22}" + "".join(f"{each:>9,}" for each in numbers)


def main() -> int:
    parser, deck = argparse.ArgumentParser(prog="python -m hunt.faults", description=faults.__doc__), _deck()
    add = parser.add_argument
    add("--seeds", type=options.seeds, default=range(len(deck)), help=f"N or FROM:TO[:STEP] (default: 0:{len(deck)})")
    add("--only", nargs="+", choices=FAULTS, default=FAULTS, metavar="FAULT", help=f"of {', '.join(FAULTS)}")
    chosen = parser.parse_args()
    by_fault, by_victim = (defaultdict[str, Counter[Outcome]](Counter) for _ in range(2))
    with contextlib.ExitStack() as stack:
        # Plait keeps the costs that it learns in the user's cache.
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(mock.patch.dict(os.environ, XDG_CACHE_HOME=cache))
        try:
            started = [stack.enter_context(servers.start(kind, tls=False)) for kind in ALL_KINDS]
        except servers.Unavailable as error:
            sys.exit(str(error))
        running = stack.enter_context(campaign(started))
        for seed in chosen.seeds:
            fault, place = deck[seed % len(deck)]
            if fault.name not in chosen.only:
                continue
            try:
                outcome = running.inject(fault, victim := running.victims[place], seed)
            except Failed as failure:
                print(f"Seed {seed}, {fault.name} at {victim.name}: {failure}", flush=True)
                return 1
            by_fault[fault.name][outcome] += 1
            by_victim[victim.name][outcome] += 1
    print(*_table("fault", by_fault), "", *_table("victim", by_victim), sep="\n")
    print("\nNo answer was wrong, no query hung, and nothing was left behind.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
