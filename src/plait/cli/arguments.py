"""The commands and their flags. Only the named command's flags are defined, so that `plait --help` is quick."""

import argparse
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NoReturn

from plait import errors

DEFAULT_FILE = "federation.toml"
_COMMANDS = {
    "demo": "write a small federation and query it",
    "query": "run a query and print or save its result",
    "explain": "show what each source would be asked",
    "shell": "type queries, with completion and history",
    "tables": "list the tables of every source",
    "concepts": "list the attributes, and where each lives",
    "annotate": "draft the annotations of one source, or of all",
    "conflicts": "show where sources disagree about the objects of a concept",
    "diff": "show the rows in which two tables, queries or sources differ",
    "check": "validate the federation and reach every source",
    "calibrate": "measure what work costs in each source, for better plans",
    "serve": "let PostgreSQL's clients query the federation",
    "mcp": "let agents query the federation, over standard input and output",
    "worker": "start a worker of a Dask cluster, which offers sources",
    "certificates": "make the TLS certificate that a cluster's scheduler, workers and clients share",
}
FORMATS = ("table", "records", "csv", "jsonl", "json")
SAVED = ".csv, .json, .jsonl, .parquet, .xlsx or .duckdb"
_EXTENSION = re.compile(r".+?\.(?:(csv|jsonl?|ndjson)(?:\.(?:gz|zst|bz2))?|(parquet|xlsx|duckdb))", re.I | re.DOTALL)
_NUMBER = re.compile(r"(?!-0$)-?(?:0|[1-9][0-9]*)(\.[0-9]+)?")
_MOST_DIGITS = 38
_SWITCH, _STATES = "--local-files", ("true", "false")


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = without_passwords(message)
        raise UsageError(f'{message[0].upper()}{message[1:].removesuffix(".")}. See "{self.prog} --help".')


def without_passwords(text: str) -> str:
    """A message may quote a misplaced argument, and that may be a URL with a password."""
    return re.sub(r"(?<=:/).*|(?<=password=).*|(?<=:)\S*@.*", "...", text, flags=re.DOTALL)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses the arguments. The result also has `settings` and `sources` for `connect`, and the final `format`."""
    parser = _parser(next((each for each in argv if each in _COMMANDS), None))
    # The flag may stand alone, and must not take the query that follows it for its value.
    pairs = zip(argv, [*argv[1:], ""], strict=False)
    given = parser.parse_args([f"{it}=true" if it == _SWITCH and after not in _STATES else it for it, after in pairs])
    if given.version:
        from importlib.metadata import version

        print(f"plait {version('plait')}")
        parser.exit()
    if given.command is None:
        raise UsageError(f'Name a command: {errors.either(_COMMANDS)}. See "plait --help".')
    if given.command != "demo":
        given.settings, given.sources = _settings(given), _sources(vars(given).get("source", ()))
    if given.command in ("query", "diff"):
        given.format = _format(given.format, given.output)
    if given.command == "explain":
        _check_explaining(given)
    if given.command == "serve" and (given.tls_cert is None) != (given.tls_key is None):
        raise UsageError("Give both --tls-cert and --tls-key, or neither.")
    if given.command == "calibrate" and given.synthetic and not given.names:
        raise UsageError(
            "--synthetic writes a temporary table, so name the source: plait calibrate --synthetic SOURCE."
        )
    return given


def parse_explaining(words: Sequence[str]) -> argparse.Namespace:
    """The flags of the shell's `.explain`."""
    parser = _Parser(prog="plait explain", add_help=False, allow_abbrev=False)
    _add_explaining(parser)
    _check_explaining(given := parser.parse_args(words))
    return given


def picture_file(name: str) -> Path:
    if not name.lower().endswith(".svg"):
        raise UsageError(f"A picture is SVG, so the name {without_passwords(name)} must end in .svg.")
    return Path(name).expanduser()


def format_of(file: Path, otherwise: str = "") -> str:
    if (implied := _implied_format(file)) is None:
        raise UsageError(f"The name {without_passwords(file.name)} must end in {SAVED}{otherwise}.")
    return implied


def _implied_format(file: Path) -> str | None:
    name = _EXTENSION.fullmatch(file.name)
    return name and (name[1] or name[2]).lower().replace("ndjson", "jsonl")


def _parser(named: str | None) -> _Parser:
    parser = _Parser(prog="plait", description="One SQL query over many live databases.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    choice = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = choice.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
        if name == named:
            _add_flags(name, command)
    return parser


def _add_flags(name: str, command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    if name not in ("demo", "certificates"):
        add("-f", "--federation", metavar="FILE", help=f"default: {DEFAULT_FILE}, if there is one here")
    if name not in ("demo", "worker", "certificates"):
        add("-s", "--source", action="append", default=[], metavar="NAME=URL", help="a database, file, glob or folder")
        _add_settings(command, without=("local_files",) if name in ("serve", "mcp") else ())
    match name:
        case "serve":
            _add_serve(command)
        case "mcp":
            add("--user", metavar="NAME", help="the user under [users] whose tables the agent may read")
            add("--max-rows", type=_between(1), default=200, metavar="COUNT", help="of a result (default: 200)")
        case "worker":
            _add_worker(command)
        case "demo":
            add("folder", nargs="?", type=Path, default="plait-demo", metavar="FOLDER", help="default: plait-demo")
        case "query":
            _add_query(command)
            add("--format", choices=FORMATS, help="default: table")
            add("-o", "--output", type=Path, metavar="FILE", help=f"write a {SAVED} file instead")
        case "explain":
            _add_query(command)
            _add_explaining(command)
        case "shell":
            add("--format", choices=FORMATS, default="table", help="default: table")
            add("--no-history", action="store_true", help="neither read nor write the history file")
        case "concepts":
            add("-o", "--output", type=picture_file, metavar="FILE.svg", help="draw the global schema instead")
        case "annotate":
            add("name", nargs="?", metavar="SOURCE", help="or SOURCE.SCHEMA; default: every source")
            add("-o", "--output", type=Path, metavar="FOLDER", help="default: that of the federation file")
        case "conflicts":
            add("concept", metavar="CONCEPT")
            add("--format", choices=FORMATS, default="table", help="default: table")
        case "diff":
            add("left", metavar="LEFT", help="a table, a view, a query or a whole source")
            add("right", metavar="RIGHT", help="what to compare it with")
            add("--key", action="extend", nargs="+", metavar="COLUMN", help="default: the primary key")
            add("--columns", action="extend", nargs="+", metavar="COLUMN", help="those to compare (default: all)")
            add("--exclude", action="extend", nargs="+", metavar="COLUMN", help="those to leave out")
            add("--where", metavar="CONDITION", help="compare only the rows that meet it")
            add("--tolerance", type=float, metavar="NUMBER", help="by how much two floats may differ")
            add("--precision", type=_between(0, 6), metavar="DIGITS", help="of a second, to compare timestamps to")
            add("--format", choices=FORMATS, help="default: table")
            add("-o", "--output", type=Path, metavar="FILE", help=f"write the rows to a {SAVED} file instead")
        case "check":
            add("--vocabulary", type=Path, metavar="FILE", help="the agreed terms, one on each line")
            add("--data", action="store_true", help="also count the rows that are in the wrong fragment")
        case "calibrate":
            add("names", nargs="*", metavar="SOURCE", help="default: every source")
            add(
                "--synthetic",
                action="store_true",
                help="measure on a temporary table, which is written to each named source",
            )


def _add_query(command: argparse.ArgumentParser) -> None:
    command.add_argument("sql", nargs="?", metavar="SQL", help="default: standard input")
    command.add_argument(
        "--param",
        action="append",
        default=[],
        type=_parameter,
        metavar="VALUE",
        help="the value of the next ?: a number if written like 42 or -1.5, else text; '42' in quotes is text",
    )


def _add_explaining(command: argparse.ArgumentParser) -> None:
    command.add_argument("--analyze", action="store_true", help="run the query and show what each step did")
    command.add_argument("-o", "--output", type=picture_file, metavar="FILE.svg", help="draw the plan instead")
    command.add_argument(
        "--stage",
        choices=("parsed", "initial", "final"),
        help="what to draw: the syntax tree, the plan before optimisation, or the one that runs (default)",
    )


def _check_explaining(given: argparse.Namespace) -> None:
    if given.stage not in (None, "final"):
        if given.output is None:
            raise UsageError(f"--stage {given.stage} is a picture, so name its file: -o plan.svg.")
        if given.analyze:
            raise UsageError(f"--analyze measures the final plan, so it does not go with --stage {given.stage}.")


def _add_serve(command: argparse.ArgumentParser) -> None:
    from plait.server.limits import Limits

    add = command.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1); any other needs TLS")
    add("--port", type=_between(0, 65535), default=5433, help="default: 5433; 0 takes any that is free")
    add("--tls-cert", type=Path, metavar="FILE", help="the server's certificate; every login then needs TLS")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")
    add("--max-sessions", type=_between(1), default=Limits.sessions, metavar="COUNT", help="default: %(default)s")
    # A socket waits for 24 days at most.
    add(
        "--idle-timeout",
        type=_between(1, 2_000_000),
        default=Limits.idle_seconds,
        metavar="SECONDS",
        help="default: %(default)s",
    )


def _between(least: int, most: int = 10**9) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (re.fullmatch("[0-9]{1,10}", text) and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most:,}")
        return int(text)

    return number


def _add_worker(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("scheduler", metavar="SCHEDULER", help="its address, such as tls://127.0.0.1:8786")
    add("--near", action="extend", nargs="*", metavar="SOURCE", help="those to offer (default: all in the file)")
    add("--name", help="in plans and reports (default: its address)")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=0, help="default: any that is free")
    add("--tls-ca-file", type=Path, metavar="FILE", help="the authority that signs every certificate")
    add("--tls-cert", type=Path, metavar="FILE", help="this worker's certificate")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")
    add("--insecure", action="store_true", help="run without TLS, open to anyone who reaches the scheduler")
    _add_settings(command, ("memory_limit", "spill_directory", "spill_limit", "max_total_connections"))


def _add_settings(command: argparse.ArgumentParser, only: Sequence[str] = (), without: Sequence[str] = ()) -> None:
    from plait.catalog.settings import FIELDS

    group = command.add_argument_group("settings")
    for name in only or (each for each in FIELDS if each not in without):
        about = FIELDS[name].metadata
        group.add_argument(f"--{name.replace('_', '-')}", metavar=about["metavar"], help=about["help"])


def _parameter(text: str) -> object:
    if (number := _NUMBER.fullmatch(text)) and sum(map(str.isdigit, text)) <= _MOST_DIGITS:
        return Decimal(text) if number[1] else int(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text


def _settings(given: argparse.Namespace) -> dict[str, object]:
    from plait.catalog.settings import FIELDS, checked_settings

    flags = {name: value for name in FIELDS if (value := getattr(given, name, None)) is not None}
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
    # JSON Lines are often kept in files named .json.
    if asked and _implied_format(output) not in (None, asked, asked.replace("jsonl", "json")):
        raise UsageError(f"--format {asked} does not go with a file named {output.name}.")
    return asked or format_of(output, ", unless --format is given")
