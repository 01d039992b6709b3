"""PostgreSQL's spelling of rows for checksums. Timestamps are read from their bytes, which no setting changes."""

from plait.algebra import types
from plait.algebra.queries import Expr, Ref
from plait.sources.checksums import Spelling
from plait.sources.dialect import Dialect, require
from plait.sources.postgres.types import PostgresType


class _PostgresSpelling(Spelling):
    hashed = "('x' || encode(substr(sha256(textsend({})), 1, 8), 'hex'))::bit(60)::int8"
    least_version = 110000
    blob = "('x' || encode({}, 'hex'))"
    microseconds = "('x' || encode(timestamp_send({}), 'hex'))::bit(64)::int8"
    time = "to_char({}::interval, 'HH24:MI:SS.US')"
    text = "({})::text"
    unless_finite = "WHEN {0} = 'NaN' THEN 'nan' WHEN {0} = 'Infinity' THEN 'inf' WHEN {0} = '-Infinity' THEN '-inf' "

    def digits(self, dialect: Dialect, number: Expr) -> str:
        stored = _stored(number)
        if stored and stored.kind in ("oid", "bit", "money"):
            assert isinstance(number, Ref)
            return dialect.transported(number)
        is_plain = types.is_integer(number.type) or (stored is not None and stored.kind == "numeric")
        text = dialect.value(number)
        return text if is_plain else f"round(({text})::numeric, {types.digits(number.type)[1]})"

    def characters(self, dialect: Dialect, value: Expr) -> str:
        if isinstance(value, Ref) and _stored(value):
            return self.text.format(dialect.transported(value))
        return super().characters(dialect, value)

    def date(self, dialect: Dialect, value: Expr) -> str:
        """JSON has the wanted spelling under every `DateStyle`, but takes longer."""
        day, is_iso = dialect.value(value), "(SELECT current_setting('DateStyle') LIKE 'ISO%')"
        return f"CASE WHEN {is_iso} THEN ({day})::text ELSE to_json({day}) #>> '{{}}' END"

    def moment(self, dialect: Dialect, value: Expr) -> str:
        if value.type == types.TIMESTAMPTZ:
            return self.microseconds.replace("timestamp_", "timestamptz_").format(dialect.value(value))
        return super().moment(dialect, value)

    def other(self, dialect: Dialect, value: Expr) -> str:
        stored = _stored(value)
        require(stored and (stored.dimensions or stored.kind in ("interval", "timetz")))
        assert isinstance(value, Ref) and stored
        return self.blob.format(f"{'array' if stored.dimensions else stored.kind}_send({dialect.stored(value)})")


def _stored(value: Expr) -> PostgresType | None:
    storage = value.column.storage if isinstance(value, Ref) else None
    return PostgresType.parse(storage.type) if storage and not storage.overridden else None


TEMPLATES = _PostgresSpelling().templates()
