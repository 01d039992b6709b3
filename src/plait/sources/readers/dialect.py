"""The dialect of a reader. Nothing is exact there, so no mistake in its filtering can add a row to an answer."""

from collections.abc import Iterable

from plait.algebra.costs import Costs
from plait.algebra.queries import Expr, Ref, Scan, Select
from plait.embedded import quote_name
from plait.sources.dialect import Dialect, Pushdown
from plait.sources.readers import filters
from plait.sources.readers.protocol import Filter


class ReaderDialect(Dialect):
    tier = "scans only"
    families = frozenset()
    max_tables = 1
    max_statement_bytes = 1 << 20
    knows_columns = False
    costs = Costs(scan=0.2e-6, value=1e-6)

    def can_filter(self, ref: Ref) -> bool:
        return filters.is_filterable(ref)

    def can_run(self, query: Select) -> bool:
        is_scan = len(query.relations) == 1 and isinstance(query.relations[0], Scan)
        are_columns = all(isinstance(output.value, Ref) for output in query.outputs)
        return is_scan and are_columns and not (query.where or query.order) and query.group is None

    def can_answer(self, query: Select) -> bool:
        return self.can_run(query)

    def push(self, condition: Expr) -> Pushdown:
        return Pushdown(filters.weakened(condition), recheck=True)

    def statement(self, query: Select) -> str:
        columns = ", ".join(map(quote_name, columns_of(query)))
        where = " AND ".join(self.conditions(query.where))
        return f"SCAN {quote_name(query.scans()[0].table.name.name)} ({columns}){where and f' WHERE {where}'}"

    def conditions(self, conditions: Iterable[Expr]) -> list[str]:
        return [_shown(each) for condition in conditions for each in filters.filters_of(condition)]


def columns_of(query: Select) -> list[str]:
    """The stored names of the columns to read. There is at least one, as an Arrow table may lose its length without."""
    columns = [each.value.column for each in query.outputs if isinstance(each.value, Ref)]
    return list(dict.fromkeys(each.stored_name for each in columns or query.scans()[0].table.columns[:1]))


def _shown(filter_: Filter) -> str:
    column, op, value = filter_
    texts = [repr(each) if isinstance(each, str) else str(each) for each in (value if op == "in" else [value])]
    return f"{quote_name(column)} {f'IN ({chr(44).join(texts)})' if op == 'in' else f'{op} {texts[0]}'}"
