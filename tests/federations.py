"""Writes federation files, and reads reports."""

from collections import Counter

import plait
from testbed.toml_files import write_toml

# So slow that keys, joins and aggregates pay on tables this small, whatever the machine.
FAR = {"startup_ms": 1, "megabytes_per_second": 0.01}


def write(folder, sources, **sections):
    """A source that is only a URL gets the costs of a slow link."""
    sources = {name: {"cost": FAR, **(it if isinstance(it, dict) else {"url": it})} for name, it in sources.items()}
    return write_toml(folder / "federation.toml", {"sources": sources, **sections})


def fragment(table, where=None, **keys):
    return {"from": table, **({"where": where} if where else {}), **keys}


def asked(cursor):
    """The statements of each source, without quotes."""
    found = {}
    for step in cursor.report.steps:
        if step.source:
            found.setdefault(step.source, []).append(step.query.replace('"', "").replace("`", ""))
    return found


def checked(file, sql, parameters=None, **settings):
    """The rows and the statements of a query, after comparing it with a plan that copies every fragment."""
    with plait.connect(file, pushdown="copy") as con:
        copied = con.execute(sql, parameters)
        expected = Counter(copied.fetchall()), copied.description
    with plait.connect(file, **settings) as con:
        cursor = con.execute(sql, parameters)
        rows = cursor.fetchall()
    assert (Counter(rows), cursor.description) == expected
    return rows, asked(cursor)
