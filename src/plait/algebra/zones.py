"""The clock changes of time zones, as DuckDB knows them. A server's own zones may differ, so Plait never uses those."""

import bisect
import functools
import itertools
from typing import NamedTuple

import duckdb

from plait import embedded
from plait.algebra.moments import DAY, EPOCH, HOUR, MINUTE, SECOND, year_start

UTC = "UTC"
SPAN = range(year_start(1990), year_start(2040))
"""The time for which a source is told a zone's clock changes."""
REACH = 3 * DAY
"""A clock change moves no time that is further from it than this, whether that time is local or in UTC."""
_BLOCK = 1024 * DAY
"""DuckDB is asked for so long a time at once."""


class Change(NamedTuple):
    """At an instant, the offset from UTC changes. All are in microseconds."""

    at: int
    before: int
    after: int

    @property
    def unclear(self) -> tuple[int, int]:
        """The start and the end of the local times that are skipped or repeated."""
        return self.at + min(self.before, self.after), self.at + max(self.before, self.after)

    def touches(self, local: int) -> bool:
        """Whether the clocks change at a local time, or skip or repeat it."""
        return self.unclear[0] <= local <= self.unclear[1]


class Steps(NamedTuple):
    """A function that adds one of `shifts` to a timestamp. At each of `starts`, the next shift takes over."""

    starts: tuple[int, ...]
    shifts: tuple[int, ...]

    def shifted(self, moment: int) -> int:
        return moment + self.shifts[bisect.bisect_right(self.starts, moment)]


class History(NamedTuple):
    """A zone's first offset and its clock changes, for some stretch of time."""

    first: int
    changes: tuple[Change, ...]

    @property
    def offsets(self) -> tuple[int, ...]:
        return self.first, *(each.after for each in self.changes)

    def to_local(self) -> Steps:
        return Steps(tuple(each.at for each in self.changes), self.offsets)

    def to_instant(self) -> Steps:
        """DuckDB reads a repeated local time as the later instant, and a skipped one with the offset before the gap."""
        return Steps(tuple(each.at + each.after for each in self.changes), tuple(-each for each in self.offsets))


def is_fixed(zone: str) -> bool:
    """Whether the zone is known to have one offset for all time."""
    return zone.upper() in (UTC, "GMT") or zone.upper().startswith("ETC/")


def exists(zone: str) -> bool:
    try:
        around(zone, SPAN.stop)
    except duckdb.Error:
        return False
    return True


def around(zone: str, moment: int) -> History:
    """What a zone does within `REACH` of a moment."""
    start = moment - moment % _BLOCK
    first, changes = _history(zone, start - REACH, start + _BLOCK + REACH)
    first = next((each.after for each in reversed(changes) if each.at < moment - REACH), first)
    return History(first, tuple(each for each in changes if abs(each.at - moment) <= REACH))


def in_span(zone: str) -> History:
    """It also covers the start of the local year of each instant in the span."""
    return _history(zone, SPAN.start - 367 * DAY, SPAN.stop + REACH)


@functools.lru_cache(maxsize=1024)
def _history(zone: str, start: int, end: int) -> History:
    """Finds the days on which the offset changes, and then the hour, minute and second. No zone changes twice a day."""
    if zone == UTC:
        return History(0, ())
    starts, length, firsts = [start], end - start, []
    offset = f"epoch_us(timezone({embedded.quote_text(zone)}, make_timestamptz(t))) - t"
    with embedded.scratch() as cursor:
        for step in (DAY, HOUR, MINUTE, SECOND):
            count = length // step + 1
            listed = f"unnest(CAST('{[each - EPOCH for each in starts]}' AS BIGINT[])) AS a(s), range({count}) AS b(k)"
            query = f"SELECT {offset} FROM (SELECT s, s + k * {step} AS t FROM {listed}) ORDER BY s, t"
            offsets = [each for (each,) in cursor.execute(query).fetchall()]
            firsts.append(offsets[0])
            changes = [
                Change(starts[place // count] + place % count * step, before, after)
                for place, (before, after) in enumerate(itertools.pairwise(offsets), 1)
                if before != after and place % count
            ]
            if not changes:
                break
            starts, length = [each.at - step for each in changes], step
    return History(firsts[0], tuple(changes))
