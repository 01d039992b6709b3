"""The forms of the time functions, in the notation of `hunt.expressions`, and the zones in which they are tried."""

ZONES = ("UTC", "UTC", "Europe/Oslo", "Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe")
"""Sao Paulo has skipped and repeated midnights, and Lord Howe changes its clocks by half an hour."""

_MOMENTS = ("date", "timestamp", "instant")
_DAY_UNIT = "<'year'|'quarter'|'month'|'week'|'day'>"
_UNIT = "<'year'|'quarter'|'month'|'week'|'day'|'day'|'hour'|'hour'|'minute'|'second'>"
_PART = "<year|year|month|day|quarter|week|dayofweek|isodow|dayofyear|isoyear|yearweek|decade>"
_INTERVAL = "INTERVAL <1 DAY|1 DAY|2 DAY|1 MONTH|1 YEAR|1 HOUR|90 MINUTE|'1 month -1 day'>"
_WIDTH = "INTERVAL <15 MINUTE|1 HOUR|1 DAY|2 WEEK|3 MONTH>"
_ZONE = "<'UTC'|'Europe/Oslo'|'America/St_Johns'|'Etc/GMT+5'>"
_ORDERS = "<=|=|!=|IS DISTINCT FROM|BETWEEN {0} AND|NOT BETWEEN {0} AND>"


def _on_each(*forms: str, domains: tuple[str, ...] = _MOMENTS) -> tuple[str, ...]:
    return tuple(form.replace("@", domain) for form in forms for domain in domains)


VALUES = {
    "int": (
        *_on_each(f"{_PART}(<@>)", f"date_diff({_UNIT}, <@>, <@>)", f"date_diff({_UNIT}, <@>, <#@>)"),
        *_on_each("date_part(<'year'|'dow'|'hour'|'minute'|'second'|'ms'>, <@>)", "<epoch_ms|epoch_us>(<@>)"),
        f"date_diff({_DAY_UNIT}, <#instant>, <timestamp>)",
        "(CAST(<date> AS DATE) - CAST(<date> AS DATE))",
    ),
    "real": (
        *_on_each("epoch(<@>)"),
        "epoch(<timestamp> - CAST(<timestamp> AS TIMESTAMP))",
        "epoch(<instant> - <#instant>)",
    ),
    "text": _on_each("<monthname|dayname>(<@>)", "strftime(<@>, <'%Y'|'%Y-%m'|'%Y-%m-%d'|'%a %H'|'%d %Z'>)"),
    "date": (
        *_on_each("CAST(<@> AS DATE)", "last_day(<@>)"),
        "(<date> <+|-> <1|30|366>)",
        f"time_bucket({_WIDTH}, <date>)",
    ),
    "timestamp": (
        *_on_each("CAST(<@> AS TIMESTAMP)"),
        *_on_each(f"date_trunc({_UNIT}, <@>)", f"(<@> <+|-> {_INTERVAL})", domains=_MOMENTS[:2]),
        f"time_bucket({_WIDTH}, <timestamp>)",
        f"(<instant> AT TIME ZONE {_ZONE})",
    ),
    "instant": (
        *_on_each("CAST(<@> AS TIMESTAMPTZ)"),
        f"date_trunc({_UNIT}, <instant>)",
        f"(<instant> <+|-> {_INTERVAL})",
        f"time_bucket({_WIDTH}, <instant>)",
        f"(<timestamp> AT TIME ZONE {_ZONE})",
    ),
}
TESTS = _on_each(
    f"(CAST(<@> AS DATE) {_ORDERS.format('''DATE '2020-01-01' ''')} <#date>)",
    f"(year(<@>) {_ORDERS.format(44)} <44|2019|2020|2021>)",
    f"(date_trunc({_UNIT}, <@>) {_ORDERS.format('''DATE '2020-01-01' ''')} <#@>)",
    "(strftime(<@>, '%Y-%m') " + _ORDERS.format("'2019-12'") + " <'2020-01'|'2020-10'|'2020-1'>)",
    "(dayname(<@>) <IN|NOT IN> ('Sunday', 'Wednesday'))",
    f"(date_diff({_UNIT}, <@>, <#@>) {_ORDERS.format(-2)} <0|1|2>)",
    f"(CAST(<@> AS TIMESTAMP) - <#timestamp> BETWEEN INTERVAL 0 DAY AND {_INTERVAL})",
    "isfinite(<@>)",
)
