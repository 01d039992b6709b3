"""Rewrites a piece as a query on the tables that store its fragments. What their source cannot do stays local."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from plait.algebra import ranges, types
from plait.algebra.queries import (
    COMPARISONS,
    COUNT_ROWS,
    MIRRORED,
    Call,
    Expr,
    LeftJoin,
    Literal,
    Output,
    Ref,
    Relation,
    Scan,
    Select,
    SortKey,
    Subquery,
    in_subqueries,
    rewritten,
    under_alias,
    walk,
    with_scan_filter,
)
from plait.algebra.tables import Column, Table, TableName, distinct_names, fold
from plait.embedded import quote_name
from plait.fragments.pieces import Piece, sorted_conditions
from plait.sources.dialect import Inexact, Offer, require
from plait.sources.duckdb.dialect import DuckDBDialect

FETCHED = "fetched"
_TRUE = Literal("true", types.BOOLEAN)


@dataclass(frozen=True)
class Localised:
    query: Select
    """What the source is asked."""
    columns: tuple[int | Literal, ...] = ()
    """For each of the piece's outputs, its place among the query's, or its constant."""
    counter: int | None = None
    """The place of a `count(*)` that is added if all group keys are constants. A row where it is 0 is dropped."""
    rest: str | None = None
    """A query that makes the piece's rows from each batch of `FETCHED`, in the place of `columns`."""


class Localiser:
    def __init__(
        self, query: Select, piece: Piece, tables: Mapping[str, Table], offer: Offer, most_files: int | None = None
    ) -> None:
        """`tables` has, for each alias, the table that stores the piece's fragment."""
        is_split = most_files is not None and any(table.files > most_files for table in tables.values())
        self._most_tables = 1 if is_split or "join" in offer.forbid else offer.dialect.max_tables
        self._fragments, self._tables, self._offer = piece.fragments, dict(tables), offer
        self._query = replace(query, where=piece.where)
        for alias, fragment in piece.fragments.items():
            for condition in fragment.conditions:
                self._query = with_scan_filter(self._query, alias, under_alias(condition, alias))
        self._unseen = {
            Ref(alias, column)
            for alias, fragment in piece.fragments.items()
            if tables[alias].is_open
            for column in (*_columns(self._query, alias), *fragment.read)
            if column.name not in fragment.constants and stored_column(tables[alias], column.name) is None
        }
        """The columns that a sample lacked. They are NULL only in rows that are checked for further fields."""
        self._tables |= {ref.alias: tables[ref.alias].starred for ref in self._unseen}

    def localised(self) -> Localised | None:
        """None for a join that the source cannot compute."""
        try:
            return self._whole()
        except Inexact:
            return self._reduced() if len(self._tables) == 1 else None

    def meaning(self, ref: Ref) -> Ref | Literal:
        """The stored column or the constant that a column of the fragmented table is in this piece."""
        if (constant := self._fragments[ref.alias].constants.get(ref.column.name)) is not None:
            return constant
        if (column := stored_column(self._tables[ref.alias], ref.column.name)) is None:
            return Literal(None, ref.type)
        if not (_computes_as(column.type, ref.type) or _may_widen_to(column, ref.type)):
            assert column.storage is not None
            table = next(scan.table.name.name for scan in self._query.scans() if scan.alias == ref.alias)
            storage = replace(column.storage, overridden=True, overridden_by=table)
            column = replace(column, type=ref.type, storage=storage)
        return Ref(ref.alias, column)

    def _whole(self) -> Localised:
        offer, given = self._offer, self._query
        is_grouped = any(level.group is not None or level.ranking for level in given.levels())
        require(
            len(self._tables) <= self._most_tables
            and not (is_grouped and "aggregate" in offer.forbid)
            and not any(fragment.sql for fragment in self._fragments.values())
            and not self._unseen
        )
        for level in given.levels():
            for join in (each for each in level.relations if isinstance(each, LeftJoin)):
                # Where the join finds no row, a constant must become NULL.
                elsewhere = replace(level, relations=tuple(each for each in level.relations if each is not join))
                for scan in (each for each in join.relations if isinstance(each, Scan)):
                    self._require_columns([Ref(scan.alias, column) for column in _columns(elsewhere, scan.alias)])
        query = self._select(given)
        outputs = [each for each in query.outputs if not isinstance(each.value, Literal)]
        columns = tuple(it.value if isinstance(it.value, Literal) else outputs.index(it) for it in query.outputs)
        group = query.group and tuple(key for key in query.group if not isinstance(key, Literal))
        counter = len(outputs) if query.group and not group else None
        if counter is not None:
            outputs.append(Output(distinct_names([*(each.name for each in outputs), "rows"])[-1], COUNT_ROWS))
        if ranking := query.ranking:
            partition = tuple(key for key in ranking.partition if not isinstance(key, Literal))
            ranking = replace(ranking, partition=partition, order=_varying(ranking.order))
        query = replace(query, outputs=tuple(outputs), group=group, order=_varying(query.order), ranking=ranking)
        require(offer.dialect.can_answer(query) and not offer.dialect.nested_scans(query))
        return Localised(query, columns, counter)

    def _reduced(self) -> Localised:
        """Sends only a filtered scan, and computes the rest on each batch of its rows.

        That is sound because the groups and the first rows of all pieces are merged afterwards.
        """
        ((alias, fragment),), dialect = self._fragments.items(), self._offer.dialect
        sent, checked = [], []
        for condition in self._query.where:
            try:
                require(self._unseen.isdisjoint(walk(condition)))
                pushed = dialect.push(self._value(condition))
            except Inexact:
                checked.append(condition)
            else:
                sent += [pushed.sent] if pushed.sent not in (None, _TRUE) else []
                checked += [condition] if pushed.recheck else []
        rest = replace(self._query, where=tuple(checked))
        wanted = dict.fromkeys([*_columns(rest, alias), *fragment.read])
        meanings = {column: self.meaning(Ref(alias, column)) for column in wanted}
        outputs = tuple(Output(column.name, ref) for column, ref in meanings.items() if isinstance(ref, Ref))
        items = ", ".join(
            f"CAST({DuckDBDialect().literal(it) if isinstance(it, Literal) else quote_name(column.name)} "
            f"AS {column.type}) AS {quote_name(column.name)}"
            for column, it in meanings.items()
        )
        rows = f"FROM (SELECT {items or '1'} FROM {FETCHED}){fragment.sql and f' WHERE {fragment.sql}'}"
        query = Select(outputs, (Scan(self._tables[alias], alias),), tuple(filter(None, sent)))
        return Localised(query, rest=DuckDBDialect({rest.scans()[0].table: rows}).statement(rest))

    def _select(self, query: Select) -> Select:
        moved = rewritten(query, self._value, _reading(self._tables))
        return replace(moved, where=tuple(each for each in moved.where if each != _TRUE))

    def _value(self, expr: Expr) -> Expr:
        if isinstance(expr, Ref):
            return self.meaning(expr)
        if isinstance(expr, Subquery):
            self._require_columns([expr.operand, *expr.query.expressions()])
            return replace(expr, query=self._select(expr.query), operand=expr.operand and self._value(expr.operand))
        if isinstance(expr, Literal):
            return expr
        args = tuple(map(self._value, expr.args))
        if expr.op not in COMPARISONS:
            self._require_columns(expr.args)
        elif isinstance(left := args[0], Literal):
            right = args[1]
            return _decided(expr.op, left, right) if isinstance(right, Literal) else Call(MIRRORED[expr.op], args[::-1])
        return replace(expr, args=args)

    def _require_columns(self, operands: Sequence[Expr | None]) -> None:
        """Refuses a column that is constant in the fragment. A source would type and collate it by its own rules."""
        require(not any(isinstance(each, Ref) and isinstance(self.meaning(each), Literal) for each in operands))


def apart(query: Select, piece: Piece, names: Mapping[str, str]) -> tuple[dict[str, tuple[Select, Piece]], str]:
    """Splits a join into a piece for each alias, and a local query that reads their rows as the tables `names`."""
    own, shared = sorted_conditions(query, piece.where)
    joined = replace(query, where=tuple(shared))
    singles = {}
    for scan in query.scans():
        outputs = tuple(Output(column.name, Ref(scan.alias, column)) for column in _columns(joined, scan.alias))
        fragments = {scan.alias: piece.fragments[scan.alias]}
        singles[scan.alias] = Select(outputs, (scan,)), Piece(fragments, tuple(own.get(scan.alias, ())))

    tables = {alias: Table(TableName("", "", name), ()) for alias, name in names.items()}

    def local(level: Select) -> Select:
        return rewritten(level, lambda expr: in_subqueries(expr, local), _reading(tables))

    return singles, DuckDBDialect().statement(local(joined))


def stored_column(table: Table, name: str) -> Column | None:
    namesakes = [column for column in table.columns if fold(column.name) == fold(name)]
    return next((column for column in namesakes if column.name == name), namesakes[0] if namesakes else None)


def _varying(keys: Sequence[SortKey]) -> tuple[SortKey, ...]:
    return tuple(key for key in keys if not isinstance(key.value, Literal))


def _computes_as(stored: str, wanted: str) -> bool:
    """Whether a source may compute with a column as it is. An integer that is too large fails when it arrives."""
    if stored == wanted or not all(types.is_integer(each) or types.is_decimal(each) for each in (stored, wanted)):
        return stored == wanted
    if types.HUGEINT in (stored, wanted) or types.is_integer(wanted):
        return types.is_integer(stored) and types.HUGEINT not in (stored, wanted)
    (precision, scale), (most, finest) = types.digits(stored), types.digits(wanted)
    return scale <= finest and precision - scale <= most - finest


def _may_widen_to(stored: Column, wanted: str) -> bool:
    """Whether a decimal whose scale is learned can be read in its own type, so that a finer value still widens it."""
    is_learned = stored.storage is not None and stored.storage.digits is not None and not stored.is_overridden
    are_decimals = types.is_decimal(stored.type) and types.is_decimal(wanted)
    return is_learned and are_decimals and types.digits(stored.type)[1] <= types.digits(wanted)[1]


def _decided(op: str, left: Literal, right: Literal) -> Literal:
    if left.text is None or right.text is None:
        return Literal(None, types.BOOLEAN)
    try:
        ours, theirs = ranges.ordered(left.text, left.type), ranges.ordered(right.text, right.type)
    except ranges.Unordered:
        raise Inexact from None
    holds = {"<": ours < theirs, "=": ours == theirs, ">": ours > theirs}
    return Literal(str(any(holds[sign] for sign in op)).lower(), types.BOOLEAN)


def _columns(query: Select, alias: str) -> list[Column]:
    nodes = (node for level in query.levels() for node in walk(*level.expressions()))
    return list(dict.fromkeys(node.column for node in nodes if isinstance(node, Ref) and node.alias == alias))


def _reading(tables: Mapping[str, Table]) -> Callable[[Relation], Relation]:
    """Replaces the table of each scan, by its alias."""
    return lambda each: Scan(tables[each.alias], each.alias) if isinstance(each, Scan) else each
