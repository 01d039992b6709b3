"""Shows what the sources have sent to a query that takes long, if standard error is a terminal."""

import contextlib
import os
import stat
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, Self

import plait
from plait.wording import counted, size, visible, width

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 1.0
"""The progress display appears when nothing has been printed for this long."""
_REFRESH_SECONDS = 0.2
_MOST_SOURCES = 8


class Progress:
    """A context manager that draws the progress, and erases it at the end. Print only within `making_way`."""

    def __init__(self, connection: plait.Connection) -> None:
        self._connection = connection
        self._lock, self._stopped = threading.RLock(), threading.Event()
        self._began = self._printed_at = time.monotonic()
        self._live: Live | None = None
        self._thread: threading.Thread | None = None
        self._show_warning = warnings.showwarning

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            warnings.showwarning = self._warn
            self._thread = threading.Thread(target=self._watch, args=[self._connection._received()], daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        warnings.showwarning = self._show_warning
        self.stop()

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            self._erase()

    @contextlib.contextmanager
    def making_way(self, stream: IO[Any]) -> Iterator[None]:
        """Erases the progress display while the caller writes whole lines to `stream` and flushes them."""
        if self._thread is None or not stream.isatty():
            # The reader of a pipe may print on this terminal at any time.
            if self._thread is not None and stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
                self.stop()
            yield
            return
        with self._lock:
            self._erase()
            yield
            self._printed_at = time.monotonic()

    def _warn(self, *arguments: Any, **keywords: Any) -> None:
        with self.making_way(sys.stderr):
            self._show_warning(*arguments, **keywords)

    def _erase(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _watch(self, before: Mapping[str, tuple[int, int]]) -> None:
        if self._stopped.wait(_QUIET_SECONDS):
            return
        # Rich is imported only here, so that a quick query does not spend time on it.
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console = Console(stderr=True)
        while console.is_interactive:
            text = "\n".join(lines(time.monotonic() - self._began, before, self._connection._received()))
            with self._lock:
                if not self._stopped.is_set() and time.monotonic() - self._printed_at >= _QUIET_SECONDS:
                    if self._live is None:
                        self._live = Live(
                            console=console,
                            auto_refresh=False,
                            transient=True,
                            redirect_stdout=False,
                            redirect_stderr=False,
                        )
                        self._live.start()
                    self._live.update(Text(text, "dim", no_wrap=True, overflow="ellipsis"), refresh=True)
            if self._stopped.wait(_REFRESH_SECONDS):
                return


def lines(seconds: float, before: Mapping[str, tuple[int, int]], now: Mapping[str, tuple[int, int]]) -> list[str]:
    """`before` and `now` are each source's rows and bytes since the connection was made."""
    sent = {
        visible(name): (rows - earlier[0], bytes_ - earlier[1])
        for name, (rows, bytes_) in now.items()
        if (rows, bytes_) != (earlier := before.get(name, (0, 0)))
    }
    if len(sent) > _MOST_SOURCES:
        others = [sent.pop(name) for name in sorted(sent, key=lambda name: -sent[name][1])[_MOST_SOURCES - 1 :]]
        sent[f"{len(others)} others"] = sum(rows for rows, _ in others), sum(bytes_ for _, bytes_ in others)
    widest = max(map(width, sent), default=0)
    return [
        f"Running for {seconds:.1f} s{'' if sent else ', and no source has sent rows yet'}. Ctrl-C cancels.",
        *(
            f"  {name}{' ' * (widest - width(name))}  {counted(rows, 'row'):>16}  {size(bytes_):>9}"
            for name, (rows, bytes_) in sent.items()
        ),
    ]
