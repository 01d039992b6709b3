"""Translates a JDBC URL into one of Plait's. Options about security are kept, and those that tune Java are dropped."""

import re
from urllib.parse import quote, unquote

_SERVER = re.compile(r"(?is)jdbc:(\w+):(?://([^/?;]*)/?)?([^?;]*)(?:([?;])(.*))?")
_FILE = re.compile(r"(?is)jdbc:(sqlite|duckdb):(?:file:)?([^?]+)(?:\?.*)?")
_ORACLE = re.compile(r"(?is)jdbc:oracle:thin:(?:([^/@]+)/(.*))?@(?://)?([\w.-]+(?::\d+)?)([/:])([\w.$#-]+)(?:\?(.*))?")
_PROPERTY = re.compile(r"([^;=]+)=(?:\{((?:[^}]|\}\})*)\}|([^;]*))")
_SCHEMES = {
    **{name: name for name in ("postgresql", "mysql", "mariadb", "snowflake")},
    **dict.fromkeys(("firebird", "firebirdsql"), "firebird+firebird"),
    **dict.fromkeys(("clickhouse", "ch"), "clickhousedb"),
    "redshift": "postgresql",
    "sqlserver": "mssql+pyodbc",
}
_OTHER_OPTIONS = {
    "snowflake": {name: name for name in ("warehouse", "role", "schema", "authenticator")},
    "firebird+firebird": {"encoding": "charset", "rolename": "role"},
    "clickhousedb": {"ssl": "secure", "sslrootcert": "ca_cert"},
    "mssql+pyodbc": {
        "encrypt": "Encrypt",
        "trustservercertificate": "TrustServerCertificate",
        "hostnameincertificate": "HostNameInCertificate",
        "integratedsecurity": "Trusted_Connection",
        "applicationintent": "ApplicationIntent",
    },
}
_OF_SECURITY = re.compile("ssl|tls|crypt|trust|cert|auth|key|token|secur")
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


class Untranslatable(Exception):
    """Its message goes on from "The URL ...", and shows no password."""


def is_jdbc(url: str) -> bool:
    return url[:5].lower() == "jdbc:"


def translated(url: str, user: str | None = None) -> tuple[str, str | None]:
    """The URL and the password. `user` replaces the URL's own."""
    if file := _FILE.fullmatch(url):
        return f"{file[1].lower()}:///{file[2]}", None
    if oracle := _ORACLE.fullmatch(url):
        given = _pairs(oracle[6] or "")
        place = f"/?service_name={oracle[5]}" if oracle[4] == "/" else f"/{oracle[5]}"
        _other_options(given, {})
        login = _login(user or oracle[1] or given.get("user"))
        return f"oracle+oracledb://{login}{oracle[3]}{place}", oracle[2] or given.get("password")
    if (server := _SERVER.fullmatch(url)) is None or (scheme := _SCHEMES.get(server[1].lower())) is None:
        kinds = ", ".join(f"jdbc:{each}" for each in (*_SCHEMES, "oracle:thin:@host", "sqlite"))
        raise Untranslatable(f"must begin with {kinds} or jdbc:duckdb{f', not jdbc:{server[1]}' if server else ''}.")
    host, name, given = server[2] or "localhost", server[3], _pairs(server[5] or "")
    if server[4] == ";":
        found = _PROPERTY.findall(server[5])
        given = {key.strip().lower(): braced.replace("}}", "}") or plain for key, braced, plain in found}
    if java_only := _trust_that_needs_java(given):
        instead = "sslmode=verify-full&sslrootcert=ca.pem" if scheme == "postgresql" else "ssl-ca=ca.pem"
        raise Untranslatable(
            f"decides whom to trust by {java_only}, which only Java can read. "
            f"Name the authority's PEM file instead: {instead}."
        )
    if scheme in _OTHER_OPTIONS:
        kept = _other_options(given, _OTHER_OPTIONS[scheme])
        name = name or quote(given.get("databasename") or given.get("database") or given.get("db") or "", safe="${}")
        host = host.removesuffix(".snowflakecomputing.com")
    else:
        kept = _postgresql_options(given) if scheme == "postgresql" else _mysql_options(given, scheme)
    if scheme == "mssql+pyodbc":
        truths = {"true": "yes", "false": "no"}
        kept = {"driver": "ODBC Driver 18 for SQL Server"} | {
            key: truths.get(it.lower(), it) for key, it in kept.items()
        }
    query = "&".join(f"{key}={quote(value, safe='${}')}" for key, value in kept.items())
    return f"{scheme}://{_login(user or given.get('user'))}{host}/{name}{query and '?'}{query}", given.get("password")


def _pairs(options: str) -> dict[str, str]:
    return {key.lower(): unquote(value) for key, _, value in (it.partition("=") for it in options.split("&") if it)}


def _login(user: str | None) -> str:
    return f"{quote(user, safe='${}')}@" if user else ""


def _other_options(given: dict[str, str], names: dict[str, str]) -> dict[str, str]:
    if unknown := [key for key in given if key not in names and _OF_SECURITY.search(key)]:
        raise Untranslatable(
            f'has the option "{unknown[0]}", which Plait cannot translate. Write a URL for SQLAlchemy.'
        )
    return {ours: given[theirs] for theirs, ours in names.items() if theirs in given}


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
