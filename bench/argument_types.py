"""Converters for the options that several benchmarks have."""

import argparse
from collections.abc import Callable, Collection


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def convert(text: str) -> list[str]:
        if text == "all":
            return list(choices)
        words = [word.strip() for word in text.split(",")]
        names = [f"q{int(word.lstrip('q')):02}" if word.lstrip("q").isdigit() else word for word in words]
        for word, name in zip(words, names, strict=True):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(choices)}")
        return list(dict.fromkeys(names))

    return convert


def positive(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
