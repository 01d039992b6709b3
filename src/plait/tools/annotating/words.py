"""Turns the names of tables and columns into terms, and tells what a name suggests."""

import difflib
import re
from collections.abc import Sequence

ID_WORDS = ("id", "key", "pk", "fk", "sk", "ref", "uuid", "guid")
NUMBER_WORDS = ("no", "nr", "num", "number")
KEY_WORDS = (*ID_WORDS, *NUMBER_WORDS, "code")

_SPLIT = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PLURALS = (
    ("(series|species|news|alias)(es)?$", r"\1"),
    ("people$", "person"),
    ("children$", "child"),
    ("(movie|cookie)s$", r"\1"),
    ("(shel|hal)ves$", r"\1f"),
    ("ies$", "y"),
    ("(ss|x|ch|sh|tus|pus|nus)es$", r"\1"),
    ("(?<![siu])s$", ""),
)
_SECRET = re.compile(
    r"passw(or)?d|pass ?(phrase|code)|\b(pass|pw) ?hash|(api|access|private|secret|auth|encryption|signing) ?key"
    r"|(access|refresh|auth|api|session|reset) ?token|social ?security|national ?id|passport ?(no|num)"
    r"|\b(credit ?|debit ?)?card ?(no|nr|num|number)\b|\bcredit ?card$|\bcc ?num|security (code|answer)"
    r"|\b(pwd|secret|token|salt|ssn|cvv|cvc|iban|otp|totp|credentials?)\b|^(pass|pw|pin)( code)?$"
)
_ABOUT_A_SECRET = re.compile(r"^(is|has) | (at|on|date|time|count|type|expires|expiry|length)$|(token|secret) id$")


def words(name: str) -> list[str]:
    return [each.lower() for each in _SPLIT.split(name) if each]


def term(parts: Sequence[str]) -> str:
    return "".join(each.capitalize() for each in parts) or "Value"


def singular(word: str) -> str:
    for plural, one in _PLURALS:
        if len(word) > 3 and re.search(plural, word):
            return re.sub(plural, one, word)
    return word


def lemma(name: str) -> str:
    """The name in lower case and in the singular, without separators."""
    return singular("".join(words(name)))


def split_key(parts: Sequence[str]) -> tuple[list[str], str]:
    """The words before a final word such as "id", and that word, if there is one. `custkey` counts as two words."""
    *before, last = parts or [""]
    if last in KEY_WORDS:
        return before, last
    if joined := re.fullmatch("(...+?)(id|key|code|number)", last):
        return [*before, joined[1]], joined[2]
    return list(parts), ""


def abbreviates(short: str, long: str) -> bool:
    """Whether `short` is `long` with some letters left out, as "dept" is of "department"."""
    letters = iter(long)
    return len(short) > 2 and short[0] == long[:1] and all(letter in letters for letter in short)


def is_secret(name: str) -> bool:
    spaced = " ".join(words(name))
    return bool(_SECRET.search(spaced)) and not _ABOUT_A_SECRET.search(spaced)


def are_near(one: str, other: str) -> bool:
    short, long = sorted((lemma(one), lemma(other)), key=len)
    if short == long or long.removeprefix(short) in NUMBER_WORDS:
        return True
    return len(short) > 3 and difflib.SequenceMatcher(None, short, long).ratio() >= 0.8
