"""Functions of dates and timestamps.

DuckDB's functions are rewritten to a few operators, most of which know no time zone. A function of a TIMESTAMPTZ is
that of its `local_time`, where DuckDB computes the same. Where it does not, the operator's name begins with `zoned`.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from plait.algebra import moments, preimages, types, zones
from plait.algebra.functions.row import WORD, Function, Kind, is_integer, literal, of, text_of
from plait.algebra.moments import DAY, LENGTHS, MONTHS, SECOND
from plait.algebra.queries import Call, Expr, Literal
from plait.algebra.types import BIGINT, DATE, DOUBLE, TIMESTAMP, TIMESTAMPTZ, VARCHAR, Family

_MOMENT, _DATE = of(Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ), of(Family.DATE)
_TIMESTAMP = of(Family.TIMESTAMP, Family.TIMESTAMPTZ)
_INTERVAL = literal(lambda arg: arg.type == "INTERVAL")
_FORMAT = literal(
    lambda arg: arg.type == VARCHAR and re.fullmatch("(?:[^%]*%-?[A-Za-z])+[^%]*", text_of(arg)) is not None
)
_WRITTEN = literal(
    lambda arg: arg.type == VARCHAR and re.fullmatch(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?", text_of(arg)) is not None
)
_ASSUMED_YEARS = 5
"""How long a time a table is assumed to cover."""
_LONGEST = 1000 * 365 * DAY
"""A longer interval stays local, so that no source is asked for a result that it cannot hold."""

PARTS = {
    "year": ("year", "years y yr yrs", 20),
    "isoyear": ("isoyear", "", 20),
    "quarter": ("quarter", "quarters", 4),
    "month": ("month", "months mon mons", 12),
    "week": ("week weekofyear", "weeks w", 53),
    "day": ("day dayofmonth", "days d", 31),
    "dayofyear": ("dayofyear", "doy", 366),
    "dayofweek": ("dayofweek weekday", "dow", 7),
    "isodow": ("isodow", "", 7),
    "yearweek": ("yearweek", "", 53 * _ASSUMED_YEARS),
    "hour": ("hour", "hours h hr hrs", 24),
    "minute": ("minute", "minutes m min mins", 60),
    "second": ("second", "seconds s sec secs", 60),
    "millisecond": ("millisecond", "milliseconds ms msec msecs", 60_000),
    "microsecond": ("microsecond", "microseconds us usec usecs", 60 * SECOND),
}
"""For each part of a moment: the functions that give it, its further names in `date_part`, and its count of values."""
_BY_NAME = {name: part for part, (names, others, _) in PARTS.items() for name in f"{names} {others}".split()}
_OF_THE_TIME = ("hour", "minute", "second", "millisecond", "microsecond")


def unit_of(name: str) -> str | None:
    """The unit of time that `date_trunc` and `date_diff` know by a name."""
    return part if (part := _BY_NAME.get(name.lower())) in (*LENGTHS, *MONTHS) else None


def cast(value: Expr, type_: str, zone: Expr) -> Expr:
    """A moment as another type of moment."""
    match value:
        case _ if value.type == type_:
            return value
        case Literal(None):
            return Literal(None, type_)
        case Call("as_timestamp", (day,)) if type_ == DATE:
            return day
        case Call("instant" | "local_time", (inner, its)) if (inner.type, its) == (type_, zone) and zones.is_fixed(
            text_of(zone)
        ):
            return inner
        case _ if TIMESTAMP not in (value.type, type_):
            return cast(cast(value, TIMESTAMP, zone), type_, zone)
        case Literal("infinity" | "-infinity" as text):
            return Literal(text, type_)
        case Literal(str(text)) if (
            at := (moments.count(text, value.type) or 0) * moments.tick(value.type)
        ) in moments.COMPUTABLE:
            if TIMESTAMPTZ in (value.type, type_):
                history = zones.around(text_of(zone), at)
                at = (history.to_instant() if type_ == TIMESTAMPTZ else history.to_local()).shifted(at)
            return moments.literal(at // moments.tick(type_), type_)
    if DATE in (value.type, type_):
        return Call("as_date" if type_ == DATE else "as_timestamp", (value,), type_)
    return Call("instant" if type_ == TIMESTAMPTZ else "local_time", (value, zone), type_)


def _word(text: str) -> Literal:
    return Literal(text, VARCHAR)


def _count(number: int) -> Literal:
    return Literal(str(number), BIGINT)


_UTC = _word(zones.UTC)


def _local(moment: Expr, zone: Expr) -> Expr:
    return cast(moment, TIMESTAMP, zone) if moment.type == TIMESTAMPTZ else moment


def _as_timestamp(moment: Expr, zone: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Applies a function of timestamps to a moment of any type. A DATE stays a TIMESTAMP."""
    changed = change(cast(moment, TIMESTAMP, zone))
    return cast(changed, TIMESTAMPTZ, zone) if moment.type == TIMESTAMPTZ else changed


def _part(call: Call) -> Expr | None:
    moment, zone = call.args
    if call.op in _OF_THE_TIME and moment.type == DATE:
        return None
    return Call(
        "year_of_era" if (call.op, moment.type) == ("year", TIMESTAMPTZ) else call.op, (_local(moment, zone),), BIGINT
    )


def _date_part(call: Call) -> Expr | None:
    name, moment, zone = text_of(call.args[0]).lower(), *call.args[1:]
    if name == "epoch":
        return _epoch(Call("epoch", (moment,), DOUBLE))
    return _part(Call(_BY_NAME[name], (moment, zone))) if name in _BY_NAME and _MOMENT(moment) else None


def is_difference(arg: Expr) -> bool:
    return isinstance(arg, Call) and arg.op == "difference"


def _epoch(call: Call) -> Expr:
    (moment,) = call.args
    return (
        replace(moment, op="seconds_between", type=DOUBLE)
        if isinstance(moment, Call) and is_difference(moment)
        else call
    )


def _name(names: tuple[str, ...], part: str) -> Callable[[Call], Expr]:
    return lambda call: Call("choose", (Call(part, (_local(*call.args),), BIGINT), *map(_word, names)), VARCHAR)


def _strftime(call: Call) -> Expr | None:
    *given, zone = call.args
    moment, format_ = given if _MOMENT(given[0]) else given[::-1]
    # With the format first, DuckDB shows a TIMESTAMPTZ in UTC.
    zone = zone if moment is given[0] else _UTC
    is_zoned = re.search("%[zZ]", text_of(format_))
    return None if is_zoned else Call("formatted", (_local(moment, zone), format_), VARCHAR)


def truncated(timestamp: Expr, unit: str) -> Call:
    if unit in MONTHS:
        return Call("month_bucket", (timestamp, _count(MONTHS[unit])), TIMESTAMP)
    return Call("bucket", (timestamp, _count(LENGTHS[unit])), TIMESTAMP)


def _date_trunc(call: Call) -> Expr | None:
    _, moment, zone = call.args
    unit = unit_of(text_of(call.args[0]))
    # DuckDB's optimizer gives comparisons of a DATE's hour or minute another meaning.
    if unit is None or (unit in _OF_THE_TIME and moment.type == DATE):
        return None
    if moment.type == TIMESTAMPTZ and not zones.is_fixed(text_of(zone)):
        if LENGTHS.get(unit, DAY) > SECOND:
            return Call("zoned_trunc", (moment, _word(unit), zone), TIMESTAMPTZ)
        zone = _UTC
    return _as_timestamp(moment, zone, lambda timestamp: truncated(timestamp, unit))


def _time_bucket(call: Call) -> Expr | None:
    """The buckets of a TIMESTAMPTZ are those of UTC, whatever the zone."""
    (months, days, time), moment = moments.interval(text_of(call.args[0])), call.args[1]
    op, width = ("month_bucket", months) if months else ("bucket", days * DAY + time)
    if [months, days, time].count(0) != 2 or not 0 < months * 31 * DAY + days * DAY + time < _LONGEST:
        return None
    return cast(Call(op, (cast(moment, TIMESTAMP, _UTC), _count(width)), TIMESTAMP), moment.type, _UTC)


def _add_interval(sign: int) -> Callable[[Call], Expr | None]:
    def rewrite(call: Call) -> Expr | None:
        *given, zone = call.args
        moment, interval = given if _MOMENT(given[0]) else given[::-1]
        months, days, time = (sign * each for each in moments.interval(text_of(interval)))
        if abs(months) * 31 * DAY + abs(days) * DAY + abs(time) > _LONGEST:
            return None
        if moment.type == TIMESTAMPTZ and (months or days):
            is_fixed = zones.is_fixed(text_of(zone))
            # The order in which DuckDB adds the parts to a TIMESTAMPTZ depends on their signs.
            if [months, days, time].count(0) != 2 and (months or not is_fixed):
                return None
            if not is_fixed:
                return Call(
                    "zoned_add",
                    (moment, _count(months or days), _word("month" if months else "day"), zone),
                    TIMESTAMPTZ,
                )

        def added(timestamp: Expr) -> Expr:
            for op, amount in (("add_months", months), ("add_time", days * DAY + time)):
                timestamp = Call(op, (timestamp, _count(amount)), TIMESTAMP) if amount else timestamp
            return timestamp

        return _as_timestamp(moment, zone if months else _UTC, added)

    return rewrite


def _add_days(sign: int) -> Callable[[Call], Expr | None]:
    def rewrite(call: Call) -> Expr | None:
        day, number = call.args if _DATE(call.args[0]) else call.args[::-1]
        if not isinstance(number, Literal):
            return Call("add_days", (day, number, _count(sign)), DATE)
        is_short = number.text is not None and abs(int(number.text)) * DAY < _LONGEST
        return Call("add_days", (day, _count(sign * int(text_of(number))), _count(1)), DATE) if is_short else None

    return rewrite


def _alike(first: Expr, second: Expr, zone: Expr) -> tuple[Expr, Expr]:
    type_ = max(first.type, second.type, key=moments.TYPES.index)
    return cast(first, type_, zone), cast(second, type_, zone)


def _subtract(call: Call) -> Expr:
    end, start = _alike(call.args[0], call.args[1], call.args[2])
    if end.type == DATE:
        return Call("days_between", (start, end), BIGINT)
    return Call("difference", (start, end, call.args[2] if end.type == TIMESTAMPTZ else _UTC), "INTERVAL")


def compared_difference(op: str, difference: Call, interval: Literal) -> Expr:
    """The comparison of `a - b` with an interval, in which DuckDB takes a month for 30 days."""
    months, days, time = moments.interval(interval.text or "")
    total = Literal(str((30 * months + days) * DAY + time), types.HUGEINT)
    return Call(op, (replace(difference, op="elapsed", type=BIGINT), total))


def _date_diff(call: Call) -> Expr | None:
    name, *given, zone = call.args
    if (unit := unit_of(text_of(name))) is None:
        return None
    start, end = (_read(each) if each.type == VARCHAR else each for each in given)
    start, end = _alike(start, end, zone)
    if start.type == TIMESTAMPTZ:
        if LENGTHS.get(unit, DAY) > SECOND:
            return None if unit == "week" else Call("zoned_diff", (start, end, _word(unit), zone), BIGINT)
        zone = _UTC
    if start.type == TIMESTAMPTZ or unit in _OF_THE_TIME:
        start, end = cast(start, TIMESTAMP, zone), cast(end, TIMESTAMP, zone)
    return Call("date_diff", (start, end, _word(unit)), BIGINT)


def _read(written: Expr) -> Literal:
    return Literal(text := text_of(written), TIMESTAMP if " " in text else DATE)


def _at_time_zone(call: Call) -> Expr | None:
    zone, moment = call.args
    type_ = TIMESTAMP if moment.type == TIMESTAMPTZ else TIMESTAMPTZ
    return cast(moment, type_, zone) if zones.exists(text_of(zone)) else None


def _from_epoch(length: int, type_: str) -> Callable[[Call], Expr]:
    return lambda call: cast(Call("from_epoch", (*call.args, _count(length)), TIMESTAMP), type_, _UTC)


def _buckets(length: Callable[[Call], float]) -> Callable[[Call, float], float]:
    return lambda call, inputs: min(inputs, _ASSUMED_YEARS * 365 * DAY / length(call) + 1)


def _unit_length(call: Call) -> int:
    return LENGTHS.get(unit := text_of(call.args[1])) or MONTHS[unit] * 30 * DAY


def _part_row(op: str, names: str, count: int) -> Function:
    inverse = preimages.year if op == "year" else None
    return Function(
        op, names, [(_MOMENT,)], BIGINT, rewrite=_part, in_zone=True, preimage=inverse, distinct=lambda *_: count
    )


def _rewritten(
    op: str,
    names: str,
    signatures: list[tuple[Callable[[Expr], bool], ...]],
    rewrite: Callable[[Call], Expr | None],
    *,
    in_zone: bool = True,
) -> Function:
    """A function that only exists until its rewrite, which also gives it its type."""
    return Function(op, names, signatures, lambda type_: type_, rewrite=rewrite, in_zone=in_zone)


ROWS = (
    *(_part_row(op, names, count) for op, (names, _, count) in PARTS.items()),
    _rewritten("date_part", "date_part datepart", [(WORD, _MOMENT), (WORD, is_difference)], _date_part),
    _rewritten("monthname", "monthname", [(_MOMENT,)], _name(preimages.MONTH_NAMES, "month")),
    _rewritten("dayname", "dayname", [(_MOMENT,)], _name((*preimages.DAY_NAMES[1:], "Sunday"), "isodow")),
    _rewritten("strftime", "strftime", [(_MOMENT, _FORMAT), (_FORMAT, _MOMENT)], _strftime),
    _rewritten("date_trunc", "date_trunc datetrunc", [(WORD, _MOMENT)], _date_trunc),
    _rewritten("time_bucket", "time_bucket", [(_INTERVAL, _MOMENT)], _time_bucket, in_zone=False),
    _rewritten("at_time_zone", "timezone", [(WORD, _MOMENT)], _at_time_zone, in_zone=False),
    _rewritten("plus_interval", "+", [(_MOMENT, _INTERVAL), (_INTERVAL, _MOMENT)], _add_interval(1)),
    # This is a macro for `+`, which takes NULL for an empty list.
    replace(_rewritten("date_add", "date_add", [(_MOMENT, _INTERVAL)], _add_interval(1)), is_strict=False),
    _rewritten("minus_interval", "-", [(_MOMENT, _INTERVAL)], _add_interval(-1)),
    _rewritten("plus_days", "+", [(_DATE, is_integer), (is_integer, _DATE)], _add_days(1), in_zone=False),
    _rewritten("minus_days", "-", [(_DATE, is_integer)], _add_days(-1), in_zone=False),
    _rewritten("minus_moment", "-", [(_MOMENT, _MOMENT)], _subtract),
    _rewritten(
        "datediff",
        "date_diff datediff",
        [(WORD, _MOMENT, _MOMENT), (WORD, _MOMENT, _WRITTEN), (WORD, _WRITTEN, _MOMENT)],
        _date_diff,
    ),
    _rewritten("to_timestamp", "to_timestamp", [(is_integer,)], _from_epoch(SECOND, TIMESTAMPTZ), in_zone=False),
    _rewritten("from_epoch_ms", "epoch_ms", [(is_integer,)], _from_epoch(1000, TIMESTAMP), in_zone=False),
    Function("epoch", "epoch", [(_MOMENT,), (is_difference,)], DOUBLE, rewrite=_epoch, preimage=preimages.epoch),
    Function("epoch_ms", "epoch_ms", [(_MOMENT,)], BIGINT, preimage=preimages.epoch_ms),
    Function("epoch_us", "epoch_us", [(_MOMENT,)], BIGINT, preimage=preimages.epoch_us),
    Function("is_finite", "isfinite", [(_MOMENT,)], kind=Kind.PREDICATE, selectivity=1),
    # The casts. The last two take the name of a zone as well.
    Function("as_date", preimage=preimages.same, distinct=_buckets(lambda _: DAY)),
    Function("as_timestamp", preimage=preimages.same),
    Function("local_time", preimage=preimages.local_time, copies=4),
    Function("instant", preimage=preimages.instant, copies=4),
    # The year as DuckDB gives it for a TIMESTAMPTZ, which is 44 in 44 BC.
    Function("year_of_era", preimage=preimages.year_of_era, distinct=lambda *_: 20),
    # A TIMESTAMP, rounded down to a literal number of microseconds or of months, as by `time_bucket`.
    Function("bucket", copies=2, preimage=preimages.bucket, distinct=_buckets(lambda call: int(text_of(call.args[1])))),
    Function(
        "month_bucket",
        copies=2,
        preimage=preimages.month_bucket,
        distinct=_buckets(lambda call: int(text_of(call.args[1])) * 30 * DAY),
    ),
    # A TIMESTAMP plus a literal number of microseconds or of months.
    Function("add_time", may_fail=True, preimage=preimages.add_time, copies=4),
    Function("add_months", may_fail=True, preimage=preimages.add_months, copies=4),
    # A DATE, an integer, and the literal 1 to add it or -1 to subtract it. A literal is always added.
    Function("add_days", may_fail=True, preimage=preimages.add_days, copies=4),
    # An integer, and the literal number of microseconds in its unit: the TIMESTAMP so long after the start of 1970.
    Function("from_epoch", may_fail=True, preimage=preimages.from_epoch, copies=4),
    # The second DATE minus the first.
    Function("days_between", preimage=preimages.days_between, copies=4),
    # Two dates or two timestamps, and a unit.
    Function("date_diff", preimage=preimages.date_diff, copies=4),
    # Two timestamps of one type, and a zone: the second minus the first as an INTERVAL, in microseconds and in seconds.
    Function("difference", may_fail=True),
    Function("elapsed", may_fail=True, preimage=preimages.elapsed, copies=16),
    Function("seconds_between", may_fail=True, copies=16),
    # Only a dialect makes this call. See `plait.sources.time`.
    Function("shift"),
    # A DATE or TIMESTAMP, and a format of `strftime`.
    Function("formatted", preimage=preimages.formatted),
    # An integer from 1, and the literal for each of its values.
    Function("choose", preimage=preimages.chosen, distinct=lambda call, _: len(call.args) - 1),
    # A TIMESTAMPTZ; for `zoned_add` a literal number, and for `zoned_diff` a second TIMESTAMPTZ; a unit and a zone.
    Function("zoned_trunc", preimage=preimages.zoned_trunc, distinct=_buckets(_unit_length), copies=16),
    Function("zoned_add", may_fail=True, preimage=preimages.zoned_add, copies=16),
    Function("zoned_diff", preimage=preimages.zoned_diff, copies=16),
)
