"""Each case in `cases/` shows what the sources are asked. It is also run, and compared with `pushdown="copy"`.

A case is a comment, settings as `@name value`, a query, `----`, and the statements. To accept new statements after
reading the diff, run with PLAIT_REGENERATE=1.
"""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

import plait

FOLDER = Path(__file__).parent / "cases"
# So slow that keys and aggregates pay on tables this small, whatever the machine.
LINK = {"startup_ms": 1, "megabytes_per_second": 0.01}

SHOP = (
    "CREATE TABLE orders (id int PRIMARY KEY, customer int, day date NOT NULL, code text, total numeric(9, 2))",
    "INSERT INTO orders SELECT n, nullif(n % 1000, 0), DATE '2020-01-01' + n % 400, 'c' || n % 500, n % 97 * 1.25 "
    "FROM generate_series(1, 4000) n",
    "CREATE TABLE item (orders int NOT NULL, line int NOT NULL, amount int, PRIMARY KEY (orders, line))",
    "INSERT INTO item SELECT n / 3 + 1, n % 3, n % 7 FROM generate_series(0, 11999) n",
    "ANALYZE",
)
CRM = (
    "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20), city VARCHAR(20), boss INT, since DATE)",
    "INSERT INTO customer SELECT seq, CONCAT('c', seq), IF(seq IN (7, 300), 'Oslo', IF(seq = 9, 'OSLO', "
    "CONCAT('town', seq % 4))), NULLIF(seq % 100, 0), DATE '2020-01-01' + INTERVAL seq DAY FROM seq_1_to_1000",
    "CREATE TABLE claim (orders INT NOT NULL, line INT NOT NULL, reason VARCHAR(9), PRIMARY KEY (orders, line))",
    "INSERT INTO claim VALUES (5, 0, 'late'), (6, 2, 'late'), (900, 1, 'broken')",
    "ANALYZE TABLE customer, claim",
)
ARCHIVE = (
    "CREATE TABLE old (id INTEGER PRIMARY KEY, customer INTEGER, total DECIMAL(9, 2))",
    "INSERT INTO old SELECT range, range % 1000, range % 13 FROM range(5000, 7000)",
)


def read_cases():
    for path in sorted(FOLDER.glob("*.txt")):
        for case in path.read_text().strip().split("\n\n"):
            yield pytest.param(path, case, id=f"{path.stem}: {case.splitlines()[0].removeprefix('# ')}")


@pytest.fixture(scope="module")
def urls(make_source):
    return {
        "shop": make_source("postgresql", *SHOP),
        "crm": make_source("mariadb", *CRM),
        "archive": make_source("duckdb", *ARCHIVE),
    }


def shortened(statement):
    """Without quotes, schemas, and the guards against NaN."""
    statement = re.sub(r'["`]', "", re.sub(r'(FROM|JOIN) (\(?)(["`])[^"`]+\3\.', r"\1 \2", statement))
    statement = re.sub(r"( AND | WHERE )\([\w.]+ <> 'NaN' OR .*? IS NULL\)", "", statement)
    return re.sub(r"\b(\w+) AS \1\b", r"\1", statement)


@pytest.mark.parametrize(("path", "case"), list(read_cases()))
def test_what_the_sources_are_asked(urls, path, case):
    given, _, expected = case.partition("\n----")
    options = dict(re.findall(r"^@(\w+) (.*)$", given, re.MULTILINE))
    sql = re.sub(r"^[#@].*\n", "", given, flags=re.MULTILINE)
    keys = {"cost": LINK, "forbid": options.get("forbid", "").split()}
    sources = {name: {"url": url, **keys} for name, url in urls.items()}
    with plait.connect(sources=sources, pushdown=options.get("pushdown", "cost")) as con:
        cursor = con.execute(sql)
        rows, description = cursor.fetchall(), cursor.description
    with plait.connect(sources=urls, pushdown="copy") as con:
        copied = con.execute(sql)
        assert (Counter(rows), description) == (Counter(copied.fetchall()), copied.description)
    asked = sorted(f"{step.source}: {shortened(step.query)}" for step in cursor.report.steps if step.source)
    if os.environ.get("PLAIT_REGENERATE"):
        path.write_text(path.read_text().replace(case, "\n".join([given, "----", *asked])))
    else:
        assert asked == expected.strip().splitlines()
