"""`python -m hunt.speed`: starts the servers, and reports each default plan that is slow or wrong."""

import math
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from hunt import loading, options
from hunt.federations import Table
from hunt.speed.trials import Finding, search
from testbed.cache import private_cache

_PASSED, _SLOW, _FAILED = "passed", "were too slow", "failed or gave a wrong answer"
_LINE_LENGTH = 600


def main(arguments: Sequence[str] | None = None) -> int:
    description = "Compare the time of default plans with that of copying the tables."
    chosen = options.common_parser("python -m hunt.speed", description).parse_args(arguments)
    with private_cache(), loading.started(chosen.kinds) as servers:
        return 0 if report(search(chosen.seeds, chosen.kinds, servers)) else 1


def report(findings: Iterable[Finding]) -> bool:
    """Prints the findings, and returns whether all queries passed."""
    began, outcomes = time.monotonic(), Counter(dict.fromkeys((_PASSED, _SLOW, _FAILED), 0))
    for finding in findings:
        outcome = _FAILED if finding.timing is None else _SLOW if finding.timing.is_slow else _PASSED
        outcomes[outcome] += 1
        if outcome != _PASSED:
            print(*(textwrap.shorten(line, _LINE_LENGTH) for line in _described(finding)), "", sep="\n", flush=True)
    print(*(f"{count:>10,}  {name}" for name, count in outcomes.items()), sep="\n")
    print(f"{outcomes.total():>10,}  ran, in {time.monotonic() - began:,.0f} s")
    return outcomes[_PASSED] == outcomes.total()


def _described(finding: Finding) -> Iterator[str]:
    if (timing := finding.timing) is None:
        yield f"Seed {finding.seed} failed"
    else:
        taken = "was cut short" if math.isinf(timing.default) else f"took {timing.default:.2f} s"
        yield f"Seed {finding.seed} {taken}, and the copy took {timing.copy:.2f} s"
    yield finding.sql
    for table in finding.federation.tables:
        if f" {table.name} AS " in finding.sql:
            yield f"{_layout(table)}, {'with' if finding.federation.has_statistics else 'no'} statistics"
    yield from finding.detail.splitlines()


def _layout(table: Table) -> str:
    kind = str(table.home)
    keys = ", ".join(f"{each.name} {each.declaration(kind)}" for each in table.columns if each.name in ("x", "y"))
    indexes = " ".join("+".join(column.name for column in index) for index in table.indexes) or "none"
    return (
        f"{kind}.{table.name}: {len(table.rows):,} rows, {keys}, key {'+'.join(table.key) or 'none'}, indexes {indexes}"
    )


if __name__ == "__main__":
    sys.exit(main())
