"""Comparisons of `lower(x)` or `upper(x)` with constants.

Databases disagree with DuckDB on the case of many letters. But only the letters of the constants decide such a
comparison, so a dialect can print it exactly even where it cannot print `lower(x)` itself.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from plait.algebra import letters, like, types
from plait.algebra.queries import Call, Expr, Literal

CASES = ("lower", "upper")
_OPS = ("=", "<>", "not_distinct", "in", "like")
_LONGEST_PREFIX, _MOST_PREFIXES = 40, 8


@dataclass(frozen=True)
class CaseTest:
    call: Call
    case: str
    """`lower` or `upper`."""
    text: Expr
    """What that is applied to."""
    constants: list[str]
    """Those that are not NULL."""

    @property
    def is_match(self) -> bool:
        """Whether the test is true if the text matches one of the constants, and false if it matches none."""
        return self.call.op in ("=", "in", "like") and len(self.constants) == len(self.call.args) - 1

    @property
    def patterns(self) -> list[str]:
        """The constants as LIKE patterns."""
        return self.constants if self.call.op == "like" else [*map(like.escaped, self.constants)]

    def narrowed(self) -> Call:
        """The same comparison of a `case_within`."""
        characters = Literal("".join(sorted(set("".join(self.constants)))), types.VARCHAR)
        within = Call("case_within", (self.call.args[0], characters), types.VARCHAR)
        return replace(self.call, args=(within, *self.call.args[1:]))

    def in_regex(self, character: str, plain: Callable[[str], str]) -> str:
        """A regular expression for the characters that become this one. `plain` escapes a character."""
        found = letters.origins(self.case, character)
        return f"[{''.join(found)}]" if found[1:] else plain(character) if found else "(?!.)."

    def sought(self, is_blind_to: Callable[[str], bool]) -> list[str] | None:
        """What an index must be searched for to find every match: whole texts, or for LIKE their beginnings."""
        if self.call.op != "like":
            return letters.spellings(self.case, self.constants, is_blind_to) if self.is_match else None
        # Each beginning is a condition of its own, so a shorter one with fewer spellings is better.
        prefix = re.split("[^\0-\x7f]", like.prefix(self.constants[0]))[0][:_LONGEST_PREFIX]
        for length in range(len(prefix), 0, -1):
            if (found := letters.spellings(self.case, [prefix[:length]], is_blind_to)) and len(found) <= _MOST_PREFIXES:
                return found
        return None


def case_test(expr: Expr) -> CaseTest | None:
    match expr:
        case Call(op, (Call(case, (text,)), *others)) if op in _OPS and case in CASES:
            constants = [each.text for each in others if isinstance(each, Literal)]
            if len(constants) == len(others):
                return CaseTest(expr, case, text, [each for each in constants if each is not None])
    return None


def changes_within(call: Call) -> tuple[str, Expr, dict[str, str]]:
    """For a `case_within`: the function, its argument, and the changes outside ASCII that it must make."""
    inner, characters = call.args
    assert isinstance(inner, Call) and isinstance(characters, Literal)
    return inner.op, inner.args[0], letters.bearing_on(inner.op, characters.text or "")
