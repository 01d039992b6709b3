"""Waits in an ordinary thread for a call that Dask makes on its event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from plait.cancellation import Cancellation

HANDLER = "plait"
"""The one operation that Plait adds to a worker."""
_PATIENCE_SECONDS = 0.5


def awaited(
    call: Coroutine[Any, Any, Any],
    loop: asyncio.AbstractEventLoop,
    cancellation: Cancellation,
    while_waiting: Callable[[], object] = lambda: None,
) -> Any:
    """`while_waiting` is called now and then, and may give the call up by raising."""
    try:
        future = asyncio.run_coroutine_threadsafe(call, loop)
    except RuntimeError:
        call.close()
        raise ConnectionError("Dask has shut down") from None
    settled = threading.Event()
    future.add_done_callback(lambda _: settled.set())
    try:
        with cancellation.calling(settled.set):
            while not settled.wait(_PATIENCE_SECONDS):
                while_waiting()
        cancellation.check()
        if future.cancelled():
            raise ConnectionError("Dask has shut down")
        return future.result()
    finally:
        future.cancel()
