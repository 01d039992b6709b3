"""A seeded federation: small tables, and the sources that hold them whole or in fragments."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hunt.times import ZONES
from hunt.values import DOMAINS, LABEL_DECLARATIONS, declarations, fits, keeps
from plait.algebra import types

Row = tuple[str | None, ...]


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    variant: int = 0
    """Chooses among a source's ways to declare the type."""
    is_required: bool = False
    is_indexed: bool = False

    def declaration(self, kind: str) -> str:
        """The column's type in that kind of source.

        A fragment may store an integer in a wider type than its table has.
        """
        ways = declarations(kind, self.type) or declarations(kind, types.BIGINT)
        if DOMAIN_OF.get(self.name) == "label" and self.type == types.VARCHAR:
            ways = LABEL_DECLARATIONS.get(kind, ways)
        return ways[self.variant % len(ways)]


@dataclass(frozen=True)
class Fragment:
    source: str
    where: str
    style: str = "filtered"
    """`filtered` also stores the rows of the other fragments, and `trusted` does not. `constant` does not even store
    the column, and its `where` is `column = integer`."""


@dataclass(frozen=True)
class Table:
    name: str
    home: str | tuple[Fragment, ...]
    """The table's source, or its fragments. Each source is named after its kind."""
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    key: tuple[str, ...] = ()
    composite_index: tuple[str, ...] = ()
    is_view: bool = False
    """The name is that of a view in the federation file, which shows a table of the source."""

    @property
    def indexes(self) -> list[tuple[Column, ...]]:
        """The columns of each index other than the primary key."""
        named = {each.name: each for each in self.columns}
        composite = [tuple(named[name] for name in self.composite_index)] if self.composite_index else []
        return [(each,) for each in self.columns if each.is_indexed] + composite

    @property
    def sources(self) -> list[str]:
        return [self.home] if isinstance(self.home, str) else [each.source for each in self.home]

    def without(self, *names: str) -> "Table":
        kept = [place for place, column in enumerate(self.columns) if column.name not in names]
        return replace(
            self,
            columns=tuple(self.columns[place] for place in kept),
            rows=tuple(tuple(row[place] for place in kept) for row in self.rows),
            key=self.key if set(names).isdisjoint(self.key) else (),
        )


@dataclass(frozen=True)
class Federation:
    tables: tuple[Table, ...]
    timezone: str = "UTC"
    is_distant: bool = False
    """Whether its links are declared so slow that sending work to the sources pays even for these small tables."""
    has_statistics: bool = False
    forbid: tuple[str, ...] = ()
    """The `forbid` setting of the first source."""

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for table in self.tables for source in table.sources))


DOMAIN_OF = {
    "id": "int",
    "k": "int",
    "j": "int",
    "s": "text",
    "d": "date",
    "m": "decimal",
    "f": "double",
    "u": "text",
    "r": "real",
    "ts": "timestamp",
    "tz": "instant",
    "flag": "bool",
    "l": "list",
    "st": "struct",
    "js": "json",
    "jt": "jsontext",
    "uu": "uuid",
    "tm": "time",
    "iv": "span",
    "bl": "blob",
    "en": "label",
    "nu": "numeral",
    "ut": "uuidtext",
    "dt": "datetext",
}
"""The domain of each column's name. `id` is unique, and every table has the first seven columns."""
_SIZES = {"a": 20, "b": 12, "c": 9, "g": 6, "h": 3, "e": 0}
_CUTS = (
    ("id < 4", "id >= 4 AND id <= 9", "id > 9"),
    ("id % 2 = 0", "id % 2 <> 0"),
    ("k <= 1", "k > 1 OR k IS NULL"),
    ("k < 2", "k >= 2", "k IS NULL"),
    ("k IN (1, 3)", "k NOT IN (1, 3)", "k IS NULL"),
    ("k % 3 = 0 OR k IS NULL", "k % 3 = 1", "k % 3 NOT IN (0, 1)"),
    ("k = 0", "k = 1", "k = 2"),
    ("s < 'a'", "s >= 'a' AND s < 'b'", "s >= 'b' OR s IS NULL"),
    ("lower(s) = 'a'", "lower(s) IS DISTINCT FROM 'a'"),
    ("d < '2020-01-02' OR d IS NULL", "d >= '2020-01-02'"),
    ("year(d) = 2020", "year(d) <> 2020 OR year(d) IS NULL"),
    ("m <= 1.5", "m > 1.5 OR m IS NULL"),
    ("f < 1 OR f IS NULL", "f >= 1"),
    ("k < 2 AND id < 6", "k < 2 AND id >= 6", "k >= 2 OR k IS NULL"),
)


def federation(seed: int, kinds: Sequence[str]) -> Federation:
    """A federation of only a few sources, since Plait can send a join only if its tables share a source."""
    chance = random.Random(f"federation {seed}")
    first = kinds[seed % len(kinds)]
    sources = [first, first, *chance.choices(kinds, k=chance.choice([0, 1, 1, 2, 3]))]
    shared, share = _fragments(chance, sources), chance.choice([0, 0, 0.3, 0.7])
    # Most columns of a domain get the same type, since several rewrites need that.
    usual = {name: chance.choice(domain.types) for name, domain in DOMAINS.items()}
    tables = []
    for name, size in _SIZES.items():
        fragments = shared if chance.random() < 0.7 else _fragments(chance, sources)
        home = fragments if chance.random() < share else chance.choice(sources)
        tables.append(_table(chance, name, size, home, usual))
    return Federation(
        tuple(tables),
        timezone=chance.choice(ZONES),
        is_distant=chance.random() < 0.6,
        has_statistics=chance.random() < 0.5,
        forbid=(chance.choice(["join", "aggregate", "key_filter"]),) if chance.random() < 0.1 else (),
    )


def _fragments(chance: random.Random, sources: Sequence[str]) -> tuple[Fragment, ...]:
    cut = chance.choice(_CUTS)
    styles = ["constant"] if cut[0] == "k = 0" else ["filtered", "trusted"]
    return tuple(Fragment(chance.choice(sources), where, chance.choice(styles)) for where in cut)


def _table(
    chance: random.Random, name: str, size: int, home: str | tuple[Fragment, ...], usual: dict[str, str]
) -> Table:
    table = Table(name, home, (), (), chance.choice([(), ("id",), ("id",), ("k", "id")]))
    columns, cells = [], []
    for place, (label, domain) in enumerate(DOMAIN_OF.items()):
        possible = [each for each in DOMAINS[domain].types if _can_have(table, each)]
        if not possible or (place >= 7 and chance.random() < 0.4):
            continue
        is_required = label == "id" or label in table.key or chance.random() < 0.15
        is_indexed = domain not in ("list", "struct", "json") and chance.random() < 0.3
        type_ = usual[domain] if usual[domain] in possible and chance.random() < 0.75 else chance.choice(possible)
        columns.append(Column(label, type_, chance.randrange(15), is_required, is_indexed))
        cells.append(_cells(chance, table, columns[-1], size))
    rows = list(zip(*cells, strict=True))
    if size > 3:
        rows[-1] = (rows[-1][0], *rows[0][1:])
    return replace(table, columns=tuple(columns), rows=tuple(rows))


def _can_have(table: Table, type_: str) -> bool:
    is_widened = not isinstance(table.home, str) and type_ in ("INTEGER", "SMALLINT")
    return is_widened or all(declarations(kind, type_) for kind in table.sources)


def _cells(chance: random.Random, table: Table, column: Column, size: int) -> list[str | None]:
    if column.name == "id":
        return [str(each) for each in chance.sample(range(size + chance.choice([0, 0, 3])), size)]
    if column.name == "k" and not isinstance(table.home, str) and table.home[0].style == "constant":
        return [chance.choice("012") for _ in range(size)]
    domain = DOMAINS[DOMAIN_OF[column.name]]
    usual, extreme = (
        [
            value
            for value in values
            if fits(value, column.type) and all(keeps(kind, column.declaration(kind), value) for kind in table.sources)
        ]
        for values in (domain.usual, domain.extreme)
    )
    nulls = 0 if column.is_required else chance.choice([0.1, 0.2, 0.2, 0.4])
    extremes = chance.choice([0, 0, 0.25] if types.family(column.type) is types.Family.EXACT else [0, 0.2, 0.5])
    return [
        None if chance.random() < nulls else chance.choice(extreme if extreme and chance.random() < extremes else usual)
        for _ in range(size)
    ]
