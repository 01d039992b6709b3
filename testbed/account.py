"""The operating-system account that PostgreSQL runs as, since it refuses to run as root."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any


def unprivileged() -> dict[str, Any]:
    """The `subprocess` keywords that drop root, or none if this process is not root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(*paths: Path) -> None:
    if account := unprivileged():
        for path in paths:
            os.chown(path, account["user"], account["group"])


def can_enter(folder: Path) -> bool:
    return subprocess.run(["/bin/sh", "-c", 'cd "$0" 2>/dev/null', folder], cwd="/", **unprivileged()).returncode == 0
