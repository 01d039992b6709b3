"""PostgreSQL as production often has it: behind PgBouncer, or as a read-only standby."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import psycopg

from testbed import account
from testbed.login import HOST, Login
from testbed.processes import Process
from testbed.programs import Unavailable, find
from testbed.recipes import PostgreSQL
from testbed.servers import free_port


def find_pgbouncer() -> str:
    if (program := shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))) is None:
        raise Unavailable("PgBouncer was not found. Install it, or run `python -m testbed.install`, which needs apt.")
    return program


@contextlib.contextmanager
def pooled(server: Login, size: int) -> Iterator[Login]:
    """Runs PgBouncer before the server, in transaction mode and with `size` connections to each database."""
    program, login = find_pgbouncer(), _like(server)
    with _folder() as folder:
        (folder / "users").write_text(f'"{server.user}" "{server.password}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={HOST} port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {login.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = {size}\n"
        )
        with _running([program, "pgbouncer.ini"], folder, login, signal.SIGKILL):
            yield login


@contextlib.contextmanager
def standby(server: Login) -> Iterator[Login]:
    """Runs a standby that starts as a copy of the server and then replays its changes."""
    programs, login = find("postgresql").server.parent, _like(server)
    with _folder() as folder:
        copying = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        command = [programs / "pg_basebackup", *copying, f"--dbname={server.url('postgres')}"]
        subprocess.run(command, cwd=folder, check=True, **account.unprivileged())
        settings = [f"--listen_addresses={HOST}", f"--port={login.port}", "--unix_socket_directories="]
        command = [programs / "postgres", "-D", "data", "--max_connections=200", *settings]
        with _running(command, folder, login, PostgreSQL.crash_signal):
            yield login


def _like(server: Login) -> Login:
    return Login(server.kind, free_port(), server.user, server.password)


@contextlib.contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="plait-deployment-", dir="/tmp") as name:
        account.hand_over(Path(name))
        yield Path(name)


@contextlib.contextmanager
def _running(command: Sequence[str | Path], folder: Path, login: Login, ending: signal.Signals) -> Iterator[None]:
    with Process(command, folder / "log", ending, folder, cwd=folder, **account.unprivileged()) as process:
        process.wait_until(lambda: _answers(login))
        yield


def _answers(login: Login) -> bool:
    with contextlib.suppress(psycopg.OperationalError):
        return bool(login.execute(None, "SELECT 1"))
    return False
