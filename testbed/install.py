"""Install what is missing, from Debian or conda-forge: `python -m testbed.install [NAME]...`."""

import argparse
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from testbed import deployments, firebird, storage
from testbed.programs import ALL_KINDS, Kind, Unavailable, find, prefix

# These core packages hold the programs without setting up a system service.
_DEBIAN = {
    "postgresql": ["postgresql"],
    "mariadb": ["mariadb-server-core", "mariadb-client-core"],
    "firebird": ["firebird3.0-server-core", "libfbclient2"],
    "pgbouncer": ["pgbouncer"],
}
# The package called mariadb there is a Python driver, not the server.
_CONDA_FORGE = {
    "postgresql": "postgresql>=15",
    "mysql": "mysql-server>=8",
    "mongodb": "mongodb>=7",
    "rclone": "rclone>=1.65",
}


def _server(kind: Kind) -> str:
    program = find(kind)
    return f"{program.version} at {program.server}"


_FINDERS: dict[str, Callable[[], object]] = {
    **{kind: functools.partial(_server, kind) for kind in ALL_KINDS},
    "firebird": firebird.find,
    "pgbouncer": deployments.find_pgbouncer,
    "rclone": storage.find,
}


def install(name: str) -> object:
    """Say where it is, installing it if need be. Raises `Unavailable` if nothing here can install it."""
    for installer in (_from_debian, _from_conda_forge):
        try:
            return _FINDERS[name]()
        except Unavailable:
            installer(name)
    return _FINDERS[name]()


def _from_debian(name: str) -> None:
    if name not in _DEBIAN or os.geteuid() != 0 or not shutil.which("apt-get"):
        return
    print(f"{name}: installing with apt-get", flush=True)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(["apt-get", "-qq", "update"], env=environment)
    subprocess.run(["apt-get", "-qq", "install", "--yes", "--no-install-recommends", *_DEBIAN[name]], env=environment)


def _from_conda_forge(name: str) -> None:
    if name in _CONDA_FORGE:
        from_conda_forge(_CONDA_FORGE[name], prefix(name))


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
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(_FINDERS)} (default: all)")
    names = parser.parse_args().names or list(_FINDERS)
    if unknown := set(names) - set(_FINDERS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(_FINDERS)}")
    status = 0
    for name in names:
        try:
            print(f"{name}: {install(name)}", flush=True)
        except Unavailable as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
