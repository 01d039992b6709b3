"""Firebird, which stands for the databases that Plait reaches through SQLAlchemy. Its engine runs in the process."""

import ctypes.util
import glob
from pathlib import Path

from testbed.programs import Unavailable

_ENGINES = ("/usr/lib/*/firebird/*/plugins/libEngine*.so", "/usr/lib64/firebird/plugins/libEngine*.so")


def find() -> Path:
    engines = [path for pattern in _ENGINES for path in glob.glob(pattern)]
    if not engines or ctypes.util.find_library("fbclient") is None:
        raise Unavailable(
            "Firebird's engine and client library were not found. Install them, "
            "or run `python -m testbed.install`, which needs root and apt."
        )
    return Path(engines[0])


def create(path: Path, *statements: str) -> str:
    """Make a database, run the statements there, and return its URL."""
    from firebird import driver

    with driver.create_database(str(path), user="SYSDBA", charset="UTF8") as connection:
        for statement in statements:
            connection.execute_immediate(statement)
            connection.commit()
    return f"firebird+firebird://SYSDBA@/{path}?charset=UTF8"
