"""`python -m bench.files`."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.argument_types import positive, some_of
from bench.files import sheets, texts
from bench.latency.timing import HEADING
from testbed.cache import private_cache
from testbed.workloads.answers import WrongAnswer

_MEASUREMENTS = {"csv": texts.csv, "multiline": texts.multiline, "jsonl": texts.jsonl, "xlsx": sheets.xlsx}
"""Each takes a folder to write in, the scale of its file and the number of samples, and gives lines of the report."""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench.files",
        description="Time a first query on large files. Each run has a new connection, and every answer is checked.",
        epilog="The exit status is 1 if an answer is wrong.",
    )
    add = parser.add_argument
    add("names", nargs="?", type=some_of(_MEASUREMENTS), default="all", help=f"some of {','.join(_MEASUREMENTS)}")
    add("--scale", type=positive, default=1.0, help="multiplies the files' sizes (default: 1, as the targets assume)")
    add("--samples", type=int, choices=range(1, 11), default=5, metavar="1..10", help="runs of each query (default: 5)")
    chosen = parser.parse_args()
    print(HEADING)
    try:
        for name in chosen.names:
            with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder, private_cache():
                for line in _MEASUREMENTS[name](Path(folder), chosen.scale, chosen.samples):
                    print(line, flush=True)
    except WrongAnswer as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    print("\nEvery answer is right.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
