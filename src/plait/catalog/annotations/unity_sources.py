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
_POSTGRESQL_OPTIONS = {
    **{name: name for name in ("sslmode", "sslcert", "sslkey", "sslrootcert", "sslpassword")},
    **{name: name for name in ("sslnegotiation", "gssencmode")},
    "channelbinding": "channel_binding",
    "requireauth": "require_auth",
}
_MYSQL_OPTIONS = {
    # Plait's own options pass, as its errors tell users to add them to the URL.
    **{name: name for name in ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key")},
    **{name: name for name in ("get-server-public-key", "server-public-key-path")},
    "serversslcert": "ssl-ca",
    "serverrsapublickeyfile": "server-public-key-path",
}
_MYSQL_MODES = {
    **dict.fromkeys(("verify-full", "true", "1"), "VERIFY_IDENTITY"),
    **dict.fromkeys(("disable", "false", "0"), "DISABLED"),
    "verify-ca": "VERIFY_CA",
    "trust": "REQUIRED",
}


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
    if java_only := _trust_that_needs_java(options):
        instead = "sslmode=verify-full&sslrootcert=ca.pem" if scheme == "postgresql" else "ssl-ca=ca.pem"
        raise errors.ProgrammingError(
            f"The <URL> of {database.place} decides whom to trust by {java_only}, which only Java can read. "
            f"Name the authority's PEM file instead: {instead}."
        )
    kept = _postgresql_options(options) if scheme == "postgresql" else _mysql_options(options, scheme)
    query = "&".join(f"{key}={quote(value, safe='')}" for key, value in kept.items())
    login = f"{quote(user, safe='${}')}@" if user else ""
    return {"url": f"{scheme}://{login}{host}/{name}{query and '?'}{query}", "password": password}


def _trust_that_needs_java(given: dict[str, str]) -> str | None:
    """An option that chooses the trusted certificates in a way that Plait cannot follow, and so must not ignore."""
    usual_factories = ("LibPQFactory", "NonValidatingFactory", "DefaultJavaSSLFactory")
    if given.get("sslfactory") and not given["sslfactory"].endswith(usual_factories):
        return "sslfactory"
    return next((key for key in ("trustStore", "trustCertificateKeyStoreUrl") if given.get(key.lower())), None)


def _flag(given: dict[str, str], key: str) -> bool | None:
    """None if the option is not given. One without a value is true."""
    return given[key].lower() not in ("false", "no", "0") if key in given else None


def _postgresql_options(given: dict[str, str]) -> dict[str, str]:
    """Translates the options about security and the schema. The others only tune the Java driver, and are dropped."""
    kept = {"sslmode": "verify-full"} if _flag(given, "ssl") else {}
    kept |= {ours: given[theirs] for theirs, ours in _POSTGRESQL_OPTIONS.items() if theirs in given}
    if "sslmode" in kept:
        kept["sslmode"] = kept["sslmode"].lower()
    if given.get("sslfactory", "").endswith("DefaultJavaSSLFactory") and kept.get("sslmode") != "disable":
        # That factory checks the certificate against the system's authorities in every mode.
        kept = {"sslrootcert": "system", **kept, "sslmode": "verify-full"}
    if schema := given.get("currentschema"):
        kept["options"] = "-csearch_path=" + schema.replace("\\", "\\\\").replace(" ", "\\ ")
    return kept


def _mysql_options(given: dict[str, str], scheme: str) -> dict[str, str]:
    kept = {"ssl-mode": mode} if (mode := _mysql_mode(given, scheme)) else {}
    if _flag(given, "allowpublickeyretrieval"):
        kept["get-server-public-key"] = "true"
    return kept | {ours: given[theirs] for theirs, ours in _MYSQL_OPTIONS.items() if theirs in given}


def _mysql_mode(given: dict[str, str], scheme: str) -> str | None:
    """MariaDB's driver, which also takes jdbc:mysql, verifies the server once TLS is on. MySQL's must be told to."""
    if mode := given.get("sslmode", "").lower():
        return _MYSQL_MODES.get(mode, mode.upper())
    if _flag(given, "usessl") is False and not _flag(given, "requiressl"):
        return "DISABLED"
    if not any(_flag(given, key) for key in ("usessl", "requiressl", "verifyservercertificate")):
        return None
    if _flag(given, "trustservercertificate"):
        return "REQUIRED"
    if scheme == "mariadb" or "serversslcert" in given:
        return "VERIFY_CA" if _flag(given, "disablesslhostnameverification") else "VERIFY_IDENTITY"
    return "VERIFY_CA" if _flag(given, "verifyservercertificate") else "REQUIRED"
