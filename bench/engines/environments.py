"""The peers' own Python environments, since they need other versions of DuckDB and Arrow than Plait uses."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from testbed.cache import CACHE, locked

_DUCKDB, _PYMONGOARROW = "1.5.5", "1.15.0"
_EXTENSIONS = ("postgres-scanner", "mysql-scanner", "sqlite-scanner", "tpcds")
_PACKAGES = ("duckdb", *(f"duckdb-extension-{name}" for name in _EXTENSIONS))


def scanners() -> Path:
    requirements = [*(f"{package}=={_DUCKDB}" for package in _PACKAGES), f"pyarrow=={pa.__version__}"]
    return _python(f"duckdb-{_DUCKDB}", requirements)


def pymongoarrow() -> Path:
    requirements = [f"pymongoarrow=={_PYMONGOARROW}", f"pymongo=={metadata.version('pymongo')}"]
    return _python(f"pymongoarrow-{_PYMONGOARROW}", requirements)


def reladiff() -> Path:
    return _python("reladiff-0.6.0", ["reladiff[postgresql,mysql]==0.6.0"])


def _python(name: str, requirements: list[str]) -> Path:
    folder = CACHE / "engines" / f"{name}-{sys.implementation.cache_tag}"
    interpreter, installed = folder / "bin" / "python", folder / "installed.txt"
    with locked(folder):
        if not (interpreter.exists() and installed.exists() and installed.read_text().split() == requirements):
            print(f"Installing the peer into {folder}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            pip = [str(interpreter), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, *requirements], check=True)
            installed.write_text("\n".join(requirements))
    return interpreter
