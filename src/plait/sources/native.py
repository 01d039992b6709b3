"""The text of a native query on a SQL source: one query, with its parameters written in as constants.

It always runs as a subquery, in the source's read-only transaction. These checks keep it inside its parentheses.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from plait import errors
from plait.algebra.queries import Literal
from plait.algebra.tables import NativeName
from plait.sources.config import SourceConfig
from plait.sources.dialect import Inexact

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|--\s[^\r\n]*|/\*(?!M?!)(?:(?!/\*).)*?\*/"""
    r"""|(?P<parameter>\$\d+)|(?P<word>\w[\w$]*)|(?P<doubt>--|/\*|\$\w*\$|['"`])|(?P<mark>[();])""",
    re.DOTALL,
)
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)(\\\\)*\\['"`]""")
_HIDDEN_QUOTE = re.compile(r"""(#|//)[^\n]*['"`]|\[[^\]]*['"`]|(?<!\w)n?q'""", re.IGNORECASE)
"""To some databases these are comments, names or texts, within which a quote is no quote."""


def statement(name: NativeName, literal: Callable[[Literal], str]) -> str:
    text = name.query.strip().removesuffix(";").rstrip()
    tokens = list(_TOKEN.finditer(f"{text}\n"))
    if doubt := _ESCAPED_QUOTE.search(text) or next((each for each in tokens if each["doubt"]), None):
        raise _mistake(
            name, f"has {doubt[0]}, which databases read in different ways. Pass such a text as a parameter."
        )
    first = next((each["word"].upper() for each in tokens if each["word"]), "")
    if first not in ("SELECT", "WITH", "VALUES", "TABLE", "FROM"):
        raise errors.ReadOnly(f'A native query only reads, so it must be a SELECT, not "{first}".', name.source)
    depth = 0
    for mark in (each["mark"] for each in tokens):
        depth += (mark == "(") - (mark == ")")
        if depth < 0 or mark == ";":
            raise _mistake(name, "must be one statement, with as many opening as closing parentheses.")
    has_semicolon = any(";" in each for each in (text, *(value or "" for value, _ in name.parameters)))
    if has_semicolon and _has_hidden_quote(text, tokens):
        raise _mistake(name, "has a semicolon, and also a quote after #, // or [. Write chr(59) for the semicolon.")
    wanted = {int(each[0][1:]) for each in tokens if each["parameter"]}
    if wanted != set(range(1, len(name.parameters) + 1)):
        used = ", ".join(f"${number}" for number in sorted(wanted)) or "no parameter"
        raise _mistake(name, f"uses {used}, but was given {len(name.parameters)}. Write $1 for the first.")

    def filled(token: re.Match[str]) -> str:
        if not token["parameter"]:
            return token[0]
        value = Literal(*name.parameters[int(token[0][1:]) - 1])
        try:
            return f" {'NULL' if value.is_null else literal(value)} "
        except Inexact:
            raise _mistake(name, f"cannot take this {value.type} as {token[0]}.") from None

    return _TOKEN.sub(filled, f"{text}\n").strip()


def check_columns(name: NativeName, columns: Sequence[str]) -> None:
    if not columns:
        raise _mistake(name, "gives no column.")
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise _mistake(name, f'gives several columns the name "{repeated[0]}". Name each with AS.')


def refused(name: NativeName, reason: str, config: SourceConfig) -> errors.Error:
    return config.error(errors.ProgrammingError, f'Source "{name.source}" refused the native query: {reason}.')


def _has_hidden_quote(text: str, tokens: Sequence[re.Match[str]]) -> bool:
    quoted = [each.span() for each in tokens if each.lastgroup is None]
    starts = (each.start() for each in re.finditer(r"(?i)#|//|\[|n?q'", text))
    return any(_HIDDEN_QUOTE.match(text, at) and not any(low < at < high for low, high in quoted) for at in starts)


def _mistake(name: NativeName, what: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(f'The native query of source "{name.source}" {what}', name.source)
