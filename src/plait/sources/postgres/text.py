"""PostgreSQL's functions of texts. Under the collation "C", its `lower` and `upper` change only ASCII letters."""

import re
import unicodedata

from plait.algebra import letters, like
from plait.algebra.functions.text import TRIMS
from plait.algebra.queries import Call, Expr, Ref
from plait.sources.dialect import Dialect, Templates, has_small_bounds, only_if, payload, unless
from plait.sources.letter_case import CASES, CaseTest, changes_within
from plait.sources.postgres.schema import Stamped

_MOST_IN_REGEX, _MOST_ALTERNATIVES = 200, 8
_MOST_REPLACED = 8
"""`translate` takes as long as about this many calls of `replace`."""


def compared(dialect: Dialect, test: CaseTest) -> str:
    """The server estimates a regular expression from the column's statistics, and a trigram index can serve one."""
    if hint := _hint(dialect, test):
        if test.call.op != "like" and all(_is_kept(test.case, each) for each in test.constants):
            # The server confuses no two of these characters that DuckDB tells apart, so the list need not be repeated.
            others = f"[^\\x01-\\x7f{''.join(letters.INTO_ASCII[test.case])}]"
            return f"({hint} AND {dialect.value(test.text)} !~ {dialect.text(others)})"
        # In this form, the server does not take the exact condition for a further restriction of the rows.
        return f"({hint} AND {dialect.predicate(test.narrowed())}::int4 <> 0)"
    is_short = len(test.constants) <= _MOST_ALTERNATIVES and sum(map(len, test.constants)) <= _MOST_IN_REGEX
    if not (test.is_match and is_short):
        return dialect.predicate(test.narrowed())
    regex = "|".join(_regex(test, pattern) for pattern in test.patterns)
    return f"({dialect.value(test.text)} ~ {dialect.text(regex)})"


def case_index(case: str, text: Expr) -> str | None:
    """If the table has an index on this case of a column, the letters that the server changes as DuckDB does."""
    storage = text.column.storage if isinstance(text, Ref) else None
    return dict(storage.case_indexes).get(case) if isinstance(storage, Stamped) else None


def _hint(dialect: Dialect, test: CaseTest) -> str | None:
    """A weaker condition on the expression of an index. The server itself changes the case of each spelling."""
    if (alike := case_index(test.case, test.text)) is None:
        return None
    # In Lithuanian and Turkish, a combining mark makes the case of the letter before it matter.
    if any(unicodedata.category(each) in ("Mn", "Me", "Mc", "Cn") for each in set("".join(test.constants))):
        return None
    if not (sought := test.sought(lambda letter: letter in alike or (letter.isascii() and letter not in "iI"))):
        return None
    assert isinstance(test.text, Ref) and test.text.column.storage
    collate = f' COLLATE "{name}"' if (name := test.text.column.storage.collation) else ""
    indexed = f"{test.case}({dialect.stored(test.text)})"

    def changed(text: str) -> str:
        return dialect.text(text) if _is_kept(test.case, text) else f"{test.case}({dialect.text(text)}{collate})"

    if test.call.op != "like":
        return f"{indexed} IN ({', '.join(map(changed, sought))})"
    patterns = (changed(f"{like.escaped(prefix)}%") for prefix in sought)
    return "(" + " OR ".join(f"{indexed} LIKE {pattern} ESCAPE '!'" for pattern in patterns) + ")"


def _is_kept(case: str, text: str) -> bool:
    """Whether a text has that case already, in any locale."""
    return text.isascii() and text == letters.changed(case, text)


def _regex(test: CaseTest, pattern: str) -> str:
    regex = ".*".join(like.pieces(pattern, ".", lambda character: test.in_regex(character, _plain)))
    return f"^{regex}$".removeprefix("^.*").removesuffix(".*$") if test.call.op == "like" else f"^{regex}$"


def _plain(character: str) -> str:
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", character)


def _case_within(dialect: Dialect, call: Call) -> str:
    case, argument, changes = changes_within(call)
    text = f"{case}({dialect.sort_value(argument)})"
    if len(changes) > _MOST_REPLACED:
        return f"translate({text}, {dialect.text(''.join(changes))}, {dialect.text(''.join(changes.values()))})"
    for letter, result in changes.items():
        text = f"replace({text}, {dialect.text(letter)}, {dialect.text(result)})"
    return text


def _split_part(dialect: Dialect, call: Call) -> str:
    """Only from version 14 on can the server count from the end."""
    place = int(payload(call))
    template = "split_part({0}, {1}, {2})" if place > 0 else f"reverse(split_part(reverse({{0}}), {{1}}, {-place}))"
    return dialect.fill(template, call)


TEMPLATES: Templates = {
    "length": "length({0})",
    "strpos": "strpos({0}, {1})",
    **dict.fromkeys(
        CASES,
        unless("octet_length({0}) > length({0})", lambda dialect, call: f"{call.op}({dialect.sort_value(*call.args)})"),
    ),
    "case_within": _case_within,
    **dict.fromkeys(("substring", "substring_from"), only_if(has_small_bounds, "substring({0}, {rest})")),
    "right": only_if(has_small_bounds, "right({0}, {1})"),
    "split_part": _split_part,
    **{op: f"{'btrim' if op == 'trim' else op}({{0}}, {{1}})" for op in TRIMS},
    "||": lambda dialect, call: f"({' || '.join(map(dialect.value, call.args))})",
    "replace": "replace({0}, {1}, {2})",
}
