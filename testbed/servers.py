"""Start real PostgreSQL, MariaDB, MySQL and MongoDB servers on free loopback ports.

Their defaults are awkward on purpose: text does not compare byte by byte, the time zone is 3.5 hours behind UTC,
a password is required and TLS is offered.
"""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from signal import Signals

import psycopg
import pymongo.errors
import pymysql

from testbed import account, certificates, recipes
from testbed.cache import CACHE, locked
from testbed.login import HOST, Login
from testbed.programs import ALL_KINDS, KINDS, Kind, Program, Unavailable, find
from testbed.watchdog import Watchdog

__all__ = ["KINDS", "Kind", "Server", "Unavailable", "free_port", "start"]

_RECIPES: dict[Kind, type[recipes.Recipe]] = {
    "postgresql": recipes.PostgreSQL,
    "mariadb": recipes.MariaDB,
    "mysql": recipes.MySQL,
    "mongodb": recipes.MongoDB,
}
_PATIENCE_SECONDS = 180


@contextlib.contextmanager
def start(
    kind: Kind, folder: Path | str | None = None, tuned: bool = False, *, tls: bool = True, version: str | None = None
) -> Iterator["Server"]:
    """Run a server for the length of a `with` block, or raise `Unavailable`.

    Its data is temporary unless `folder` is given, where it is kept and reused. `tuned` gives it large buffers.
    `version`, such as "12" or "5.7", overrides the one that PLAIT_SERVERS chooses.
    """
    if kind not in ALL_KINDS:
        raise ValueError(f"{kind!r} is not one of {', '.join(ALL_KINDS)}.")
    program = find(kind, version)
    with contextlib.ExitStack() as cleanup:
        if folder is None:
            parent = None if account.can_enter(Path(tempfile.gettempdir())) else "/tmp"
            home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=f"plait-{kind}-", dir=parent)))
        else:
            home = Path(folder).absolute()
            home.mkdir(parents=True, exist_ok=True)
        server = Server(kind, program, home, temporary=folder is None, tuned=tuned, tls=tls)
        cleanup.callback(server._close)
        server._open()
        yield server


class Server(Login):
    """A running server. Get one from `start`."""

    def __init__(self, kind: Kind, program: Program, folder: Path, *, temporary: bool, tuned: bool, tls: bool) -> None:
        super().__init__(kind, free_port(), "tester", _password(folder))
        files = certificates.issue(folder)
        self.version = program.version
        self.release = program.release
        """The version as numbers, to compare with a tuple such as (8, 0)."""
        self.ca_file = files.authority
        self.log_file = folder / "server.log"
        self._folder = folder
        self._temporary = temporary
        self._recipe = _RECIPES[kind](program, folder, files if tls else None, tuned)
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog = Watchdog(self._recipe.crash_signal, folder if temporary else None)

    def kill(self) -> None:
        """End the server at once, as a crash would. Committed data survives."""
        self._end(self._recipe.crash_signal)

    def restart(self) -> None:
        """Stop the server if it is running, and start it on the same port with the same data."""
        self._end(self._recipe.stop_signal)
        if not self._serve():
            raise self._failure("start")

    def _open(self) -> None:
        self._recipe.prepare(self)
        self._initialize()
        # Another process can take the port between our choosing it and the server's binding it.
        for _ in range(3):
            self.port = free_port()
            if self._serve():
                return
            if "already in use" not in self._log():
                break
        raise self._failure("start")

    def _close(self) -> None:
        try:
            self._end(self._recipe.crash_signal if self._temporary else self._recipe.stop_signal)
        finally:
            self._watchdog.dismiss()

    def _initialize(self) -> None:
        done, begun = self._folder / "initialized", self._folder / "initializing"
        if done.exists():
            return
        data = self._folder / "data"
        if data.exists():
            if not begun.exists():
                raise FileExistsError(f"{data} was not made by the testbed. Choose another folder.")
            shutil.rmtree(data)
        begun.touch()
        if self._temporary and self.kind in ("mariadb", "mysql"):
            self._copy_fresh_data(data)
        else:
            self._make_data()
        begun.rename(done)

    def _make_data(self) -> None:
        command = self._recipe.initialize(self)
        if command and self._spawn(command).wait(_PATIENCE_SECONDS) != 0:
            raise self._failure("initialise")
        self.kill()

    def _copy_fresh_data(self, data: Path) -> None:
        """Copy an initialised data folder, which is made once for each version since that takes seconds.

        It has no account yet.
        """
        kept = CACHE / "fresh" / f"{self.kind}-{self.version}"
        with locked(kept):
            if not (kept / "data").exists():
                self._make_data()
                shutil.rmtree(kept / "unfinished", ignore_errors=True)
                shutil.move(data, kept / "unfinished")
                (kept / "unfinished").rename(kept / "data")
        shutil.copytree(kept / "data", data)

    def _serve(self) -> bool:
        process = self._spawn(self._recipe.serve(self))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            try:
                self._recipe.greet(self)
                return True
            except pymongo.errors.ConfigurationError as error:
                raise Unavailable(f"This PyMongo cannot use MongoDB {self.version}: {error}") from error
            except (psycopg.OperationalError, pymysql.OperationalError, pymongo.errors.PyMongoError, ConnectionError):
                time.sleep(0.05)
        self.kill()
        return False

    def _spawn(self, command: list[str]) -> "subprocess.Popen[bytes]":
        with self.log_file.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                # The caller's PG* and MYSQL_* variables would change the server's defaults.
                env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", **self._recipe.environment},
                start_new_session=True,
                **self._recipe.run_as,
            )
        self._watchdog.watch(self._process.pid)
        return self._process

    def _end(self, signal: Signals) -> None:
        process = self._process
        if process is None:
            return
        for attempt in (signal, Signals.SIGKILL):
            if process.poll() is None:
                os.killpg(process.pid, attempt)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_PATIENCE_SECONDS)
        self._process = None
        self._watchdog.watch(None)

    def _log(self) -> str:
        return self.log_file.read_text(errors="replace")[-3000:]

    def _failure(self, action: str) -> RuntimeError:
        return RuntimeError(f"{self.kind} did not {action} in {self._folder}. Its log ends:\n{self._log()}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _password(folder: Path) -> str:
    file = folder / "password"
    if not file.exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(12))
    return file.read_text()
