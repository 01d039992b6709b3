"""`plait shell`. Only `editing`, which a script does not need, imports the modules that use prompt_toolkit."""

import contextlib
import sys
from argparse import Namespace

import plait
from plait.cli.shell.session import Quit, Session


def run(connection: plait.Connection, given: Namespace) -> int:
    is_interactive = sys.stdin.isatty()
    session = Session(connection, given.format, is_interactive=is_interactive)
    with contextlib.suppress(Quit):
        if is_interactive:
            from plait.cli.shell import editing

            editing.interact(session, keeps_history=not given.no_history)
        else:
            session.run_script(sys.stdin.buffer, "standard input")
    return 0
