"""Reads Unity's sources.xml, with its JDBC URLs, as the keys of `[sources.NAME]` tables."""

from pathlib import Path

from plait import errors
from plait.algebra.tables import fold
from plait.catalog.annotations.xml_file import Element, read_xml
from plait.catalog.annotations.xspec import read_xspec
from plait.sources import jdbc


def read_sources(file: Path) -> dict[str, dict[str, object]]:
    root, sources = read_xml(file, "federation file", "SOURCES"), dict[str, dict[str, object]]()
    for database in root.all("DATABASE"):
        written = database.text("SCHEMA") or database.required("XSPEC")
        xspec = file.parent / written.replace("\\", "/")
        name = read_xspec(xspec)[0] or xspec.stem
        if fold(name) in map(fold, sources):
            raise errors.ProgrammingError(
                f'{database.place} is a second source "{name}". Change <databaseName> in {xspec}.'
            )
        sources[name] = {**_login(database), "annotations": xspec.absolute()}
    if not sources:
        raise errors.ProgrammingError(f"{root.place} has no <DATABASE>. Add one for each source.")
    return sources


def _login(database: Element) -> dict[str, object]:
    try:
        url, password = jdbc.translated(database.required("URL"), database.text("USER"))
    except jdbc.Untranslatable as error:
        raise errors.ProgrammingError(f"The <URL> of {database.place} {error}") from None
    return {"url": url, "password": database.text("PASSWORD") or password}
