"""Example calls, made from a row of the table of functions."""

import itertools

from plait.algebra import types
from plait.algebra.functions import FUNCTIONS
from plait.algebra.queries import Call, Literal
from plait.embedded import quote_name, quote_text
from plait.sql.binder import result_type

PATTERNS = ["k", "k%", "K_", "k ", "_", "%", "", "%!%", "%!_!!", "e%", "%\\%", "[k]*{", "s_", "ß%", "😀%", "k%z"]
# For a parameter that takes only literals, and for one that also takes a column.
LITERALS = {
    **{f"{number}::INTEGER": Literal(str(number), types.INTEGER) for number in (0, 1, 2, 7)},
    "3::DOUBLE": Literal("3.0", types.DOUBLE),
    **{quote_text(text): Literal(text, types.VARCHAR) for text in [*PATTERNS, "!", "year", "MONTH", "day"]},
    **{quote_text(text): Literal(text, types.VARCHAR) for text in ("%Y-%m", "UTC")},
    "INTERVAL 2 MONTH": Literal("2 months", "INTERVAL"),
}
OPERANDS = {"(-3)::INTEGER": Literal("-3", types.INTEGER), "0.25": Literal("0.25", "DECIMAL(3,2)")}
ROWS = [row for row in FUNCTIONS.values() if row.signatures]


def examples(row, a, b, name=None, zone="UTC"):
    """Each call that the row allows on the columns `a` and `b`, as DuckDB's SQL and in the algebra."""
    columns = {"a": a}
    if a.type != types.HUGEINT and (types.is_integer(a.type) or (types.is_decimal(a.type) and _fits_double(a.type))):
        columns["a::DOUBLE"] = Call("double", (a,), types.DOUBLE)
    function, found = quote_name(name or row.names.split()[0]), {}
    for signature in row.signatures:
        first = next((place for place, fits in enumerate(signature) if any(map(fits, columns.values()))), None)
        choices = []
        for place, fits in enumerate(signature if first is not None else ()):
            offered = columns if place == first else {"b": b, **OPERANDS} if fits(b) else LITERALS
            choices.append([(text, arg) for text, arg in offered.items() if fits(arg)][: 1 if place == first else None])
        for chosen in itertools.product(*choices) if choices else ():
            texts, args = zip(*chosen, strict=True)
            sql = f"{function}({', '.join(texts)})"
            call = row.call(args, lambda sql=sql: type_of(sql, a.type), zone)
            if call := row.rewrite(call) if row.rewrite else call:
                found.setdefault(call, sql)
    return [(sql, call) for call, sql in found.items()]


def type_of(sql, column_type):
    """The type that DuckDB gives an expression of the columns `a` and `b`."""
    columns = f"SELECT CAST(NULL AS {column_type}) AS a, a AS b"
    return result_type(f"(SELECT {sql.replace('{', '{{')} FROM ({columns}))", ())


def _fits_double(decimal):
    return types.digits(decimal)[0] <= 15
