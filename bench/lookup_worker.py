"""The process that times look-ups by key, through psycopg and then through Plait."""

import json
import time
from collections.abc import Callable
from typing import Any

import psycopg

import plait


def _timed(execute: Callable[[int], Any], keys: list[int]) -> dict[str, list[Any]]:
    seconds, answers = [], []
    for key in keys:
        began = time.perf_counter()
        rows = execute(key).fetchall()
        seconds.append(time.perf_counter() - began)
        answers.append(repr(rows))
    return {"seconds": seconds, "answers": answers}


def main() -> None:
    job = json.loads(input())
    select, keys = job["select"], job["keys"]
    with psycopg.connect(job["urls"][job["source"]], autocommit=True) as driver:
        reply = {"psycopg": _timed(lambda key: driver.execute(f"{select} %s", [key]), keys["psycopg"])}
    with plait.connect(sources=job["urls"], **job["settings"]) as connection:
        reply["parameter"] = _timed(lambda key: connection.execute(f"{select} ?", [key]), keys["parameter"])
        reply["literal"] = _timed(lambda key: connection.execute(f"{select} {key}"), keys["literal"])
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
