"""Reads Unity's sources.xml, with its JDBC URLs, as the keys of `[sources.NAME]` tables."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from plait import errors
from plait.algebra.tables import fold
from plait.catalog.annotations.xml_file import Element, read_xml
from plait.catalog.annotations.xspec import read_xspec

_SERVER = re.compile(r"jdbc:(postgresql|mysql|mariadb):(?://([^/?]*)/?)?([^?]*)(?:\?(.*))?", re.IGNORECASE | re.DOTALL)
_FILE = re.compile(r"jdbc:(sqlite|duckdb):(?:file:)?([^?]+)(?:\?.*)?", re.IGNORECASE | re.DOTALL)
_MYSQL_MODES = {"trust": "required", "verify-full": "verify_identity", "verify-ca": "verify_ca", "disable": "disabled"}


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
    url = database.required("URL")
    if file := _FILE.fullmatch(url):
        return {"url": f"{file[1].lower()}:///{file[2]}"}
    if (server := _SERVER.fullmatch(url)) is None:
        kind = re.match(r"jdbc:\w+", url, re.IGNORECASE)
        raise errors.ProgrammingError(
            f"The <URL> of {database.place} must begin with jdbc:postgresql, jdbc:mysql, jdbc:mariadb, jdbc:sqlite "
            f"or jdbc:duckdb{f', not {kind[0]}' if kind else ''}."
        )
    scheme, host, name = server[1].lower(), server[2] or "localhost", server[3]
    pairs = (each.partition("=") for each in (server[4] or "").split("&") if each)
    options = {key.lower(): unquote(value) for key, _, value in pairs}
    user, password = database.text("USER") or options.get("user"), database.text("PASSWORD") or options.get("password")
    kept = _postgresql_options(options) if scheme == "postgresql" else _mysql_options(options)
    query = "&".join(f"{key}={quote(value, safe='')}" for key, value in kept.items())
    login = f"{quote(user, safe='${}')}@" if user else ""
    return {"url": f"{scheme}://{login}{host}/{name}{query and '?'}{query}", "password": password}


def _postgresql_options(given: dict[str, str]) -> dict[str, str]:
    """Those about TLS and the schema. The rest tune the Java driver."""
    kept = {"sslmode": "verify-full"} if given.get("ssl", "false").lower() in ("true", "") else {}
    kept |= {key: given[key] for key in ("sslmode", "sslcert", "sslkey", "sslrootcert", "sslpassword") if key in given}
    if schema := given.get("currentschema"):
        kept["options"] = "-csearch_path=" + schema.replace("\\", "\\\\").replace(" ", "\\ ")
    return kept


def _mysql_options(given: dict[str, str]) -> dict[str, str]:
    def is_set(key: str) -> bool:
        return given.get(key, "").lower() == "true"

    mode = given.get("sslmode", "").lower()
    if not mode and (is_set("usessl") or is_set("requiressl")):
        mode = "verify_ca" if is_set("verifyservercertificate") else "required"
    kept = {"ssl-mode": _MYSQL_MODES.get(mode, mode).upper()} if mode else {}
    return kept | ({"ssl-ca": given["serversslcert"]} if "serversslcert" in given else {})
