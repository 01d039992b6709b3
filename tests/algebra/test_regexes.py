"""The LIKE patterns for a regular expression match every text that it does."""

import itertools
import random

import duckdb
import pytest

from plait.algebra.functions.regexes import Cover, cover
from plait.embedded import quote_text

PIECES = [
    *"aaabbsSkKé%_!.^$|()*+?]}-",
    *[
        r"\.",
        r"\d",
        r"\b",
        r"\A",
        r"\z",
        r"\\",
        r"\pL",
        r"\x61",
        r"\Q",
        r"(?:",
        r"(?i)",
        r"(?s)",
        r"(?P<n>",
        r"(a|b)",
        r"(a|)",
        r"[ab]",
        r"[^a]",
        r"[]a]",
        r"[[:alpha:]]",
        r"[+-[:a:]]",
    ],
    *["{2}", "{0}", "{0,1}", "{1,}", "{,1}", "{01}", "{", "*?", "\n"],
]
LETTERS = "abAs\u017fk\u212aÉ1.%]\n"
TEXTS = ["".join(each) for size in range(4) for each in itertools.product(LETTERS, repeat=size)] + ["a{,1}", "a{01}"]


@pytest.mark.parametrize(
    ("regex", "expected"),
    [
        (r"^SKU-\d+$", Cover(["SKU-_%"], of_lower_case=False, is_exact=False)),
        (r"@example\.(com|org)$", Cover(["%@example.com", "%@example.org"], of_lower_case=False, is_exact=True)),
        ("(?i)Refunds? 100%", Cover(["%refund% 100!%%"], of_lower_case=True, is_exact=False)),
        ("refund|.*", None),
        (r"\x61bc", None),
    ],
)
def test_the_patterns(regex, expected):
    assert cover(regex, "", is_whole=False) == expected


def test_generated_expressions():
    chance, checked = random.Random(1), 0
    with duckdb.connect(config={"threads": 1}) as oracle:
        oracle.execute("PRAGMA disable_optimizer; CREATE TABLE t AS SELECT unnest(?) AS x", [TEXTS])
        for _ in range(1000):
            regex = "".join(chance.choices(PIECES, k=chance.randint(1, 5)))
            options, is_whole = chance.choice(["", "", "i", "s"]), chance.random() < 0.3
            if (found := cover(regex, options, is_whole=is_whole)) is None:
                continue
            text = "lower(x)" if found.of_lower_case else "x"
            like = " OR ".join(f"{text} LIKE {quote_text(each)} ESCAPE '!'" for each in found.patterns)
            matches = f"regexp_{'full_match' if is_whole else 'matches'}(x, {quote_text(regex)}, '{options}')"
            try:
                wrong = oracle.execute(f"FROM t WHERE {matches} {'<>' if found.is_exact else '>'} ({like})").fetchall()
            except duckdb.InvalidInputException:
                # The expression stays in the query, and fails there.
                assert not found.is_exact, regex
            else:
                assert wrong == [], (regex, options, is_whole, found)
                checked += 1
    assert checked > 250
