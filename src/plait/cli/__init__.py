"""The command line. It imports DuckDB and Arrow only when a command runs, so that `--help` is quick."""

from plait.cli.process import main

__all__ = ["main"]
