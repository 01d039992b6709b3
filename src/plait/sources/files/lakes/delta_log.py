"""The one call of deltalake, which replays a log on the disk."""

import functools
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import deltalake
import pyarrow as pa

from plait.sources.files.lakes.snapshots import Unreadable

_first_process = functools.cache(os.getpid)


class Log(NamedTuple):
    version: int
    reader_version: int
    features: list[str]
    configuration: dict[str, str]
    schema: list[dict[str, Any]]
    partition_columns: list[str]
    actions: pa.Table
    """One row for each live file."""


def read(folder: str) -> Log:
    """deltalake refuses to work in a process that was forked after its first use. A new process then does the work."""
    answer = _answer(folder) if _first_process() == os.getpid() else None
    if answer is None or (isinstance(answer, str) and "Forked process" in answer):
        script = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as log; log.print_answer(sys.argv[1])"
        answer = pickle.loads(subprocess.check_output([sys.executable, "-I", "-c", script, folder]))
    if isinstance(answer, str):
        raise Unreadable(f"deltalake says: {answer}")
    return answer


def print_answer(folder: str) -> None:
    pickle.dump(_answer(folder), sys.stdout.buffer)


def _answer(folder: str) -> Log | str:
    """The log, or the reason why it cannot be read."""
    try:
        table = deltalake.DeltaTable(Path(folder).absolute().as_uri())
        protocol, metadata = table.protocol(), table.metadata()
        return Log(
            table.version(),
            protocol.min_reader_version,
            protocol.reader_features or [],
            metadata.configuration,
            json.loads(table.schema().to_json())["fields"],
            metadata.partition_columns,
            pa.table(table.get_add_actions()),
        )
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # A panic in Rust is no `Exception`. A message may end in a numbered trace of the stack.
        return str(error).partition("   0: ")[0].strip()
