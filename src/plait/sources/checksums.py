"""Prints `row_hash`: the first 60 bits of the SHA-256 of a row's canonical spelling.

| Type | Spelling |
| --- | --- |
| Integer, decimal, boolean | Its digits, with as many places as the form has |
| Float | An integer and a power of two, whose product is the value exactly |
| Date | `YYYY-MM-DD` |
| Timestamp | The microseconds since 2000, in UTC if it has a zone |
| Time | `HH:MM:SS.ffffff` |
| Text, UUID, JSON | Its length in bytes, and then the text in UTF-8 |
| Blob | `x` and its bytes in hexadecimal |

Commas separate the values. Only a text can hold a comma, and its length tells where it ends. NULL is spelled as
nothing, and has the length -1. So two different rows never share a spelling. The converse is not needed: equal rows
that are spelled differently are only fetched in vain.
"""

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Ref
from plait.algebra.types import Family
from plait.sources.dialect import Dialect, Inexact, Templates, payload, require

_MOST_ARGUMENTS = 90
_EXPONENT = "least(greatest(floor(ln(abs({0})) * 1.4427e0), -1022), 1022)"
"""Within 1 of a double's binary exponent. So the double, divided by that power of two and times 2^55, is an integer."""


class Spelling:
    """Each kind of source fills in the format strings."""

    hashed: str
    microseconds: str
    time: str
    blob: str
    flag = "CAST({} AS INTEGER)"
    text = "CAST({} AS VARCHAR)"
    length = "octet_length({})"
    integer = "CAST({} AS BIGINT)"
    double = "CAST({} AS DOUBLE PRECISION)"
    quotient = "{} / {}"
    least_version = 0
    unless_finite = ""
    """The arms of a CASE for a double that is not finite."""

    def templates(self) -> Templates:
        return {"row_hash": self._row_hash, "spelled": self._spelled}

    def digits(self, dialect: Dialect, number: Expr) -> str:
        """An exact number that is printed with just the places of its type."""
        return dialect.value(number)

    def characters(self, dialect: Dialect, value: Expr) -> str:
        return dialect.value(value) if value.type == types.VARCHAR else self.text.format(dialect.value(value))

    def other(self, dialect: Dialect, value: Expr) -> str:
        """A value of any other type, in a spelling that is the source's own."""
        raise Inexact

    def _row_hash(self, dialect: Dialect, call: Call) -> str:
        # A server without texts has another encoding than UTF-8.
        require(Family.TEXT in dialect.families and dialect.version >= self.least_version)
        parts, texts = [], []
        for each in call.args:
            assert isinstance(each, Call)
            value, text = each.args[0], self._spelled(dialect, each)
            is_required = isinstance(value, Ref) and not value.column.nullable
            if each.args[1].type == types.VARCHAR:
                length = self.length.format(text)
                texts += [length if is_required else f"coalesce({length}, -1)", text]
            else:
                parts.append(text if is_required else f"coalesce({self.text.format(text)}, '')")
        # The last text ends with the row. If it is NULL, the comma before it is missing too.
        is_plain = 2 < len(parts) + len(texts) <= _MOST_ARGUMENTS
        parts += texts[:-2] + texts[-1:] if is_plain else texts
        # One call takes at most 100 arguments on some servers.
        while len(parts) > _MOST_ARGUMENTS:
            starts = range(0, len(parts), _MOST_ARGUMENTS)
            parts = [self.joined(parts[at : at + _MOST_ARGUMENTS]) for at in starts]
        return self.hashed.format(self.joined(parts))

    def _spelled(self, dialect: Dialect, call: Call) -> str:
        value, form = call.args[0], call.args[1].type
        match types.family(form):
            case Family.TEXT:
                return self.characters(dialect, value)
            case Family.EXACT | Family.BOOLEAN:
                is_flag, own, wanted = value.type == types.BOOLEAN, _places(value.type), _places(form)
                text = self.flag.format(dialect.value(value)) if is_flag else self.digits(dialect, value)
                zeros = "." * (not own) + "0" * (wanted - own)
                return text if own == wanted else self.appended(text, zeros)
            case Family.DOUBLE | Family.FLOAT:
                return self._double(self.double.format(dialect.value(value)))
            case Family.DATE:
                return self.date(dialect, value)
            case Family.TIMESTAMP | Family.TIMESTAMPTZ:
                count, unit = self.moment(dialect, value), payload(call)
                rounded_down = (
                    f"({self.quotient.format(count, unit)} - CASE WHEN {count} % {unit} < 0 THEN 1 ELSE 0 END)"
                )
                return count if unit == "1" else rounded_down
            case Family.TIME:
                return self.time.format(dialect.value(value))
            case Family.BLOB:
                return self.blob.format(dialect.value(value))
        return self.other(dialect, value)

    def date(self, dialect: Dialect, value: Expr) -> str:
        raise NotImplementedError

    def moment(self, dialect: Dialect, value: Expr) -> str:
        text = dialect.value(value)
        return self.microseconds.format(f"CAST({text} AS TIMESTAMP)" if value.type == types.DATE else text)

    def joined(self, parts: list[str]) -> str:
        return f"concat_ws(',', {', '.join(parts)})"

    def appended(self, value: str, text: str) -> str:
        return f"({self.text.format(value)} || '{text}')"

    def _double(self, value: str) -> str:
        exponent = _EXPONENT.format(value)
        digits = self.integer.format(f"{value} / power({self.double.format(2)}, {exponent}) * {2**55}e0")
        spelled = f"concat({digits}, 'p', {self.integer.format(exponent)})"
        return f"CASE {self.unless_finite.format(value)}WHEN {value} = 0 THEN '0' WHEN {value} <> 0 THEN {spelled} END"


def _places(type_: str) -> int:
    return 0 if type_ == types.BOOLEAN else types.digits(type_)[1]
