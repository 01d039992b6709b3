"""Find the PostgreSQL clients that the tests connect to Plait's server."""

import glob
import shutil
from pathlib import Path

from testbed import programs
from testbed.programs import Unavailable

_PLACES = {
    "psqlodbc": ("/usr/lib/*/odbc/psqlodbcw.so", "/usr/lib64/psqlodbcw.so", "/opt/homebrew/lib/psqlodbcw.so"),
    "pgjdbc": ("/usr/share/java/postgresql.jar", "/usr/share/java/postgresql-jdbc/postgresql.jar"),
}
NAMES = ("psql", "psqlodbc", "pgjdbc", "jdk")


def find(name: str) -> Path:
    """The program `psql`, the ODBC driver's library, the JDBC driver's jar, or the `java` of a JDK."""
    if name == "psql":
        found = [shutil.which("psql") or programs.find("postgresql").server.with_name("psql")]
    elif name == "jdk":
        found = [Path(compiler).resolve().with_name("java") for compiler in filter(None, [shutil.which("javac")])]
    else:
        found = [path for pattern in _PLACES[name] for path in glob.glob(pattern)]
    if not found or not Path(found[0]).exists():
        raise Unavailable(
            f"{name} was not found. Install it, or run `python -m testbed.install`, which needs root and apt."
        )
    return Path(found[0])
