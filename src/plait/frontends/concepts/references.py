"""Finds what each table refers to: by foreign keys, and by attributes that end in another concept's key."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from plait.algebra.tables import TableName, fold, folded
from plait.frontends.concepts.declarations import DeclaredKey, Term
from plait.frontends.concepts.holdings import (
    HIDDEN,
    Holding,
    HoldingReference,
    KeySpace,
    hidden,
    is_link,
    private_scope,
)


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: Holding
    referenced: tuple[str, ...]
    role: str | None = field(default=None, compare=False)
    """The name of the link that declares the key, if one does."""


class _Targets:
    def __init__(self, holdings: Sequence[Holding], paired: Collection[tuple[str, str]]) -> None:
        self.paired = paired
        self.by_table: dict[TableName, Holding] = {}
        self.by_name: dict[tuple[str, str], list[Holding]] = defaultdict(list)
        self.by_scope: dict[tuple[str, str], list[Holding]] = defaultdict(list)
        self.by_source: dict[tuple[str, str], list[Holding]] = defaultdict(list)
        self.by_space: dict[KeySpace, Holding] = {}
        for each in holdings:
            site = each.site
            if each.key:
                self.by_space.setdefault(each.space, each)
                self.by_source[each.concept, site.source].append(each)
            if not each.is_repeated:
                self.by_name[fold(site.source), fold(site.path[-1])].append(each)
                self.by_scope[each.space.scope, fold(site.path[-1])].append(each)
                if site.table is not None:
                    self.by_table[site.table.name] = each

    def declared(self, holding: Holding, key: DeclaredKey) -> Holding | None:
        *before, name = map(fold, key.table)
        found = self.by_name.get((before[0], name)) if before else None
        local = self.by_name.get((fold(holding.site.source), name), [])
        found = found or [each for each in local if not before or _schema(each) == before[-1]]
        found = found or self.by_scope.get((key.scope or "", name), [])
        return min(found, key=lambda each: (_schema(each) not in before, len(each.site.path)), default=None)

    def space(self, holding: Holding, concept: str, terms: Sequence[Term]) -> KeySpace | None:
        """The key space that a holding's references to a concept lead to. The holding's own source is preferred."""
        site, columns = holding.site, {fold(term.column) for term in terms}
        declared = [key.scope for key in site.entry.foreign_keys if columns.issuperset(map(fold, key.columns))]
        scopes = [*declared, site.entry.scope, site.annotation.scope, private_scope(site.source)]
        spaces = [KeySpace(concept, scope) for scope in scopes if scope]
        if own := {each.space for each in self.by_source.get((concept, site.source), ())}:
            return own.pop() if len(own) == 1 else next((space for space in spaces if space in own), None)
        unheld = spaces[0] if (concept, fold(site.source)) in self.paired else None
        return next((space for space in spaces if space in self.by_space), unheld)


def _schema(holding: Holding) -> str:
    return fold(holding.site.table.name.schema) if holding.site.table else ""


def add_references(
    holdings: Sequence[Holding],
    names: Mapping[str, str],
    paired: Collection[tuple[str, str]],
    linked: Mapping[Holding, Sequence[ForeignKey]],
) -> None:
    """`names` spells the concepts. `paired` has the concepts and sources that an identity table names."""
    targets = _Targets(holdings, paired)
    for holding in holdings:
        keys = [] if holding.is_repeated else [*_foreign_keys(holding, targets), *linked.get(holding, ())]
        keys = list(dict.fromkeys(keys))
        roles: dict[str, dict[str, Term]] = defaultdict(dict)
        for name, term in holding.fields.items():
            if "." in name or term.refers:
                roles[name.partition(".")[0]][name] = term
        counts = Counter(key.target.concept for key in keys)
        for key in keys:
            role = _annotated_role(key, roles, names)
            if role is None:
                role = _default_role(holding, key, roles, names, is_only=counts[key.target.concept] == 1)
            if fold(role) not in holding.references:
                _add_foreign_key(holding, role, key)
        for role, terms in roles.items():
            if role not in holding.references:
                _add_annotated(holding, role, terms, targets)
    referred = {reference.space for holding in holdings for reference in holding.references.values()}
    for holding in holdings:
        if is_link(holding.concept) and holding.key and holding.space not in referred:
            _share_link(holding)


def _foreign_keys(holding: Holding, targets: _Targets) -> Iterator[ForeignKey]:
    site = holding.site
    for key in site.table.foreign_keys if site.table else ():
        if target := targets.by_table.get(key.table):
            yield ForeignKey(folded(key.columns), target, folded(key.referenced))
    for declared in site.entry.foreign_keys:
        target = targets.declared(holding, declared)
        if target is not None and len(target.site.key) == len(declared.columns):
            yield ForeignKey(folded(declared.columns), target, folded(target.site.key))


def _annotated_role(key: ForeignKey, roles: Mapping[str, Mapping[str, Term]], names: Mapping[str, str]) -> str | None:
    """The annotated role whose attributes are the foreign key's columns, unless it refers to another concept."""
    for role, terms in roles.items():
        first = next(iter(terms.values()))
        refers = next((fold(term.refers) for term in terms.values() if term.refers), role)
        leads_there = refers == key.target.concept or (refers not in names and not is_link(key.target.concept))
        # A column that several composite keys share, such as a tenant's, has only one name.
        columns = {fold(term.column) for term in terms.values()}
        is_same = columns.issuperset(key.columns) or (refers == key.target.concept and columns.issubset(key.columns))
        if leads_there and is_same:
            return first.attribute.partition(".")[0]
    return None


def _default_role(
    holding: Holding, key: ForeignKey, roles: Mapping[str, object], names: Mapping[str, str], *, is_only: bool
) -> str:
    """The role of an unannotated foreign key: the target's name if that is unambiguous, or else the column's."""
    if key.role is not None and fold(key.role) not in {*roles, *holding.references}:
        return key.role
    target = key.target.concept
    name = names.get(target) or key.target.site.path[-1]
    if is_only and target != holding.concept and fold(name) not in roles:
        return name
    column = key.columns[-1]
    short = re.sub(r"(?<=.)_id$", "", column)
    choices = (short, column, "_".join(key.columns), "_".join((*key.columns, name)))
    return next((each for each in choices if each not in roles and each not in holding.references), choices[-1])


def _add_foreign_key(holding: Holding, role: str, key: ForeignKey) -> None:
    target, prefix = key.target, fold(role)
    if not target.key:
        return
    ends = {name: target.fields[name] for name in sorted(target.key)}
    ours = dict(zip(key.referenced, key.columns, strict=True))
    is_direct = ours.keys() == {fold(term.column) for term in ends.values()}
    if is_direct and not any(term.value for term in ends.values()):
        fields = tuple(_field(holding, f"{prefix}.{name}", ours[fold(term.column)]) for name, term in ends.items())
        holding.references[prefix] = HoldingReference(role, target.space, fields)
    else:
        fields = tuple(_field(holding, f"{prefix}.{HIDDEN}{column}", column) for column in key.columns)
        holding.references[prefix] = HoldingReference(role, target.space, fields, (target, key.referenced))


def _field(holding: Holding, name: str, column: str) -> str:
    """Adds a field for a bare column, and returns its name: `name`, or a variant if `name` is taken."""
    term = holding.fields.setdefault(name, hidden(column))
    if fold(term.column) == column and term.value is None:
        return name
    return _field(holding, f"{name}{HIDDEN}", column)


def _add_annotated(holding: Holding, role: str, terms: Mapping[str, Term], targets: _Targets) -> None:
    refers = next((fold(term.refers) for term in terms.values() if term.refers), None)
    space = targets.space(holding, refers or role, list(terms.values()))
    if space is None:
        return
    target = targets.by_space.get(space)
    fields = tuple(f"{role}.{name}" for name in sorted(target.key)) if target else tuple(sorted(terms))
    if not terms.keys() >= set(fields):
        fields = tuple(name for name, term in terms.items() if term.refers)
        if target is None or not len(fields) == len(target.key) == 1:
            return
    holding.references[role] = HoldingReference(next(iter(terms.values())).attribute.partition(".")[0], space, fields)


def _share_link(holding: Holding) -> None:
    """Keys a link table by its references, so that tables in other sources that link the same objects merge with it."""
    references = [each for _, each in sorted(holding.references.items()) if each.via is None]
    by_column = {fold(holding.fields[name].column): name for each in references for name in each.fields}
    key = [by_column.get(fold(holding.fields[name].column)) for name in holding.key]
    if None not in key:
        holding.key = tuple(filter(None, key))
        holding.space = holding.space._replace(scope=repr((sorted(holding.key), [each.space for each in references])))
