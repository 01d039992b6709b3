"""Opens the federation that the flags name, and runs the command."""

import contextlib
import os
import shlex
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import plait
from plait import errors
from plait.catalog.federation import read_federation
from plait.cli import queries
from plait.cli.arguments import DEFAULT_FILE, UsageError
from plait.cli.terminal import tell
from plait.engine.retries import NO_OFFERS

_NO_SOURCES = (
    f'There is no {DEFAULT_FILE} in this folder. Name a file with -f or a source with -s, or try "plait demo".'
)


def run(given: Namespace) -> int:
    if given.command == "demo":
        return _demo(given.folder)
    if given.command == "certificates":
        with errors.needing_dask("A cluster"):
            from plait.cluster.worker_process import make_certificates
        tell(make_certificates())
        return 0
    file = given.federation
    if file is None and os.path.lexists(DEFAULT_FILE):
        file = DEFAULT_FILE
    if given.command == "worker":
        return _worker(file, given)
    is_empty = file is None and not given.sources and "cluster" not in given.settings
    if "sql" in given:
        given.sql = _sql(given.sql)
    elif is_empty and given.command not in ("shell", "diff"):
        raise errors.ProgrammingError(_NO_SOURCES)
    if given.command in ("serve", "mcp"):
        with plait.Engine(file, sources=given.sources, **given.settings) as engine:
            return _serve(engine, given) if given.command == "serve" else _mcp(engine, given)
    if (
        given.command == "shell"
        and sys.stdin.isatty()
        and not (file and "local_files" in read_federation(file).settings)
    ):
        given.settings.setdefault("local_files", True)
    with plait.connect(file, sources=given.sources, **given.settings) as connection:
        if "cluster" in given.settings and given.command in ("tables", "check") and not connection._received():
            raise errors.OperationalError(NO_OFFERS)
        try:
            return _command(given.command)(connection, given)
        except errors.ProgrammingError as error:
            if not is_empty or given.settings.get("local_files"):
                raise
            raise errors.ProgrammingError(f"{error} {_NO_SOURCES}") from None


def _command(name: str) -> Callable[[plait.Connection, Namespace], int]:
    """Imports only what the command needs, so that a query starts sooner. `reports` has a function for each name."""
    if name in ("query", "explain"):
        return _query
    if name == "diff":
        from plait.cli import diffing

        return diffing.run
    from plait.cli import reports, shell

    return shell.run if name == "shell" else getattr(reports, name)


def _worker(file: str | None, given: Namespace) -> int:
    with errors.needing_dask("A worker"):
        from plait.cluster.worker_process import Listener, serve
    listener = Listener(given.host, given.port, given.tls_ca_file, given.tls_cert, given.tls_key, given.insecure)
    serve(given.scheduler, file, given.near, given.name, listener, given.settings, tell)
    return 0


def _serve(engine: plait.Engine, given: Namespace) -> int:
    from plait.server.limits import Limits
    from plait.server.listener import Server

    tls = (given.tls_cert, given.tls_key) if given.tls_cert else None
    limits = Limits(sessions=given.max_sessions, idle_seconds=given.idle_timeout)
    with Server(engine, given.host, given.port, tls, limits) as server, contextlib.suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        tell("Plait is serving at that address. Ctrl-C stops it.")
        while True:
            # A signal that another thread has received does not end an endless wait.
            time.sleep(0.2)
    return 0


def _mcp(engine: plait.Engine, given: Namespace) -> int:
    from plait import agents

    agents.serve(engine, given.user, given.max_rows)
    return 0


def _sql(argument: str | None) -> str:
    try:
        if argument not in (None, "-"):
            sql = os.fsencode(argument or "").decode()
        elif argument is None and (sys.stdin is None or sys.stdin.isatty()):
            sql = ""
        else:
            sql = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The query is not UTF-8 text.") from None
    if not sql.strip():
        raise UsageError("Give the query as an argument or on standard input.")
    return sql


def _query(connection: plait.Connection, given: Namespace) -> int:
    if given.command == "explain":
        sys.stdout.writelines(queries.explanation(connection, given.sql, given.param, given))
    elif given.output is None:
        queries.show(connection, given.sql, given.param, given.format)
    else:
        queries.save(connection, given.sql, given.param, given.output, given.format)
    return 0


def _demo(folder: Path) -> int:
    from plait.cli import demo, reports

    file = demo.write(folder)
    print(f"A federation of a SQLite database, a Parquet file and a CSV file is in {folder}.")
    with plait.connect(file) as connection:
        print(f"\nThe query:\n\n{demo.QUERY}\n\nIts plan:\n\n{connection.explain(demo.QUERY)}\n\nIts answer:\n")
        queries.show(connection, demo.QUERY, [], "table")
        print(f"\nThe sources are annotated, so a query needs no tables or joins:\n\n{demo.CONCEPTUAL_QUERY}\n")
        queries.show(connection, demo.CONCEPTUAL_QUERY, [], "table")
        print(f"\nWhere the sources disagree about a {demo.DISPUTED}:\n")
        reports.conflicts(connection, Namespace(concept=demo.DISPUTED, format="table"))
    flag = f"-f {shlex.quote(str(file))}"
    commands = (f"tables {flag}", f"concepts {flag}", f'query {flag} "{demo.NEXT_QUERY}"', f"shell {flag}")
    print("\nGo on with:\n", *(f"  {_program()} {each}" for each in commands), sep="\n")
    return 0


def _program() -> str:
    """How this program can be started again, also from an environment that is not activated."""
    if shutil.which("plait"):
        return "plait"
    return shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "plait" else f"{shlex.quote(sys.executable)} -m plait"
