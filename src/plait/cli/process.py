"""Runs a command, and turns whatever ends it into one line and an exit status."""

import contextlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from plait import errors
from plait.cli import arguments
from plait.cli.terminal import tell

_FAILED = 1
_WRONG_USAGE = 2
_PARTIAL = 3
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    try:
        with _reporting_warnings() as categories, _stopping_on_termination():
            status = _run(argv)
            sys.stdout.flush()
            return status or (_PARTIAL if errors.PartialResultWarning in categories else 0)
    except arguments.UsageError as error:
        tell(f"Error: {error}")
        return _WRONG_USAGE
    except errors.Error as error:
        tell(f"Error: {error}")
    except KeyboardInterrupt:
        tell("Error: The command was cancelled.")
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return 0
    except OSError as error:
        tell(f"Error: Cannot write {error.filename or 'the result'}: {error.strerror or error}.")
        _drop_output()
    except Exception as error:
        tell(f"Error: A fault in Plait ended the command ({type(error).__name__}: {error}).")
    return _FAILED


def _run(argv: Sequence[str] | None) -> int:
    try:
        given = arguments.parse(argv)
    except SystemExit:
        # The parser has printed the help or the version.
        return 0
    from plait.cli import commands

    return commands.run(given)


def _drop_output() -> None:
    """Python flushes once more when it exits, and would print that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere, contextlib.suppress(OSError):
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextlib.contextmanager
def _reporting_warnings() -> Iterator[set[type[Warning]]]:
    """Gives the categories of those that are shown."""
    categories = set()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        categories.add(category)
        tell(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("default", errors.Warning)
        warnings.showwarning = show
        yield categories


@contextlib.contextmanager
def _stopping_on_termination() -> Iterator[None]:
    """SIGTERM then ends a command as Ctrl-C does: the servers stop, and no temporary file is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
