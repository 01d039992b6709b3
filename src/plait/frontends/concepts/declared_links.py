"""Makes the links of the federation file into foreign keys between holdings."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from plait import errors
from plait.algebra.tables import Column, Path, Table, TableName, distinct_names, fold, folded
from plait.frontends.concepts.declarations import TableEntry
from plait.frontends.concepts.grammar import spelled
from plait.frontends.concepts.holdings import HIDDEN, Described, Holding, KeySpace, Site, hidden, private_scope
from plait.frontends.concepts.references import ForeignKey
from plait.frontends.links import DeclaredReference
from plait.frontends.nesting import element_of, fields_of
from plait.frontends.opm import tree
from plait.frontends.opm.translation import translate
from plait.frontends.references import Reference, References, columns_of


@dataclass
class Linked:
    keys: dict[Holding, list[ForeignKey]] = field(default_factory=lambda: defaultdict(list))
    pairs: list[Holding] = field(default_factory=list)
    """The tables of pairs that stand for links through arrays, which relate many objects to many."""
    left_out: dict[DeclaredReference, errors.Error] = field(default_factory=dict)
    """The links between annotated sources that cannot be used, each with the reason."""


def link_holdings(
    links: Sequence[DeclaredReference], holdings: Sequence[Holding], described: Mapping[str, Described]
) -> Linked:
    linked = Linked()
    if not links:
        return linked
    tables = _Tables(described)
    sources, references = {*map(fold, described)}, References(links, tables)
    by_table = {each.site.table: each for each in holdings if not each.is_repeated}
    for link in (each for each in links if {fold(each.table[0]), fold(each.to[0][0])} <= sources):
        try:
            reference = references.declared(link)
            _add(linked, link, reference, by_table[reference.table], by_table[reference.target], tables)
        except errors.Error as error:
            linked.left_out[link] = error
    return linked


def _add(
    linked: Linked, link: DeclaredReference, reference: Reference, owner: Holding, target: Holding, tables: "_Tables"
) -> None:
    on, to = _columns(owner.site, reference.on), _columns(target.site, reference.to)
    for holding in (target,) if on and to else (target, owner):
        if not holding.key:
            raise errors.ProgrammingError(f'Link "{link}" joins no concepts: annotate a "key" of {holding.site}.')
    if on and to:
        linked.keys[owner].append(ForeignKey(on, target, to, link.name))
        return
    ends = [(each, tuple(each.site.column(each.fields[name].column) for name in each.key)) for each in (owner, target)]
    paths = [(variable, column.name) for variable, (_, key) in zip("ab", ends, strict=True) for column in key]
    names = distinct_names(column for _, column in paths)
    # The link is renamed so that no column can hide it.
    renamed = replace(link, name=HIDDEN)
    ranges = [
        tree.Range("a", tree.Path("", owner.site.source, owner.site.path)),
        tree.Range("b", tree.Path("", None, ("a", *reference.attribute[:-1], HIDDEN))),
    ]
    items = [tree.Item(name, tree.Path("", None, path)) for name, path in zip(names, paths, strict=True)]
    sql = translate(tree.Query(True, items, ranges), tables, [renamed])
    types = (column.type for _, key in ends for column in key)
    path = (*owner.site.path, *reference.attribute)
    table = Table(TableName(owner.site.source, HIDDEN, str(link)), tuple(map(Column, names, types)), tuple(names))
    site = Site(owner.site.source, owner.site.annotation, TableEntry(path), path, table, query=sql)
    fields = {f"{HIDDEN}{place}": hidden(name) for place, name in enumerate(names)}
    pairs = Holding(site, KeySpace(HIDDEN + fold("_".join(path)), private_scope(site.source)), fields, tuple(fields))
    linked.pairs.append(pairs)
    parts = names[: len(owner.key)], names[len(owner.key) :]
    for (holding, key), part, role in zip(ends, parts, (owner.site.path[-1], link.name), strict=True):
        linked.keys[pairs].append(ForeignKey(folded(part), holding, folded([each.name for each in key]), role))


def _columns(site: Site, paths: Sequence[Path]) -> tuple[str, ...] | None:
    """The folded names by which the site reads these values; None if one is in an array."""
    assert site.table is not None
    for path in paths:
        members = columns_of(site.table)
        for name in path:
            _, type_ = members[fold(name)]
            if element_of(type_):
                return None
            members = fields_of(type_)
        if len(path) > 1:
            site.nested[fold(".".join(path))] = ".".join(map(spelled, path)), type_
    return tuple(fold(".".join(path)) for path in paths)


class _Tables:
    """Looks up tables among those that the annotated sources have described."""

    def __init__(self, described: Mapping[str, Described]) -> None:
        self._errors = {fold(source): each.error for source, each in described.items()}
        self._paths = {
            it.name: (source, *path) for source, each in described.items() for path, it in each.tables.items()
        }
        self._tables = {
            folded(path): table
            for each in described.values()
            for table in each.tables.values()
            for path in (self._paths[table.name], (table.name.source, table.name.shown_schema, table.name.name))
        }

    def find(self, paths: Collection[Path]) -> dict[Path, Table]:
        for path in (each for each in paths if not self.holds(each)):
            written = ".".join(path)
            hint = errors.suggestion(written, map(".".join, self._paths.values()))
            raise self._errors.get(fold(path[0])) or errors.ProgrammingError(
                f'No annotated table is "{written}".{hint}'
            )
        return {path: self._tables[folded(path)] for path in paths}

    def holds(self, path: Path) -> bool:
        return folded(path) in self._tables

    def path(self, table: TableName) -> Path:
        return self._paths.get(table) or (table.source, table.schema, table.name)
