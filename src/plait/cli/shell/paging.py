"""Streams what does not fit the screen into a pager, which takes only as much as is read."""

import contextlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from plait import errors
from plait.cancellation import in_thread
from plait.cli import queries, signals
from plait.cli.progress import Progress
from plait.cli.terminal import tell, visible_lines
from plait.wording import width

_SPARE_LINES = 2
"""The lines of the screen that are kept free for the timing and the next prompt."""


def page(texts: Iterator[str], progress: Progress, cancel: Callable[[], None], *, is_table: bool) -> None:
    """`cancel` makes `texts` fail from any thread. The lines of a table scroll sideways, and others wrap."""
    screen, held = shutil.get_terminal_size(), ""
    for text in texts:
        held += text
        if held.count("\n") > screen.lines - _SPARE_LINES:
            break
        if is_table and any(width(line) > screen.columns for line in text.split("\n")):
            break
    else:
        queries.print_texts([held], progress)
        return
    progress.stop()
    try:
        pager = _start(is_table)
    except (OSError, ValueError) as error:
        tell(f"Warning: The pager cannot be started ({error}). Set PAGER, or write: .pager off")
        queries.print_texts(chain([held], texts), progress)
    else:
        _feed(pager, chain([held], texts), cancel)


def _start(is_table: bool) -> subprocess.Popen[bytes]:
    # The user's own options come last, so that they override these.
    options = {"LESS": f"{'-SX' if is_table else '-X'} {os.environ.get('LESS', '')}", "LESSCHARSET": "utf-8"}
    command = shlex.split(os.environ.get("PAGER", "")) or ["less"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env={**os.environ, **options})


def _feed(pager: subprocess.Popen[bytes], texts: Iterable[str], cancel: Callable[[], None]) -> None:
    assert pager.stdin is not None
    pipe = pager.stdin

    def write(text: str) -> None:
        data = memoryview(visible_lines(text).encode(errors="backslashreplace"))
        while data:
            data = data[pipe.write(data) :]

    def watch() -> None:
        """Cancels the query when the user quits the pager, which may happen while rows are still awaited."""
        pager.wait()
        cancel()

    watching = in_thread(watch)
    try:
        for text in texts:
            write(text)
    except BrokenPipeError:
        pass
    except errors.Error as error:
        if pager.returncode is None:
            # The error goes into the pager too, or the user would think that the result is complete.
            with contextlib.suppress(BrokenPipeError):
                write(f"Error: {error}\n")
            raise
    except KeyboardInterrupt:
        cancel()
        raise
    finally:
        pipe.close()
        # The pager has the terminal until it ends, and Ctrl-C is one of its keys.
        while not watching.done():
            if signals.is_terminating():
                pager.terminate()
            with contextlib.suppress(KeyboardInterrupt):
                watching.result()
