"""Runs a command, and turns whatever ends it into one line and an exit status."""

import atexit
import contextlib
import io
import os
import sys
from collections.abc import Sequence

from plait import errors
from plait.cli import arguments, loading, signals
from plait.cli.terminal import explained, reporting_warnings, tell

_FAILED = 1
_WRONG_USAGE = 2
_PARTIAL = 3
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, it takes over the process: it reads `sys.argv`, and the process must then exit."""
    status = _FAILED
    if argv is None:
        # Exit handlers run in reverse order, so this one is the last. It skips the slow unloading of every module,
        # during which a thread that Ctrl-C has left in DuckDB would abort the process.
        atexit.register(lambda: os._exit(status))
    status = _status(argv)
    return status


def _status(argv: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    try:
        with reporting_warnings() as categories, signals.interrupting_on_termination():
            status = _run(argv)
            sys.stdout.flush()
            return status or (_PARTIAL if errors.PartialResultWarning in categories else 0)
    except KeyboardInterrupt:
        tell("Error: The command was cancelled.")
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return 0
    except Exception as error:
        tell(f"Error: {explained(error)}")
        _drop_output()
        return _WRONG_USAGE if isinstance(error, arguments.UsageError) else _FAILED


def _run(argv: Sequence[str] | None) -> int:
    try:
        given = arguments.parse(sys.argv[1:] if argv is None else argv)
    except SystemExit:
        # The parser has printed the help or the version.
        return 0
    if argv is None:
        loading.load_engine()
    from plait.cli import commands

    return commands.run(given)


def _drop_output() -> None:
    """Discards output that cannot be written. Otherwise Python would flush it again at exit and print an error."""
    try:
        sys.stdout.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere, contextlib.suppress(OSError):
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
