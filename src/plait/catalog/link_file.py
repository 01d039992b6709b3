"""Reads `[links]` of the federation file."""

from plait import errors
from plait.algebra.tables import Path, fold
from plait.catalog import entries
from plait.frontends.links import DeclaredReference

_TARGET = "source.table.column"


def read_links(section: object, file: str) -> tuple[DeclaredReference, ...]:
    links: dict[str, DeclaredReference] = {}
    for name, value in entries.dotted_tables(entries.table(section, f"[links] in {file}")):
        if fold(name) in links:
            raise errors.ProgrammingError(f'[links] in {file} gives "{name}" twice.')
        links[fold(name)] = _link(name, value, file)
    return tuple(links.values())


def _link(name: str, value: object, file: str) -> DeclaredReference:
    *table, attribute = _path(name, f"a key of [links] in {file}", 3, "source.table.attribute")
    place = f'"{name}" of [links] in {file}'
    keys = entries.checked(value, place, {"on": _paths(1, "column"), "to": _paths(2, _TARGET)})
    if missing := next((key for key in ("on", "to") if key not in keys), None):
        raise errors.ProgrammingError(f'{place} has no "{missing}". Write {{ on = "column", to = "{_TARGET}" }}.')
    if len(keys["on"]) != len(keys["to"]):
        raise errors.ProgrammingError(f'"on" and "to" in {place} must list the same number of columns.')
    return DeclaredReference(tuple(table), attribute, keys["on"], keys["to"])


def _paths(least: int, form: str) -> entries.Check:
    def check(value: object, place: str) -> tuple[Path, ...]:
        given = value if value and isinstance(value, list) else [value]
        return tuple(_path(each, place, least, form) for each in given)

    return check


def _path(value: object, place: str, least: int, form: str) -> Path:
    parts = tuple(value.split(".")) if isinstance(value, str) and "\0" not in value else ()
    if len(parts) < least or not all(parts):
        raise entries.wrong(place, f'of the form "{form}"', value)
    return parts
