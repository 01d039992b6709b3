"""Install what is missing, from Debian or conda-forge: `python -m testbed.install [NAME | KIND=VERSION]...`."""

import argparse
import contextlib
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from testbed import clients, debian, deployments, firebird, storage
from testbed.programs import ALL_KINDS, Kind, Unavailable, chosen, find, numbers, parse_choice, prefix

# These core packages hold the programs without setting up a system service.
_DEBIAN = {
    "postgresql": ["postgresql", "locales"],
    "mariadb": ["mariadb-server-core", "mariadb-client-core"],
    "firebird": ["firebird3.0-server-core", "libfbclient2"],
    "pgbouncer": ["pgbouncer"],
    "psql": ["postgresql-client"],
    "psqlodbc": ["odbc-postgresql", "libodbc2"],
    "pgjdbc": ["libpostgresql-jdbc-java"],
    "jdk": ["default-jdk-headless"],
}
# On conda-forge, the package called mariadb is a Python driver, not the server.
_CONDA_FORGE = {
    "postgresql": "postgresql>=15",
    "mysql": "mysql-server>=8",
    "mongodb": "mongodb>=7",
    "rclone": "rclone>=1.65",
}
# The tests need these versions as well as a recent one of each kind.
_FIXED_VERSIONS = ["postgresql=12", "postgresql=18"]


def _server(kind: Kind, version: str | None = None) -> str:
    program = find(kind, version)
    return f"{program.version} at {program.server}"


_FINDERS: dict[str, Callable[[], object]] = {
    **{kind: functools.partial(_server, kind) for kind in ALL_KINDS},
    "firebird": firebird.find,
    "pgbouncer": deployments.find_pgbouncer,
    "rclone": storage.find,
    **{name: functools.partial(clients.find, name) for name in clients.NAMES},
}


def install(name: str) -> object:
    """Return the program's location, after installing it if need be.

    Raises `Unavailable` if nothing here can install it.
    """
    if name in ALL_KINDS and (version := chosen(name)):
        return _install_version(name, version)
    if "=" in name:
        return _install_version(*parse_choice(name))
    for installer in (_from_debian, _from_conda_forge):
        try:
            return _FINDERS[name]()
        except Unavailable:
            installer(name)
    return _FINDERS[name]()


def _install_version(kind: Kind, version: str) -> str:
    with contextlib.suppress(Unavailable):
        return _server(kind, version)
    if kind == "mariadb":
        debian.unpack_mariadb(version, prefix(kind, version))
    else:
        # From version 8 on, conda-forge has MySQL's server in a package of its own.
        package = "mysql-server" if kind == "mysql" and numbers(version) >= (8,) else kind
        # Some old builds of PostgreSQL need the time zones and do not depend on them.
        from_conda_forge(f"{package}={version}", prefix(kind, version), "tzdata")
    return _server(kind, version)


def _from_debian(name: str) -> None:
    if name not in _DEBIAN or os.geteuid() != 0 or not shutil.which("apt-get"):
        return
    print(f"{name}: installing with apt-get", flush=True)
    _update_package_lists()
    _apt("install", "--yes", "--no-install-recommends", *_DEBIAN[name])


@functools.cache
def _update_package_lists() -> None:
    _apt("update")


def _apt(*arguments: str) -> None:
    subprocess.run(["apt-get", "-qq", *arguments], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def _from_conda_forge(name: str) -> None:
    if name in _CONDA_FORGE:
        from_conda_forge(_CONDA_FORGE[name], prefix(name))


def from_conda_forge(package: str, folder: Path, *others: str) -> None:
    """Try to install the package, with any `others`. The caller looks for the result."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        return
    print(f"Installing {package} from conda-forge into {folder}", flush=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([conda, "create", "--yes", "--quiet", "--prefix", folder, *channel, package, *others])


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m testbed.install", description="Install missing servers and clients."
    )
    choices = f"{', '.join(_FINDERS)}, or a version such as mysql=5.7 (default: all that the tests need)"
    parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
    names = parser.parse_args().names or [*_FINDERS, *_FIXED_VERSIONS]
    if unknown := {name for name in names if "=" not in name} - set(_FINDERS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(_FINDERS)}")
    status = 0
    for name in names:
        try:
            print(f"{name}: {install(name)}", flush=True)
        except (Unavailable, ValueError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
