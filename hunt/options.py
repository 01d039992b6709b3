"""The command line of `python -m hunt`."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from hunt.teeth import TEETH
from hunt.values import GENERIC_KINDS, KINDS


def common_parser(program: str, description: str) -> argparse.ArgumentParser:
    """A parser with the options that choose the seeds and the kinds of source."""
    parser = argparse.ArgumentParser(prog=program, description=description)
    add = parser.add_argument
    add("--seeds", type=seeds, default=range(1000), help="N, FROM:TO or FROM:TO:STEP (default: 0:1000)")
    add("--kinds", type=_kinds, default=KINDS, help=f"the sources to use (default: {','.join(KINDS)})")
    return parser


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = common_parser("python -m hunt", "Compare Plait with DuckDB on generated queries.")
    add = parser.add_argument
    add("--jobs", type=_positive(int), default=1, help="processes, which share the servers (default: 1)")
    add(
        "--seconds",
        type=_positive(float),
        default=math.inf,
        help="start no query after so long; with --teeth, for each",
    )
    add("--drawn", action="store_true", help="run only the drawn plan of each query, and no pushdown setting")
    add("--values", type=int, default=1, metavar="N", help="rerun one seed in N with other values (default: 1)")
    add("--changes", type=int, default=500, metavar="N", help="rerun one seed in N after changes (default: 500)")
    add("--shrink", type=float, default=120, metavar="SECONDS", help="the time for each failure (default: 120)")
    add("--ledger", type=Path, metavar="FOLDER", help="keep the verdicts there, and go on from those that are")
    teeth = {"nargs": "*", "type": int, "choices": range(1, len(TEETH) + 1), "metavar": "N"}
    add("--teeth", **teeth, help="break these conditions of the planner, or all, one at a time, and hunt for each")
    return parser.parse_args(arguments)


def seeds(text: str) -> range:
    try:
        numbers = [int(each) for each in text.split(":")]
        named = range(*numbers) if len(numbers) > 1 else range(numbers[0], numbers[0] + 1)
    except (TypeError, ValueError):
        named = range(0)
    if not named:
        raise argparse.ArgumentTypeError(f"{text!r} names no seed. Write N, FROM:TO or FROM:TO:STEP.")
    return named


def _kinds(text: str) -> tuple[str, ...]:
    known = (*KINDS, *GENERIC_KINDS)
    if unknown := [each for each in text.split(",") if each not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}.")
    return tuple(kind for kind in known if kind in text.split(","))


def _positive(convert: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := convert(text)) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above 0.")
        return value

    return number
