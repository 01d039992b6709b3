"""The queries of a workload, one in each file."""

import re
from dataclasses import dataclass
from pathlib import Path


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

    def mentions(self, table: str) -> bool:
        return re.search(rf"(?<!AS )\b{table}\b", self.sql) is not None


def read_queries(folder: Path, last: tuple[str, ...] = ()) -> dict[str, Query]:
    names = [*sorted({path.stem for path in folder.glob("*.sql")} - set(last)), *last]
    return {name: Query(name, (folder / f"{name}.sql").read_text().strip()) for name in names}
