"""Turns the names of tables and columns into terms, and tells which terms are nearly the same."""

import difflib
import re

_SPLIT = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


def words(name: str) -> list[str]:
    return [each.lower() for each in _SPLIT.split(name) if each]


def term(parts: list[str]) -> str:
    return "".join(each.capitalize() for each in parts) or "Value"


def singular(word: str) -> str:
    for plural, one in (("ies$", "y"), ("(ss|x|ch|sh|tus)es$", r"\1"), ("(?<![siu])s$", "")):
        if len(word) > 3 and re.search(plural, word):
            return re.sub(plural, one, word)
    return word


def lemma(name: str) -> str:
    """The name in lower case and in the singular, without separators."""
    return singular("".join(words(name)))


def are_near(one: str, other: str) -> bool:
    short, long = sorted((lemma(one), lemma(other)), key=len)
    if short == long or long.removeprefix(short) in ("no", "nr", "num", "number"):
        return True
    return len(short) > 3 and difflib.SequenceMatcher(None, short, long).ratio() >= 0.8
