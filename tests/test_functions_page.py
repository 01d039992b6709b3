"""The manual's table of functions is generated from `algebra/functions/`, and from what real servers are asked.

After adding a function or a template, run this file with PLAIT_REGENERATE=1, and review the page's diff.
"""

import os
import re
from pathlib import Path

from plait.algebra.functions import FUNCTIONS
from plait.algebra.functions.row import Kind
from testbed.tables import Table
from tests.sources.comparing import twins

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
SOURCES = {"postgresql": "PostgreSQL", "mysql": "MySQL", "mariadb": "MariaDB", "sqlite": "SQLite", "mongodb": "MongoDB"}
NAMED = [row for row in FUNCTIONS.values() if row.names]

# Each column has its type, its value in the first row, and its value in all other rows.
COLUMNS = {
    "n": ("INTEGER", 7, -20),
    "price": ("DECIMAL(9,2)", "12.35", "-3.10"),
    "x": ("DOUBLE PRECISION", 1.5, -4.25),
    "s": ("VARCHAR(20)", "Abc-e ", "x-yz"),
    "d": ("DATE", "2026-03-14", "2019-11-05"),
    "t": ("TIMESTAMP", "2026-03-14 09:30:15", "2019-11-05 17:02:41"),
    "doc": ("JSON", '{"k": "a", "m": {"z": "a"}}', '{"k": "b", "m": {"z": "b"}}'),
    "tags": ("VARCHAR[]", ["new", "red"], ["old"]),
    "address": ("STRUCT(city VARCHAR)", {"city": "Oslo"}, {"city": "Bergen"}),
}
DECLARED = {
    "postgresql": {"doc": "JSONB", "tags": "TEXT[]", "address": None},
    "mysql": {"t": "DATETIME", "tags": None, "address": None},
    "mariadb": {"t": "DATETIME", "tags": None, "address": None},
    "sqlite": {"doc": "TEXT", "tags": None, "address": None},
    "mongodb": {"x": "DOUBLE", "d": None, "doc": None},
}
"""The types that a source declares otherwise. With None, it has no such column."""
ROWS = 12

PARTS = "year isoyear quarter month week day dayofyear dayofweek isodow yearweek hour minute second millisecond"
EXAMPLES = {
    "Numbers": {
        **{op: f"n {op} 3" for op in ("+", "-", "*", "%", "//")},
        "plus": "x + 3",
        "minus": "x - 3",
        "times": "x * 3",
        "/": "x / 3",
        "negate": "-n",
        "abs": "abs(n)",
        "round": "round(price, 1)",
        "floor": "floor(price)",
        "ceil": "ceil(price)",
    },
    "Dates and times": {
        **{op: f"{op}(t)" for op in f"{PARTS} microsecond monthname dayname epoch epoch_ms epoch_us".split()},
        "date_part": "date_part('month', t)",
        "strftime": "strftime(t, '%Y-%m')",
        "date_trunc": "date_trunc('month', t)",
        "time_bucket": "time_bucket(INTERVAL 15 MINUTE, t)",
        "at_time_zone": "timezone('Europe/Oslo', t)",
        "plus_interval": "t + INTERVAL 1 MONTH",
        "date_add": "date_add(t, INTERVAL 1 DAY)",
        "minus_interval": "t - INTERVAL 2 HOUR",
        "plus_days": "d + 7",
        "minus_days": "d - 7",
        "minus_moment": "d - DATE '2020-01-01'",
        "datediff": "date_diff('day', d, DATE '2027-01-01')",
        "to_timestamp": "to_timestamp(n)",
        "from_epoch_ms": "epoch_ms(n)",
        "is_finite": "isfinite(t) = (n > 0)",
    },
    "Text": {
        **{op: f"{op}(s)" for op in ("length", "lower", "upper", "trim", "ltrim", "rtrim")},
        **{op: f"{op}(s, 2)" for op in ("left", "right")},
        "strpos": "strpos(s, '-')",
        "substring": "substring(s, 2, 2)",
        "substring_from": "substring(s, 2)",
        "split_part": "split_part(s, '-', 2)",
        "||": "s || '!'",
        "concat": "concat(s, '!')",
        "concat_ws": "concat_ws(' ', s, s)",
        "replace": "replace(s, '-', '')",
        "like": "s LIKE 'A%'",
        "not_like": "s NOT LIKE 'x%'",
        "ilike": "s ILIKE 'a%'",
        "not_ilike": "s NOT ILIKE 'X%'",
        "like_escape": "s LIKE 'A%' ESCAPE '!'",
        "not_like_escape": "s NOT LIKE 'x%' ESCAPE '!'",
        "ilike_escape": "s ILIKE 'a%' ESCAPE '!'",
        "not_ilike_escape": "s NOT ILIKE 'X%' ESCAPE '!'",
        "starts_with": "starts_with(s, 'Ab')",
        "ends_with": "ends_with(s, 'e ')",
        "contains": "contains(s, 'bc')",
        "regexp_matches": "regexp_matches(s, '^Ab+c')",
        "regexp_full_match": "s ~ 'Ab+c.*'",
    },
    "JSON, lists and structs": {
        "json": "doc -> 'm' ->> 'z'",
        "json_text": "doc ->> 'k'",
        "list_contains": "list_contains(tags, 'new')",
        "list_length": "len(tags)",
        "list_count": "list_count(tags)",
        "field": "address.city",
    },
    "Aggregates": {
        **{op: f"{op}(price)" for op in ("count", "sum", "min", "max")},
        **{op: f"{op}(n > 0)" for op in ("bool_and", "bool_or", "count_if")},
    },
}


def table_for(kind):
    declared = {name: DECLARED[kind].get(name, type_) for name, (type_, _, _) in COLUMNS.items()}
    declared = {name: type_ for name, type_ in declared.items() if type_}
    rows = [(place, *(COLUMNS[name][2 if place else 1] for name in declared)) for place in range(ROWS)]
    return Table("sample", {"id": "INTEGER", **declared}, rows, "id")


def verdict(source, row, example):
    """Whether the source spares Plait from fetching every row."""
    if row.kind is Kind.AGGREGATE:
        return "yes" if source.rows_fetched(f"SELECT {example} FROM sample") == 1 else "no"
    asked = f"SELECT ({example})::VARCHAR, typeof({example}) FROM sample WHERE id = 0"
    ((value, type_),) = source.copying.execute(asked).fetchall()
    condition = example if type_ == "BOOLEAN" else f"({example}) = CAST('{value}' AS {type_})"
    query = f"SELECT id FROM sample WHERE {condition}"
    assert source.copying.execute(query).fetchall() == [(0,)], query
    return "yes" if source.rows_fetched(query) == 1 else "no"


def verdicts(kind, make_source):
    lacking = {name for name, type_ in DECLARED[kind].items() if type_ is None}
    with twins(make_source(kind, table_for(kind))) as source:
        return {
            op: ""
            if lacking.intersection(re.findall(r"(?<!%)\w+", example))
            else verdict(source, FUNCTIONS[op], example)
            for examples in EXAMPLES.values()
            for op, example in examples.items()
        }


def section(title, by_source):
    lines = [f"## {title}\n", f"| Example | Other names | {' | '.join(SOURCES.values())} |", f"|{' --- |' * 7}"]
    for row in (each for each in NAMED if each.op in EXAMPLES[title]):
        example = EXAMPLES[title][row.op]
        others = [f"`{name}`" for name in row.names.split() if name[0].isalpha() and f"{name}(" not in example]
        cells = [f"`{example}`".replace("|", r"\|"), ", ".join(others), *(each[row.op] for each in by_source)]
        lines.append(f"| {' | '.join(cells)} |".replace("  ", " "))
    return "\n".join(lines) + "\n"


def test_each_named_function_has_one_example():
    assert sorted(op for examples in EXAMPLES.values() for op in examples) == sorted(row.op for row in NAMED)


def test_the_page_says_what_the_servers_are_asked(make_source):
    by_source = [verdicts(kind, make_source) for kind in SOURCES]
    text = PAGE.read_text()
    generated = text.partition("## Numbers")[0] + "\n".join(section(title, by_source) for title in EXAMPLES)
    if os.environ.get("PLAIT_REGENERATE"):
        PAGE.write_text(generated)
    else:
        assert text == generated
