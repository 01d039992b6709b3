"""Drafts annotations from the sources' names, keys, comments and samples, in the terms that the federation has."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from plait.algebra.tables import ForeignKey, Path, Table, TableName, fold, folded
from plait.frontends.concepts.graph import Graph
from plait.tools.annotating import draft_text, toml_text
from plait.tools.annotating.draft_text import comment
from plait.tools.annotating.keys import propose_key
from plait.tools.annotating.namesakes import settle_concepts
from plait.tools.annotating.outlines import Outline, Reference, annotated_outlines, new_outline
from plait.tools.annotating.proposals import propose_references
from plait.tools.annotating.samples import Sampler
from plait.tools.annotating.scopes import assign_scopes

_BOOKKEEPING = re.compile(
    r"(?i)_*((schema|django|prisma|knex|ef)_?migrations?(_lock|history)?|alembic_version|flyway_schema_history"
    r"|databasechangelog(lock)?|ar_internal_metadata|spatial_ref_sys)"
)


@dataclass(frozen=True)
class Found:
    """The tables of a source that is to be drafted."""

    tables: Mapping[Path, Table]
    unread: Sequence[str] = ()
    """The tables that could not be described."""
    is_pattern: bool = False
    """Several sources will share the annotation, so a scope in it would merge their objects."""

    @cached_property
    def names(self) -> set[TableName]:
        return {each.name for each in self.tables.values()}

    def foreign_keys(self, path: Path) -> list[ForeignKey]:
        """MySQL keeps a foreign key whose target has been moved elsewhere, so those are left out."""
        return [each for each in self.tables[path].foreign_keys if each.table in self.names]


@dataclass(frozen=True)
class Draft:
    text: str
    outlines: Sequence[Outline]


def drafts(
    sources: Mapping[str, Found], graph: Graph, sampler: Sampler, *, names_scopes: bool
) -> tuple[dict[str, Draft], list[str]]:
    """Also gives what to add to the existing annotations. With `names_scopes`, a source has a scope even if alone."""
    earlier = list(annotated_outlines(graph))
    new: dict[str, list[Outline]] = defaultdict(list)
    left_out: dict[str, list[str]] = defaultdict(list)
    for source, found in sources.items():
        left_out[source] += (f"{name} cannot be read. A query on it shows why." for name in found.unread)
        for path, reason in _reasons(found).items():
            if reason:
                left_out[source].append(f"{'.'.join(path)} {reason}.")
            else:
                new[source].append(new_outline(path, found.tables[path], found.foreign_keys(path)))
    drafted = [each for outlines in new.values() for each in outlines]
    outlines = [*(each for each in earlier if each.source not in sources), *drafted]
    nouns, before = {"".join(each.noun) for each in outlines}, {each.table.name: each for each in reversed(earlier)}
    for outline in drafted:
        propose_key(outline, nouns, sampler)
        outline.name_attributes()
        if (old := before.get(outline.table.name)) is not None:
            outline.concept = old.concept
            outline.attributes |= {column: name for column, name in old.attributes.items() if "." not in name}
    settle_concepts(outlines, sampler)
    _add_foreign_keys(drafted, [table for found in sources.values() for table in found.tables.values()])
    propose_references(outlines, sampler)
    scopes = assign_scopes(outlines, [name for name, found in sources.items() if found.is_pattern])
    used, written = sorted({each.scope for each in earlier if each.scope}), {}
    for source in sources:
        scope = scopes.get(source)
        lines = [
            f"# A draft for source {toml_text.text(source)}. Check each name, and delete what nobody should ask for.",
            "",
            "# Where equal keys mean the same object. Without a scope, nothing joins across sources.",
        ]
        if sources[source].is_pattern:
            lines.append("# Several sources share this file. One scope would merge their objects that have equal keys.")
        elif scope and (names_scopes or scope in used):
            lines.append(f"scope = {toml_text.text(scope)}")
        else:
            lines += (f"# scope = {toml_text.text(each)}" for each in used or ["Organization"])
        for outline in new[source]:
            lines += ["", *draft_text.table_lines(outline, scope)]
        if left_out[source]:
            lines += ["", "# Left out:", *(line for each in left_out[source] for line in comment(each))]
        written[source] = Draft("\n".join(lines) + "\n", new[source])
    return written, [line for each in outlines if each.file for line in _additions(each)]


def _reasons(found: Found) -> dict[Path, str]:
    """For each table, why it is left out, or nothing."""
    tables = found.tables
    has_tables = not all(each.is_view or each.definition for each in tables.values())
    seen, reasons = set(), {}
    for path, table in sorted(tables.items()):
        keys = found.foreign_keys(path)
        linking = {column for key in keys for column in key.columns}
        faults = {
            f"is a part of {table.parent and table.parent.name}, which has its rows": table.parent in found.names,
            "is a view, which would repeat what the tables hold": has_tables and (table.is_view or table.definition),
            "belongs to a tool": _BOOKKEEPING.fullmatch(path[-1]),
            "has no columns": not table.columns,
            "differs from another table only by case": folded(path) in seen,
            "only links other tables. Joins pass through it by its foreign keys": len(keys) > 1
            and linking.issuperset(each.name for each in table.columns),
        }
        reasons[path] = next((reason for reason, applies in faults.items() if applies), "")
        seen.add(folded(path))
    return reasons


def _add_foreign_keys(outlines: Sequence[Outline], tables: Collection[Table]) -> None:
    """A parent often has no foreign keys of its own, and then gets those of its partitions or heirs."""
    by_name = {each.table.name: each for each in outlines}
    inherited: dict[TableName | None, list[tuple[ForeignKey, str]]] = defaultdict(list)
    for table in tables:
        inherited[table.parent] += ((key, f"{table.name.name} has this foreign key") for key in table.foreign_keys)
    for name, outline in by_name.items():
        known = set()
        for key, evidence in (*((each, "") for each in outline.table.foreign_keys), *inherited[name]):
            target, ours = by_name.get(key.table), dict(zip(map(fold, key.referenced), key.columns, strict=True))
            if target is None or ours.keys() != {*map(fold, target.key)} or any(map(target.is_secret, target.key)):
                continue
            columns = tuple(ours[fold(each)] for each in target.key)
            if (columns, target) not in known and outline.columns.keys() >= {*columns}:
                known.add((columns, target))
                outline.references.append(Reference(columns, target, evidence))


def _additions(outline: Outline) -> list[str]:
    """What an existing annotation lacks in order to refer to the new sources."""
    return [
        f"{outline} may refer to {reference.target.concept}: {reference.evidence}. If so, write in {outline.file}:\n"
        f"  {draft_text.entry_line(outline, entry)}"
        for entry in draft_text.entries(outline)
        if (reference := entry.reference) and "." not in outline.attributes.get(reference.columns[0], "")
    ]
