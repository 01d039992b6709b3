"""What drafting has found out about each table so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from plait.algebra import types
from plait.algebra.tables import Column, ForeignKey, Path, Table, fold
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import is_link
from plait.tools.annotating.words import ID_WORDS, is_secret, lemma, singular, split_key, term, words

_TABLE_PREFIXES = ("tbl", "tb", "t", "dim", "fact", "fct")


@dataclass(frozen=True)
class Reference:
    columns: tuple[str, ...]
    """In the order of the target's key."""
    target: "Outline"
    evidence: str = ""
    """Empty for a foreign key of the table itself."""
    is_sure: bool = True


@dataclass(eq=False)
class Outline:
    table: Table
    path: Path
    concept: str
    key: tuple[str, ...]
    attributes: dict[str, str] = field(default_factory=dict)
    """By column. A reference replaces the attributes of its columns."""
    file: str = ""
    """The annotation that has the table already. Drafting changes nothing about such a table."""
    scope: str | None = None
    notes: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    joined: Sequence[set[str]] = ()
    """The columns of each reference that works already."""
    same_as: "Outline | None" = None
    """A table in another source whose equal keys are the same objects."""

    def __str__(self) -> str:
        return ".".join((self.source, *self.path))

    @property
    def source(self) -> str:
        return self.table.name.source

    @property
    def objects(self) -> "Outline":
        """The one table that stands for all that share their keys with this one."""
        return self.same_as or self

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {each.name: each for each in self.table.columns}

    @cached_property
    def noun(self) -> list[str]:
        """The words of the table's name, in the singular and without a prefix such as `tbl`."""
        parts = words(self.table.name.name)
        *before, last = parts[len(parts) > 1 and parts[0] in _TABLE_PREFIXES :] or ["value"]
        return [*before, singular(last)]

    @cached_property
    def prefix(self) -> str:
        """The word with which every column's name begins, if there is one."""
        starts = {parts[0] if len(parts := words(name)) > 1 else "" for name in self.columns}
        return starts.pop() if len(starts) == 1 < len(self.columns) else ""

    @cached_property
    def words(self) -> dict[str, list[str]]:
        """The words of each column's name, without a prefix that is only the table's initials, as in `o_total`."""
        return {name: words(name)[0 < len(self.prefix) <= 2 :] for name in self.columns}

    def own_words(self, column: str) -> list[str]:
        """The words of a column's name without the table's: "name" for `customer_name`."""
        parts, count = words(column)[bool(self.prefix) :], len(self.noun)
        return parts[count:] if len(parts) > count and lemma("".join(parts[:count])) == "".join(self.noun) else parts

    def kind(self, column: str) -> str:
        """Columns of one kind can be compared."""
        type_ = self.columns[column].type
        if types.family(type_) in (types.Family.EXACT, types.Family.DOUBLE, types.Family.FLOAT):
            return "number"
        return "time" if type_ == types.DATE or type_.startswith(types.TIMESTAMP) else type_

    def is_secret(self, column: str) -> bool:
        return is_secret(column) and self.kind(column) not in ("time", types.BOOLEAN)

    def name_attributes(self) -> None:
        """Names each attribute after its column. A column named `Id` would be trusted as the key, so only that is."""
        for column in self.columns:
            name = term(self.own_words(column))
            if (column,) == self.key and split_key(self.words[column])[1] in ID_WORDS:
                name = "Id"
            elif name == "Id" and column not in self.key:
                name = "DocumentId" if column == "_id" else f"{term(self.noun)}Id"
            self.attributes[column] = name


def new_outline(path: Path, table: Table, foreign_keys: Sequence[ForeignKey]) -> Outline:
    outline = Outline(table, path, "", table.primary_key, joined=[{*each.columns} for each in foreign_keys])
    outline.concept = term(outline.noun)
    return outline


def annotated_outlines(graph: Graph) -> Iterator[Outline]:
    for holding in (each for concept, held in graph.holdings.items() if not is_link(concept) for each in held):
        site = holding.site
        if site.table is None:
            continue
        names = {fold(each.name): each.name for each in site.table.columns}
        plain = {
            name: each for name, each in holding.fields.items() if each.value is None and fold(each.column) in names
        }
        references = holding.references.values()
        has_key = plain.keys() >= set(holding.key) and not holding.is_repeated
        yield Outline(
            site.table,
            site.path,
            graph.names[holding.concept],
            tuple(names[fold(plain[name].column)] for name in holding.key) if has_key else (),
            {names[fold(each.column)]: each.attribute for each in plain.values() if each.attribute},
            site.annotation.file,
            site.entry.scope or site.annotation.scope,
            joined=[{names.get(fold(holding.fields[it].column), it) for it in each.fields} for each in references],
        )
