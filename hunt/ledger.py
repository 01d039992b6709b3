"""The verdicts of a hunt, kept in a file so that it can be resumed, and shared among processes."""

import fcntl
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import plait
from hunt import census, changes, reruns, variants
from hunt.search import Finding
from hunt.trials import Agreed, Failed

AGREED, SKIPPED, FAILED = "agreed", "skipped", "failed"
_EMPTY = "with no rows"
_SHOWN_SEEDS = 3
_RERUNS_TO_TELL, _LEAST_REUSE = 100, 0.2


@dataclass(frozen=True)
class Entry:
    seed: int
    outcome: str
    reason: str
    seen: list[str]
    reruns: Sequence[tuple[str, bool]] = ()


def entry(finding: Finding) -> Entry:
    verdict, seen = finding.verdict, sorted(finding.seen)
    if isinstance(verdict, Agreed):
        return Entry(finding.seed, AGREED, _EMPTY * verdict.is_empty, seen, finding.reruns)
    if isinstance(verdict, Failed):
        return Entry(finding.seed, FAILED, verdict.symptom, seen, finding.reruns)
    return Entry(finding.seed, SKIPPED, verdict.reason, seen, finding.reruns)


class Ledger:
    """The verdicts for one state of the code and one choice of options. Any other has a file of its own."""

    def __init__(self, folder: Path, options: object) -> None:
        digest = hashlib.sha256(repr(options).encode())
        for package in (Path(plait.__file__).parent, Path(__file__).parent):
            for file in sorted(package.rglob("*.py")):
                digest.update(file.read_bytes())
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{digest.hexdigest()[:16]}.jsonl"
        self.path.touch()

    def add(self, new: Entry) -> None:
        with self.path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps(asdict(new)) + "\n")

    def entries(self) -> list[Entry]:
        """The entry for each seed. A seed that has failed stays failed, even if a later run agrees."""
        with self.path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            found = sorted((_read(line) for line in file), key=lambda each: each.outcome == FAILED)
        return list({each.seed: each for each in found}.values())


def _read(line: str) -> Entry:
    fields = json.loads(line)
    return Entry(**fields | {"reruns": tuple(map(tuple, fields["reruns"]))})


def is_idle(entries: Sequence[Entry]) -> bool:
    """Whether many reruns have shown nothing about kept plans, since hardly any of them reused one."""
    reused = [reused for each in entries for _, reused in each.reruns]
    return len(reused) >= _RERUNS_TO_TELL and sum(reused) < _LEAST_REUSE * len(reused)


def in_a_row(entries: Sequence[Entry]) -> int:
    """The most queries that agree among consecutive seeds without a failure. A skipped one adds nothing."""
    longest, count, following = 0, 0, None
    for each in sorted(entries, key=lambda each: each.seed):
        if each.seed != following or each.outcome == FAILED:
            count = 0
        count += each.outcome == AGREED
        longest, following = max(longest, count), each.seed + 1
    return longest


def report(entries: Sequence[Entry], kinds: Sequence[str]) -> Iterator[str]:
    seen = Counter(name for each in entries if each.outcome == AGREED for name in each.seen)
    yield "Queries that agreed, by the rules that fired"
    yield from (f"{seen[rule]:>10,}  {rule}" for rule in census.RULES)
    yield "\nQueries that agreed, by the operators that were sent"
    yield "".join(f"{kind:>11}" for kind in kinds)
    for operator in census.OPERATORS:
        yield "".join(f"{seen[census.sent(operator, kind)]:>11,}" for kind in kinds) + f"  {operator}"
    runs = Counter(run for each in entries for run in each.reruns)
    yield "\nReruns that did not fail, by what was new in them"
    yield f"{'kept plan':>11}{'new plan':>11}"
    for kind in (*variants.KINDS, *changes.ACTIONS, reruns.NO_CHANGE):
        yield f"{runs[kind, True]:>11,}{runs[kind, False]:>11,}  {kind}"
    if is_idle(entries):
        yield "FAILED: hardly any rerun reused a plan."
    seeds: dict[tuple[str, str], list[int]] = defaultdict(list)
    for each in entries:
        seeds[each.outcome, each.reason].append(each.seed)
    yield ""
    for (outcome, reason), found in sorted(seeds.items()):
        examples = "" if outcome == AGREED else f" (seeds {', '.join(map(str, sorted(found)[:_SHOWN_SEEDS]))})"
        yield f"{len(found):>10,}  {outcome}{reason and f': {reason}'}{examples}"
    yield f"{in_a_row(entries):>10,}  agreed in a row"
