"""Install the servers that are missing, from Debian or conda-forge: `python -m testbed.install [KIND]...`."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from testbed.programs import ALL_KINDS, Kind, Program, Unavailable, find, prefix

# MariaDB's core packages hold the programs without setting up a system service.
_DEBIAN = {"postgresql": ["postgresql"], "mariadb": ["mariadb-server-core", "mariadb-client-core"]}
# The package called mariadb there is a Python driver, not the server.
_CONDA_FORGE = {"postgresql": "postgresql>=15", "mysql": "mysql-server>=8", "mongodb": "mongodb>=7"}


def install(kind: Kind) -> Program:
    """Find the server, installing it if need be. Raises `Unavailable` if nothing here can install it."""
    installers: tuple[Callable[[Kind], None], ...] = (_from_debian, _from_conda_forge)
    for installer in installers:
        try:
            return find(kind)
        except Unavailable:
            installer(kind)
    return find(kind)


def _from_debian(kind: Kind) -> None:
    if kind not in _DEBIAN or os.geteuid() != 0 or not shutil.which("apt-get"):
        return
    print(f"{kind}: installing with apt-get", flush=True)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(["apt-get", "-qq", "update"], env=environment)
    subprocess.run(["apt-get", "-qq", "install", "--yes", "--no-install-recommends", *_DEBIAN[kind]], env=environment)


def _from_conda_forge(kind: Kind) -> None:
    if kind in _CONDA_FORGE:
        from_conda_forge(_CONDA_FORGE[kind], prefix(kind))


def from_conda_forge(package: str, folder: Path) -> None:
    """Try to install the package. The caller looks for the result."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        return
    print(f"Installing {package} from conda-forge into {folder}", flush=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([conda, "create", "--yes", "--quiet", "--prefix", folder, *channel, package])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m testbed.install", description="Install missing database servers.")
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"{', '.join(ALL_KINDS)} (default: all)")
    kinds = parser.parse_args().kinds or ALL_KINDS
    if unknown := set(kinds) - set(ALL_KINDS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(ALL_KINDS)}")
    status = 0
    for kind in kinds:
        try:
            program = install(kind)
            print(f"{kind}: {program.version} at {program.server}", flush=True)
        except Unavailable as error:
            print(f"{kind}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
