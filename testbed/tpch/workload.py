"""The 22 TPC-H queries with their validation parameters, and the Unity paper's small and large query."""

import re
from dataclasses import dataclass
from pathlib import Path

from testbed.tpch.schema import TABLES


@dataclass(frozen=True)
class Query:
    """In the query files, only the outermost ORDER BY and LIMIT begin a line, and they name result columns."""

    name: str
    sql: str

    @property
    def order(self) -> list[str]:
        clause = re.search(r"^ORDER BY (.+)$", self.sql, re.MULTILINE)
        return [term.split()[0] for term in clause[1].split(",")] if clause else []

    @property
    def without_limit(self) -> str:
        return re.sub(r"\nLIMIT \d+$", "", self.sql)

    @property
    def tables(self) -> set[str]:
        return set(re.findall(r"(?<!AS )\b\w+", self.sql)) & TABLES.keys()


_FOLDER = Path(__file__).parent / "queries"
_NAMES = [*(f"q{number:02}" for number in range(1, 23)), "small", "large"]
QUERIES = {name: Query(name, (_FOLDER / f"{name}.sql").read_text().strip()) for name in _NAMES}
