"""SQL for dates that may not exist, and for TIMESTAMP columns in a session whose time zone is not UTC."""

from collections import Counter
from datetime import date, datetime, timedelta

from plait.algebra.queries import Ref, Scan, Select, free_refs, subqueries
from plait.sources.mysql.types import MySQLType

_OVERFLOW = 999
"""e to this power is too large for a double. That error is the only one that a SELECT can raise on every server."""
_DAY_SECONDS = 86400
_EPOCH = datetime(1970, 1, 1)
_CLOCK_CHANGE_HOURS = 3
"""No zone sets its clocks back by more."""


def checked(column: str) -> str:
    """A DATE or DATETIME, or NULL if it is all zeros. Any other day that does not exist fails the statement."""
    return f"IF({_exists(column)} OR {_one_or_error(column)} = 0, {column}, NULL)"


def check(column: str) -> str:
    """A condition that fails the statement where `checked` would, and is otherwise true."""
    return f"COALESCE({_exists(column)} OR {_one_or_error(column)}, 1)"


def worth_checking_once(query: Select) -> frozenset[Ref]:
    """The DATE and DATETIME columns that a grouping of one table computes with several times, after its conditions.

    The check costs the server more than most functions do, so it is made once for each row, at the end of WHERE.
    """
    values = {output.value for output in query.outputs}.union(query.group or ())
    if query.group is None or [*map(type, query.relations)] != [Scan] or subqueries(*query.expressions()):
        return frozenset()
    others = {*values, *free_refs(*query.where)}
    return frozenset(
        ref
        for ref, count in Counter(free_refs(*values)).items()
        if isinstance(stored := ref.column.storage, MySQLType) and stored.type in ("date", "datetime")
        if count > 1 and ref not in others
    )


def is_from_check(message: str) -> bool:
    """Whether the server's complaint about an overflow quotes the expression of `checked`."""
    return f"exp({_OVERFLOW} * " in message.replace("((", "(")


def fails_check(column: str) -> str:
    return f"({_exists(column)}) IS NOT TRUE AND {column} + 0 > 0"


def _exists(column: str) -> str:
    """TO_DAYS is NULL if the month or the day is zero, and at most 365 in the year 0."""
    return f"TO_DAYS({column}) > 365 AND (DAY({column}) < 29 OR DAY({column}) <= DAY(LAST_DAY({column})))"


def _one_or_error(column: str) -> str:
    return error_if(f"{column} + 0 > 0")


def error_if(condition: str) -> str:
    """Fails the statement if the condition is true, and gives 1 if it is false."""
    return f"EXP({_OVERFLOW} * ({condition}))"


def partly_known(column: str, day: date, *, has_time: bool) -> list[str]:
    """Ranges that hold the dates with a zero that may mean `day`: 1980-05-00 and 1980-00-00 for 1980-05-17."""
    firsts = dict.fromkeys((day.replace(day=1), day.replace(month=1, day=1)))
    late = " 23:59:59" if has_time else ""
    return [f"{column} > '{it - timedelta(1)}{late}' AND {column} < '{it}'" for it in firsts if it > date.min]


def in_utc(seconds: str) -> str:
    """The DATETIME in UTC of a count of seconds since 1970."""
    return f"TIMESTAMP '{_EPOCH}' + INTERVAL {seconds} SECOND"


COPY_INSTANTS = "SET explicit_defaults_for_timestamp = OFF"
"""Without this, MySQL under NO_ZERO_DATE copies a TIMESTAMP into a temporary table by way of the local time."""


def seconds_through_view(column: str, *, has_lateral: bool) -> str:
    """UNIX_TIMESTAMP for a column of a MySQL view, where that function may go through the local time.

    The local time is ambiguous in the hour that is repeated when daylight saving ends. A derived table copies the
    stored value instead. A server that allows none here always gets the earlier instant, so that all plans agree.
    """
    if not has_lateral:
        return f"UNIX_TIMESTAMP({column} + INTERVAL 0 SECOND)"
    plain, later = f"UNIX_TIMESTAMP({column})", f"UNIX_TIMESTAMP({column} + INTERVAL {_CLOCK_CHANGE_HOURS} HOUR)"
    copied = f"(SELECT UNIX_TIMESTAMP(instant) FROM (SELECT {column} AS instant) AS `plait copy`)"
    return f"IF({later} - {plain} > {_CLOCK_CHANGE_HOURS * 3600}, {copied}, {plain})"


def seconds_of(literal: str) -> int:
    """The whole seconds since 1970 of a TIMESTAMPTZ literal."""
    return (datetime.fromisoformat(literal.removesuffix("+00")) - _EPOCH) // timedelta(seconds=1)


def local_bound(seconds: int, *, is_upper: bool) -> str:
    """A local time that bounds an instant under the zone's offsets of both the day before and the day after."""
    before = f"FROM_UNIXTIME({seconds - _DAY_SECONDS}) + INTERVAL 1 DAY"
    after = f"FROM_UNIXTIME({seconds + _DAY_SECONDS}) - INTERVAL 1 DAY"
    if not is_upper:
        return f"LEAST({before}, {after})"
    # Where the clocks go back, the range takes in both rounds of the repeated hour.
    return f"IF({before} > {after}, {before} + INTERVAL {_CLOCK_CHANGE_HOURS} HOUR, {after})"


def is_near(column: str, other: str) -> str:
    """Holds for two TIMESTAMP columns that are equal, however the server resolves an ambiguous local time."""
    margin = f"INTERVAL {_CLOCK_CHANGE_HOURS} HOUR"
    return f"{column} BETWEEN {other} - {margin} AND {other} + {margin}"
