"""`python -m hunt.faults`: starts the servers, deals out the faults, and counts how their queries end."""

import argparse
import contextlib
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from hunt import faults, options
from hunt.faults.campaign import Campaign, Outcome, campaign
from hunt.faults.kinds import FAULTS, Failed, Fault
from hunt.faults.victims import Victim
from testbed import servers
from testbed.cache import private_cache
from testbed.programs import ALL_KINDS

_MOST_DRAWS, _TOLD_EVERY = 10, 50


def _deck() -> list[tuple[Fault, int]]:
    """Each fault as often as its share says, with the number of its victim.

    The cluster's faults come last, since a cluster uses CPU even while it is idle.
    """
    deck = [(fault, place) for fault in FAULTS.values() for place in range(len(ALL_KINDS)) for _ in range(fault.share)]
    random.Random(0).shuffle(deck)
    return sorted(deck, key=lambda card: card[0].client == "clustered")


def _table(heading: str, rows: Mapping[str, Counter[Outcome]]) -> Iterator[str]:
    yield f"{heading:<22}{'hit':>9}" + "".join(f"{each.value:>9}" for each in Outcome)
    for name, counts in [*sorted(rows.items()), ("all", sum(rows.values(), Counter()))]:
        numbers = [counts.total() - counts[Outcome.MISSED], *(counts[each] for each in Outcome)]
        yield f"{name:<22}" + "".join(f"{each:>9,}" for each in numbers)


def _outcomes(running: Campaign, fault: Fault, victim: Victim, seed: int) -> Iterator[Outcome]:
    """A fault that comes after its query has ended shows nothing, so it is drawn again."""
    try:
        for draw in range(_MOST_DRAWS):
            yield (outcome := running.inject(fault, victim, seed + (draw << 32)))
            if outcome is not Outcome.MISSED:
                return
        raise Failed(f"It missed its query {_MOST_DRAWS} times.")
    except Failed as failure:
        raise Failed(f"Seed {seed}, {fault.name} at {victim.name}: {failure}") from failure


def main() -> int:
    parser, deck = argparse.ArgumentParser(prog="python -m hunt.faults", description=faults.__doc__), _deck()
    add = parser.add_argument
    add("--seeds", type=options.seeds, default=range(len(deck)), help=f"N or FROM:TO[:STEP] (default: 0:{len(deck)})")
    add("--only", nargs="+", choices=FAULTS, default=FAULTS, metavar="FAULT", help=f"of {', '.join(FAULTS)}")
    chosen = parser.parse_args()
    cards = [(seed, *card) for seed in chosen.seeds if (card := deck[seed % len(deck)])[0].name in chosen.only]
    if not cards:
        parser.error("none of these seeds has one of these faults")
    by_fault, by_victim = (defaultdict[str, Counter[Outcome]](Counter) for _ in range(2))
    try:
        with private_cache(), contextlib.ExitStack() as stack:
            started = [stack.enter_context(servers.start(kind, tls=False)) for kind in ALL_KINDS]
            running = stack.enter_context(campaign(started))
            for count, (seed, fault, place) in enumerate(cards, 1):
                for outcome in _outcomes(running, fault, victim := running.victims[place], seed):
                    by_fault[fault.name][outcome] += 1
                    by_victim[victim.name][outcome] += 1
                if count % _TOLD_EVERY == 0:
                    print(f"{count:,} of {len(cards):,}", file=sys.stderr, flush=True)
    except (servers.Unavailable, Failed) as error:
        sys.exit(str(error))
    print(*_table("fault", by_fault), "", *_table("victim", by_victim), sep="\n")
    print("\nNo answer was wrong, no query hung, and nothing was left behind.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
