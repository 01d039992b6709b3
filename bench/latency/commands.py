"""`plait query` as a new process, from its start to its exit, beside a Python process that imports DuckDB."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.latency.setting import Setting
from bench.latency.timing import Line, Trial, medians
from testbed.workloads import files
from testbed.workloads.answers import WrongAnswer

_PLAIT = [sys.executable, str(Path(sys.executable).with_name("plait")), "query"]


def _python(code: str) -> list[str]:
    return [sys.executable, "-c", f"import duckdb; {code}"]


def _trial(command: Sequence[str], folder: str, is_right: Callable[[bytes], bool]) -> Trial:
    """The process starts with nothing learned, but with compiled modules, as after an installation."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    variables["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=folder)
    output = Path(variables["XDG_CACHE_HOME"], "output")

    def run() -> Path:
        with output.open("wb") as file:
            if status := subprocess.run(command, cwd=folder, env=variables, stdout=file).returncode:
                raise WrongAnswer(f"A command ended with status {status}.")
        return output

    def check(path: Path) -> bool:
        text = path.read_bytes()
        path.unlink()
        return is_right(text)

    return Trial(run, check)


def printing(setting: Setting) -> list[Line]:
    """Prints `lineitem`, which has 600,572 rows at scale 0.1, from a Parquet file."""

    def bare(text: bytes) -> list[bytes]:
        """The lines without their padding, separators and quotes."""
        return text.translate(None, b" ,'\"").splitlines()

    rows = setting.reference.execute("SELECT concat(*COLUMNS(*)) FROM lineitem").fetchall()
    expected = sorted(bare("\n".join(row for (row,) in rows).encode()))

    def follows(heading_lines: int) -> Callable[[bytes], bool]:
        return lambda text: sorted(bare(text)[heading_lines:]) == expected

    parquet = files.written("parquet", ("lineitem",), setting.servers.data).location
    copy = f"COPY (FROM '{parquet}/lineitem.parquet') TO '/dev/stdout' (FORMAT csv, USE_TMP_FILE false)"
    query = [*_PLAIT, "SELECT * FROM lineitem", "-s", f"files={parquet}", "--format"]
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder:
        ways = {
            "DuckDB": partial(
                _trial,
                _python(f"duckdb.execute('SET enable_progress_bar = false').execute({copy!r})"),
                folder,
                follows(1),
            ),
            "table": partial(_trial, [*query, "table"], folder, follows(2)),
            "csv": partial(_trial, [*query, "csv"], folder, follows(1)),
        }
        seconds = medians(ways, setting.samples(3))
    return [
        Line(
            f"Printing {len(rows):,} rows as {name}, against DuckDB's CSV",
            seconds[name],
            seconds["DuckDB"],
            "ratio",
            target,
        )
        for name, target in (("table", 4), ("csv", None))
    ]


def first_query(setting: Setting) -> list[Line]:
    """Joins the 25 nations in a CSV file with the customers, which are in a Parquet file or in PostgreSQL."""
    join = "SELECT sum(c_acctbal) FROM {} JOIN {} ON c_nationkey = n_nationkey WHERE n_name = 'PERU'"
    [(answer,)] = setting.reference.execute(join.format("nation", "customer")).fetchall()
    csv = setting.servers.data.csv("nation")
    parquet = files.written("parquet", ("customer",), setting.servers.data).location / "customer.parquet"
    theirs = join.format(f"'{csv}'", f"'{parquet}'")
    query = [*_PLAIT, join.format("a.nation", "b.customer"), "-s", f"a={csv}", "-s"]
    commands = {
        "DuckDB": _python(f"print(*duckdb.sql({theirs!r}).fetchall()[0])"),
        "CSV and Parquet": [*query, f"b={parquet}"],
        "CSV and PostgreSQL": [*query, f"b={setting.urls['pg']}"],
    }

    def is_right(text: bytes) -> bool:
        return text.decode().split()[-1:] == [str(answer)]

    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder:
        ways = {name: partial(_trial, command, folder, is_right) for name, command in commands.items()}
        seconds = medians(ways, setting.samples(7), 1)
    # DuckDB reads the two files both times, so only the first line compares like with like.
    return [
        Line(f"A first query, {name}, against DuckDB", seconds[name], seconds["DuckDB"], "ratio", target)
        for name, target in (("CSV and Parquet", 1.7), ("CSV and PostgreSQL", None))
    ]
