"""Time functions as aggregation expressions. A date is a count of milliseconds, and each operator keeps NULL."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from plait.algebra import moments, types, zones
from plait.algebra.functions.row import text_of
from plait.algebra.moments import DAY, LENGTHS, MONTHS
from plait.algebra.queries import Call, Expr, Literal
from plait.sources.dialect import require
from plait.sources.time import is_utc, number, outside, steps


class Printer(Protocol):
    """What the templates need of `Expressions`."""

    def value(self, expr: Expr) -> Any: ...

    def note_odd(self, condition: Any) -> None: ...


Template = Callable[[Printer, Call], Any]

_OPERATORS = {
    "year": "$year",
    "isoyear": "$isoWeekYear",
    "month": "$month",
    "week": "$isoWeek",
    "day": "$dayOfMonth",
    "dayofyear": "$dayOfYear",
    "isodow": "$isoDayOfWeek",
    "hour": "$hour",
    "minute": "$minute",
    "second": "$second",
}


def _of_first(body: Callable[[Any, Call], Any]) -> Template:
    return lambda printer, call: body(printer.value(call.args[0]), call)


def _milliseconds(microseconds: int) -> int:
    require(not microseconds % 1000)
    return microseconds // 1000


def _beyond(moment: Any, width: int) -> Any:
    """The milliseconds since the start of a bucket. A remainder has the sign of its dividend."""
    since = {"$subtract": [{"$toLong": moment}, _milliseconds(moments.BUCKET_ORIGIN - moments.EPOCH)]}
    return {"$mod": [{"$add": [{"$mod": [since, _milliseconds(width)]}, _milliseconds(width)]}, _milliseconds(width)]}


def _bucket(moment: Any, width: int) -> Any:
    return {"$let": {"vars": {"t": moment}, "in": {"$subtract": ["$$t", _beyond("$$t", width)]}}}


def _month_bucket(moment: Any, call: Call) -> Any:
    require(not 12 % (months := number(call)))
    return {"$dateTrunc": {"date": moment, "unit": "month", "binSize": months}}


def _quotient(dividend: Any, divisor: int) -> Any:
    """Rounded towards zero."""
    return {"$toLong": {"$divide": [dividend, divisor]}}


def _date_diff(printer: Printer, call: Call) -> Any:
    unit = text_of(call.args[2]) if call.op == "date_diff" else "day"
    ends = [*map(printer.value, call.args[1::-1])]
    if unit in MONTHS:
        months = ({"$add": [{"$multiply": [{"$year": each}, 12]}, {"$month": each}, -1]} for each in ends)
        numbers = (
            [{"$year": each} for each in ends] if unit == "year" else [_quotient(it, MONTHS[unit]) for it in months]
        )
        return {"$subtract": numbers}
    if unit == "microsecond":
        return {"$multiply": [{"$subtract": ends}, 1000]}
    between = {"$subtract": [_bucket(each, min(LENGTHS[unit], DAY)) for each in ends]}
    return _quotient(between, _milliseconds(LENGTHS[unit]))


def _add_days(printer: Printer, call: Call) -> Any:
    require(isinstance(call.args[1], Literal))
    return {"$add": [printer.value(call.args[0]), _milliseconds(number(call) * DAY)]}


def _add_months(printer: Printer, call: Call) -> Any:
    """MongoDB 5.0 loses a second before 1970 if there is a fraction of one, so the time of day is added afterwards."""
    day = {"$dateAdd": {"startDate": _bucket("$$x", DAY), "unit": "month", "amount": number(call)}}
    return {"$let": {"vars": {"x": printer.value(call.args[0])}, "in": {"$add": [day, _beyond("$$x", DAY)]}}}


def _searched(starts: Sequence[int], shifts: Sequence[int]) -> Any:
    """A binary search for the shift of the count of milliseconds in the variable `n`."""
    if not starts:
        return _milliseconds(shifts[0])
    middle = len(starts) // 2
    earlier, later = (
        _searched(starts[:middle], shifts[: middle + 1]),
        _searched(starts[middle + 1 :], shifts[middle + 1 :]),
    )
    return {"$cond": [{"$lt": ["$$n", _milliseconds(starts[middle] - moments.EPOCH)]}, earlier, later]}


def _conversion(printer: Printer, call: Call) -> Any:
    (moment, zone), value = call.args, printer.value(call.args[0])
    if is_utc(zone):
        return value
    printer.note_odd(printer.value(outside(moment, zones.SPAN.start, zones.SPAN.stop)))
    shift = _searched(*steps("local" if call.op == "local_time" else "instant", text_of(zone)))
    return {"$let": {"vars": {"n": {"$toLong": value}}, "in": {"$toDate": {"$add": ["$$n", shift]}}}}


def _elapsed(printer: Printer, call: Call) -> Any:
    require(is_utc(call.args[2]))
    return {"$multiply": [{"$subtract": [*map(printer.value, call.args[1::-1])]}, 1000]}


def _seconds_between(printer: Printer, call: Call) -> Any:
    """DuckDB adds the seconds of the whole days to those of the rest."""
    rest = {"$mod": ["$$t", DAY]}
    seconds = [{"$divide": [each, 1e6]} for each in ({"$subtract": ["$$t", rest]}, rest)]
    return {"$let": {"vars": {"t": _elapsed(printer, call)}, "in": {"$add": seconds}}}


def _epoch(moment: Any, call: Call) -> Any:
    factor = 1 if call.args[0].type == types.TIMESTAMPTZ else 1000
    return {"$divide": [{"$toDouble": {"$multiply": [{"$toLong": moment}, factor]}}, 1000.0 * factor]}


def _choose(printer: Printer, call: Call) -> Any:
    return {"$arrayElemAt": [{"$literal": [None, *map(text_of, call.args[1:])]}, printer.value(call.args[0])]}


TEMPLATES: Mapping[str, Template] = {
    **dict.fromkeys(_OPERATORS, _of_first(lambda moment, call: {_OPERATORS[call.op]: moment})),
    "year_of_era": _of_first(lambda it, _: {"$max": [{"$year": it}, {"$subtract": [1, {"$year": it}]}]}),
    "quarter": _of_first(lambda moment, _: _quotient({"$add": [{"$month": moment}, 2]}, 3)),
    "dayofweek": _of_first(lambda moment, _: {"$subtract": [{"$dayOfWeek": moment}, 1]}),
    "millisecond": _of_first(lambda moment, _: _beyond(moment, moments.MINUTE)),
    "microsecond": _of_first(lambda moment, _: {"$multiply": [_beyond(moment, moments.MINUTE), 1000]}),
    "is_finite": _of_first(lambda moment, _: {"$toBool": {"$month": moment}}),
    "as_date": _of_first(lambda moment, _: _bucket(moment, DAY)),
    "as_timestamp": _of_first(lambda moment, _: moment),
    **dict.fromkeys(("local_time", "instant"), _conversion),
    "bucket": _of_first(lambda moment, call: _bucket(moment, number(call))),
    "month_bucket": _of_first(_month_bucket),
    "add_time": _of_first(lambda moment, call: {"$add": [moment, _milliseconds(number(call))]}),
    "add_months": _add_months,
    "add_days": _add_days,
    **dict.fromkeys(("date_diff", "days_between"), _date_diff),
    "elapsed": _elapsed,
    "seconds_between": _seconds_between,
    "epoch": _of_first(_epoch),
    "epoch_ms": _of_first(lambda moment, _: {"$toLong": moment}),
    "epoch_us": _of_first(lambda moment, _: {"$multiply": [{"$toLong": moment}, 1000]}),
    "choose": _choose,
}
