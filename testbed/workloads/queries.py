"""The queries of a workload, one in each file."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Query:
    name: str
    sql: str

    @property
    def is_ordered(self) -> bool:
        return self._clause(r"ORDER\s+BY") is not None

    @property
    def offset(self) -> int:
        clause = self._clause(r"OFFSET\s+(\d+)")
        return int(clause[1]) if clause else 0

    def without_limit(self, *tie_breakers: str) -> str:
        """The query for all of its rows. The tie breakers follow its own sort keys, if those can leave ties."""
        limit = self._clause("LIMIT|OFFSET")
        text = self.sql[: limit.start()] if limit else self.sql
        return "\n, ".join([text, *tie_breakers]) if self._clause(r"ORDER\s+BY(?!\s+ALL\b)\s+\S*") else text

    def _clause(self, pattern: str) -> re.Match[str] | None:
        """A match outside all quotes, comments and parentheses."""
        text = self.sql
        for hidden in (r"""'[^']*'|"[^"]*"|--.*""", r"\([^()]*\)"):
            while re.search(hidden, text):
                text = re.sub(hidden, lambda match: "#" * len(match[0]), text)
        return re.search(rf"\b(?:{pattern})(?!\w)", text, re.IGNORECASE)

    def mentions(self, table: str) -> bool:
        return re.search(rf"(?<!AS )\b{table}\b", self.sql) is not None


def read_queries(folder: Path, last: tuple[str, ...] = ()) -> dict[str, Query]:
    names = [*sorted({path.stem for path in folder.glob("*.sql")} - set(last)), *last]
    return {name: Query(name, (folder / f"{name}.sql").read_text().strip()) for name in names}
