"""Prints, saves and explains a query, for the commands and for the shell."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import plait
from plait import errors
from plait.cli import export, formats
from plait.cli.progress import Progress
from plait.cli.terminal import visible_lines

_MOST_RESTARTS = 50
"""A query restarts each time that a learned type widens. Only data that keeps changing could need more restarts."""


def result_of(cursor: plait.Cursor) -> formats.Result:
    columns = [(column[0], str(column[1])) for column in cursor.description or ()]
    return formats.Result(columns, cursor._open_result().reader(lossless=True), cursor.connection._settings.timezone)


def print_texts(texts: Iterable[str], progress: Progress) -> None:
    """Control characters are escaped on a terminal, even in a format such as CSV that otherwise keeps them."""
    is_terminal = sys.stdout.isatty()
    for text in filter(None, texts):
        with progress.making_way(sys.stdout):
            sys.stdout.write(visible_lines(text) if is_terminal else text)
            sys.stdout.flush()


def show(connection: plait.Connection, sql: str, parameters: list[object], format_: str) -> None:
    with Progress(connection) as progress, connection.execute(sql, parameters) as cursor:
        print_texts(formats.text(result_of(cursor), format_), progress)


def save(connection: plait.Connection, sql: str, parameters: list[object], path: Path, format_: str) -> int:
    """Writes the result to a file, and returns the number of rows."""
    # A file appears only when it is complete, so its query can restart. Rows in a pipe cannot be taken back.
    for _ in range(0 if export.is_stream(path) else _MOST_RESTARTS):
        with contextlib.suppress(errors.Widened):
            return _save_once(connection, sql, parameters, path, format_)
    return _save_once(connection, sql, parameters, path, format_)


def _save_once(connection: plait.Connection, sql: str, parameters: list[object], path: Path, format_: str) -> int:
    # The file is opened first, so that the query does not run if its result cannot be written.
    with (
        export.replacing(path) as file,
        Progress(connection) as progress,
        connection.execute(sql, parameters) as cursor,
    ):
        if file.isatty() or not file.seekable():
            progress.stop()
        export.write(result_of(cursor), format_, path, file)
        return cursor.rowcount


def explanation(connection: plait.Connection, sql: str, parameters: list[object], given: Namespace) -> list[str]:
    """The plan's text to print. If `given` asks for a picture, it writes that file and returns no text."""

    def plan() -> plait.Plan:
        with Progress(connection):
            return connection.explain(sql, parameters, analyze=given.analyze)

    if given.output is None:
        return [visible_lines(f"{plan()}\n")]
    with export.replacing(given.output) as file:
        file.write(plan().to_svg(stage=given.stage or "final").encode())
    return []
