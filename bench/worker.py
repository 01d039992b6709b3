"""The measured process. It opens one engine, then runs one query whenever its parent asks, in lines of JSON.

It runs in the engine's own environment, so it may import only PyArrow and the standard library.
"""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from bench.engines import Session
from bench.job import Job

# Every engine would otherwise import these lazily, while the clock runs.
_PRELOADED = ("pyarrow.compute",)


def peak_rss(process: int | str = "self") -> int:
    """Only Linux tells it of another process."""
    # On Linux, getrusage would include what the parent was using when it forked.
    if sys.platform == "linux":
        return 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _packages() -> set[str]:
    return {name.partition(".")[0] for name in list(sys.modules) if name[0] != "_"} - sys.stdlib_module_names


def _write(path: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pa.ipc.new_stream(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _timed(session: Session, keep: str | None) -> dict[str, Any]:
    """Stream the result. If it is to be kept, it is written after the clock has stopped."""
    packages, rows, kept = _packages(), 0, []
    began = time.perf_counter()
    stream = session.run()
    for batch in stream:
        rows += batch.num_rows
        if keep:
            kept.append(batch)
    seconds = time.perf_counter() - began
    reply = {"seconds": seconds, "rows": rows, "peak_rss": peak_rss(), "imported": sorted(_packages() - packages)}
    reply["fetched"] = session.fetched()
    if keep:
        _write(keep, stream.schema, kept)
    return reply


def main() -> None:
    # Whatever an engine prints goes to standard error, clear of the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for module in _PRELOADED:
        importlib.import_module(module)
    session: Session = importlib.import_module(sys.argv[1]).Session(Job(**json.loads(input())))
    print(json.dumps({"version": session.version}), file=replies)
    for request in map(json.loads, sys.stdin):
        reply = {}
        if request["timed"]:
            reply = _timed(session, request["keep"])
        else:
            stream = session.run()
            _write(request["keep"], stream.schema, stream)
        print(json.dumps(reply), file=replies)
    session.close()


if __name__ == "__main__":
    main()
