"""Puts a federation's rows into real sources, and writes its annotations and its rules in any order."""

import contextlib
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from hunt.concepts.federations import KEY, KEY_PARTS, LINK, SOURCES, VALUES, Federation, Key, Pairing, Rule, Table
from hunt.concepts.syntax import Metric
from testbed import tables
from testbed.login import Login
from testbed.tables import Database, into_duckdb
from testbed.toml_files import write_toml

KINDS = ("postgresql", "mariadb", "sqlite", "duckdb")
_SHIFT = 100
"""This is added to a number that is stored in converted form. The annotation subtracts it again."""


class _Column(NamedTuple):
    name: str
    type: str
    values: list[Any]
    meaning: dict[str, str] | None = None
    """The column's entry in the annotation."""


@contextlib.contextmanager
def loaded(federation: Federation, folder: Path, servers: Mapping[str, Login]) -> Iterator[dict[str, str]]:
    """Loads the sources, and gives the URL of each."""
    with contextlib.ExitStack() as cleanup:
        urls = {}
        for source, kind in federation.kinds.items():
            database = Database.on(servers[kind]) if kind in servers else Database(kind, folder / f"{source}.{kind}")
            cleanup.callback(database.drop)
            database.fill(*_tables(federation, source))
            urls[source] = database.url
        yield urls


def in_one_database(federation: Federation) -> duckdb.DuckDBPyConnection:
    """A DuckDB database with all the tables, and a schema for each source."""
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    for source in SOURCES:
        database.execute(f"CREATE SCHEMA {source}; USE {source}")
        for table in _tables(federation, source):
            into_duckdb(database, table)
    # On so few rows, the optimizer would take longer than the query.
    return database.execute("PRAGMA disable_optimizer")


def write_files(
    federation: Federation, metrics: Sequence[Metric], urls: Mapping[str, str], folder: Path, rng: random.Random
) -> Path:
    """Writes the federation file and the annotations, with sources, rules, tables and columns in random order."""
    folder.mkdir()
    sources = {}
    for source in _shuffled(SOURCES, rng):
        entries = {each.name: _entry(federation, each, rng) for each in _shuffled(_stored(federation, source), rng)}
        write_toml(folder / f"{source}.toml", {"scope": federation.scopes[source], "tables": entries})
        # Over such a slow link, it pays to send keys even to a table of a few rows.
        cost = {"startup_ms": 1, "megabytes_per_second": 0.001}
        sources[source] = {"url": urls[source], "annotations": f"{source}.toml", "cost": cost}
    resolve = dict(_rule(federation, *name, rule) for name, rule in _shuffled(federation.rules.items(), rng))
    identity = [_identity(federation, *each, rng) for each in _shuffled(enumerate(federation.pairings), rng)]
    paths = {f"{each[0].start}.{each[-1].end}": ".".join(map(str, each)) for each in _shuffled(federation.lines, rng)}
    figures = {each.name: each.definition for each in _shuffled(metrics, rng)}
    return write_toml(
        folder / "federation.toml",
        {"sources": sources, "resolve": resolve, "identity": identity or None, "paths": paths, "metrics": figures},
    )


# Tables


def _stored(federation: Federation, source: str) -> list[Table]:
    return [each for each in federation.tables.values() if each.source == source and each.host is None]


def _tables(federation: Federation, source: str) -> Iterator[tables.Table]:
    for table in _stored(federation, source):
        foreign_keys = []
        for reference in table.foreign_keys:
            target = federation.tables[source, reference.target]
            ours = ", ".join(table.column(f"{reference.role}_{KEY_PARTS[each]}") for each in target.key_order)
            foreign_keys.append(f"FOREIGN KEY ({ours}) REFERENCES {target.name} ({', '.join(_key_columns(target))})")
        key = _key_columns(table) if table.keyed_by == "primary" else []
        yield _table(table.name, list(_columns(federation, table)), key, foreign_keys)
    for number, pairing in enumerate(federation.pairings):
        if pairing.home == source:
            columns = [
                column
                for place, each in enumerate(pairing.sources)
                for column in _parts(federation, pairing.concept, f"{each}_", [row[place] for row in pairing.rows])
            ]
            yield _table(f"pairs_{number}", columns, [], [])


def _table(name: str, columns: Sequence[_Column], key: list[str], foreign_keys: list[str]) -> tables.Table:
    types, rows = {each.name: each.type for each in columns}, zip(*(each.values for each in columns), strict=True)
    return tables.Table(name, types, list(rows), ", ".join(key), nullable=types.keys() - key, foreign_keys=foreign_keys)


def _key_columns(table: Table) -> list[str]:
    return [table.column(KEY_PARTS[each]) for each in table.key_order]


def _columns(federation: Federation, table: Table) -> Iterator[_Column]:
    concept = table.concept
    keys = _parts(federation, concept, table.column(""), [row[KEY] for row in table.rows]) if table.keyed_by else ()
    for part, column in zip(KEY_PARTS, keys, strict=False):
        yield _annotated(column, f"{concept}.{part}", is_converted=KEY in table.converted)
    for attribute in table.attributes:
        column = _Column(table.column(attribute), _type(VALUES[attribute][0]), [row[attribute] for row in table.rows])
        yield _annotated(column, f"{concept}.{attribute}", is_converted=attribute in table.converted)
    for reference in table.references:
        _, role, target = reference
        own, keys = federation.tables.get((table.source, target)), [row[role] for row in table.rows]
        is_flat = own is not None and own.host is table and role == target
        for part, column in zip(KEY_PARTS, _parts(federation, target, table.column(f"{role}_"), keys), strict=False):
            if reference in table.foreign_keys:
                yield _annotated(column, "", is_converted=KEY in own.converted)._replace(meaning=None)
            elif is_flat or concept == LINK:
                yield _annotated(column, f"{target}.{part}")
            else:
                meaning = {"name": f"{concept}.{role}.{part}", "refers": None if role == target else target}
                yield column._replace(meaning=meaning)
        for attribute in own.attributes if is_flat else ():
            values = {row[KEY]: row[attribute] for row in own.rows}
            column = _Column(own.column(attribute), _type(VALUES[attribute][0]), [*map(values.get, keys)])
            yield _annotated(column, f"{target}.{attribute}")


def _parts(federation: Federation, concept: str, prefix: str, keys: Sequence[Key]) -> Iterator[_Column]:
    for place, example in enumerate(federation.keys[concept][0]):
        yield _Column(f"{prefix}{KEY_PARTS[place]}".lower(), _type(example), [key[place] for key in keys])


def _annotated(column: _Column, name: str, *, is_converted: bool = False) -> _Column:
    if not is_converted:
        return column._replace(meaning={"name": name})
    is_text = column.type.startswith("VARCHAR")
    values = [None if each is None else f"#{each}" if is_text else each + _SHIFT for each in column.values]
    value = f"{column.name}[2:]" if is_text else f"{column.name} - {_SHIFT}"
    return column._replace(values=values, meaning={"name": name, "value": value})


def _type(example: object) -> str:
    return "VARCHAR(4)" if isinstance(example, str) else "INT"


# Files


def _entry(federation: Federation, table: Table, rng: random.Random) -> dict[str, Any]:
    return {
        "key": _key_columns(table) if table.keyed_by == "declared" else None,
        "scope": table.scope,
        "columns": {each.name: each.meaning for each in _shuffled(_columns(federation, table), rng)},
    }


def _rule(federation: Federation, concept: str, name: str, rule: Rule) -> tuple[str, dict[str, Any]]:
    overrides = [
        {"source": source, "key": [key[each] for each in federation.tables[source, concept].key_order]}
        for source, key in rule.overrides
    ]
    return f"{concept}.{name}{'' if name in VALUES else '.Id'}", {
        "prefer": list(rule.prefer) or None,
        "latest": f"{concept}.Seen" if rule.is_latest else None,
        "overrides": overrides or None,
        "aggregate": rule.aggregate,
    }


def _identity(federation: Federation, number: int, pairing: Pairing, rng: random.Random) -> dict[str, Any]:
    keys = {
        source: [f"{source}_{KEY_PARTS[each]}".lower() for each in federation.tables[source, pairing.concept].key_order]
        for source in _shuffled(pairing.sources, rng)
    }
    return {"concept": pairing.concept, "through": f"{pairing.home}.pairs_{number}", "keys": keys}


def _shuffled(items: Iterable[Any], rng: random.Random) -> list[Any]:
    listed = list(items)
    return rng.sample(listed, len(listed))
