"""LIKE, SIMILAR TO and regular expressions."""

import re

from plait.algebra import types
from plait.server.postgres.context import Context, Rule, Rules, call, fill, unsupported
from plait.sql import syntax
from plait.sql.nodes import FunctionCall, Node

_BRACKETS = r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?"
_TOKEN = re.compile(rf"\\.|{_BRACKETS}|\(\?:|.", re.DOTALL)
_ESCAPES = {r"\y": r"\b", r"\Y": r"\B", r"\Z": r"\z", r"\b": r"\x08", r"\B": "\\\\"}
_LETTER = r"\pL\pN_"
_CLASSES = {r"\w": _LETTER, "[:alpha:]": r"\pL", "[:alnum:]": r"\pL\pN", "[:upper:]": r"\p{Lu}", "[:lower:]": r"\p{Ll}"}
"""In PostgreSQL these hold the letters of all alphabets, and in DuckDB only those of ASCII."""
_SIMILAR = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
_CHECKED = r"""
    CASE WHEN regexp_matches(a, '\\[bBwW]|\[:')
    THEN error('A regular expression with \b, \w or a class such as [:alpha:] must be a literal or a parameter.')
    ELSE a END
"""
_PIECES = r"""
    string_split_regex(regexp_replace(regexp_replace(a, b, chr(0) || '\0' || chr(0), c || 'g'),
    '^\x00\x00|\x00\x00$', '', 'g'), '\x00[^\x00]*\x00')
"""
"""An empty match does not split at either end or right after another. NUL, which no text holds, marks the matches."""


def _like(escaping: str) -> Rule:
    def rule(node: FunctionCall, context: Context) -> Node | None:
        context.may_vary(node.arguments[1])
        return call(escaping, *node.arguments, syntax.text("\\"))

    return rule


def _regex(pattern: Node, context: Context, *, extracts: bool = False) -> Node:
    """The pattern in DuckDB's syntax. What DuckDB lacks, such as a back reference, is an error there."""
    if (text := context.constant(pattern, "")) is None:
        return fill(_CHECKED, syntax.cast(pattern, types.VARCHAR))
    tokens = _TOKEN.findall(text)
    if extracts and "|" in tokens:
        _check_alternatives(tokens)
    return syntax.text("".join(map(_translated, tokens)))


def _translated(token: str) -> str:
    if token.startswith("["):
        return re.sub(r"\\.|\[:\w+:\]", lambda it: _CLASSES.get(it[0], it[0]), token)
    return {r"\w": f"[{_LETTER}]", r"\W": f"[^{_LETTER}]", **_ESCAPES}.get(token, token)


def _check_alternatives(tokens: list[str]) -> None:
    """PostgreSQL takes the longest alternative and DuckDB the first, so an earlier one must not begin a later one."""
    groups: list[list[str]] = [[""]]
    for token in (*tokens, ")"):
        if token in ("(", "(?:"):
            groups.append([""])
        elif token == "|" and groups:
            groups[-1].append("")
        elif token == ")" and groups:
            choices = groups.pop()
            if any(
                first and it != first and it.startswith(first)
                for at, first in enumerate(choices)
                for it in choices[at:]
            ):
                raise unsupported("these alternatives of a regular expression", "Put the longer one first.")
            if groups:
                groups[-1][-1] += f"({'|'.join(choices)})"
        elif groups:
            groups[-1][-1] += token


def _options(flags: list[Node], context: Context, allowed: str = "ic") -> Node:
    """In PostgreSQL, a dot matches a line break too."""
    text = context.required(flags[0], "", "The flags of a regular expression") if flags else ""
    if other := set(text) - set(allowed) - {"s"}:
        raise unsupported(f'the flag "{min(other)}" of a regular expression')
    return syntax.text(f"{text}s")


def _matches(node: FunctionCall, context: Context) -> Node | None:
    if len(node.arguments) not in (2, 3):
        return None
    if context.spelling(node).startswith("regexp_matches"):
        groups = _match(node, context)
        return fill('unnest(list_filter([a], lambda "plait row": "plait row" IS NOT NULL))', groups)
    text, pattern, *flags = node.arguments
    flags = [syntax.text("i")] if node.name.endswith("*") else flags
    found = call("regexp_matches", text, _regex(pattern, context), _options(flags, context))
    return fill("NOT a", found) if node.name.startswith("!") else found


def _similar(node: FunctionCall, context: Context) -> Node | None:
    if context.spelling(node).startswith("regexp_full_match"):
        return None
    pattern = context.required(node.arguments[1], "", "The pattern of SIMILAR TO")
    regex = "".join(_SIMILAR.get(each) or _translated(each) for each in _TOKEN.findall(pattern))
    return call("regexp_full_match", node.arguments[0], syntax.text(regex), syntax.text("s"))


def _group_count(pattern: Node, context: Context) -> int:
    return _TOKEN.findall(context.required(pattern, "", "A regular expression that extracts text")).count("(")


def _match(node: FunctionCall, context: Context) -> Node:
    """The groups of the first match. `regexp_extract_all` gives NULL for a group that took no part in it."""
    text, pattern, *flags = node.arguments
    arguments = text, _regex(pattern, context, extracts=True), _options(flags, context)
    groups = ", ".join(
        f"regexp_extract_all(a, b, {it}, c)[1]" for it in range(1, _group_count(pattern, context) + 1) or [0]
    )
    return fill(f"CASE WHEN regexp_matches(a, b, c) THEN [{groups}] END", *arguments)


def matching_part(text: Node, pattern: Node, context: Context) -> Node:
    """`substring(text FROM pattern)`"""
    group = min(_group_count(pattern, context), 1)
    return fill(f"regexp_extract_all(a, b, {group}, 's')[1]", text, _regex(pattern, context, extracts=True))


def _replace(node: FunctionCall, context: Context) -> Node:
    text, pattern, replacement, *flags = node.arguments
    arguments = text, _regex(pattern, context, extracts=True), replacement, _options(flags, context, "icg")
    return fill(r"regexp_replace(a, b, replace(c, '\&', '\0'), d)", *arguments)


def _split(node: FunctionCall, context: Context) -> Node:
    text, pattern, *flags = node.arguments
    pieces = fill(_PIECES, text, _regex(pattern, context, extracts=True), _options(flags, context))
    return call("unnest", pieces) if node.name.endswith("table") else pieces


def _count(node: FunctionCall, context: Context) -> Node:
    text, pattern, *rest = node.arguments
    if rest and context.constant(rest[0], "1") != "1":
        raise unsupported("a start other than 1 in regexp_count", "Count in a substring.")
    arguments = text, _regex(pattern, context, extracts=True), _options(rest[1:], context)
    return fill("CAST(len(regexp_extract_all(a, b, 0, c)) AS INTEGER)", *arguments)


RULES: Rules = {
    "~~/2": _like("like_escape"),
    "!~~/2": _like("not_like_escape"),
    "~~*/2": _like("ilike_escape"),
    "!~~*/2": _like("not_ilike_escape"),
    **dict.fromkeys(("regexp_matches", "regexp_like", "~", "~*", "!~", "!~*"), _matches),
    "regexp_full_match/2": _similar,
    **dict.fromkeys(("regexp_match/2", "regexp_match/3"), _match),
    **dict.fromkeys(("regexp_replace/3", "regexp_replace/4"), _replace),
    **{f"regexp_count/{count}": _count for count in (2, 3, 4)},
    **{f"regexp_split_to_{kind}/{count}": _split for kind in ("array", "table") for count in (2, 3)},
}
