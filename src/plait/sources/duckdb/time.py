"""The algebra's time functions in DuckDB's own SQL. The instance that runs them is in Plait's time zone."""

from plait.algebra.functions.time import PARTS
from plait.algebra.moments import SECOND
from plait.sources import time
from plait.sources.dialect import Templates

TEMPLATES: Templates = {
    **{op: f"{op}({{0}})" for op in (*PARTS, "epoch", "epoch_ms", "epoch_us")},
    "is_finite": "isfinite({0})",
    "as_date": "CAST({0} AS DATE)",
    "as_timestamp": "CAST({0} AS TIMESTAMP)",
    **dict.fromkeys(("local_time", "instant"), "timezone({1}, {0})"),
    "year_of_era": "greatest(year({0}), 1 - year({0}))",
    "bucket": "time_bucket(to_microseconds({1}), {0})",
    "month_bucket": "time_bucket(to_months({1}), {0})",
    "add_time": "({0} + to_microseconds({1}))",
    "add_months": "({0} + to_months({1}))",
    "add_days": "({0} + CAST({1} * {2} AS INTEGER))",
    "from_epoch": lambda dialect, call: dialect.fill(
        "timezone('UTC', to_timestamp({0}))" if time.number(call) == SECOND else "epoch_ms({0})", call
    ),
    "days_between": "({1} - {0})",
    **dict.fromkeys(("date_diff", "zoned_diff"), "date_diff({2}, {0}, {1})"),
    "difference": "({1} - {0})",
    "elapsed": "epoch_us({1} - {0})",
    "seconds_between": "epoch({1} - {0})",
    "formatted": "strftime({0}, {1})",
    "choose": time.SHARED["choose"],
    "zoned_trunc": "date_trunc({1}, {0})",
    "zoned_add": "({0} + CAST({1} || ' ' || {2} AS INTERVAL))",
}
