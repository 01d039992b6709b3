"""Runs the shell's statements and commands, whether they are typed or come from a script."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import plait
from plait import errors
from plait.cli import arguments, formats, queries, reports
from plait.cli.arguments import UsageError
from plait.cli.progress import Progress
from plait.cli.shell import describing, paging
from plait.cli.shell.entries import ARGUMENT, Entry, entries_of
from plait.cli.terminal import explained, tell
from plait.tools.inspection import list_tables
from plait.wording import counted, visible

_DEEPEST_SCRIPT = 16


class Quit(Exception):
    pass


class Session:
    def __init__(self, connection: plait.Connection, format_: str, *, is_interactive: bool) -> None:
        self.connection, self._format = connection, format_
        self._is_timed = is_interactive
        self._is_paged = self._is_watched = is_interactive and sys.stdout.isatty()
        self._last_query = ""
        self._scripts = 0

    def run(self, entry: Entry) -> None:
        if not entry.command:
            self._last_query = entry.query
            self._query(entry.query)
        else:
            _command_of(entry).run(self, entry)

    def run_script(self, lines: Iterable[bytes], name: str) -> None:
        """Each entry runs as soon as it has been read, and the first failure ends the script."""
        for number, entry in _script(lines, name):
            try:
                self.run(entry)
            except BrokenPipeError:
                raise
            except (errors.Error, UsageError, OSError) as error:
                raise errors.Error(f"Line {number} of {name}: {explained(error)}") from None

    def _query(self, sql: str) -> None:
        seconds = 0.0

        def texts() -> Iterator[str]:
            """Times the query and its formatting, but not the time that the user spends in the pager."""
            nonlocal seconds
            began = time.perf_counter()
            result = queries.result_of(cursor.execute(sql))
            has_rows = cursor._open_result().header.command in ("", "CREATE TABLE")
            for text in formats.text(result, self._format, cuts=self._is_watched) if has_rows else ():
                seconds += time.perf_counter() - began
                yield text
                began = time.perf_counter()
            seconds += time.perf_counter() - began

        with self.connection.cursor() as cursor:
            with Progress(self.connection) as progress:
                self._show(texts(), progress, is_table=self._format == "table")
            for concept, routes in cursor.report.routes.items():
                tell(f"{concept} is {' and '.join(routes)}")
            if cursor.rowcount < 0:
                tell("The query was stopped, as its pager has ended.")
            else:
                self._report(counted(cursor.rowcount, "row"), seconds)

    def _show(self, texts: Iterable[str], progress: Progress | None = None, *, is_table: bool = False) -> None:
        progress = progress or Progress(self.connection)
        if self._is_paged:
            paging.page(iter(texts), progress, self.connection.cancel, is_table=is_table)
        else:
            queries.print_texts(texts, progress)

    def _report(self, outcome: str, seconds: float) -> None:
        if self._is_timed:
            tell(f"{outcome} in {seconds:.3f} s")

    def _query_of(self, entry: Entry) -> str:
        if entry.query.strip():
            self._last_query = entry.query
        if not self._last_query:
            raise UsageError(f"There is no earlier query. {_usage(entry)}")
        return self._last_query

    def _help(self, entry: Entry) -> None:
        forms = [f".{name} {command.arguments}" for name, command in COMMANDS.items()]
        width = max(map(len, forms))
        lines = (
            f"{form:<{width}}  {command.summary}\n" for form, command in zip(forms, COMMANDS.values(), strict=True)
        )
        self._show([*lines, _HELP])

    def _sources(self, entry: Entry) -> None:
        _words(entry, 0)
        self._show(f"{visible(source.name)}\n" for source in self.connection._runner.catalog.sources)

    def _tables(self, entry: Entry) -> None:
        is_wanted = _matcher(*_words(entry, 0, 1))
        names, failures = self.connection._use(list_tables)
        self._show(f"{visible(name)}\n" for name in names if is_wanted(name))
        for error in failures:
            tell(f"Warning: {error} Its tables are not listed.")

    def _describe(self, entry: Entry) -> None:
        if entry.arguments:
            self._show(describing.describe(self.connection, entry.arguments), is_table=True)
        else:
            self._tables(entry)

    def _concepts(self, entry: Entry) -> None:
        words = _words(entry, 0, 1, 2)
        if words[:1] == ["-o"] and len(words) == 2:
            reports.draw_schema(self.connection, arguments.picture_file(words[1]))
        elif len(words) == 2 or words == ["-o"]:
            raise UsageError(_usage(entry))
        else:
            self._show(reports.attribute_lines(self.connection, _matcher(*words)))

    def _explain(self, entry: Entry) -> None:
        given = arguments.parse_explaining(_words(entry))
        self._show(queries.explanation(self.connection, self._query_of(entry), [], given))

    def _save(self, entry: Entry) -> None:
        path, began = Path(*_words(entry, 1)).expanduser(), time.perf_counter()
        rows = queries.save(self.connection, self._query_of(entry), [], path, arguments.format_of(path))
        self._report(f"Saved {counted(rows, 'row')}", time.perf_counter() - began)

    def _read(self, entry: Entry) -> None:
        (name,) = _words(entry, 1)
        if self._scripts == _DEEPEST_SCRIPT:
            raise UsageError(f"Scripts read each other more than {_DEEPEST_SCRIPT} deep.")
        try:
            lines = Path(name).expanduser().read_bytes().splitlines(keepends=True)
        except OSError as error:
            raise UsageError(f"Cannot read {arguments.without_passwords(name)}: {error.strerror}.") from None
        self._scripts += 1
        try:
            self.run_script(lines, name)
        finally:
            self._scripts -= 1

    def _attach(self, entry: Entry) -> None:
        """A source that cannot be reached is detached again, as it would fail every query with an unqualified name."""
        name, url = _words(entry, 2)
        self.connection.attach(name, url)
        source = self.connection._runner.catalog.source(name)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.connection.detach, name)
            self.connection._call(lambda cancellation, _: source.contents(cancellation))
            on_failure.pop_all()

    def _detach(self, entry: Entry) -> None:
        self.connection.detach(arguments.without_passwords(*_words(entry, 1)))

    def _refresh(self, entry: Entry) -> None:
        _words(entry, 0)
        self.connection.refresh()

    def _set_format(self, entry: Entry) -> None:
        self._format = _choice(entry)

    def _expand(self, entry: Entry) -> None:
        _words(entry, 0)
        self._format = "table" if self._format == "records" else "records"

    def _timing(self, entry: Entry) -> None:
        self._is_timed = _choice(entry) == "on" if entry.arguments else not self._is_timed

    def _pager(self, entry: Entry) -> None:
        self._is_paged = self._is_watched and (_choice(entry) == "on" if entry.arguments else not self._is_paged)

    def _quit(self, entry: Entry) -> None:
        raise Quit


@dataclass(frozen=True)
class Command:
    run: Callable[[Session, Entry], None]
    arguments: str
    summary: str
    other_names: Sequence[str] = ()
    """The names that psql or DuckDB's shell has for this command."""
    choices: Sequence[str] = ()


_SWITCH = ("on", "off")
COMMANDS = {
    "sources": Command(Session._sources, "", "list the sources", ("l", "databases")),
    "tables": Command(Session._tables, "[PATTERN]", "list the tables", ("dt",)),
    "describe": Command(Session._describe, "NAME", "show a table, a view or a concept", ("d", "schema")),
    "concepts": Command(Session._concepts, "[PATTERN | -o FILE]", "list the attributes and metrics, or draw them"),
    "explain": Command(Session._explain, "[FLAGS] [QUERY;]", "show a plan: --analyze, -o FILE.svg, --stage"),
    "save": Command(Session._save, "FILE [QUERY;]", f"write a {arguments.SAVED} file"),
    "read": Command(Session._read, "FILE", "run a script", ("i",)),
    "attach": Command(Session._attach, "NAME URL", "add a database, file, glob or folder"),
    "detach": Command(Session._detach, "NAME", "remove a source"),
    "refresh": Command(Session._refresh, "", "read tables and annotations anew"),
    "format": Command(Session._set_format, "FORMAT", errors.either(arguments.FORMATS), ("mode",), arguments.FORMATS),
    "expand": Command(Session._expand, "", "switch between table and records", ("x",)),
    "timing": Command(Session._timing, "[on|off]", "report rows and seconds", ("timer",), _SWITCH),
    "pager": Command(Session._pager, "[on|off]", "page what does not fit the screen", (), _SWITCH),
    "help": Command(Session._help, "", "show this", ("?", "h")),
    "quit": Command(Session._quit, "", "leave, as Ctrl-D does", ("q", "exit")),
}
_HELP = """
A query ends with a semicolon. Without one, .explain and .save take the last.
Tab completes, Ctrl-R searches the history, and Ctrl-C cancels.
"""


def command_named(name: str) -> Command | None:
    return COMMANDS.get(name) or next((each for each in COMMANDS.values() if name in each.other_names), None)


def _command_of(entry: Entry) -> Command:
    if (command := command_named(entry.command)) is None:
        hint = errors.suggestion(f".{entry.command}", (f".{name}" for name in COMMANDS)) or " See .help."
        raise UsageError(f'There is no command ".{entry.command}".{hint}')
    return command


def _script(lines: Iterable[bytes], name: str) -> Iterator[tuple[int, Entry]]:
    """Each entry with the number of its first line. The last one needs no semicolon."""
    text, number = "", 1
    for line in lines:
        try:
            added = line.decode("utf-8-sig" if number == 1 and not text else "utf-8")
        except UnicodeDecodeError:
            raise errors.Error(f"Line {number + text.count(chr(10))} of {name} is not UTF-8 text.") from None
        # A comment may end on any line, but a statement only on one with a semicolon.
        cannot_end, text = bool(text) and ";" not in added and "*/" not in added, text + added
        if cannot_end:
            continue
        entries, done = entries_of(text), len(text)
        if entries and not entries[-1].is_complete:
            done = entries.pop().start
        yield from ((number + text.count("\n", 0, entry.start), entry) for entry in entries)
        number, text = number + text.count("\n", 0, done), text[done:]
    yield from ((number, entry) for entry in entries_of(text))


def _words(entry: Entry, *counts: int) -> list[str]:
    """Quotes keep blanks in a word. A backslash is nothing special, since paths may hold it."""
    words = [re.sub(r"""(["'])(.*?)\1""", r"\2", word) for word in re.findall(f"(?:{ARGUMENT}|;)+", entry.arguments)]
    if counts and len(words) not in counts:
        raise UsageError(_usage(entry))
    return words


def _choice(entry: Entry) -> str:
    if (word := entry.arguments.lower()) not in (choices := _command_of(entry).choices):
        raise UsageError(f".{entry.command} takes {errors.either(choices)}.")
    return word


def _usage(entry: Entry) -> str:
    """The usage message. It quotes none of the arguments, because they may hold a password."""
    return f"Write: .{entry.command} {_command_of(entry).arguments}".rstrip()


def _matcher(pattern: str = "") -> Callable[[str], bool]:
    return lambda name: fnmatchcase(name.lower(), f"*{pattern.lower()}*")
