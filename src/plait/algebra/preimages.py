"""For functions of moments: which arguments give a result in a set. The table of functions refers to these.

Most are written as the *crossings* of one bound: the arguments at which `f(x) >= bound` turns true or false. A function
that never decreases has one crossing. Local time has three where the bound lies in an hour that is repeated.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from plait.algebra import moments, ranges, types, zones
from plait.algebra.functions.row import text_of
from plait.algebra.moments import DAY, EPOCH, HOUR, LENGTHS, MONTHS, SECOND
from plait.algebra.queries import Call, Expr, Literal, calls
from plait.algebra.ranges import Preimage, Ranges, Unordered

Inverse = Callable[[Call, Ranges], Preimage]
_Crossings = Callable[[Call, int], Sequence[int]]
_Doubt = Callable[[Call, int, int], int]
"""From a call, a bound and its crossing: how far from that crossing DuckDB may differ from what is computed here."""

_SORTED_FORMAT = re.compile(r"%Y(?:[ -/]%m(?:[ -/]%d(?:[ T]%H(?::%M(?::%S)?)?)?)?)?")
_FORMAT_UNITS = {"Y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute", "S": "second"}
DAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
MONTH_NAMES: tuple[str, ...] = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
_FIELDS = {
    "%m": ("month", {number: f"{number:02}" for number in range(1, 13)}),
    "%d": ("day", {number: f"{number:02}" for number in range(1, 32)}),
    "%H": ("hour", {number: f"{number:02}" for number in range(24)}),
    "%w": ("dayofweek", {number: str(number) for number in range(7)}),
    "%A": ("dayofweek", dict(enumerate(DAY_NAMES))),
    "%a": ("dayofweek", {number: name[:3] for number, name in enumerate(DAY_NAMES)}),
    "%B": ("month", dict(enumerate(MONTH_NAMES, 1))),
    "%b": ("month", {number: name[:3] for number, name in enumerate(MONTH_NAMES, 1)}),
}
"""The formats that show one part of a moment, with the text for each of its values."""


def _rising(*, doubt: _Doubt | None = None, finite: bool = False) -> Callable[[_Crossings], Inverse]:
    """For a function that grows with its first argument, apart from local dips. Its crossings are timestamps."""

    def inverse(crossings: _Crossings, call: Call, results: Ranges) -> Preimage:
        argument, points, unsure = call.args[0], list[int](), []
        for bound, _ in results.cuts:
            bound = _checked(bound * moments.tick(call.type)) if call.type in moments.TYPES else bound
            points += (own := crossings(call, bound))
            if doubt and (margin := doubt(call, bound, own[0])):
                unsure.append(_of(argument, [min(own) - margin, max(own) + margin]))
        return Preimage(argument, _of(argument, points, results.has_least), ranges.union(unsure), finite)

    return lambda crossings: functools.partial(inverse, crossings)


def _of(argument: Expr, timestamps: Sequence[int], has_least: bool = False) -> Ranges:
    """The set of an argument's values whose ranges begin and end at these timestamps."""
    tick = moments.tick(argument.type)
    return ranges.toggled([(-(-_checked(each) // tick), 0) for each in timestamps], has_least)


def _checked(timestamp: int) -> int:
    if timestamp not in moments.COMPUTABLE:
        raise Unordered
    return timestamp


def _number(call: Call, place: int = 1) -> int:
    return int(text_of(call.args[place]))


def _timestamp(expr: Expr) -> int:
    if not isinstance(expr, Literal) or (count := moments.count(expr.text or "", expr.type)) is None:
        raise Unordered
    return _checked(count * moments.tick(expr.type))


def _next_multiple(value: int, step: int, origin: int) -> int:
    return value + (origin - value) % step


# Functions that know no zone


@_rising()
def same(call: Call, bound: int) -> list[int]:
    return [bound]


@_rising(finite=True)
def year(call: Call, bound: int) -> list[int]:
    return [moments.year_start(bound)]


def year_of_era(call: Call, results: Ranges) -> Preimage:
    """The years before Christ count upwards too."""
    years = [max(bound, 1) for bound, _ in results.cuts]
    points = [moments.year_start(each) for bound in years for each in (bound, 2 - bound)]
    is_ancient = results.has_least != bool(len(years) % 2)
    return Preimage(call.args[0], _of(call.args[0], points, is_ancient), only_finite=True)


@_rising()
def bucket(call: Call, bound: int) -> list[int]:
    return [_next_multiple(bound, _number(call), moments.BUCKET_ORIGIN)]


@_rising()
def month_bucket(call: Call, bound: int) -> list[int]:
    return [moments.month_start(_next_multiple(moments.month_of(bound - 1) + 1, _number(call), moments.BUCKET_MONTH))]


@_rising()
def add_time(call: Call, bound: int) -> list[int]:
    return [bound - _number(call)]


@_rising()
def add_days(call: Call, bound: int) -> list[int]:
    if not isinstance(call.args[1], Literal):
        raise Unordered
    return [bound - _number(call) * DAY]


@_rising()
def add_months(call: Call, bound: int) -> list[int]:
    return _before_adding_months(bound, _number(call))


def _before_adding_months(bound: int, months: int) -> list[int]:
    """All days that the new month lacks become its last day, and keep their time."""
    month = moments.month_of(bound)
    start, end = moments.month_start(month - months), moments.month_start(month - months + 1)
    first = start + bound - moments.month_start(month)
    if first >= end or moments.month_of(bound + DAY) == month:
        return [min(first, end)]
    return [first, *(each for later in range(first + DAY, end, DAY) for each in (later - later % DAY, later))]


def days_between(call: Call, results: Ranges) -> Preimage:
    return _difference("day", call.args[0], call.args[1], results)._replace(only_finite=False)


def date_diff(call: Call, results: Ranges) -> Preimage:
    return _difference(text_of(call.args[2]), call.args[0], call.args[1], results)


def _difference(unit: str, start: Expr, end: Expr, results: Ranges) -> Preimage:
    """How many boundaries of the unit lie between two moments, one of which must be a literal."""
    bounds = [bound for bound, _ in results.cuts]
    if unit == "week":
        # This is the number of days divided by 7, and rounded towards zero.
        unit, bounds = "day", [7 * bound - 6 * (bound <= 0) for bound in bounds]
    is_rising = isinstance(start, Literal)
    argument, number = (end if is_rising else start), moments.number_of(unit, _timestamp(start if is_rising else end))
    points = [moments.start_of(unit, number + bound if is_rising else number - bound + 1) for bound in bounds]
    if unit == "quarter" and min([number * 3 - 12, *points]) < 0:
        # DuckDB counts the quarters before Christ in another way.
        raise Unordered
    has_least = results.has_least != (not is_rising and bool(len(bounds) % 2))
    return Preimage(argument, _of(argument, points, has_least), only_finite=True)


def epoch(call: Call, results: Ranges) -> Preimage:
    """Beyond 2^32 seconds, rounding may put two neighbouring moments out of order."""

    def seconds(count: int) -> float:
        return count // 1000 / 1000 + count % 1000 / 1e6 if call.args[0].type == types.TIMESTAMPTZ else count / 1e6

    def crossing(bound: float, is_above: int) -> int:
        if not abs(bound) < 2**32:
            raise Unordered
        near = range(math.floor(bound * SECOND) - 3, math.floor(bound * SECOND) + 4)
        return EPOCH + next(each for each in near if (seconds(each), 0) >= (bound, is_above))

    points = [crossing(*cut) for cut in results.cuts]
    return Preimage(call.args[0], _of(call.args[0], points, results.has_least), only_finite=True)


@_rising(finite=True)
def epoch_us(call: Call, bound: int) -> list[int]:
    return [EPOCH + bound]


@_rising(finite=True)
def epoch_ms(call: Call, bound: int) -> list[int]:
    """Half a millisecond is rounded away from zero."""
    return [EPOCH + 1000 * bound - (500 if bound > 0 else 499)]


def from_epoch(call: Call, results: Ranges) -> Preimage:
    """The argument is an integer. DuckDB converts seconds to a DOUBLE, which would round those of far years."""
    if any(bound not in moments.ORDINARY for bound, _ in results.cuts):
        raise Unordered
    cuts = [(-((EPOCH - bound) // _number(call)), 0) for bound, _ in results.cuts]
    return Preimage(call.args[0], ranges.toggled(cuts, results.has_least))


def chosen(call: Call, results: Ranges) -> Preimage:
    return _listed(call.args[0], dict(enumerate(map(text_of, call.args[1:]), 1)), results)


def _listed(argument: Expr, texts: dict[int, str], results: Ranges) -> Preimage:
    """For a function of an integer that has just these values."""
    kept = (ranges.compared("=", number, argument.type) for number, text in texts.items() if results.has(text))
    return Preimage(argument, ranges.union(kept))


def formatted(call: Call, results: Ranges) -> Preimage:
    argument, format_ = call.args[0], text_of(call.args[1])
    if format_ in _FIELDS and not (results.has("infinity") or results.has("-infinity")):
        part, texts = _FIELDS[format_]
        if part == "hour" and argument.type == types.DATE:
            raise Unordered
        return _listed(Call(part, (argument,), types.BIGINT), texts, results)._replace(only_finite=True)
    if not _SORTED_FORMAT.fullmatch(format_):
        raise Unordered
    unit, points, far = _FORMAT_UNITS[format_[-1]], [], []
    for text, is_above in results.cuts:
        try:
            moment = datetime.strptime(text, format_)
        except ValueError:
            raise Unordered from None
        if not 1000 <= moment.year <= 2900 or moment.strftime(format_) != text:
            raise Unordered
        number = moments.number_of(unit, (moment - datetime.min) // timedelta(microseconds=1))
        points.append(moments.start_of(unit, number + is_above))
        # As text, a year with more digits sorts by its first four.
        for scale in (10, 100, 1000)[: 3 if argument.type == types.DATE and not calls([argument], "as_date") else 2]:
            far += [
                (moments.year_start(each * scale) // moments.tick(argument.type), 0) for each in (1000, moment.year)
            ]
    return Preimage(argument, ranges.toggled([*_of(argument, points).cuts, *far], results.has_least))


# Functions in a zone, which is their last argument


def _through(steps: zones.Steps, bound: int) -> list[int]:
    edges = zip((-math.inf, *steps.starts), (*steps.starts, math.inf), steps.shifts, strict=True)
    pieces = [(max(start, bound - shift), end) for start, end, shift in edges]
    cuts = ranges.toggled([(edge, 0) for start, end in pieces if start < end for edge in (start, end)]).cuts
    return [point for point, _ in cuts[:-1]]


def _around(call: Call, moment: int) -> zones.History:
    return zones.around(text_of(call.args[-1]), _checked(moment))


def _local(call: Call, instant: int) -> int:
    return _around(call, instant).to_local().shifted(instant)


def _instant(call: Call, local: int) -> int:
    return _around(call, local).to_instant().shifted(local)


@_rising()
def local_time(call: Call, bound: int) -> list[int]:
    return _through(_around(call, bound).to_local(), bound)


@_rising()
def instant(call: Call, bound: int) -> list[int]:
    return _through(_around(call, bound).to_instant(), bound)


def _margin(call: Call, unit: str, *instants: int) -> int:
    """How far DuckDB may be off in finding where a unit begins near these instants: 0 far from any clock change."""
    margin = 0
    for each in instants:
        history = _around(call, each)
        local = history.to_local().shifted(each)
        start = moments.start_of(unit, moments.number_of(unit, local))
        if unit in ("minute", "hour"):
            jumps = [it for it in history.changes if abs(it.at - each) <= 2 * HOUR + abs(it.after - it.before)]
        else:
            jumps = [it for at in (start, local) for it in _around(call, at).changes if it.touches(at)]
        margin = max([margin, *(3 * HOUR + 2 * abs(it.after - it.before) for it in jumps)])
    return margin


def _spans_lost_day(call: Call, first: int, second: int) -> bool:
    """Whether the zone skipped or repeated a day between two instants. DuckDB ignores that when it adds days."""
    return abs((_local(call, first) - first) - (_local(call, second) - second)) >= 12 * HOUR


def _trunc_doubt(call: Call, bound: int, point: int) -> int:
    """DuckDB's optimizer makes its own range of such a comparison, by adding a unit to the bound."""
    return 9 * DAY if _spans_lost_day(call, bound, point) else _margin(call, text_of(call.args[1]), bound, point)


@_rising(doubt=_trunc_doubt)
def zoned_trunc(call: Call, bound: int) -> list[int]:
    unit = text_of(call.args[1])
    number = moments.number_of(unit, _local(call, bound))
    start = _instant(call, moments.start_of(unit, number))
    return [start if start >= bound else _instant(call, moments.start_of(unit, number + 1))]


def zoned_add(call: Call, results: Ranges) -> Preimage:
    """DuckDB keeps the local time of day, unless the clocks skip or repeat it."""
    months, days = (_number(call), 0) if text_of(call.args[2]) == "month" else (0, _number(call))
    points, unsure = [], []
    for bound, _ in results.cuts:
        local = _local(call, bound)
        own = [_instant(call, each) for each in _before_adding_months(local - days * DAY, months)]
        points += own
        if margin := max(4 * DAY * _spans_lost_day(call, bound, it) or _margin(call, "hour", bound, it) for it in own):
            # With months, an hour's difference in the result can mean days in the argument.
            margin += 4 * DAY * bool(months)
            unsure.append(_of(call.args[0], [own[0] - margin, own[-1] + margin]))
    return Preimage(call.args[0], _of(call.args[0], points, results.has_least), ranges.union(unsure))


def zoned_diff(call: Call, results: Ranges) -> Preimage:
    """DuckDB truncates both instants, and counts the units that fit between them: elapsed ones up to an hour."""
    (start, end), unit = call.args[:2], text_of(call.args[2])
    known = _timestamp(start if isinstance(start, Literal) else end)
    offset = _local(call, known) - known
    local = moments.literal(known + offset, types.TIMESTAMP)
    start, end = (local, end) if isinstance(start, Literal) else (start, local)
    found = _difference(unit, start, end, results)
    points, unsure = [], []
    for bound, _ in found.ranges.cuts:
        points.append(point := bound - offset if unit in ("minute", "hour") else _instant(call, bound))
        jump = _local(call, point) - point - offset
        is_askew = jump % LENGTHS[unit] if unit in ("minute", "hour") else abs(jump) >= 12 * HOUR
        if is_askew or _margin(call, unit, known, point, point - 1):
            margin = 3 * (LENGTHS.get(unit) or MONTHS[unit] * 31 * DAY) + 2 * DAY
            unsure.append(_of(found.argument, [point - margin, point + margin]))
    found = found._replace(ranges=_of(found.argument, points, found.ranges.has_least))
    return found._replace(unsure=ranges.union(unsure))


def elapsed(call: Call, results: Ranges) -> Preimage:
    """In a zone, DuckDB counts whole days by the calendar, so the result may be off by a clock change."""
    found = _difference("microsecond", call.args[0], call.args[1], results)
    if zones.is_fixed(text_of(call.args[-1])):
        return found
    known = _timestamp(call.args[0] if isinstance(call.args[0], Literal) else call.args[1])
    offsets = {point: {*_around(call, known).offsets, *_around(call, point).offsets} for point, _ in found.ranges.cuts}
    spreads = {point: 2 * (max(each) - min(each)) for point, each in offsets.items()}
    unsure = (_of(found.argument, [point - spread, point + spread]) for point, spread in spreads.items())
    return found._replace(unsure=ranges.union(unsure))
