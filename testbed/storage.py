"""S3-compatible storage on a loopback port: rclone serves a folder, whose subfolders are the buckets."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from testbed.login import HOST
from testbed.processes import Process
from testbed.programs import Unavailable, prefix
from testbed.servers import free_port


@dataclass(frozen=True)
class Storage:
    folder: Path
    port: int
    key: str
    secret: str

    def url(self, path: str, port: int | None = None) -> str:
        """The URL of a path, which begins with its bucket."""
        return f"s3://{self.key}:{self.secret}@{path}?region=us-east-1&endpoint=http://{HOST}:{port or self.port}"


def find() -> str:
    program = shutil.which("rclone", path=prefix("rclone") / "bin") or shutil.which("rclone")
    usage = subprocess.run([program, "serve", "s3", "--help"], capture_output=True).stdout if program else b""
    if program is None or b"--auth-key" not in usage:
        raise Unavailable(
            "rclone 1.65 or later was not found. Install it and put it on PATH, "
            "or run `python -m testbed.install`, which needs micromamba, mamba or conda."
        )
    return program


@contextlib.contextmanager
def start() -> Iterator[Storage]:
    program = find()
    with tempfile.TemporaryDirectory(prefix="plait-storage-") as home:
        storage = Storage(Path(home, "buckets"), free_port(), "tester", secrets.token_hex(12))
        storage.folder.mkdir()
        options = [f"--addr={HOST}:{storage.port}", f"--auth-key={storage.key},{storage.secret}", "--dir-cache-time=0"]
        command = [program, "serve", "s3", "--read-only", "--config=", "--log-level=ERROR", *options, storage.folder]
        environment = {"PATH": os.defpath, "HOME": home}
        with Process(command, Path(home, "log"), temporary=Path(home), env=environment) as process:
            process.wait_until(lambda: _listens(storage.port))
            yield storage


def _listens(port: int) -> bool:
    with contextlib.suppress(ConnectionError), socket.create_connection((HOST, port)):
        return True
    return False
