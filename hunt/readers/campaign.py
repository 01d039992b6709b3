"""Tries a range of seeds on each reader, shrinks what fails, and prints the counts."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from hunt.readers.inputs import Input, drawn
from hunt.readers.trials import FAILED, KINDS, Outcome

Judge = Callable[[Input], Outcome]
_LONGEST_SHOWN = 1000


def run(judge: Judge, readers: Sequence[str], seeds: Iterable[int], shrink_seconds: float) -> bool:
    """Returns whether no input failed. Of the inputs that fail in the same way, only the first is shrunk."""
    counts: dict[str, Counter[str]] = {reader: Counter() for reader in readers}
    faults: dict[tuple[str, str], list[int]] = {}
    for seed in seeds:
        for reader in readers:
            outcome = judge(given := drawn(reader, seed))
            counts[reader][outcome.kind] += 1
            if outcome.kind == FAILED:
                if (reader, outcome.fault) not in faults:
                    _show(seed, shrunk(judge, given, outcome.fault, shrink_seconds), outcome)
                faults.setdefault((reader, outcome.fault), []).append(seed)
    print(f"{'reader':12}", *(f"{heading:>8}" for heading in ("inputs", *KINDS)))
    for reader, count in counts.items():
        print(f"{reader:12}", *(f"{number:8,}" for number in (count.total(), *(count[kind] for kind in KINDS))))
    for (reader, fault), failed in faults.items():
        print(f"{reader}: {fault}: {len(failed):,} inputs, with the seeds {', '.join(map(str, failed[:10]))}")
    return not faults


def shrunk(judge: Judge, given: Input, fault: str, seconds: float) -> Input:
    """Removes each run of tokens that the fault does not need, trying long runs first."""
    parts, deadline = re.findall(rb"\w+|\W", given.data), time.monotonic() + seconds
    length = len(parts)
    while length := length // 2:
        for start in reversed(range(0, len(parts), length)):
            fewer = parts[:start] + parts[start + length :]
            if time.monotonic() < deadline and judge(replace(given, data=b"".join(fewer))).fault == fault:
                parts = fewer
    return replace(given, data=b"".join(parts))


def _show(seed: int, given: Input, outcome: Outcome) -> None:
    print(f"--readers {given.reader} --seeds {seed} fails with {outcome.fault}")
    print(f"  {_cut(ascii(outcome.message))}\n  {_cut(repr(given.data))}")
    print(f"  asked: {given.query}\n" if given.query else "", flush=True)


def _cut(text: str) -> str:
    """Shortens a text for printing: a long repetition is shown once, with its count."""
    text = re.sub(r"(.{1,20}?)\1{19,}", lambda run: f"<{run[1]} * {len(run[0]) // len(run[1])}>", text[:100_000])
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
