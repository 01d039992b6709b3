"""The Unity paper's experiments: what a conceptual query adds to its SQL, and how integration scales."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

import plait
from bench import integration
from bench.databases import Databases
from testbed import servers, tpch
from testbed.tpch.annotations import ORDER_TABLES, PART_TABLES, QUERIES, annotation

_TIMED = 100


def run(databases: Databases, counts: Sequence[int]) -> int:
    try:
        for line in _queries(databases):
            print(line, flush=True)
    except tpch.WrongAnswer as error:
        print(f"WRONG: {error}", file=sys.stderr)
        return 1
    for line in integration.lines(counts):
        print(line, flush=True)
    return 0


def _queries(databases: Databases) -> Iterator[str]:
    """The layout's MariaDB lacks nation and region, which the paper has in both, so this starts its own."""
    with servers.start("mariadb", tuned=True, tls=False) as mariadb, tempfile.TemporaryDirectory() as scratch:
        parts = mariadb.create_database()
        for table in PART_TABLES:
            databases.data.load(table, mariadb, parts)
        sources = {}
        for name, url, tables in (
            ("OrderDB", databases.urls("paper")["pg"], ORDER_TABLES),
            ("PartDB", mariadb.url(parts), PART_TABLES),
        ):
            (file := Path(scratch, f"{name}.toml")).write_text(annotation(tables))
            sources[name] = {"url": url, "annotations": file}
        yield f"The paper's queries on its Order and Part databases, in {databases.versions()}. Warm medians in ms."
        yield f"{'query':<8}{'rows':>10}{'conceptual':>12}{'equivalent':>12}{'by hand':>10}{'added':>8}"
        with plait.connect(sources=sources) as con, tpch.reference(databases.data) as reference:
            for name, query in QUERIES.items():
                answer = con.execute(query).fetch_arrow_table().rename_columns(["p_name", "l_quantity", "c_name"])
                tpch.check(tpch.QUERIES[name], answer, reference)
                rows = len(answer)
                del answer
                yield f"{name:<8}{rows:>10,}{_figures(con, name)}"
    yield "Both answers are right. Added: the difference in planning alone. Wanted: under 5 (the paper: 25)."


def _figures(con: plait.Connection, name: str) -> str:
    texts = (QUERIES[name], con.explain(QUERIES[name]).to_dict()["sql"], tpch.QUERIES[name].sql)

    def fetch(text: str) -> None:
        for _ in con.execute(text).fetch_record_batch():
            pass

    ours, equivalent, by_hand = _medians(fetch, texts, _TIMED if name == "small" else 3)
    with_translation, without = _medians(con.explain, texts[:2], _TIMED)
    return f"{ours:>12,.1f}{equivalent:>12,.1f}{by_hand:>10,.1f}{with_translation - without:>8.2f}"


def _medians(work: Callable[[str], object], texts: Sequence[str], rounds: int) -> list[float]:
    """The texts take turns, so that a drift of the machine falls on all alike."""
    milliseconds: list[list[float]] = [[] for _ in texts]
    for _ in range(rounds):
        for text, taken in zip(texts, milliseconds, strict=True):
            began = time.perf_counter()
            work(text)
            taken.append(1000 * (time.perf_counter() - began))
    return list(map(median, milliseconds))
