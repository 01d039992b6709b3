"""`python -m hunt.readers`"""

import argparse
import contextlib
import itertools
import math
import sys
import time

from hunt.options import seeds
from hunt.readers import campaign
from hunt.readers.inputs import VALID
from hunt.readers.watching import Watched


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hunt.readers", description="Give Plait damaged queries and files.")
    add = parser.add_argument
    add("--seeds", type=seeds, default=range(1000), help="N, FROM:TO or FROM:TO:STEP (default: 0:1000)")
    add("--readers", nargs="+", choices=VALID, default=list(VALID), help="(default: all)")
    add("--seconds", type=float, default=math.inf, help="start no seed after so long")
    add("--patience", type=float, default=60, metavar="SECONDS", help="an input that takes longer hangs (default: 60)")
    add("--shrink", type=float, default=20, metavar="SECONDS", help="the time for each way of failing (default: 20)")
    chosen = parser.parse_args()
    deadline = time.monotonic() + chosen.seconds
    in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, chosen.seeds)
    with contextlib.closing(Watched(chosen.patience)) as watched:
        return 0 if campaign.run(watched.judge, chosen.readers, in_time, chosen.shrink) else 1


if __name__ == "__main__":
    sys.exit(main())
