"""DuckDB's spelling of rows for checksums, for the rows that have been read from a source that has none."""

from plait.algebra import types
from plait.algebra.queries import Expr
from plait.sources.checksums import Spelling
from plait.sources.dialect import Dialect


class _DuckDBSpelling(Spelling):
    hashed = "CAST('0x' || left(sha256({}), 15) AS BIGINT)"
    blob = "('x' || lower(hex({})))"
    microseconds = (
        "CASE WHEN isfinite({0}) THEN CAST(epoch_us({0}) AS HUGEINT) - 946684800000000 "
        f"WHEN {{0}} = 'infinity' THEN {2**63 - 1} WHEN {{0}} IS NOT NULL THEN {-(2**63)} END"
    )
    time = "rpad(regexp_replace(CAST({} AS VARCHAR), '^.{{8}}$', '\\0.'), 15, '0')"
    length = "strlen({})"
    quotient = "{} // {}"
    unless_finite = "WHEN isnan({0}) THEN 'nan' WHEN isinf({0}) THEN CAST({0} AS VARCHAR) "

    def date(self, dialect: Dialect, value: Expr) -> str:
        return f"replace(CAST({dialect.value(value)} AS VARCHAR), '(BC)', 'BC')"

    def digits(self, dialect: Dialect, number: Expr) -> str:
        """DuckDB leaves out the zero before the point if the type has no room for a digit there."""
        precision, scale = types.digits(number.type)
        text = dialect.value(number)
        return text if precision > scale else f"replace(CAST({text} AS VARCHAR), '.', '0.')"


TEMPLATES = _DuckDBSpelling().templates()
