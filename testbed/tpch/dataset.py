"""Generate the tables as CSV files with tpchgen-cli."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from testbed.cache import CACHE
from testbed.programs import Unavailable
from testbed.tpch.schema import TABLES
from testbed.workloads.dataset import Dataset


def generate(scale: float, folder: Path | None = None) -> Dataset:
    """The data at this scale factor. It is generated once, into `folder` or the testbed's cache."""
    data = Dataset(scale, folder or CACHE / "tpch" / f"sf{scale:g}", TABLES)
    data.fill_once(lambda target: _write(scale, target))
    return data


def _write(scale: float, target: Path) -> None:
    subprocess.run([_generator(), "csv", "--quiet", f"--scale-factor={scale}", f"--output-dir={target}"], check=True)


def _generator() -> str:
    program = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts")) or shutil.which("tpchgen-cli")
    if program is None:
        raise Unavailable("tpchgen-cli was not found. Install it with `pip install --group dev`.")
    return program
