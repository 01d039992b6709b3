"""Reads an annotation in Unity's XSpec format."""

import re
from pathlib import Path

from plait.catalog.annotations import terms
from plait.catalog.annotations.xml_file import Element, read_xml
from plait.frontends.concepts.declarations import Annotation, DeclaredKey, TableEntry, Term


def read_xspec(file: Path) -> tuple[str, Annotation]:
    """Returns the name that the file gives its source, which may be empty, and the annotation."""
    root = read_xml(file, "annotation file", "XSPEC")
    return root.text("databaseName"), Annotation(str(file), tuple(map(_table, root.all("TABLE"))))


def _table(table: Element) -> TableEntry:
    name, schema = _unquoted(table.required("tableName")), _unquoted(table.text("schemaName"))
    concept = table.text("semanticTableName") or name
    found = tuple(term for field in table.all("FIELD") if (term := _term(field, concept)))
    terms.distinct(found, table.place)
    key = next(iter(table.all("PRIMARYKEY")), Element("", ""))
    return TableEntry(
        (schema, name) if schema else (name,),
        found,
        _fields(key),
        terms.plain(key.text("keyScopeName")) or None,
        tuple(_foreign_key(each) for each in table.all("FOREIGNKEY") if each.children),
        _count(table, "numTuples"),
        tuple(
            (_unquoted(field.required("fieldName")), count)
            for field in table.all("FIELD")
            if (count := _count(field, "numDistinctValues"))
        ),
    )


def _count(element: Element, tag: str) -> float | None:
    """Returns None for anything but a positive number. Unity writes 0 or -1 for what it has not counted."""
    text = element.text(tag)
    return (float(text) or None) if re.fullmatch(r"[0-9]{1,18}(\.0*)?", text) else None


def _term(field: Element, concept: str) -> Term | None:
    column, name = _unquoted(field.required("fieldName")), field.text("semanticFieldName")
    if not name:
        return None
    whole = name if "." in name else f"{concept}.{name}"
    return Term(column, *terms.attribute(whole, f"<semanticFieldName> of {field.place}"))


def _foreign_key(key: Element) -> DeclaredKey:
    columns = terms.columns(_fields(key), f"<FIELDS> of {key.place}")
    table = tuple(map(_unquoted, key.required("toTableName").split(".")))
    return DeclaredKey(columns, table, terms.plain(key.text("keyScopeName")) or None)


def _fields(key: Element) -> tuple[str, ...]:
    names = (each.content for fields in key.all("FIELDS") for each in fields.all("fieldName"))
    return tuple(dict.fromkeys(map(_unquoted, filter(None, names))))


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] + name[-1] in ('""', "``", "[]") else name
