"""Where Plait keeps its own files for a user."""

import os
from pathlib import Path


def user_file(name: str, variable: str, default: str) -> Path:
    """Under the folder that an XDG `variable` names, or else Windows' own, or else `default`."""
    folder = os.environ.get(variable, "")
    if not os.path.isabs(folder):
        folder = os.environ.get("LOCALAPPDATA", "") or os.path.expanduser(default)
    return Path(folder, "plait", name)
