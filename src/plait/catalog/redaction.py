"""Words errors and warnings for a user of the server, who may learn no address and no hidden value.

A source's own message is replaced whole. Cutting the known secrets out of it would confirm a guess that a query had
put into the message.
"""

import copy
import logging
import re
from collections.abc import Sequence
from typing import TypeVar

from plait import errors

_Error = TypeVar("_Error", bound=errors.Error)
_LOCATION = re.compile(r"""\b[\w+]+://[^\s"']*[^\s"'.,:;)]|(?<![\w.)\]])~?/(?! )(?:[^/"'\n]*/)+[^\s"']*[^\s"'.,:;)]""")
_IN_THE_LOG = "The server's log has the cause."
_log = logging.getLogger("plait")


def without_locations(message: str) -> str:
    """Cuts out URLs, and the folders of files."""
    return _LOCATION.sub(lambda found: "(address)" if "://" in found[0] else found[0].rpartition("/")[2], message)


def without_address(error: _Error, name: str | None = None) -> _Error:
    """`name` is what the message calls the error's source."""
    message, name = str(error), name or f'Source "{error.source}"'
    is_of_source = error.source and isinstance(error, errors.OperationalError | errors.InternalError)
    if not is_of_source or isinstance(error, errors.OverScanLimit):
        # DuckDB's errors about a query's own values are passed on as they are.
        is_own = error.source is None and isinstance(error, errors.DataError)
        return error if is_own else _reworded(error, without_locations(message))
    if _IN_THE_LOG not in message:
        _log.warning("%s", message)
    state = "is unavailable" if isinstance(error, errors.Outage) else "could not answer"
    return _reworded(error, f"{name} {state}. {_IN_THE_LOG}")


def without_hidden_values(error: _Error, views: Sequence[str]) -> _Error:
    """For a query of views that read hidden tables. An error may quote their values, names or sizes."""
    if error.source and isinstance(error, errors.OperationalError) and not isinstance(error, errors.OverScanLimit):
        error = without_address(error, f'A source of "{views[0]}"')
    elif error.source or isinstance(error, errors.DataError | errors.InternalError):
        cause = "a value" if isinstance(error, errors.DataError) else "a table"
        reason = f'since "{views[0]}" reads tables that you may not read'
        error = _reworded(error, f"The query failed on {cause}. The details are withheld, {reason}.")
    else:
        return without_address(error)
    error.source = None
    return error


def _reworded(error: _Error, message: str) -> _Error:
    reworded = copy.copy(error)
    reworded.args = (message,)
    return reworded
