"""Seeded random queries in which columns, labels, aliases and CTEs share a few names. DuckDB refuses most of them."""

import random

_NAMES = ["k", "k", "k", "j", "j", "id", "x", "a", "K"]
_ALIASES = ["a", "b", "x", "k"]

_GRAMMAR = {
    "query": ["{select}"] * 6
    + ["{select} ORDER BY {key}, 1, 2 LIMIT 4"] * 3
    + [
        "{select} UNION ALL {select}",
        "{select} UNION {select} ORDER BY {key}, 1, 2",
        "WITH {alias} AS ({select}) {select}",
    ],
    "select": ["SELECT {item}, {item} FROM {from}{where}"] * 4
    + [
        "FROM (SELECT DISTINCT {item}, {item} FROM {from})",
        "SELECT {item}, {total}{label} FROM {from}{where} GROUP BY {key}{having}",
        "SELECT {item}, {total}{label} FROM {from} GROUP BY ALL{having}",
        "SELECT {item}, {item} FROM {from} GROUP BY ROLLUP ({key}, {key})",
        "SELECT {item}, rank() OVER (ORDER BY {value}){label} FROM {from} QUALIFY {value} < 3",
        "SELECT * FROM ({select}){named}{where}",
        "SELECT {alias}.* FROM ({select}) {alias}",
    ],
    "from": ["{table}"] * 4
    + ["{table} {join} {table} USING ({name})"] * 2
    + ["{table} {join} {table} ON {column} = {column}", "{table}, {table}", "{table} NATURAL {join} {table}"],
    "join": ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN"],
    "table": ["{stored}{named}"] * 5 + ["({query}){named}", "(SELECT {item}){named}", "range(3) {alias}({name})"],
    "stored": ["a", "b", "c", "a", "b", "c", "x"],
    "named": ["", "", " {alias}", " {alias}({name})"],
    "where": [
        "",
        "",
        " WHERE {value} > 1",
        " WHERE {value} = {value}",
        " WHERE {value} IN (SELECT {item} FROM {from})",
    ],
    "having": ["", " HAVING {value} > 1", " HAVING {total} > 1"],
    "item": ["{value}{label}"],
    "label": ["", " AS {name}"],
    "key": ["{name}", "{name}", "{value}", "1"],
    "total": ["sum({value})", "max({value})", "count(*)"],
    "value": ["{column}"] * 6
    + ["{column} + 1", "-{column}", "(SELECT {total} FROM {table}{where})", "(SELECT {value})"],
    "column": ["{name}", "{name}", "{name}", "{alias}.{name}"],
    "name": _NAMES,
    "alias": _ALIASES,
}


def query_of_namesakes(seed: int) -> str:
    chance = random.Random(seed)

    class Expansions(dict[str, str]):
        def __missing__(self, symbol: str) -> str:
            return chance.choice(_GRAMMAR[symbol]).format_map(self)

    return Expansions()["query"]
