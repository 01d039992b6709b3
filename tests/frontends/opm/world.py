"""Seeded random objects and queries, and what the queries mean, in plain Python."""

import itertools
import operator
import re
from collections import Counter
from typing import NamedTuple

TABLES = {
    "hgd:gene": {
        "id": "INT",
        "accession": "TEXT",
        "name": "TEXT",
        "tags": "TEXT[]",
        "grid": "INT[][]",
        "refs": "INT[]",
        "doc": "STRUCT(lab INT, note TEXT)",
        "loci": "STRUCT(pos INT, stop INT, map_id INT, marks INT[])[]",
    },
    "hgd:map": {"id": "INT", "chromosome": "TEXT", "papers": "INT[]"},
    "gsdb:lab": {"id": "INT", "city": "TEXT"},
    "gsdb:entry": {"id": "INT", "name": "TEXT", "xref": "TEXT", "lab": "INT"},
    "gsdb:paper": {"id": "INT", "year": "INT", "topic": "TEXT"},
}
LINKS = """
[links]
"gsdb.entry.gene" = { on = "xref", to = "hgd.gene.accession" }
"gsdb.paper.tagged" = { on = "topic", to = "hgd.gene.tags" }
"hgd.gene.refs" = { on = "refs", to = "gsdb.paper.id" }
"hgd.gene.home" = { on = "doc.lab", to = "gsdb.lab.id" }
"hgd.gene.loci.map" = { on = "map_id", to = "hgd.map.id" }
"hgd.map.cited" = { on = "papers", to = "gsdb.paper.id" }
"""
WORDS = ["a", "b", "ab", "A", "it's", ""]


def make_objects(random):
    def maybe(value):
        return None if random.random() < 0.15 else value

    def number(most=7):
        return maybe(random.randint(0, most))

    def word():
        return maybe(random.choice(WORDS))

    def some(make):
        return maybe([make() for _ in range(random.randint(0, 3))])

    def locus():
        return maybe({"pos": number(), "stop": number(), "map_id": number(), "marks": some(number)})

    def gene():
        arrays = {"tags": some(word), "grid": some(lambda: some(number)), "refs": some(number)}
        nested = {"doc": maybe({"lab": number(), "note": word()}), "loci": some(locus)}
        return {"accession": word(), "name": word(), **arrays, **nested}

    makers = {
        "hgd:gene": gene,
        "hgd:map": lambda: {"chromosome": word(), "papers": some(number)},
        "gsdb:lab": lambda: {"city": word()},
        "gsdb:entry": lambda: {"name": word(), "xref": word(), "lab": number(5)},
        "gsdb:paper": lambda: {"year": number(), "topic": word()},
    }
    return {name: [{"id": key, **make()} for key in range(6)] for name, make in makers.items()}


class Move(NamedTuple):
    """One step from a value to a list of values."""

    action: str
    argument: object = None
    is_many: bool = False


def get(*names):
    return tuple(Move("field", name) for name in names)


def find(table, *path, many=False):
    """From a key to the objects that have it at the end of the path."""
    return (Move("find", (table, sum(path, ())), many),)


EACH = (Move("each", None, True),)
ID = get("id")
# For each kind of thing, its attributes: what they lead to, and how.
KINDS = {
    "hgd:gene": {
        "id": (int, ID),
        "name": (str, get("name")),
        "tags": (str, get("tags") + EACH),
        "grid": (int, get("grid") + EACH + EACH),
        "doc.note": (str, get("doc", "note")),
        "loci": ("locus", get("loci") + EACH),
        "refs": ("gsdb:paper", get("refs") + EACH + find("gsdb:paper", ID)),
        "home": ("gsdb:lab", get("doc", "lab") + find("gsdb:lab", ID)),
        "!gene[entry]": ("gsdb:entry", get("accession") + find("gsdb:entry", get("xref"), many=True)),
        "!tagged[gsdb:paper]": ("gsdb:paper", get("tags") + EACH + find("gsdb:paper", get("topic"), many=True)),
    },
    "locus": {
        "pos": (int, get("pos")),
        "stop": (int, get("stop")),
        "marks": (int, get("marks") + EACH),
        "map": ("hgd:map", get("map_id") + find("hgd:map", ID)),
    },
    "hgd:map": {
        "chromosome": (str, get("chromosome")),
        "papers": (int, get("papers") + EACH),
        "cited": ("gsdb:paper", get("papers") + EACH + find("gsdb:paper", ID)),
        "!map[gene]": ("hgd:gene", ID + find("hgd:gene", get("loci"), EACH, get("map_id"), many=True)),
    },
    "gsdb:lab": {
        "id": (int, ID),
        "city": (str, get("city")),
        "!lab[entry]": ("gsdb:entry", ID + find("gsdb:entry", get("lab"), many=True)),
        "!home[gene]": ("hgd:gene", ID + find("hgd:gene", get("doc", "lab"), many=True)),
    },
    "gsdb:entry": {
        "id": (int, ID),
        "name": (str, get("name")),
        "lab": ("gsdb:lab", get("lab") + find("gsdb:lab", ID)),
        "gene": ("hgd:gene", get("xref") + find("hgd:gene", get("accession"), many=True)),
    },
    "gsdb:paper": {
        "id": (int, ID),
        "year": (int, get("year")),
        "tagged": ("hgd:gene", get("topic") + find("hgd:gene", get("tags"), EACH, many=True)),
        "!refs[gene]": ("hgd:gene", ID + find("hgd:gene", get("refs"), EACH, many=True)),
    },
}
COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


class Path(NamedTuple):
    text: str
    kind: object
    moves: tuple
    """The first takes a variable from the row."""


class World:
    def __init__(self, objects):
        self.objects = objects

    def after(self, value, move):
        if value is None:
            return []
        if move.action == "field":
            return [value[move.argument]]
        if move.action == "each":
            return value
        table, path = move.argument
        return [each for each in self.objects[table] if (value,) in self.rows(each, [path])]

    def rows(self, value, paths):
        """A tuple for each combination of the paths' values. Paths that begin alike go the same way."""
        groups = {}
        for place, path in enumerate(paths):
            groups.setdefault(path[:1], []).append(place)
        choices = [
            [
                row
                for each in self.after(value, first[0]) or [None]
                for row in self.rows(each, [paths[place][1:] for place in places])
            ]
            if first
            else [(value,) * len(places)]
            for first, places in groups.items()
        ]
        order = [place for places in groups.values() for place in places]
        return [
            tuple(value for _, value in sorted(zip(order, sum(parts, ()), strict=True)))
            for parts in itertools.product(*choices)
        ]

    def query(self, random):
        """The text of a query, and a function that gives its rows."""
        kinds, ranges = {}, {}
        for name in "abc"[: random.choice([1, 1, 1, 2, 2, 3])]:
            if kinds and random.random() < 0.4 and (walkable := {k: v for k, v in kinds.items() if v in KINDS}):
                ranges[name] = path = random_path(random, walkable, stops_early=True)
                kinds[name] = path.kind
            else:
                ranges[name] = kinds[name] = random.choice(list(TABLES))
        items = [random_path(random, kinds) for _ in range(random.randint(1, 3))]
        conditions = [self.condition(random, kinds, 2) for _ in range(random.randint(0, len(kinds) + 1))]
        is_distinct = random.random() < 0.2
        text = f"SELECT {'DISTINCT ' * is_distinct}{', '.join(each.text for each in items)} FROM "
        text += ", ".join(f"{name} IN {getattr(each, 'text', each)}" for name, each in ranges.items())
        text += " WHERE " * bool(conditions) + " AND ".join(text for text, _ in conditions)

        def answer():
            bound = [{}]
            for name, over in ranges.items():
                bound = [{**row, name: each} for row in bound for each in self.range(row, over) if each is not None]
            kept = (row for row in bound if all(holds(row) for _, holds in conditions))
            rows = [found for row in kept for found in self.rows(row, [each.moves for each in items])]
            return Counter(set(rows) if is_distinct else rows)

        return text, answer

    def range(self, row, over):
        return [value for (value,) in self.rows(row, [over.moves])] if isinstance(over, Path) else self.objects[over]

    def condition(self, random, kinds, depth):
        """Its text, and a function from a row to True, False or None."""
        choice = random.choice(["NOT", "AND", "OR", *["test"] * 5]) if depth else "test"
        if choice == "test":
            return self.test(random, kinds)
        text, holds = self.condition(random, kinds, depth - 1)
        if choice == "NOT":
            return f"NOT {text}", lambda row: None if (found := holds(row)) is None else not found
        other, also = self.condition(random, kinds, depth - 1)

        def both(row):
            found, decisive = [holds(row), also(row)], choice == "OR"
            return decisive if decisive in found else None if None in found else not decisive

        return f"({text} {choice} {other})", both

    def test(self, random, kinds):
        paths = [path := random_path(random, kinds)]
        pool = WORDS if path.kind is str else range(8)
        one, two = random.sample(pool, 2)
        sign, compare = random.choice([*COMPARISONS.items(), *[("=", operator.eq)] * 2])
        forms = [
            (f"{sign} {literal(one)}", lambda value: compare(value, one)),
            (f"IN ({literal(one)}, {literal(two)})", lambda value: value in (one, two)),
            (f"NOT IN ({literal(one)})", lambda value: value != one),
            ('MATCH "%b"', lambda value: bool(re.fullmatch(".*b", value)))
            if path.kind is str
            else ("BETWEEN 2 AND 4", lambda value: 2 <= value <= 4),
            ("IS NULL", None),
            ("IS NOT NULL", None),
        ]
        text, check = random.choice(forms)
        if random.random() < 0.2 * len(kinds) and (other := random_path(random, kinds)).kind is path.kind:
            text, check, paths = f"{sign} {other.text}", compare, [path, other]

        def holds_for(values):
            if check is None:
                return (values[0] is None) == (text == "IS NULL")
            return None if None in values else check(*values)

        def holds(row):
            found = [holds_for(values) for values in self.rows(row, [each.moves for each in paths])]
            return any(found) if any(move.is_many for each in paths for move in each.moves) else found[0]

        return f"{path.text} {text}", holds


def random_path(random, kinds, stops_early=False):
    name = random.choice(list(kinds))
    path = Path(name, kinds[name], get(name))
    while path.kind in KINDS:
        is_long = path.text.count(".") > 2
        choices = [each for each in KINDS[path.kind].items() if not (is_long and each[1][0] in KINDS)]
        attribute, (kind, moves) = random.choice(choices)
        path = Path(f"{path.text}.{attribute}", kind, path.moves + moves)
        if stops_early and random.random() < 0.7:
            break
    return path


def literal(value):
    return f'"{value}"' if isinstance(value, str) else str(value)
