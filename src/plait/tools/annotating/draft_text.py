"""Writes the tables of a draft in TOML."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from plait.algebra.tables import Path, distinct_names, fold
from plait.frontends.concepts.grammar import spelled
from plait.tools.annotating import toml_text
from plait.tools.annotating.outlines import Outline, Reference
from plait.tools.annotating.words import abbreviates, lemma, split_key, term
from plait.wording import visible

_TABLE_KEYS = ("key", "scope", "columns", "description")


class Entry(NamedTuple):
    """One line under `columns`."""

    column: str
    attribute: str
    reference: Reference | None = None
    value: str | None = None


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(visible(text), 118, break_long_words=False, break_on_hyphens=False)]


def table_lines(outline: Outline, scope: str | None) -> Iterator[str]:
    """`scope` is that of the whole annotation."""
    table, name = outline.table, _table_name(outline.path)
    about = [line for note in outline.notes for line in comment(note)]
    if table.comment.strip():
        about.append(f"description = {toml_text.text(table.comment.strip())}")
    if outline.scope != scope and outline.scope:
        about.append(f"scope = {toml_text.text(outline.scope)}")
    if not outline.key:
        about += ["# It has no primary key. If some columns identify a row, name them:", "# key = []"]
    elif outline.key != table.primary_key:
        about.append(f"key = {toml_text.array(map(toml_text.text, outline.key))}")
    if about:
        yield from (f"[tables.{name}]", *about, "")
    yield f"[tables.{name}.columns]"
    for entry in entries(outline):
        line, reference = entry_line(outline, entry), entry.reference
        if entry.column in outline.columns and outline.is_secret(entry.column):
            yield f"# {line}  # looks like a secret"
        elif reference is None or not reference.evidence:
            yield line
        else:
            yield from comment(f"{'Proposed' if reference.is_sure else 'Doubtful'}: {reference.evidence}.")
            yield line if reference.is_sure else f"# {line}"


def entry_line(outline: Outline, entry: Entry) -> str:
    keys = {"name": f"{outline.concept}.{entry.attribute}", "value": entry.value}
    if entry.reference and entry.reference.target.concept != entry.attribute.partition(".")[0]:
        keys["refers"] = entry.reference.target.concept
    if entry.column in outline.columns:
        keys["description"] = outline.columns[entry.column].comment.strip()
    given = {key: toml_text.text(text) for key, text in keys.items() if text}
    inline = f"{{ {', '.join(f'{key} = {text}' for key, text in given.items())} }}"
    return f"{toml_text.key(entry.column)} = {inline if len(given) > 1 else given['name']}"


def entries(outline: Outline, within: tuple[Outline, ...] = ()) -> list[Entry]:
    """An entry for each column, and after it those of further references that use the column.

    A doubtful reference is always such a further entry, so that removing its `#` is all that accepting it takes.
    """
    own: dict[str, Entry] = {}
    further: dict[str, list[Entry]] = {column: [] for column in outline.columns}
    references = sorted(outline.references, key=lambda each: (not each.is_sure, len(each.columns)))
    roles = distinct_names(_role(outline, each) for each in references)
    taken = {*map(fold, outline.columns)}
    for reference, role in zip(references, roles, strict=True):
        target = reference.target
        # A key of one column keeps its name, and so does any key that must equal another source's.
        keeps_name = len(outline.key) == 1 or outline.same_as is not None or reference.columns == outline.key
        is_free = not any(it in own or (keeps_name and it in outline.key) for it in reference.columns)
        if (target in within and len(target.key) > 1) or not (is_free or reference.evidence):
            continue
        theirs = _key_attributes(target, (*within, outline))
        for column, end, attribute in zip(reference.columns, target.key, theirs, strict=True):
            value, is_cast = spelled(column), outline.kind(column) != target.kind(end) and bool(reference.evidence)
            if is_cast:
                value = f"TRY_CAST({value} AS {target.columns[end].type})"
            if is_free and reference.is_sure:
                own[column] = Entry(column, f"{role}.{attribute}", reference, value if is_cast else None)
            else:
                name = distinct_names([*taken, f"{column}_to_{target.table.name.name}"])[-1]
                taken.add(fold(name))
                further[column].append(Entry(name, f"{role}.{attribute}", reference, value))
    plain = sorted((it for it in outline.columns if it not in own), key=lambda it: it not in outline.key)
    shared = dict(zip(outline.key, _key_attributes(outline.same_as, within), strict=True)) if outline.same_as else {}
    names = distinct_names(shared.get(it) or outline.attributes.get(it, it) for it in plain)
    own |= {column: Entry(column, name) for column, name in zip(plain, names, strict=True)}
    return [entry for column in outline.columns for entry in (own[column], *further[column])]


def _key_attributes(outline: Outline, within: tuple[Outline, ...]) -> list[str]:
    """The parts of a composite key may be references themselves, as `Order.Id` is in the key of a line item."""
    if outline.file or len(outline.key) == 1 or outline in within:
        return [outline.attributes[column] for column in outline.key]
    names = {entry.column: entry.attribute for entry in entries(outline, within)}
    return [names[column] for column in outline.key]


def _role(outline: Outline, reference: Reference) -> str:
    """The target's concept, unless the column says more, as `manager_staff_id` does."""
    target, column = reference.target, reference.columns[-1]
    parts = outline.words[column]
    stem, word = split_key(parts)
    if not stem or target is outline:
        return term(stem or parts)
    said, noun = lemma("".join(stem)), "".join(target.noun)
    is_plain = parts == target.words[target.key[-1]] or noun.endswith(said) or abbreviates(said, noun)
    is_only = [each.target for each in outline.references].count(target) == 1
    return target.concept if is_plain or (is_only and (not word or len(reference.columns) > 1)) else term(stem)


def _table_name(path: Path) -> str:
    """A table that is named like a key of the file is quoted together with its schema."""
    return toml_text.key(".".join(path)) if path[-1] in _TABLE_KEYS else ".".join(map(toml_text.key, path))
