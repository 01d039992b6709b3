"""Plants differences in awkward data, and checks that `diff` finds just what `EXCEPT ALL` finds in DuckDB.

python -m hunt.diff --seeds 0:2000
"""

import argparse
import itertools
import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import duckdb

import plait
from hunt import loading
from hunt.federations import DOMAIN_OF, Column, Federation, Table
from hunt.times import ZONES
from hunt.values import DOMAINS, KINDS, declarations, fits, keeps
from plait.driver.connection import DiffCursor
from plait.tools.diff import buckets

_ROWS = 24
_KEYS = (("id",), ("id",), ("k", "id"), ("s", "id"), ("s",), ("k",), ("uu",), ("m", "d"), ())
_UNUSUAL = ("l", "st", "iv")
"""Columns for which most sources have no checksum."""
Rows = list[list[str | None]]


@dataclass(frozen=True)
class Case:
    federation: Federation
    """Its tables are `a` and `b`."""
    key: tuple[str, ...]


def pairs_of(kinds: Sequence[str]) -> list[tuple[str, str]]:
    return list(itertools.combinations_with_replacement(kinds, 2))


def case(seed: int, kinds: Sequence[str], *, is_equal: bool = False) -> Case:
    """Consecutive seeds go through the pairs of kinds. Equal sides have every type that can be summed."""
    chance = random.Random(f"diff {seed}")
    pairs = pairs_of(kinds)
    homes = chance.sample(pairs[seed % len(pairs)], 2)
    key, columns, pools = ("id",) if is_equal else chance.choice(_KEYS), [], []
    shares = (1, 0) if is_equal else (0.7, 0.1)
    for name, domain in DOMAIN_OF.items():
        options = [[each for each in DOMAINS[domain].types if declarations(kind, each)] for kind in homes]
        shared = [each for each in options[0] if each in options[1]]
        is_wanted = name in ("id", *key) or chance.random() < shares[name in _UNUSUAL]
        if shared and is_wanted:
            is_same = is_equal or chance.random() < 0.7
            types = [chance.choice(shared)] * 2 if is_same else map(chance.choice, options)
            both = [Column(name, type_, chance.randrange(15)) for type_ in types]
            columns.append(both)
            pools.append([None, *_values(DOMAINS[domain].usual + DOMAINS[domain].extreme, both, homes)])
    names = [each[0].name for each in columns]
    ids = [str(each) for each in chance.sample(range(chance.choice([_ROWS, 120])), _ROWS)]
    extreme = [each for each in pools[0][1:] if each not in ids] * (chance.random() < 0.3)
    rows = [[id_, *map(chance.choice, pools[1:])] for id_ in dict.fromkeys([*extreme, *ids])]
    if is_equal:
        rows = [[str(at), *(pool[at % len(pool)] for pool in pools[1:])] for at in range(max(map(len, pools)))]
    sides: list[Rows] = [rows, [[*row] for row in rows]]
    for _ in range(0 if is_equal else chance.choice([1, 1, 2, 3, 6, 40])):
        _plant(chance, chance.choice(sides), pools)
    tables = []
    for place, (name, own) in enumerate(zip("ab", sides, strict=True)):
        chance.shuffle(own)
        is_unique = len({row[0] for row in own} - {None}) == len(own) and chance.random() < 0.7
        held = tuple(each[place] for each in columns)
        tables.append(Table(name, homes[place], held, tuple(map(tuple, own)), ("id",) * is_unique))
    federation = Federation(tuple(tables), chance.choice(ZONES), has_statistics=chance.random() < 0.5)
    return Case(federation, tuple(name for name in key if name in names))


def _values(values: Sequence[str], columns: Sequence[Column], homes: Sequence[str]) -> list[str]:
    return [
        value
        for value in dict.fromkeys(values)
        if all(
            fits(value, it.type) and keeps(kind, it.declaration(kind), value)
            for it, kind in zip(columns, homes, strict=True)
        )
    ]


def _plant(chance: random.Random, rows: Rows, pools: Sequence[Sequence[str | None]]) -> None:
    row, other = chance.sample(rows, 2)
    place = chance.randrange(len(row))
    match chance.choice(["change", "change", "change", "drop", "repeat", "repeat twice", "move", "trade"]):
        case "change":
            row[place] = chance.choice(pools[place])
        case "drop" if len(rows) > 3:
            rows.remove(row)
        case "repeat" | "repeat twice" as how:
            rows += ([*row] for _ in how.split())
        case "move":
            to = chance.choice(
                [at for at in range(len(row)) if row[place] in pools[at] and row[at] in pools[place]] or [place]
            )
            row[place], row[to] = row[to], row[place]
        case "trade":
            row[place], other[place] = other[place], row[place]


@contextmanager
def small_buckets(least: int = 8) -> Iterator[None]:
    """Has even a table of a few rows summed, and its buckets divided."""
    with mock.patch.multiple(buckets, FEW_ROWS=0, FIRST_ROWS=4, LAST_ROWS=1, LEAST_BUCKETS=least, ASSUMED_ROWS=_ROWS):
        yield


@contextmanager
def compared(case: Case, servers: loading.Servers) -> Iterator[tuple[DiffCursor, duckdb.DuckDBPyConnection]]:
    """The differences, and the oracle."""
    left, right = case.federation.tables
    with (
        loading.oracle(case.federation) as oracle,
        loading.loaded(case.federation, oracle, servers) as file,
        plait.connect(file) as connection,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*The key (repeats|is NULL)")
        names = [each.name for each in left.columns]
        yield connection.diff(f"{left.home}.a", f"{right.home}.b", case.key, names), oracle


def check(seed: int, kinds: Sequence[str], servers: loading.Servers) -> None:
    found = case(seed, kinds)
    names, key = [each.name for each in found.federation.tables[0].columns], ", ".join(found.key)
    with small_buckets(8 if seed % 3 else 128), compared(found, servers) as (cursor, oracle):
        (summary,), result = cursor.summaries, cursor._open_result().table(lossless=True)
        oracle.register("result", result.rename_columns([each[0] for each in cursor.description or ()]))

        def count(query: str) -> int:
            return int(oracle.sql(f"SELECT count(*) FROM ({query})").fetchall()[0][0])

        for place, (ours, theirs, side) in enumerate((("a", "b", "left"), ("b", "a", "right"))):
            expected = f"(SELECT {', '.join(names)} FROM {ours} EXCEPT ALL SELECT {', '.join(names)} FROM {theirs})"
            items = ", ".join(name if name in found.key else f"{name}_{side}" for name in names)
            reported = f"(SELECT {items} FROM result WHERE change IN ('changed', '{side}_only'))"
            missed, false = (
                oracle.sql(f"{one} EXCEPT ALL {other}") for one, other in itertools.permutations((expected, reported))
            )
            assert not missed.shape[0], f"Missed on the {side}:\n{missed}"
            assert not false.shape[0], f"False on the {side}:\n{false}"
            assert (summary.left_only, summary.right_only)[place] + summary.changed == count(expected)
            assert summary.rows[place] == count(f"FROM {ours}")
            if key:
                whole = " AND ".join(f"{name} IS NOT NULL" for name in found.key)
                repeated = count(f"SELECT 1 FROM {ours} WHERE {whole} GROUP BY {key} HAVING count(*) > 1")
                assert summary.repeated_keys[place] == repeated
                assert summary.null_keys[place] == count(f"FROM {ours} WHERE NOT ({whole})")
        if key:
            once = [f"(SELECT {key} FROM {it} WHERE {whole} GROUP BY {key} HAVING count(*) = 1)" for it in "ab"]
            paired = f"({' INTERSECT '.join(once)} INTERSECT SELECT {key} FROM {expected})"
            assert summary.changed == count(f"FROM {paired}") == count("FROM result WHERE change = 'changed'")


def check_equal(seed: int, kinds: Sequence[str], servers: loading.Servers) -> None:
    """A server sends no row of equal tables, whatever their values."""
    found = case(seed, kinds, is_equal=True)
    with small_buckets(), compared(found, servers) as (cursor, _):
        assert cursor.is_equal
        for table, fetched in zip(found.federation.tables, cursor.summaries[0].fetched, strict=True):
            assert not fetched or table.home not in ("postgresql", "mariadb", "mysql"), f"{table.home} has sent rows"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hunt.diff", description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", default="0:2000", metavar="FIRST:END")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--equal", action="store_true", help="plant nothing, and check that no rows are sent")
    given, failures = parser.parse_args(), 0
    seeds = range(*map(int, given.seeds.split(":")))
    with loading.started(given.kinds) as servers:
        for seed in seeds:
            try:
                (check_equal if given.equal else check)(seed, given.kinds, servers)
            except (AssertionError, plait.Error, plait.Warning, duckdb.Error) as error:
                failures += 1
                print(f"Seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"{failures} of {len(seeds)} cases failed.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
