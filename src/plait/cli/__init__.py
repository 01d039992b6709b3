"""The command line. It imports DuckDB and Arrow only once it has work for them, so that its help comes at once."""

from plait.cli.process import main

__all__ = ["main"]
