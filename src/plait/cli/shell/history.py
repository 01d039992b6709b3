"""The shell's history file. Only its owner can read it, and entries that may hold a password are left out."""

import re
from collections.abc import Iterable
from pathlib import Path

from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from plait.catalog.user_files import user_file
from plait.cli.terminal import tell

_SECRET = re.compile(
    r"""
      :/[^:]*:.*@ | :\S*@                                        # a login in a URL, also in a mistyped one
    | (?:password|passwd|pwd|secret|token|_?api_?key)\w*["`]?\s*(?:[=:'(]|(?:to|i?like|in|match)\b)
    | \bpassword\s+["$] | \bidentified\b.*\bby\b | \bcreate\b.*\bsecret\b
    | [.\\]attach\b[^\n]*[@?]
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def location() -> Path:
    return user_file("history", "XDG_STATE_HOME", "~/.local/state")


def is_private(text: str) -> bool:
    """Whether an entry must stay out of the history file. As in other shells, one with a leading space does."""
    return text.startswith(" ") or not text.strip() or _SECRET.search(text) is not None


def open_history() -> History:
    file = location()
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.touch(0o600)
        file.chmod(0o600)
        return _FilteredHistory(file)
    except OSError as error:
        tell(f"Warning: The history cannot be kept in {file}: {error.strerror}.")
        return InMemoryHistory()


class _FilteredHistory(FileHistory):
    """A private entry can still be recalled until the shell ends."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._file, self._earlier = file, list(super().load_history_strings())

    def load_history_strings(self) -> Iterable[str]:
        return self._earlier

    def store_string(self, string: str) -> None:
        if is_private(string):
            return
        try:
            # If the file was removed meanwhile, the new one must be as private.
            self._file.touch(0o600)
            super().store_string(string)
        except OSError:
            pass  # A full disk should not keep a query from running.
