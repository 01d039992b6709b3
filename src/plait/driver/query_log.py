"""Logs each query to the logger `plait`, without the values of its parameters."""

import contextlib
import logging
import time

import pyarrow as pa

from plait import errors
from plait.engine.items import Items

log = logging.getLogger("plait")


def logged(sql: str, items: Items) -> Items:
    """An error's message is left out, as it may quote a parameter."""
    began, rows, outcome = time.perf_counter(), 0, "finished"
    try:
        with contextlib.closing(items):
            for item in items:
                # Any other item begins the result, or begins it again.
                rows = rows + item.num_rows if isinstance(item, pa.RecordBatch) else 0
                yield item
    except BaseException as error:
        outcome = "closed" if isinstance(error, GeneratorExit) else f"failed with {type(error).__name__}"
        if isinstance(error, errors.ProgrammingError):
            # It may be any text, such as an ATTACH with a password.
            sql = "(not a valid query)"
        raise
    finally:
        log.info("Query %s after %.1f ms and %d rows: %s", outcome, (time.perf_counter() - began) * 1000, rows, sql)
