"""The commands and their flags."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from typing import NoReturn

from plait import errors
from plait.catalog.settings import Settings, checked_settings

DEFAULT_FILE = "federation.toml"
_COMMANDS = {
    "demo": "write a small federation and query it",
    "query": "run a query and print or save its result",
    "explain": "show what each source would be asked",
    "tables": "list the tables of every source",
    "concepts": "list the attributes, and where each lives",
    "annotate": "draft an annotation file for a source",
    "conflicts": "show where sources disagree about the objects of a concept",
    "check": "validate the federation and reach every source",
    "calibrate": "measure what work costs in each source, for better plans",
}
_EXTENSIONS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_NUMBER = re.compile(r"(?!-0$)-?(?:0|[1-9][0-9]*)(\.[0-9]+)?")
_MOST_DIGITS = 38


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The message may quote a misplaced argument, and that may be a URL with a password.
        message = re.sub(r"(?<=:/).*|(?<=password=).*|(?<=:)\S*@.*", "...", message, flags=re.DOTALL)
        raise UsageError(f'{message[0].upper()}{message[1:].removesuffix(".")}. See "{self.prog} --help".')


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Adds `settings` and `sources` as `connect` takes them, and settles `format`."""
    parser = _parser()
    given = parser.parse_args(argv)
    if given.version:
        from importlib.metadata import version

        print(f"plait {version('plait')}")
        parser.exit()
    if given.command is None:
        raise UsageError(f'Name a command: {errors.either(_COMMANDS)}. See "plait --help".')
    if given.command != "demo":
        given.settings, given.sources = _settings(given), _sources(given.source)
    if given.command == "query":
        given.format = _format(given.format, given.output)
    if given.command == "calibrate" and given.synthetic and not given.names:
        raise UsageError(
            "--synthetic writes a temporary table, so name the source: plait calibrate --synthetic SOURCE."
        )
    return given


def _parser() -> _Parser:
    parser = _Parser(prog="plait", description="One SQL query over many live databases.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    choice = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands = {
        name: choice.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
        for name, summary in _COMMANDS.items()
    }
    demo = commands.pop("demo")
    demo.add_argument(
        "folder", nargs="?", type=Path, default="plait-demo", metavar="FOLDER", help="default: plait-demo"
    )
    for command in commands.values():
        _add_federation(command)
    for command in (commands["query"], commands["explain"]):
        command.add_argument("sql", nargs="?", metavar="SQL", help="default: standard input")
        command.add_argument(
            "--param",
            action="append",
            default=[],
            type=_parameter,
            metavar="VALUE",
            help="the value of the next ?: a number if written like 42 or -1.5, else text; '42' in quotes is text",
        )
    commands["query"].add_argument("--format", choices=("table", "csv", "jsonl"), help="default: table")
    commands["query"].add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write a .csv, .jsonl or .parquet file instead"
    )
    commands["explain"].add_argument("--analyze", action="store_true", help="run the query and show what each step did")
    commands["annotate"].add_argument("name", metavar="SOURCE", help="or SOURCE.SCHEMA, for another than the default")
    commands["conflicts"].add_argument("concept", metavar="CONCEPT")
    commands["conflicts"].add_argument(
        "--format", choices=("table", "csv", "jsonl"), default="table", help="default: table"
    )
    commands["check"].add_argument("--vocabulary", type=Path, metavar="FILE", help="the agreed terms, one on each line")
    commands["check"].add_argument(
        "--data", action="store_true", help="also count the rows that are in the wrong fragment"
    )
    calibrate = commands["calibrate"]
    calibrate.add_argument("names", nargs="*", metavar="SOURCE", help="default: every source")
    calibrate.add_argument(
        "--synthetic", action="store_true", help="measure on a temporary table, which is written to each named source"
    )
    return parser


def _add_federation(command: argparse.ArgumentParser) -> None:
    command.add_argument("-f", "--federation", metavar="FILE", help=f"default: {DEFAULT_FILE}, if there is one here")
    command.add_argument(
        "-s", "--source", action="append", default=[], metavar="NAME=URL", help="a database, file, glob or folder"
    )
    group = command.add_argument_group("settings")
    for each in fields(Settings):
        group.add_argument(
            f"--{each.name.replace('_', '-')}", metavar=each.metadata["metavar"], help=each.metadata["help"]
        )


def _parameter(text: str) -> object:
    if (number := _NUMBER.fullmatch(text)) and sum(map(str.isdigit, text)) <= _MOST_DIGITS:
        return Decimal(text) if number[1] else int(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text


def _settings(given: argparse.Namespace) -> dict[str, object]:
    flags = {each.name: value for each in fields(Settings) if (value := getattr(given, each.name)) is not None}
    try:
        return checked_settings(flags, Path())
    except errors.ProgrammingError as error:
        raise UsageError(error) from None


def _sources(pairs: Sequence[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for pair in pairs:
        name, _, url = pair.partition("=")
        if not name or not url or re.search("[:/@]", name):
            raise UsageError("-s takes a name and a URL, as in -s shop=postgresql://reader@db1/shop.")
        if name in sources:
            raise UsageError(f'-s names the source "{name}" twice.')
        sources[name] = url
    return sources


def _format(asked: str | None, output: Path | None) -> str:
    if output is None:
        return asked or "table"
    implied = _EXTENSIONS.get(output.suffix.lower())
    if asked and implied and asked != implied:
        raise UsageError(f"--format {asked} does not go with a file named {output.name}.")
    if (chosen := asked or implied) is None:
        raise UsageError(f"The name {output.name} must end in .csv, .jsonl or .parquet, unless --format is given.")
    return chosen
