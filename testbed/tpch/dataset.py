"""Generate the tables as CSV files with tpchgen-cli."""

import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from testbed.cache import CACHE, locked
from testbed.programs import Unavailable


@dataclass(frozen=True)
class Dataset:
    scale: float
    folder: Path

    def csv(self, table: str) -> Path:
        """The table's file, which has a header line."""
        return self.folder / "csv" / f"{table}.csv"


def generate(scale: float, folder: Path | None = None) -> Dataset:
    """The data at this scale factor. It is generated once, into `folder` or the testbed's cache."""
    folder = folder or CACHE / "tpch" / f"sf{scale:g}"
    with locked(folder):
        if not (folder / "csv").exists():
            unfinished = folder / "csv.unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            command = [_generator(), "csv", "--quiet", f"--scale-factor={scale}", f"--output-dir={unfinished}"]
            subprocess.run(command, check=True)
            unfinished.rename(folder / "csv")
    return Dataset(scale, folder)


def _generator() -> str:
    program = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts")) or shutil.which("tpchgen-cli")
    if program is None:
        raise Unavailable("tpchgen-cli was not found. Install it with `pip install --group dev`.")
    return program
