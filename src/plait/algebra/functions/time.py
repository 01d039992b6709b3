"""Functions of dates and timestamps."""

from dataclasses import replace

from plait.algebra.functions.row import WORD, Function, of, text_of
from plait.algebra.queries import Call, Expr
from plait.algebra.types import BIGINT, Family

_MOMENT = of(Family.DATE, Family.TIMESTAMP)


def _date_part(call: Call) -> Expr | None:
    part = text_of(call.args[0]).lower()
    return replace(call, op=part, args=call.args[1:]) if part in ("year", "month", "day") else None


ROWS = (
    Function("year", "year", [(_MOMENT,)], BIGINT, least_argument="{:04}-01-01".format, distinct=lambda *_: 20),
    Function("month", "month", [(_MOMENT,)], BIGINT, distinct=lambda *_: 12),
    Function("day", "day", [(_MOMENT,)], BIGINT, distinct=lambda *_: 31),
    Function("date_part", "date_part datepart", [(WORD, _MOMENT)], BIGINT, rewrite=_date_part),
)
