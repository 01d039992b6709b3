"""Wrong answers that federated engines are known for. `pitfalls.toml` holds the cases and explains their form."""

import contextlib
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from bson import json_util

import plait
from testbed.servers import KINDS as SERVERS
from testbed.tables import tables_of

CASES = tomllib.loads(Path(__file__).with_name("pitfalls.toml").read_text(encoding="utf-8"))
DATABASES = [*SERVERS, "sqlite", "duckdb"]
NEIGHBOURS = dict(zip(DATABASES, DATABASES[1:] + DATABASES[:1], strict=True))
PUSHDOWNS = ["copy", "smallest", "largest", "cost"]


def statements(case, kind):
    """The first of these keys that the case has makes its tables."""
    keys = [kind, *(["mysql"] if kind == "mariadb" else []), "every"]
    script = next((case[key] for key in keys if key in case), None)
    return script and [*script.split(";\n"), *filter(None, [case.get("rows")])]


def printed(rows):
    return "; ".join(" ".join(f"[{value}]" if isinstance(value, str) else str(value) for value in row) for row in rows)


@pytest.fixture(scope="module")
def connection():
    with plait.connect(sources={}) as connection:
        yield connection


def use(connection, pushdown):
    """A connection for each setting would log in to every source, and describe it, once for each."""
    catalog = connection._runner.catalog
    catalog.settings = replace(catalog.settings, pushdown=pushdown)


def test_the_setting_changes(connection):
    for pushdown in PUSHDOWNS:
        use(connection, pushdown)
        assert ('pushdown is "copy"' in str(connection.explain("SELECT 1"))) == (pushdown == "copy")


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name, case in CASES.items() for kind in DATABASES if statements(case, kind)]
    + [(name, "mongodb") for name, case in CASES.items() if "mongodb" in case],
)
def test_every_plan_gives_the_right_answer(request, make_source, connection, name, kind):
    case, other = CASES[name], NEIGHBOURS.get(kind, "postgresql")
    if kind != "mongodb":
        sources = {"s": make_source(kind, *statements(case, kind))}
    elif case[kind] is True:
        sources = {"s": make_source(kind, *tables_of(";".join(statements(case, "every"))))}
    else:
        collections = {table: json_util.loads(documents) for table, documents in case[kind].items()}
        sources = {"s": request.getfixturevalue("make_mongodb")(**collections)}
    if "other" in case:
        sources["o"] = make_source(other, *case["other"].split(";\n"))
    with contextlib.ExitStack() as attached:
        for source, url in sources.items():
            connection.attach(source, url)
            attached.callback(connection.detach, source)
        for pushdown in PUSHDOWNS:
            use(connection, pushdown)
            answers = {query: printed(connection.execute(query).fetchall()) for query in case.get("answers", ())}
            assert answers == case.get("answers", {}), pushdown
            for query, words in case.get("errors", {}).items():
                with pytest.raises(plait.DataError, match=re.escape(words)):
                    connection.execute(query).fetchall()
