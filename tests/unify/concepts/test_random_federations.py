"""Random queries on random federations, against their meaning in plain Python. `PLAIT_RANDOM_FEDERATIONS` adds more."""

import os
import random
from collections import Counter, defaultdict
from itertools import combinations

import pytest

REFERS = {"Line": "Bill", "Bill": "Client", "Ticket": "Client", "Client": "Town", "Town": None}
CONDITIONS = {
    "{}.V = 1": lambda v: v == 1,
    "{}.V >= 2": lambda v: v in (2, 3),
    "{0}.V IN (1, 2) AND {0}.V <> 2": lambda v: v == 1,
    "{}.V IS NULL": lambda v: v is None,
    "{}.V IS NOT NULL": lambda v: v is not None,
    "{}.V IS DISTINCT FROM 3": lambda v: v != 3,
}


def upwards(concept):
    return [concept, *upwards(REFERS[concept])] if concept else []


class Federation:
    """Source a has every table. A table's rows are its key, a value and a reference, which it need not annotate."""

    def __init__(self, rng):
        self.rng, self.scopes = rng, {s: rng.choice("XXY") for s in "abc"}
        self.tables = {(s, c): self._table(s) for s in "abc" for c in REFERS if s == "a" or rng.random() < 0.75}
        self.prefer = {(c, field): rng.sample("abc", rng.randint(0, 2)) for c in REFERS for field in ("v", "ref")}
        self.pairs = {}
        for concept in REFERS:
            one_each = {self.scope(s, c): s for s, c in self.tables if c == concept}
            sources = rng.sample(sorted(one_each.values()), len(one_each))
            for other in sources[1:] if rng.random() < 0.6 else ():
                keys = zip(rng.sample(range(7), 4), rng.sample(range(7), 4), strict=True)
                self.pairs[concept, sources[0], other] = list(keys)
        self.objects = {concept: self._objects(concept) for concept in REFERS}

    def _table(self, source):
        rng, is_keyed = self.rng, self.rng.random() < 0.8
        keys = [*rng.sample(range(6), 4), *[None] * 2 * (not is_keyed)]
        return {
            "rows": [
                {"id": key, "v": rng.choice([None, 1, 2, 3]), "ref": rng.choice([None, *range(7)])} for key in keys
            ],
            "fields": [each for each in ("v", "ref") if source == "a" or rng.random() < 0.8],
            "scope": rng.choice([None, None, None, "Z"]),
            "is_keyed": is_keyed,
        }

    def scope(self, source, concept):
        return self.tables[source, concept]["scope"] or self.scopes[source]

    def source(self, source, kind):
        statements, terms = ["CREATE TABLE unused (x INT)"], [f'scope = "{self.scopes[source]}"']
        for concept, table in ((c, table) for (s, c), table in self.tables.items() if s == source):
            rows = ", ".join(repr(tuple(row.values())) for row in table["rows"]).replace("None", "NULL")
            statements += [
                f"CREATE TABLE t{concept} (id INT {'NOT NULL PRIMARY KEY' * table['is_keyed']}, v INT, ref INT)",
                f"INSERT INTO t{concept} VALUES {rows}",
            ]
            names = {"v": "V"} | ({"ref": f"{REFERS[concept]}.Id"} if REFERS[concept] else {})
            terms += [f"[tables.t{concept}]", 'key = ["id"]', f'columns.id = "{concept}.Id"']
            terms += [f'columns.{it} = "{concept}.{names[it]}"' for it in table["fields"] if it in names]
            terms += [f'scope = "{table["scope"]}"'] * bool(table["scope"])
        for name, pairs in self.pairs.items() if source == "a" else ():
            statements += [
                f"CREATE TABLE {'_'.join(name)} (x INT, y INT)",
                f"INSERT INTO {'_'.join(name)} VALUES {str(pairs)[1:-1]}",
            ]
        return kind, ";".join(statements), "\n".join(terms)

    def rules(self):
        lines = ["[resolve]"]
        for (concept, field), sources in self.prefer.items():
            lines.append(f'"{concept}.{"V" if field == "v" else f"{REFERS[concept]}.Id"}" = {{ prefer = {sources} }}')
        for concept, x, y in self.pairs:
            lines += ["[[identity]]", f'concept = "{concept}"', f'through = "a.{concept}_{x}_{y}"']
            lines.append(f'keys = {{ {x} = ["x"], {y} = ["y"] }}')
        return "\n".join(lines)

    def _identity(self, concept, scope, key):
        same = {(scope, key)}
        tables = [(x, y, rows) for (c, x, y), rows in self.pairs.items() if c == concept]
        pairs = [{(self.scope(x, concept), a), (self.scope(y, concept), b)} for x, y, rows in tables for a, b in rows]
        for pair in pairs * 2:
            same |= pair if pair & same else set()
        return frozenset(same)

    def _referred_scope(self, source, concept):
        if (source, REFERS[concept]) in self.tables:
            return self.scope(source, REFERS[concept])
        held = {self.scope(s, c) for s, c in self.tables if c == REFERS[concept]}
        return next((each for each in (self.scope(source, concept), self.scopes[source]) if each in held), None)

    def _objects(self, concept):
        versions = defaultdict(dict)
        for source, table in ((s, table) for (s, c), table in self.tables.items() if c == concept):
            for row in table["rows"]:
                own = object() if row["id"] is None else self._identity(concept, self.scope(source, concept), row["id"])
                scope = self._referred_scope(source, concept)
                ref = self._identity(REFERS[concept], scope, row["ref"]) if scope and row["ref"] is not None else None
                versions[own][source] = {field: {**row, "ref": ref}[field] for field in table["fields"]}

        def resolved(rows, field):
            found = (rows.get(source, {}).get(field) for source in (*self.prefer[concept, field], *"abc"))
            return next((each for each in found if each is not None), None)

        return {own: {it: resolved(rows, it) for it in ("v", "ref")} for own, rows in versions.items()}

    def rows(self, concepts):
        """Each maps a concept to its object's identity, or to None."""
        roots = [c for c in concepts if not any(c in upwards(other)[1:] for other in concepts)]
        first, *others = ([self._chain(root, own) for own in self.objects[root]] for root in roots)
        if not others:
            return first
        return [
            one | other for one in first for other in others[0] if one["Client"] and one["Client"] == other["Client"]
        ]

    def _chain(self, concept, own):
        own = own if own in self.objects[concept] else None
        above = self._chain(REFERS[concept], own and self.objects[concept][own]["ref"]) if REFERS[concept] else {}
        return {concept: own, **above}

    def value(self, concept, own):
        return own and self.objects[concept][own]["v"]


def question(federation):
    """A query, and its rows."""
    rng = federation.rng
    shown, summed, tested = (rng.sample(sorted(REFERS), rng.randint(least, 2)) for least in (1, 0, 0))
    conditions = {concept: rng.choice(sorted(CONDITIONS)) for concept in tested}
    rows = [
        row
        for row in federation.rows(sorted({*shown, *summed, *tested}))
        if all(CONDITIONS[text](federation.value(c, row[c])) for c, text in conditions.items())
    ]
    keys = ", ".join(f"{concept}.V" for concept in shown)
    where = " WHERE " * bool(tested) + " AND ".join(text.format(c) for c, text in conditions.items())
    if not summed:
        return f"SELECT {keys}{where}", [tuple(federation.value(c, row[c]) for c in shown) for row in rows]
    clause, sets = rng.choice(
        [
            ("", [shown]),
            (f" GROUP BY ROLLUP ({keys})", [shown[:n] for n in range(len(shown) + 1)]),
            (f" GROUP BY CUBE ({keys})", [each for n in range(3) for each in combinations(shown, n)]),
            (f" GROUP BY ROLLUP ({shown[0]}.V)", [shown, shown[1:]]),
        ]
    )
    right = []
    for grouped in sets:
        groups = defaultdict(list, {} if grouped else {(None,) * len(shown): []})
        for row in rows:
            groups[tuple(federation.value(c, row[c]) if c in grouped else None for c in shown)].append(row)
        for key, members in groups.items():
            sums = (sum(federation.value(c, own) or 0 for own in {row[c] for row in members}) for c in summed)
            right.append((*key, *(each or None for each in sums), len(members)))
    return f"SELECT {keys}, {', '.join(f'sum({c}.V)' for c in summed)}, count(*){where}{clause}", right


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_RANDOM_FEDERATIONS", "3"))))
def test_a_query_means_what_the_rules_say(connect, seed):
    federation = Federation(rng := random.Random(seed))
    kinds = rng.sample(["postgresql", "mariadb", "duckdb"] if seed % 4 == 0 else ["sqlite", "sqlite", "duckdb"], 3)
    sources = {s: federation.source(s, kind) for s, kind in zip(rng.sample("abc", 3), kinds, strict=True)}
    con = connect(federation.rules(), **sources)
    for _ in range(5):
        query, right = question(federation)
        assert Counter(con.execute(query).fetchall()) == Counter(right), query
