"""What Firebird's driver does in its own way: transactions, cancelling, and forks, which it does not survive."""

import functools
import os
import sys
from typing import Any

from plait import errors, forking

_RAISE = 3
"""The option of `cancel_operation` that fails the running request."""


def make_read_only(connection: Any) -> None:
    """The driver starts each transaction itself."""
    if driver := sys.modules.get("firebird.driver"):
        parameters = driver.tpb(driver.Isolation.SNAPSHOT, access_mode=driver.TraAccessMode.READ)
        connection.main_transaction.default_tpb = parameters


def cancel(connection: Any) -> None:
    connection._att.cancel_operation(_RAISE)


def guard_against_forks(source: str, *, is_embedded: bool) -> None:
    # The driver's exit handler detaches from every database, which in a child means the parent's.
    if shutdown := getattr(sys.modules.get("firebird.driver.core"), "_api_shutdown", None):
        forking.skip_shutdown_in_children(shutdown)
    if is_embedded and _process_of_the_engine() != os.getpid():
        raise errors.OperationalError(
            f'Source "{source}" cannot be opened here, as the process was forked after Firebird\'s embedded engine had '
            'started. Use a Firebird server, or the start method "spawn" or "forkserver".'
        )


@functools.cache
def _process_of_the_engine() -> int:
    return os.getpid()
