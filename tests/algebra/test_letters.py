"""What Plait assumes about DuckDB's letters and spaces holds for every character."""

import duckdb
import pytest

from plait.algebra import letters
from plait.algebra.functions.text import SPACES

EVERY = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)


@pytest.mark.parametrize("op", ["lower", "upper"])
def test_the_case_of_every_character(op):
    with duckdb.connect() as oracle:
        once, twice = oracle.execute(f"SELECT {op}($1), {op}({op}($1))", [EVERY]).fetchone()
    assert letters.changed(op, EVERY) == once == twice
    changes = {before: after for before, after in zip(EVERY, once, strict=True) if before != after}
    into_ascii = {before: after for before, after in changes.items() if after.isascii() and not before.isascii()}
    assert into_ascii == letters.INTO_ASCII[op]
    assert all(before in letters.origins(op, after) for before, after in changes.items())
    assert not any(letters.origins(op, before) for before in changes)


def test_the_spaces_that_are_trimmed():
    with duckdb.connect() as oracle:
        found = oracle.execute("FROM unnest(string_split(?, '')) t(c) WHERE trim(c) = ''", [EVERY[:0x20000]]).fetchall()
    assert "".join(sorted(each for (each,) in found)) == SPACES


def test_a_search_needs_a_spelling_for_each_letter_that_it_tells_apart():
    assert letters.spellings("lower", ["kim", "bo"], str.isascii) == ["kim", "kİm", "\u212aim", "\u212aİm", "bo"]
    assert letters.spellings("lower", ["i" * 40], lambda _: True) == ["i" * 40]
    assert letters.spellings("lower", ["i" * 40], str.isascii) is None
