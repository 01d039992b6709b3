"""Words whatever ends a command, without a traceback."""

from plait import errors
from plait.cli.arguments import UsageError


def explained(error: Exception) -> str:
    if isinstance(error, errors.Error | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return f"Cannot write {error.filename or 'the result'}: {error.strerror or error}."
    return f"A fault in Plait ended the command ({type(error).__name__}: {error})."
