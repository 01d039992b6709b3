"""The time functions that every SQL server computes in the same way from a few that are its own.

No server is trusted to know a time zone. A statement lists the zone's clock changes in `zones.SPAN`, and rows outside
that span are odd. For this a dialect has a template for `shift`, whose arguments are a moment, the kind of `steps`, and
the zone.
"""

import functools
from collections.abc import Callable
from typing import Any

from plait.algebra import moments, types, zones
from plait.algebra.functions.row import text_of
from plait.algebra.functions.time import cast, truncated
from plait.algebra.moments import DAY, HOUR, LENGTHS, MINUTE, SECOND
from plait.algebra.queries import Call, Expr, Literal, Ref, combine, conjuncts, free_refs
from plait.algebra.types import BIGINT, TIMESTAMP, TIMESTAMPTZ
from plait.sources.dialect import Dialect, Template, Templates, require

_UTC = Literal(zones.UTC, types.VARCHAR)
_EPOCH = moments.literal(moments.EPOCH, TIMESTAMP)
MOST_DAYS = 365_000
"""A row is odd if it adds more days to a date."""


@functools.lru_cache(maxsize=256)
def steps(kind: str, zone: str) -> zones.Steps:
    """`local` and `instant` convert between the two. The other kinds move only the moments in certain windows."""
    history = zones.in_span(zone)
    if kind in ("local", "instant"):
        return history.to_local() if kind == "local" else history.to_instant()
    rest = history.first % HOUR if kind == "repeated" else 0
    windows = {
        # DuckDB truncates the first round of a repeated hour to the start of the second.
        "repeated": [(it.at - jump, it.at, jump) for it in history.changes if (jump := it.before - it.after) > 0],
        "unclear": [(*it.unclear, SECOND) for it in history.changes],
        "near": [(it.at - 26 * HOUR, it.at + 26 * HOUR, SECOND) for it in history.changes],
    }[kind]
    shifts = (rest + each for _, _, shift in windows for each in (shift, 0))
    return zones.Steps(tuple(edge for window in windows for edge in window[:2]), (rest, *shifts))


def steps_of(shift: Call) -> zones.Steps:
    return steps(text_of(shift.args[1]), text_of(shift.args[2]))


def number(call: Call, place: int = 1) -> int:
    return int(text_of(call.args[place]))


def outside(moment: Expr, start: int | None, stop: int | None) -> Expr:
    """Whether a moment lies outside these timestamps."""
    bounds = [(op, at // moments.tick(moment.type)) for op, at in (("<", start), (">=", stop)) if at is not None]
    return combine("or", [Call(op, (moment, moments.literal(at, moment.type))) for op, at in bounds])


def odd_outside(dialect: Dialect, moment: Expr, start: int | None, stop: int | None) -> None:
    dialect.note_odd(dialect.predicate(outside(moment, start, stop)))


def adding(template: Template, first: int, last: int | None) -> Template:
    """For a sum that the source can compute only if it lies between the starts of two years."""

    def printed(dialect: Dialect, call: Call) -> str:
        text, (moment, amount, *_) = dialect.fill(template, call), call.args
        start, stop = moments.year_start(first), last and moments.year_start(last)
        if not isinstance(amount, Literal):
            dialect.note_odd(f"{dialect.value(amount)} NOT BETWEEN {-MOST_DAYS} AND {MOST_DAYS}")
            odd_outside(dialect, moment, start + MOST_DAYS * DAY, stop and stop - MOST_DAYS * DAY)
            return text
        shift = number(call) * {"add_time": 1, "add_days": DAY, "add_months": 31 * DAY}[call.op]
        bounds = start - shift if shift < 0 or first > 1 else None, stop - shift if stop and shift > 0 else None
        if bounds != (None, None):
            odd_outside(dialect, moment, *bounds)
        return text

    return printed


def from_epoch(template: Template) -> Template:
    def printed(dialect: Dialect, call: Call) -> str:
        least, most = ((moments.year_start(year) - moments.EPOCH) // number(call) for year in (1000, 9999))
        text = dialect.fill(template, call)
        dialect.note_odd(f"{dialect.value(call.args[0])} NOT BETWEEN {least} AND {most}")
        return text

    return printed


def by_numbers(number_of: Callable[[Any, Expr, str], str], quotient: str = "/") -> Template:
    """`date_diff`, for a source that can number the unit in which a moment lies. `quotient` divides integers."""

    def printed(dialect: Dialect, call: Call) -> str:
        unit = text_of(call.args[2]) if call.op == "date_diff" else "day"
        start, end = (number_of(dialect, each, "day" if unit == "week" else unit) for each in call.args[:2])
        return f"(({end} - {start}) {quotient} 7)" if unit == "week" else f"({end} - {start})"

    return printed


def ranged_moment(condition: Expr) -> Ref | None:
    """The column of moments that an OR is about, if it is about no other."""
    refs = set(free_refs(condition)) if isinstance(condition, Call) and condition.op == "or" else ()
    return next((ref for ref in refs if len(refs) == 1 and ref.type in moments.TYPES), None)


def hint_for_ranges(dialect: Dialect, condition: Expr) -> str | None:
    """The OR of the index hints of an OR's branches, if each has one."""
    assert isinstance(condition, Call)
    hints = [" AND ".join(filter(None, map(dialect.index_hint, conjuncts(each)))) for each in condition.args]
    return f"({' OR '.join(hints)})" if all(hints) else None


def is_utc(zone: Expr) -> bool:
    return zones.is_fixed(text_of(zone)) and not zones.around(text_of(zone), zones.SPAN.stop).first


def _shift(moment: Expr, kind: str, zone: Expr, type_: str = TIMESTAMP) -> Call:
    return Call("shift", (moment, Literal(kind, types.VARCHAR), zone), type_)


def _history(dialect: Dialect, zone: Expr, *given: Expr) -> zones.History:
    """The clock changes that the source is told. It makes the rows odd whose moments they do not cover."""
    if is_utc(zone):
        return zones.History(0, ())
    for moment in given:
        odd_outside(dialect, moment, zones.SPAN.start, zones.SPAN.stop)
    return zones.in_span(text_of(zone))


def _odd_in_windows(dialect: Dialect, kind: str, zone: Expr, *given: Expr) -> None:
    for moment in given if steps(kind, text_of(zone)).starts else ():
        dialect.note_odd(dialect.predicate(Call("<>", (_shift(moment, kind, zone, moment.type), moment))))


def _skips_no_day(history: zones.History) -> bool:
    return max(history.offsets) - min(history.offsets) < 12 * HOUR


def _conversion(dialect: Dialect, call: Call) -> str:
    moment, zone = call.args
    _history(dialect, zone, moment)
    return dialect.value(_shift(moment, "local" if call.op == "local_time" else "instant", zone, call.type))


def _zoned_trunc(dialect: Dialect, call: Call) -> str:
    moment, unit, zone = call.args
    history = _history(dialect, zone, moment)
    if text_of(unit) == "minute":
        require(not any(each % MINUTE for each in history.offsets))
        zone = _UTC
    return dialect.value(_shift(truncated(_shift(moment, "local", zone), text_of(unit)), "instant", zone, TIMESTAMPTZ))


def _zoned_add(dialect: Dialect, call: Call) -> str:
    """DuckDB keeps the local time, unless the clocks skip or repeat that time on the new day."""
    moment, amount, unit, zone = call.args
    require(_skips_no_day(_history(dialect, zone, moment)))
    local, micros = _shift(moment, "local", zone), Literal(str(number(call) * DAY), BIGINT)
    op, by = ("add_months", amount) if text_of(unit) == "month" else ("add_time", micros)
    _history(dialect, zone, moved := Call(op, (local, by), TIMESTAMP))
    _odd_in_windows(dialect, "unclear", zone, moved)
    return dialect.value(_shift(moved, "instant", zone, TIMESTAMPTZ))


def _zoned_diff(dialect: Dialect, call: Call) -> str:
    """DuckDB truncates both instants in the zone, and counts the units that fit between them."""
    *ends, unit, zone = call.args
    history, name = _history(dialect, zone, *ends), text_of(unit)
    if name in ("minute", "hour"):
        edges = (edge for change in history.changes for edge in change.unclear)
        require(not any(each % LENGTHS[name] for each in edges))
        kind, zone = ("repeated", zone) if name == "hour" else ("local", _UTC)
        return dialect.value(Call("date_diff", (*(_shift(each, kind, zone) for each in ends), unit), BIGINT))
    require(_skips_no_day(history))
    midnights = [day for it in history.changes if it.touches(day := it.unclear[1] - it.unclear[1] % DAY)]
    if name != "day":
        require(all(moments.month_of(day) == moments.month_of(day - 1) for day in midnights))
    elif midnights:
        _odd_in_windows(dialect, "near", zone, *ends)
    local = [_shift(each, "local", zone) for each in ends]
    # For a TIMESTAMP before Christ, DuckDB counts quarters rightly only from their starts.
    local = [truncated(each, name) for each in local] if name == "quarter" else local
    return dialect.value(Call("date_diff", (*local, unit), BIGINT))


def local_ends(dialect: Dialect, difference: Call) -> tuple[Expr, ...]:
    """Two timestamps with the same difference. In a zone, DuckDB counts whole days by the calendar."""
    *ends, zone = difference.args
    require(_skips_no_day(_history(dialect, zone, *ends)))
    _odd_in_windows(dialect, "near", zone, *ends)
    return tuple(_shift(each, "local", zone) if each.type == TIMESTAMPTZ else each for each in ends)


def _between(unit: str, start: Expr, end: Expr) -> Call:
    return Call("date_diff", (start, end, Literal(unit, types.VARCHAR)), BIGINT)


def _since_epoch(unit: str, moment: Expr) -> Call:
    return _between(unit, _EPOCH, cast(moment, TIMESTAMP, _UTC))


def _remainder(integer: Expr, divisor: int) -> Call:
    return Call("%", (integer, Literal(str(divisor), BIGINT)), BIGINT)


def _quotient(dialect: Dialect, integer: Expr, divisor: int) -> str:
    double = Call("double", (integer,), types.DOUBLE)
    return dialect.value(Call("/", (double, Literal(f"{divisor}.0", types.DOUBLE)), types.DOUBLE))


def _beyond_milliseconds(moment: Expr) -> Call:
    return _remainder(Call("microsecond", (cast(moment, TIMESTAMP, _UTC),), BIGINT), 1000)


def _epoch(dialect: Dialect, call: Call) -> str:
    """The steps are DuckDB's, so that the result is rounded in the same way."""
    (moment,) = call.args
    if moment.type != TIMESTAMPTZ:
        return _quotient(dialect, _since_epoch("microsecond", moment), SECOND)
    whole = _quotient(dialect, _since_epoch("millisecond", moment), 1000)
    return f"({whole} + {_quotient(dialect, _beyond_milliseconds(moment), SECOND)})"


def _epoch_ms(dialect: Dialect, call: Call) -> str:
    """Half a millisecond is rounded away from zero."""
    whole, rest = (
        dialect.value(it) for it in (_since_epoch("millisecond", *call.args), _beyond_milliseconds(*call.args))
    )
    return f"({whole} + CASE WHEN {rest} > CASE WHEN {whole} < 0 THEN 500 ELSE 499 END THEN 1 ELSE 0 END)"


def _seconds_between(dialect: Dialect, call: Call) -> str:
    """DuckDB adds the seconds of the whole days to those of the rest."""
    total = _between("microsecond", *local_ends(dialect, call))
    rest = _remainder(total, DAY)
    days = f"({dialect.value(total)} - {dialect.value(rest)}) / {dialect.literal(Literal(f'{SECOND}.0', types.DOUBLE))}"
    return f"({days} + {_quotient(dialect, rest, SECOND)})"


def _choose(dialect: Dialect, call: Call) -> str:
    index, *choices = map(dialect.value, call.args)
    return f"CASE {index} {' '.join(f'WHEN {place} THEN {each}' for place, each in enumerate(choices, 1))} END"


SHARED: Templates = {
    **dict.fromkeys(("local_time", "instant"), _conversion),
    "zoned_trunc": _zoned_trunc,
    "zoned_add": _zoned_add,
    "zoned_diff": _zoned_diff,
    "elapsed": lambda dialect, call: dialect.value(_between("microsecond", *local_ends(dialect, call))),
    "seconds_between": _seconds_between,
    "epoch": _epoch,
    "epoch_ms": _epoch_ms,
    "epoch_us": lambda dialect, call: dialect.value(_since_epoch("microsecond", *call.args)),
    "choose": _choose,
}
