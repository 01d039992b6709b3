"""Prints messages and warnings. Control characters are escaped, so that data cannot control the terminal."""

import contextlib
import sys
import warnings
from collections.abc import Iterator

from plait import errors
from plait.cli.arguments import UsageError
from plait.wording import visible


def visible_lines(text: str) -> str:
    return visible(text, keeping="\n")


def tell(message: str) -> None:
    print(visible_lines(message), file=sys.stderr)


def explained(error: Exception) -> str:
    """The message for whatever ends a command, which never shows a traceback."""
    if isinstance(error, errors.Error | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return f"Cannot write {error.filename or 'the result'}: {error.strerror or error}."
    return f"A fault in Plait ended the command ({type(error).__name__}: {error})."


@contextlib.contextmanager
def reporting_warnings() -> Iterator[set[type[Warning]]]:
    """Prints each warning as one line, and yields the set of the categories that have been printed."""
    categories = set()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        categories.add(category)
        tell(f"Warning: {message}")

    with warnings.catch_warnings():
        # Python shows a repeated warning only once, but in the shell every partial result must be reported.
        warnings.simplefilter("always", errors.Warning)
        warnings.showwarning = show
        yield categories
