"""Compares the answers that a source helps to compute with those over copies of its tables."""

import contextlib
from collections import Counter

import plait
from plait.embedded import quote_text


class Twins:
    def __init__(self, url, pushdown="largest", **options):
        self.pushing, self.copying = (
            plait.connect(sources={"s": url}, pushdown=each, **options) for each in (pushdown, "copy")
        )
        self.fetched = []
        """The source's steps in the last query."""

    def sent(self, sql, parameters=None):
        """What the source was asked. Asserts that the answer is right, to the sign of a zero."""
        cursor = self.pushing.execute(sql, parameters)
        found = Counter(map(repr, cursor.fetchall()))
        self.fetched = [step for step in cursor.report.steps if step.source]
        asked, copied = "\n".join(step.query for step in self.fetched), self.copying.execute(sql, parameters)
        expected = Counter(map(repr, copied.fetchall()))
        assert found == expected, f"{sql}\nextra: {found - expected}\nmissing: {expected - found}\n{asked}"
        assert cursor.description == copied.description
        return asked

    def rows_fetched(self, sql, parameters=None):
        self.sent(sql, parameters)
        return sum(step.rows for step in self.fetched)

    def close(self):
        self.pushing.close()
        self.copying.close()


def twins(url, **options):
    return contextlib.closing(Twins(url, **options))


def filled(kind, name, declared, values):
    """The statements for a table of an `id` and a column `j` with these texts, and then NULL."""
    rows = ", ".join(
        f"({place}, {'NULL' if it is None else quote_text(it)})" for place, it in enumerate([*values, None])
    )
    mode = ["SET sql_mode = 'NO_BACKSLASH_ESCAPES'"] * (kind in ("mariadb", "mysql"))
    return [*mode, f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, j {declared})", f"INSERT INTO {name} VALUES {rows}"]
