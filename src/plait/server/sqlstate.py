"""The SQLSTATE code of each error."""

import re

from plait import errors


class Refusal(errors.ProgrammingError):
    """An error that knows its code."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type["Refusal"], tuple[str, str]]:
        return type(self), (self.code, str(self))


class Fatal(Refusal):
    """Ends the session."""


def violation(message: str) -> Refusal:
    return Refusal("08P01", message)


# The first row that fits decides. DuckDB's errors differ only in their words.
_CODES: tuple[tuple[type[errors.Error], str, str], ...] = (
    (errors.InvalidSyntax, "", "42601"),
    (errors.TooDeep, "", "54001"),
    (errors.ReadOnly, "", "25006"),
    (errors.NotAllowed, "", "42501"),
    (errors.UnknownTable, "", "42P01"),
    (errors.UnknownColumn, "", "42703"),
    (errors.NotSupportedError, "", "0A000"),
    (errors.ProgrammingError, "syntax error|unterminated", "42601"),
    (errors.ProgrammingError, "ambiguous|is in two sources", "42702"),
    (errors.ProgrammingError, "referenced column|not have a column|no column", "42703"),
    (errors.ProgrammingError, "no function matches|function with name", "42883"),
    (errors.ProgrammingError, "type with name", "42704"),
    (errors.ProgrammingError, "no table|table with name|referenced table", "42P01"),
    (errors.ProgrammingError, "no (source|schema)", "3F000"),
    (errors.ProgrammingError, "already exists|exists already", "42P07"),
    (errors.ProgrammingError, "group by clause|aggregate", "42803"),
    (errors.ProgrammingError, "cannot (compare|mix)", "42804"),
    (errors.ProgrammingError, "", "42000"),
    (errors.DataError, "by zero", "22012"),
    (errors.DataError, "field value out of range", "22008"),
    (errors.DataError, "(date|time|timestamp) field|to INTERVAL", "22007"),
    (errors.DataError, "overflow|out of range", "22003"),
    (errors.DataError, "could not convert|malformed JSON", "22P02"),
    (errors.DataError, "more than one row", "21000"),
    (errors.DataError, "", "22000"),
    # Class 08 would make a client's pool drop its connection to Plait, which is sound.
    (errors.Outage, "", "HV00N"),
    (errors.Cancelled, "", "57014"),
    (errors.TimedOut, "", "57014"),
    (errors.OperationalError, "spill_limit", "53100"),
    (errors.OperationalError, "memory", "53200"),
    (errors.OperationalError, "", "58000"),
)


def code_of(error: errors.Error) -> str:
    if isinstance(error, Refusal):
        return error.code
    fitting = (code for kind, words, code in _CODES if isinstance(error, kind) and re.search(words, str(error), re.I))
    return next(fitting, "XX000")
