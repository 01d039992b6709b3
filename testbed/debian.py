"""MariaDB from any Debian release, unpacked into a folder. The system's own packages are left as they are."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

# Each MariaDB version, with the Debian release that has it.
RELEASES = {"10.5": "bullseye", "10.11": "bookworm", "11.8": "trixie"}
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def unpack_mariadb(version: str, folder: Path) -> None:
    """Try to put working programs into `folder`/bin. The caller looks for the result."""
    if version not in RELEASES or not _KEYRING.exists() or not shutil.which("apt-get"):
        return
    print(f"Unpacking MariaDB {version} from Debian {RELEASES[version]} into {folder}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "bin").mkdir(parents=True)
    suffix = "-10.5" if version == "10.5" else ""
    if _unpack(RELEASES[version], [f"mariadb-server-core{suffix}", f"mariadb-client-core{suffix}"], folder / "root"):
        _write_launchers(folder)


def _unpack(release: str, packages: list[str], root: Path) -> bool:
    """apt is told that nothing is installed, so it also downloads every library that the packages need."""
    if (mirror := _mirror()) is None:
        return False
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        # apt downloads as an unprivileged user.
        state.chmod(0o755)
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {release} main\n")
        options = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
        }
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in options.items())]
        download = ["install", "--download-only", "--yes", "--no-install-recommends", *packages]
        if any(subprocess.run([*apt, *action]).returncode for action in (["update"], download)):
            return False
        for archive in (state / "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)
    return True


def _mirror() -> str | None:
    """The mirror of Debian's main archive that this system uses."""
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    listed = subprocess.run(command, capture_output=True, text=True).stdout.split()
    return next((each for each in listed if each.endswith("/debian/")), None)


def _write_launchers(folder: Path) -> None:
    """Write scripts that run each program with the loader and the libraries of its own Debian release."""
    root = folder / "root"
    libraries = [*root.glob("lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu")]
    loader = next(path for each in libraries for path in each.glob("ld-linux*.so.*"))
    load = [loader, "--library-path", ":".join(map(str, libraries))]
    # The installer script looks for its other programs and its SQL files under the base folder.
    for link, target in {"share": "root/usr/share", "sbin": "bin", "bin/mysqld": "mariadbd"}.items():
        (folder / link).symlink_to(target)
    base = f"--basedir={folder}"
    for name, (command, options) in {
        "mariadb-install-db": ([root / "usr/bin/mariadb-install-db"], [base]),
        "my_print_defaults": ([*load, root / "usr/bin/my_print_defaults"], []),
        "resolveip": ([*load, root / "usr/bin/resolveip"], []),
        "mariadbd": ([*load, root / "usr/sbin/mariadbd"], [base, f"--plugin-dir={root}/usr/lib/mysql/plugin"]),
    }.items():
        launcher = folder / "bin" / name
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@" {shlex.join(options)}\n')
        launcher.chmod(0o755)
