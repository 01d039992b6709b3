"""The peer's own Python environment, since its DuckDB is not the one that Plait uses."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa

from testbed.cache import CACHE, locked

_VERSION = "1.5.5"
_PACKAGES = ("duckdb", *(f"duckdb-extension-{kind}-scanner" for kind in ("postgres", "mysql", "sqlite")))


def python() -> Path:
    requirements = [*(f"{package}=={_VERSION}" for package in _PACKAGES), f"pyarrow=={pa.__version__}"]
    folder = CACHE / "engines" / f"duckdb-{_VERSION}-{sys.implementation.cache_tag}"
    interpreter, installed = folder / "bin" / "python", folder / "installed.txt"
    with locked(folder):
        if not (interpreter.exists() and installed.exists() and installed.read_text().split() == requirements):
            print(f"Installing the peer into {folder}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            pip = [str(interpreter), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, *requirements], check=True)
            installed.write_text("\n".join(requirements))
    return interpreter
