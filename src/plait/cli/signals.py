"""Makes SIGTERM and a closed terminal end a command as Ctrl-C does: the servers stop, and no temporary file is left."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_terminating = threading.Event()


def is_terminating() -> bool:
    """Whether SIGTERM or SIGHUP has arrived. The shell exits on those, but not on Ctrl-C."""
    return _terminating.is_set()


@contextlib.contextmanager
def interrupting_on_termination() -> Iterator[None]:
    def interrupt(*_: object) -> None:
        # A closed terminal sends its signal more than once, and the second must not break off the cleaning up.
        if not _terminating.is_set():
            _terminating.set()
            raise KeyboardInterrupt

    with contextlib.ExitStack() as restoring:
        restoring.callback(_terminating.clear)
        for number in signal.Signals if threading.current_thread() is threading.main_thread() else ():
            # Under nohup, SIGHUP is ignored, and it must stay so.
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is not signal.SIG_IGN:
                restoring.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
