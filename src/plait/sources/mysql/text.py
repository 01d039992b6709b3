"""The functions of texts in MySQL and MariaDB. Their arguments are in UTF-8, and compare byte by byte."""

import math
import re

from plait.algebra import like, types
from plait.algebra.functions.json import JSON
from plait.algebra.functions.row import text_of
from plait.algebra.functions.text import TRIMS
from plait.algebra.queries import Call, Expr, Literal, Ref, conjuncts, walk
from plait.sources.dialect import Template, Templates, has_small_bounds, leads_index, only_if, payload, require, unless
from plait.sources.letter_case import CASES, CaseTest, case_test, changes_within
from plait.sources.mysql.base import MySQLBase
from plait.sources.mysql.settings import SORTED_CHARACTERS
from plait.sources.mysql.types import MySQLType

_CHARACTER_BYTES = 4
_MOST_REPLACED = 24
_LATIN = "\0-\xb4\xb6-\xde\xe0-\xfe"
_ALPHABETS = f"{_LATIN}\xb5\xff-\u0130\u0132-\u017e\u0386-\u03ce\u0400-\u045f"
CHANGED_ALIKE = re.compile(f"[{_ALPHABETS}\u0131\u017f\u2126\u212a\u212b]")
"""Under utf8mb4_bin, the server changes the case of these as DuckDB does. It does so with others too, or keeps them."""
LUNATE_SIGMA = "\u03f2"
"""The exception: the server makes an ordinary capital sigma of it."""
BLIND_COLLATIONS = {
    r"utf8(mb[34])?_general(_nopad)?_ci": f"[{_ALPHABETS}\u0131\u017f]",
    r"utf8(mb[34])?_(unicode(_520)?(_nopad)?|(0900|uca1400(_nopad)?)_ai)_ci": f"[{_ALPHABETS}\u017f\u212a]",
    r"utf8(mb[34])?_(0900|uca1400(_nopad)?)_as_ci": f"[{_LATIN}\u212a]",
    # The last four cannot occur in these character sets.
    r"(latin1_swedish|latin1_general|ascii_general)_ci": f"[{_LATIN}\u0130\u0131\u017f\u212a]",
}
"""Collations, and letters that each takes for equal to their other case. That of a language may tell cH from ch."""
_LEAST_SCREENED = 3
_LONGEST_NUMBER = 42
"""The characters of the longest number. A UUID or a moment has fewer."""
_LONGEST_IN_MEMORY, _LONGEST_CAST = 512, 70


def most_characters(expr: Expr) -> int:
    """The most characters that a text may have, or the most bytes of a BLOB; 0 for any other value."""
    match expr:
        case _ if expr.type not in (types.VARCHAR, types.BLOB):
            return 0
        case Literal(text):
            return len(text or "")
        case Call("substring" | "right", (text_, *_, Literal(str(length)))):
            return min(int(length), most_characters(text_))
        case Call("||", args):
            return sum(map(most_characters, args))
        case Call("replace", (text_, old, new)):
            return math.ceil(most_characters(text_) * max(most_characters(new) / most_characters(old), 1))
        case Call(op, (text_, *_)) if op in (*TRIMS, "split_part", "case_within"):
            return most_characters(text_)
        case Call("cast" | "try_cast", (value,)) if value.type not in (types.VARCHAR, JSON):
            return _LONGEST_CAST
        case Call(op) if op.startswith("json"):
            return SORTED_CHARACTERS + 1
        case Call("try_cast"):
            return _LONGEST_NUMBER
        case Call(_, args):
            return max(map(most_characters, args), default=0)
        case Ref(_, column) if isinstance(column.storage, MySQLType):
            return column.storage.length
    # A subquery is sent only if its outputs are this short.
    return SORTED_CHARACTERS


# Comparisons without regard to case


def compared(dialect: MySQLBase, test: CaseTest) -> str:
    """The server searches bytes faster than characters, and only `_` in a pattern can tell the two apart."""
    narrowed = test.narrowed()
    if test.call.op == "like" and "_" not in test.constants[0]:
        changed = _changed_within(dialect, narrowed.args[0])
        exact = f"(CAST({changed} AS BINARY) LIKE {dialect.text(test.constants[0])} ESCAPE '!')"
    else:
        exact = dialect.predicate(narrowed)
    weaker = _hint(dialect, test) or _screen(dialect, test)
    return f"({weaker} AND {exact})" if weaker else exact


def is_indexed(dialect: MySQLBase, expr: Expr) -> bool:
    match expr:
        case Call("like", (Ref() as ref, _)):
            return leads_index([ref]) and dialect.index_hint(expr) is not None
        case Call("like") if test := case_test(expr):
            return _hint(dialect, test) is not None
        case Call(op, (Ref(_, column) as ref,)) if op in CASES and column.storage:
            return leads_index([ref]) and column.storage.type != "enum" and _blind_letters(ref) is not None
    return False


def alternatives_hint(dialect: MySQLBase, condition: Expr) -> str | None:
    """For an OR in which each branch has a hint on a text, the OR of those hints."""
    if not (isinstance(condition, Call) and condition.op == "or"):
        return None
    hints = []
    for branch in condition.args:
        on_texts = (it for it in conjuncts(branch) if isinstance(it, Call) and it.args[0].type == types.VARCHAR)
        hints.append(next(filter(None, map(dialect.index_hint, on_texts)), ""))
    return f"({' OR '.join(hints)})" if all(hints) else None


def _blind_letters(text: Expr) -> re.Pattern[str] | None:
    """For a column with a collation that ignores case, the letters for which that is known to hold."""
    collation = storage.collation if (storage := _storage(text)) else ""
    return next((re.compile(each) for names, each in BLIND_COLLATIONS.items() if re.fullmatch(names, collation)), None)


def _hint(dialect: MySQLBase, test: CaseTest) -> str | None:
    """A weaker condition on the bare column, which an ordinary index serves if its collation ignores case."""
    if (blind := _blind_letters(test.text)) is None or not is_indexed(dialect, test.call.args[0]):
        return None
    sought = test.sought(lambda letter: bool(blind.match(letter))) or []
    if test.call.op == "like":
        patterns = (Literal(f"{like.escaped(prefix)}%", types.VARCHAR) for prefix in sought)
        searches = [Call("like", (test.text, pattern)) for pattern in patterns]
    else:
        searches = [Call("in", (test.text, *(Literal(each, types.VARCHAR) for each in sought)))] if sought else []
    hints = [hint for each in searches if (hint := dialect.index_hint(each))]
    return f"({' OR '.join(hints)})" if hints and len(hints) == len(searches) else None


def _screen(dialect: MySQLBase, test: CaseTest) -> str | None:
    """A search of a column's bytes for the plain letters of a pattern, in half the time of the exact condition."""
    if test.call.op != "like" or not ((storage := _storage(test.text)) and storage.collation.startswith("utf8")):
        return None
    has_twin = "ik" if test.case == "lower" else "is"
    word = max(re.split(f"[^a-z0-9 @.-]|[{has_twin}]", test.constants[0], flags=re.ASCII | re.IGNORECASE), key=len)
    if len(word) < _LEAST_SCREENED or storage.type != "text":
        return None
    assert isinstance(test.text, Ref)
    in_bytes = f"CONVERT(CAST({dialect.stored(test.text)} AS BINARY) USING latin1)"
    return f"{in_bytes} LIKE _latin1 '%{word}%' COLLATE latin1_swedish_ci"


def _changed_within(dialect: MySQLBase, within: Expr) -> str:
    assert isinstance(within, Call)
    case, argument, changes = changes_within(within)
    changes = {letter: result for letter, result in changes.items() if not CHANGED_ALIKE.match(letter)}
    if case == "upper" and "\N{GREEK CAPITAL LETTER SIGMA}" in payload(within):
        changes[LUNATE_SIGMA] = "\N{GREEK CAPITAL LUNATE SIGMA SYMBOL}"
    require(len(changes) <= _MOST_REPLACED and (not changes or _fits_packet(dialect, argument)))
    text = dialect.value(argument)
    for letter, result in changes.items():
        text = f"REPLACE({text}, {dialect.text(letter)}, {dialect.text(result)})"
    return _changed(case, text)


def _is_beyond_ascii(dialect: MySQLBase, call: Call) -> str:
    text = dialect.value(call.args[0])
    return f"LENGTH({text}) > CHAR_LENGTH({dialect.characters(text)})"


def _changed(case: str, text: str) -> str:
    """The collation decides what the function does, and this one is the same in every version."""
    return f"{case.upper()}(CONVERT({text} USING utf8mb4) COLLATE utf8mb4_bin)"


# The other functions


def _on_characters(template: str) -> Template:
    """The template of a function that counts the characters of its text arguments, and not their bytes."""

    def printed(dialect: MySQLBase, call: Call) -> str:
        args = (
            dialect.characters(dialect.value(it)) if it.type == types.VARCHAR else dialect.value(it) for it in call.args
        )
        return dialect.from_characters(template.format(*args)) if call.type == types.VARCHAR else template.format(*args)

    return printed


def _lengthening(template: Template) -> Template:
    def printed(dialect: MySQLBase, call: Call) -> str:
        require(_fits_packet(dialect, call))
        return dialect.fill(template, call)

    return printed


def _fits_packet(dialect: MySQLBase, text: Expr) -> bool:
    """The server gives NULL for a computed text that is longer than `max_allowed_packet`."""
    is_bounded = all(node.type != JSON for node in walk(text))
    return is_bounded and most_characters(text) * _CHARACTER_BYTES <= dialect.max_statement_bytes


def _to_the_end(template: Template) -> Template:
    """For the rest of a text. MariaDB overrates the length of that, and would then group by it on disk."""

    def printed(dialect: MySQLBase, call: Call) -> str:
        text, storage = dialect.fill(template, call), _storage(call.args[0])
        if not (dialect.is_mariadb and storage and not storage.in_view and 0 < storage.length <= _LONGEST_IN_MEMORY):
            return text
        return dialect.from_characters(f"LEFT({dialect.characters(text)}, {storage.length})")

    return printed


def _storage(text: Expr) -> MySQLType | None:
    return text.column.storage if isinstance(text, Ref) and isinstance(text.column.storage, MySQLType) else None


def _trim(dialect: MySQLBase, call: Call) -> str:
    """The server removes only one character. A row is odd if another of the characters is then at an end."""
    first, *others = map(dialect.text, dict.fromkeys(payload(call)))
    where, ends = {"trim": ("BOTH", "LEFT RIGHT"), "ltrim": ("LEADING", "LEFT"), "rtrim": ("TRAILING", "RIGHT")}[
        call.op
    ]
    text = f"TRIM({where} {first} FROM {dialect.value(call.args[0])})"
    if others:
        at_ends = (dialect.from_characters(f"{end}({dialect.characters(text)}, 1)") for end in ends.split())
        odd = " OR ".join(f"{each} IN ({', '.join(others)})" for each in at_ends)
        # Most texts are in ASCII, which is much quicker to test.
        may_be_ascii = any(map(str.isascii, payload(call)[1:]))
        dialect.note_odd(odd if may_be_ascii else f"{_is_beyond_ascii(dialect, call)} AND ({odd})")
    return text


def _split_part(dialect: MySQLBase, call: Call) -> str:
    """SUBSTRING_INDEX gives the first parts together, or the last ones. Those nearer that end are then cut off."""
    place, gap = int(payload(call)), len(text_of(call.args[1]))
    if abs(place) == 1:
        template = "SUBSTRING_INDEX({0}, {1}, {2})"
    elif place > 0:
        start = f"CHAR_LENGTH(SUBSTRING_INDEX({{0}}, {{1}}, {place - 1})) + {gap + 1}"
        template = f"SUBSTRING(SUBSTRING_INDEX({{0}}, {{1}}, {place}), {start})"
    else:
        parts, nearer = (f"SUBSTRING_INDEX({{0}}, {{1}}, {count})" for count in (place, place + 1))
        template = f"IF(LENGTH({parts}) > LENGTH({nearer}), SUBSTRING_INDEX({parts}, {{1}}, 1), LEFT({{0}}, 0))"
    return dialect.fill(_to_the_end(_on_characters(template)) if place > 1 else _on_characters(template), call)


TEMPLATES: Templates = {
    "length": _on_characters("char_length({0})"),
    "strpos": _on_characters("LOCATE({1}, {0})"),
    **dict.fromkeys(
        CASES,
        unless(
            _is_beyond_ascii,
            lambda dialect, call: dialect.bytewise(_changed(call.op, dialect.value(*call.args))),
        ),
    ),
    "case_within": lambda dialect, call: dialect.bytewise(_changed_within(dialect, call)),
    "substring": only_if(has_small_bounds, _on_characters("substring({0}, {1}, {2})")),
    "substring_from": only_if(has_small_bounds, _to_the_end(_on_characters("substring({0}, {1})"))),
    "right": only_if(has_small_bounds, _on_characters("RIGHT({0}, {1})")),
    "split_part": _split_part,
    **dict.fromkeys(TRIMS, _trim),
    "||": _lengthening("CONCAT({0}, {rest})"),
    "replace": _lengthening("REPLACE({0}, {1}, {2})"),
}
