"""Finds which rows are one object, and what its attributes are, as docs/annotating.md defines it."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from hunt.concepts.federations import CONCEPTS, KEY, KEY_PARTS, LINK, VALUES, Federation, Key, Row, Rule, Table

_AGGREGATES = {"min": min, "max": max, "sum": sum, "avg": statistics.mean, "median": statistics.median}


@dataclass(eq=False)
class Object:
    concept: str
    rows: dict[Table, Row]
    """The rows that describe the object, in the order of their sources' names."""


class Objects:
    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self._by_identity: dict[str, dict[Hashable, Object]] = defaultdict(dict)
        for concept in (*CONCEPTS, LINK):
            for table in federation.holders(concept):
                for row in table.rows:
                    # A row without a key, or whose key is NULL, is an object by itself.
                    identity = self._identity(concept, federation.scope(table), row[KEY]) or object()
                    self._by_identity[concept].setdefault(identity, Object(concept, {})).rows[table] = row

    def of(self, concept: str) -> list[Object]:
        return list(self._by_identity[concept].values())

    def value(self, it: Object, attribute: str) -> Any:
        found = {table: value for table, value in self._versions(it, attribute).items() if value is not None}
        rule = self._rule(it, attribute)
        if found and rule.aggregate:
            return _AGGREGATES[rule.aggregate](found.values())
        return self._winner(it, rule, found)

    def versions(self, it: Object, attribute: str) -> dict[str, Any]:
        return {table.source: value for table, value in self._versions(it, attribute).items()}

    def provenance(self, it: Object, attribute: str) -> list[str]:
        takes_all = self._rule(it, attribute).aggregate in ("sum", "avg", "median")
        return [
            f"{table.source}.{table.name}.{table.column(attribute)}"
            for table, value in self._versions(it, attribute).items()
            if value is not None and (takes_all or value == self.value(it, attribute))
        ]

    def referred(self, it: Object, role: str) -> Object | None:
        """The object that a reference leads to.

        The sources' versions of the reference are resolved like those of an attribute. A version that is NULL, or whose
        target has no scope, loses to any other.
        """
        found = {}
        for table, row in it.rows.items():
            for target in (each.target for each in table.references if each.role == role):
                scope = self._referred_scope(table, target)
                if scope and (identity := self._identity(target, scope, row[role])):
                    found[table] = self._by_identity[target].get(identity)
        return self._winner(it, self._rule(it, role), found)

    def conflicts(self, concept: str) -> Iterator[tuple[str, dict[str, Any], Any]]:
        """Each disputed attribute, with its versions and the winner."""
        for it in self.of(concept):
            for attribute in VALUES:
                if len(set((versions := self.versions(it, attribute)).values()) - {None}) > 1:
                    yield f"{concept}.{attribute}", versions, self.value(it, attribute)

    def _versions(self, it: Object, attribute: str) -> dict[Table, Any]:
        if attribute in KEY_PARTS:
            return {table: row[KEY][KEY_PARTS.index(attribute)] for table, row in it.rows.items() if table.keyed_by}
        return {table: row[attribute] for table, row in it.rows.items() if attribute in table.attributes}

    def _rule(self, it: Object, name: str) -> Rule:
        return self.federation.rules.get((it.concept, name), Rule())

    def _winner(self, it: Object, rule: Rule, found: dict[Table, Any]) -> Any:
        def rank(table: Table) -> tuple[Any, ...]:
            row = it.rows[table]
            return (
                (table.source, row[KEY]) not in rule.overrides,
                -(row.get("Seen") or 0) if rule.is_latest else 0,
                [*rule.prefer, table.source].index(table.source),
                table.source.lower(),
            )

        return found[min(found, key=rank)] if found else None

    def _identity(self, concept: str, scope: str, key: Key) -> Hashable:
        """The object's key in each scope that a chain of identity tables reaches. None if part of the key is NULL."""
        if not key or None in key:
            return None
        federation, same = self.federation, {(scope, key)}
        groups = [
            {
                (federation.scope(federation.tables[source, concept]), each)
                for source, each in zip(pairing.sources, row, strict=True)
                if None not in each
            }
            for pairing in federation.pairings
            if pairing.concept == concept
            for row in pairing.rows
        ]
        while further := [each for each in groups if each & same and each - same]:
            same = same.union(*further)
        return frozenset(same)

    def _referred_scope(self, table: Table, target: str) -> str | None:
        """The scope of the keys in a reference to `target`.

        It is the scope of the source's own table of that concept if there is one, otherwise the referring table's, and
        otherwise the source's.
        """
        federation = self.federation
        held = {each.source: federation.scope(each) for each in federation.holders(target) if each.keyed_by}
        ours = (table.scope, federation.scopes[table.source])
        return held.get(table.source) or next((each for each in ours if each in held.values()), None)
