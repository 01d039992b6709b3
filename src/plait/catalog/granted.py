"""The sources and declarations as a user sees them who may read only some tables.

Every route from a name to a table leads through a source's `contents` and `tables`. So this is the one place that hides
tables, from SQL, concepts, OPM, listings and the suggestions in errors alike.
"""

import contextlib
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from plait import errors
from plait.algebra.tables import Path, Table, TableName, fold, folded
from plait.cancellation import Cancellation
from plait.catalog.concepts import Concepts
from plait.catalog.redaction import without_address
from plait.catalog.source import Borrow, Contents, Source
from plait.catalog.users import Grants
from plait.frontends.concepts.declarations import Annotation, DefaultPath, Metric, Rules, TableEntry
from plait.frontends.concepts.schema import Schema

_Declared = TypeVar("_Declared", Annotation, Rules)
_USUAL_DEFAULTS = ("main", "public", "dbo")


def granted_sources(sources: Mapping[str, Source], grants: Grants) -> dict[str, Source]:
    shown = {key: source for key, source in sources.items() if grants.allows_source(source.name)}
    return {key: cast(Source, _GrantedSource(source, grants)) for key, source in shown.items()}


def granted_concepts(sources: Mapping[str, Source], whole: Concepts, grants: Grants) -> Concepts:
    """Drops the metrics, paths, links and parts of rules that name something hidden. `sources` are the granted ones."""
    schema = Concepts(sources, whole.rules).schema
    hidden = whole.schema.concepts.keys() - schema.concepts.keys()
    metrics = {name for name, (metric, *_) in schema.metrics.items() if _is_computable(metric, schema)}

    def is_open(path: DefaultPath) -> bool:
        return hidden.isdisjoint(folded((path.start, path.end, *path.words)))

    def shown(declared: _Declared) -> _Declared:
        paths = tuple(filter(is_open, declared.paths))
        return replace(declared, paths=paths, metrics=tuple(it for it in declared.metrics if fold(it.name) in metrics))

    for source in sources.values():
        source.annotation = source.annotation and shown(source.annotation)
    return Concepts(sources, _granted_rules(shown(whole.rules), schema, sources, grants))


def _is_computable(metric: Metric, schema: Schema) -> bool:
    from plait.frontends.concepts.definitions import require_concepts

    try:
        require_concepts(metric, schema)
    except errors.ProgrammingError:
        return False
    return True


def _granted_rules(rules: Rules, schema: Schema, sources: Mapping[str, Source], grants: Grants) -> Rules:

    def is_reached(path: Path) -> bool:
        """Whether a path that goes on to a column begins with a granted table."""
        return _is_granted(path[:2], grants) or (len(path) > 2 and _is_granted(path[:3], grants))

    resolve = {
        name: replace(
            rule,
            latest=rule.latest if fold(rule.latest or "") in schema.concepts.get(name.partition(".")[0], ()) else None,
            prefer=tuple(each for each in rule.prefer if fold(each) in sources),
            overrides=tuple(each for each in rule.overrides if fold(each.source) in sources),
        )
        for name, rule in rules.resolve.items()
    }
    # Without its table an identity must fail. If it were dropped, unrelated objects would be matched by their keys.
    identities = tuple(
        replace(it, keys=keys, through=it.through if _may_read(it.through, grants) else ("(not granted)",))
        for it in rules.identities
        if len(keys := {source: key for source, key in it.keys.items() if fold(source) in sources}) > 1
    )
    links = tuple(link for link in rules.links if all(map(is_reached, (link.table, *link.to))))
    return replace(rules, resolve=resolve, identities=identities, links=links)


def _may_read(path: Path, grants: Grants) -> bool:
    return grants.allows_own(path[0]) if len(path) == 1 else _is_granted(path, grants)


def _is_granted(path: Path, grants: Grants) -> bool:
    """Judges a declaration by its spelling alone, so that no source is contacted. Reading is judged by the listing."""
    source, *schemas, name = path
    return any(grants.allows(source, it, name, fold(it) in _USUAL_DEFAULTS) for it in schemas or _USUAL_DEFAULTS)


class _GrantedSource:
    """Stands for a `Source`, and shares its sessions and all that it remembers."""

    def __init__(self, source: Source, grants: Grants) -> None:
        self._source, self._grants = source, grants
        self._is_whole = grants.allows_all_of(source.name)
        self._contents = weakref.WeakKeyDictionary[Contents, Contents]()
        self._tables = weakref.WeakKeyDictionary[Table, Table]()
        self.annotation = source.annotation and self._annotation(source.annotation)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    @property
    def listed(self) -> Contents | None:
        return (contents := self._source.listed) and self._shown(contents)

    @property
    def reached(self) -> Contents | None:
        return (contents := self._source.reached) and self._shown(contents)

    def contents(
        self,
        cancellation: Cancellation,
        *,
        anew: bool = False,
        borrow: Borrow | None = None,
        naming: Collection[str] = (),
    ) -> Contents:
        with _redacted():
            return self._shown(self._source.contents(cancellation, anew=anew, borrow=borrow, naming=naming))

    def known(self, names: Sequence[TableName]) -> list[Table]:
        return [self._table(table) for table in self._source.known(self._granted(names))]

    def tables(
        self, names: Sequence[TableName], cancellation: Cancellation, borrow: Borrow | None = None
    ) -> dict[TableName, Table]:
        with _redacted():
            self._source.contents(cancellation, borrow=borrow)
            found = self._source.tables(self._granted(names), cancellation, borrow)
        return {name: self._table(table) for name, table in found.items()}

    def _granted(self, names: Sequence[TableName]) -> list[TableName]:
        contents = self._source.reached
        return [name for name in names if self._is_whole or (contents and self._allows(name, contents))]

    def _allows(self, table: TableName, contents: Contents) -> bool:
        namesakes = [each.name for each in contents.in_schema(table.shown_schema, table.name)]
        is_default = table in contents.by_default(table.name)
        return self._grants.allows(table.source, table.shown_schema, table.name, is_default, namesakes)

    def _shown(self, contents: Contents) -> Contents:
        if contents not in self._contents:
            kept = {name: [it for it in each if self._allows(it, contents)] for name, each in contents.tables.items()}
            tables = {name: each for name, each in kept.items() if each}
            self._contents.setdefault(contents, replace(contents, tables=tables, left_out=()))
        return self._contents[contents]

    def _table(self, table: Table) -> Table:
        """The table without what names others: a view's definition, and the foreign keys to hidden tables."""
        if self._is_whole:
            return table
        if table not in self._tables:
            keys = tuple(key for key in table.foreign_keys if self._granted([key.table]))
            self._tables.setdefault(table, replace(table, foreign_keys=keys, definition="", parent=None))
        return self._tables[table]

    def _annotation(self, annotation: Annotation) -> Annotation | None:
        def is_granted(path: Path) -> bool:
            dotted = tuple(".".join(path).split(".", 1))
            return any(_is_granted((self._source.name, *each), self._grants) for each in (path, dotted))

        def shown(entry: TableEntry) -> TableEntry:
            keys = (
                key
                for key in entry.foreign_keys
                if is_granted(key.table) or (len(key.table) > 1 and _is_granted(key.table, self._grants))
            )
            return replace(entry, foreign_keys=tuple(keys))

        tables = tuple(shown(entry) for entry in annotation.tables if is_granted(entry.path))
        return replace(annotation, tables=tables) if tables else None


@contextlib.contextmanager
def _redacted() -> Iterator[None]:
    """Redacts an error at once, since a listing or a conceptual query quotes it in a warning."""
    try:
        yield
    except errors.OperationalError as error:
        raise without_address(error) from None
