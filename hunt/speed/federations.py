"""A seeded federation of middle size, with skewed keys, and with or without indexes and statistics."""

import datetime
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hunt.federations import Column, Federation, Table
from hunt.values import declarations
from plait.algebra import types

ROWS = 100_000
_SIZES = {"a": (1,), "b": (0.3, 0.6, 1), "c": (0.01, 0.05), "d": (0.001, 0.005)}
"""The rows that each table may have, as a share of the largest."""
MEASURES = 1000
"""The values of the column `v` are spread evenly from 0 up to this number, so a condition's selectivity is known."""
_COLUMNS = ("id", "tenant", "k", "x", "y", "v")
_INDEXING: tuple[dict[str, float], ...] = (
    {},
    {"tenant": 1},
    {"tenant": 1, "k": 0.3, "x": 0.3, "y": 0.3},
    dict.fromkeys(_COLUMNS, 0.5),
    dict.fromkeys(_COLUMNS, 1),
)
"""Each federation uses one of these mappings, which give the chance that a column has an index."""
_EPOCH = datetime.datetime(1990, 1, 1)


@dataclass(frozen=True)
class KeyType:
    type: str
    spelling: Callable[[int], str]
    """Turns a number into a key of this type. Different numbers give different keys."""


def _moment(milliseconds: int) -> str:
    return str(_EPOCH + datetime.timedelta(milliseconds=milliseconds))


_KEY_TYPES = (
    KeyType(types.BIGINT, lambda number: str(number * 2654435761 % 2**40)),
    KeyType(types.VARCHAR, lambda number: f"{number * 2654435761 % 2**32:08x}"),
    KeyType(types.VARCHAR, lambda number: f"{number * 7919 % 10**6:06}{'aB'[number % 2]}"),
    KeyType("DECIMAL(12,2)", lambda number: f"{number * 0.37:.2f}"),
    KeyType(types.DOUBLE, lambda number: str(number / 4)),
    KeyType(types.DATE, lambda number: _moment(number * 86_400_000)[:10]),
    KeyType(types.TIMESTAMP, lambda number: _moment(number * 3_601_000)),
    KeyType(types.TIMESTAMP, lambda number: _moment(number * 3_601_237)),
    KeyType(types.TIMESTAMPTZ, lambda number: _moment(number * 3_601_237) + "+00"),
)


def federation(seed: int, kinds: Sequence[str], rows: int = ROWS) -> Federation:
    """Every table has a unique `id`, a `tenant`, an integer `k`, two keys of drawn types `x` and `y`, and `v`.

    The tables are narrow, since each further column would give the default plan more time.
    """
    chance = random.Random(f"speed federation {seed}")
    first = kinds[seed % len(kinds)]
    second = chance.choice([each for each in kinds if each != first] or kinds)
    homes = [first, chance.choice([first, second]), *chance.sample([first, second], 2)]
    possible = [each for each in _KEY_TYPES if declarations(first, each.type) and declarations(second, each.type)]
    keys = dict(zip("xy", chance.sample(possible, 2), strict=True))
    domains = {name: max(int(rows * chance.choice([0.02, 0.3, 1, 1])), 2) for name in ("k", "x", "y")}
    domains["tenant"] = chance.choice([20, 1000, 30_000, 100_000])
    indexed = chance.choice(_INDEXING)
    tables = (
        _table(chance, name, home, max(int(rows * chance.choice(shares)), 3), keys, domains, indexed)
        for (name, shares), home in zip(_SIZES.items(), homes, strict=True)
    )
    return Federation(tuple(tables), has_statistics=chance.random() < 0.65)


def _table(
    chance: random.Random,
    name: str,
    home: str,
    size: int,
    keys: dict[str, KeyType],
    domains: dict[str, int],
    indexed: dict[str, float],
) -> Table:
    key = chance.choice([("id",), ("id",), ("tenant", "id"), ()]) if indexed else chance.choice([("id",), ()])
    integer = KeyType(chance.choice([it for it in (types.INTEGER, types.BIGINT) if declarations(home, it)]), str)
    if size * 10 < max(domains.values()):
        # A small table may have only the lowest keys, which can then be sent as ranges.
        most = {each: [10, 10, size] if each == "tenant" else [size // 4 + 2, it, it] for each, it in domains.items()}
        domains = {each: min(domain, chance.choice(most[each])) for each, domain in domains.items()}
    numbers = {
        "id": range(size),
        "tenant": _with_one_third(chance, size, domains["tenant"]),
        **{each: chance.choice(_DISTRIBUTIONS)(chance, size, domains[each]) for each in ("k", "x", "y")},
        "v": _even(chance, size, MEASURES),
    }
    columns, cells = [], []
    for label, drawn in numbers.items():
        kind = keys.get(label, integer)
        is_required = label in ("id", "tenant", "v") or chance.random() < 0.4
        is_indexed = key[:1] != (label,) and chance.random() < indexed.get(label, 0)
        columns.append(Column(label, kind.type, chance.randrange(15), is_required, is_indexed))
        nulls = 0 if is_required else chance.choice([0, 0.02, 0.3])
        spelled = {number: kind.spelling(number) for number in set(drawn)}
        cells.append([None if chance.random() < nulls else spelled[number] for number in drawn])
    composite = ("tenant", chance.choice("kxy")) if chance.random() < indexed.get("k", 0) / 2 else ()
    return Table(name, home, tuple(columns), tuple(zip(*cells, strict=True)), key, composite)


def _even(chance: random.Random, size: int, domain: int) -> list[int]:
    return chance.choices(range(domain), k=size)


def _ascending(chance: random.Random, size: int, domain: int) -> list[int]:
    """Ascending values, of which the first rows of a table are a biased sample."""
    return sorted(_even(chance, size, domain))


def _with_one_third(chance: random.Random, size: int, domain: int) -> list[int]:
    """One value holds a third of the rows."""
    return [1 if chance.random() < 1 / 3 else number for number in _even(chance, size, domain)]


def _long_tailed(chance: random.Random, size: int, domain: int) -> list[int]:
    return [int(domain * chance.random() ** 3) for _ in range(size)]


_DISTRIBUTIONS = (_even, _even, _even, _ascending, _with_one_third, _long_tailed)
