"""Generates queries over a federation. Each has one right answer, unless it has a `CUT` or a `ROUNDED` node."""

import itertools
import random
import re
from collections.abc import Sequence

from hunt.expressions import Expressions, Scope, Value
from hunt.federations import DOMAIN_OF, Federation, Table
from hunt.trees import COUNT, CUT, OPTIONAL, ORDER, ROUNDED, Node, listed, node

_JOINS = {"": 12, "LEFT ": 10, "RIGHT ": 3, "FULL ": 2, "SEMI ": 2, "ANTI ": 2, "CROSS ": 1}
_SET_OPERATIONS = ["UNION ALL"] * 3 + ["UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]
_FORMS = {"plain": 9, "distinct": 2, "grouped": 5, "total": 2, "window": 1}
_SHAPES = {
    "any": 22,
    "open join": 16,
    "subquery": 8,
    "over a union": 4,
    "set operation": 3,
    "probe": 6,
    "page": 5,
    "first rows": 5,
    "averages": 2,
    "cut": 1,
    "look-up": 1,
    "shared CTE": 3,
    "dashboard": 3,
    "fan-out": 3,
    "grouping sets": 2,
}
_CONVERTED_KEYS = (
    ("int", "text", "CAST({} AS VARCHAR) = {}"),
    ("int", "int", "CAST({} AS VARCHAR) = CAST({} AS VARCHAR)"),
    ("decimal", "decimal", "CAST({} AS VARCHAR) = CAST({} AS VARCHAR)"),
    ("date", "date", "CAST({} AS VARCHAR) = {}"),
    ("int", "int", "'0' || ({} % 10 + 10) = {}"),
    ("text", "int", "TRY_CAST({} AS INTEGER) = {}"),
    *(("decimal", "int", f"TRY_CAST({{}} AS {it}) = {{}}") for it in ("SMALLINT", "BIGINT", "DECIMAL(20, 0)")),
    ("decimal", "decimal", "TRY_CAST({} AS INTEGER) = TRY_CAST({} AS INTEGER)"),
    ("int", "decimal", "TRY_CAST({} AS DECIMAL(4, 1)) = {}"),
    ("int", "int", "{} + 1 = {}"),
    ("int", "int", "{} - 2 = {} % 3"),
    ("int", "int", "coalesce({}, 1) = coalesce({}, 1)"),
    ("int", "double", "{} = {}"),
    ("text", "text", "lower({}) = lower({})"),
    ("text", "text", "upper({}) = {}"),
    ("uuidtext", "uuid", "lower({}) = CAST({} AS VARCHAR)"),
    ("numeral", "numeral", "TRY_CAST({} AS INTEGER) = TRY_CAST({} AS BIGINT)"),
    ("timestamp", "date", "CAST({} AS DATE) = {}"),
    ("instant", "date", "CAST({} AS DATE) = {}"),
    ("timestamp", "date", "{} = {}"),
    ("instant", "date", "{} = {}"),
    ("timestamp", "date", "date_trunc('month', {}) = date_trunc('month', {})"),
)
"""Join conditions whose keys must be converted, each with the domains of its two columns."""
_TABLES = {"a": 8, "b": 8, "c": 8, "g": 6, "h": 3, "e": 1}


def query(chance: random.Random, federation: Federation) -> Node:
    return _Queries(chance, federation).statement()


class _Queries(Expressions):
    """In each method, `depth` is how many more levels may nest, and `outer` has the enclosing queries' columns."""

    def __init__(self, chance: random.Random, federation: Federation) -> None:
        super().__init__(chance)
        self._tables = {table.name: table for table in federation.tables}
        # A query mostly uses the tables of one source, since only a join of those can be sent.
        near, factor = self.pick(federation.tables).home, 10 if self.is_sendable else 1
        self._weights = {it.name: _TABLES[it.name] * (factor if it.home == near else 1) for it in federation.tables}
        self._cut_by = set() if isinstance(near, str) else set(re.findall(r"\w+", near[0].where))
        self._wants_union = self._wants_subquery = False
        """These make the next table in FROM a union, and give the next WHERE a subquery."""
        self._derives = 2.5
        """One table in this many is a subquery."""
        self._numbers = itertools.count(1)
        self._ctes: dict[str, list[str]] = {}
        self._keywords = ["", "", "RECURSIVE "]
        self._aliases: list[str] = []
        """The aliases of the stored tables that the query uses so far."""

    def statement(self) -> Node:
        definitions: list[Node] = []
        shape = self._weighted(_SHAPES)
        while self.one_in(10):
            name, domains = f"w{next(self._numbers)}", self._domains()
            body = self._recursion(name, domains) if self.one_in(5) else self._query(domains, [], 0)
            definitions.append(node("", f"{name} AS ({{}})", body))
            self._ctes[name] = domains
        if shape == "shared CTE":
            definitions.append(self._keyed_cte())
        parts = self._shaped(shape, self.pick([0, 1, 1, 1, 1, 2])).parts
        ctes = [node(OPTIONAL, f"WITH {self.pick(self._keywords)}{{}} ", listed(", ", definitions))] * bool(definitions)
        whole = Node("query", (*ctes, *parts))
        # Without its alias, a column may be ambiguous, or may mean that of a table in a nearer scope.
        return whole.unqualified(self.pick(self._aliases)) if self._aliases and self.one_in(3) else whole

    def link(self, ours: Scope, theirs: Scope) -> Node:
        sides = self.chance.sample([ours, theirs], 2)
        *domains, template = self.pick(_CONVERTED_KEYS)
        columns = [[it.sql for it in side if it.domain == domain] for side, domain in zip(sides, domains, strict=True)]
        if all(columns) and self.one_in(6):
            return node("bool", f"({template})", *map(self.pick, columns))
        return super().link(ours, theirs)

    def _recursion(self, name: str, domains: list[str]) -> Node:
        """The body of a recursive CTE. It terminates, since it only collects the distinct values of columns."""
        self._keywords = ["RECURSIVE "]
        first, _ = self._select(domains, [], 0, form="plain", joins=0)
        source, own = self._table()
        items = listed(", ", (self.column(domain, own) for domain in domains))
        on = self.link(_results("r", domains), own)
        return node("", f"({{}}) UNION SELECT {{}} FROM {name} r JOIN {{}} ON {{}}", first, items, source, on)

    def _weighted(self, weights: dict[str, int]) -> str:
        return self.chance.choices(list(weights), list(weights.values()))[0]

    def _domains(self) -> list[str]:
        return ["int", *(self.domain() for _ in range(self.pick([0, 1, 1, 2])))]

    # Queries

    def _shaped(self, shape: str, depth: int) -> Node:
        match shape:
            case "look-up":
                return self._look_up()
            case "shared CTE":
                by_keys = self.one_in(2)
                readers = [
                    self._reader(list(self._ctes)[-1], by_keys != self.one_in(8)) for _ in range(self.pick([2, 2, 3]))
                ]
                return node("query", "{}", listed(" UNION ALL ", readers))
            case "dashboard":
                return self._dashboard()
            case "fan-out":
                return self._fan_out()
            case "grouping sets":
                return self._grouping_sets()
            case "probe":
                return self._probe()
            case "page" if self.one_in(1.5):
                return self._page()
            case "page":
                self._derives = 6
                return self._query(self._domains(), [], min(depth, 1), joins=self.pick([0, 1, 1, 1, 2]), ordered=1)
            case "first rows":
                return self._over_partitions()
            case "averages":
                return self._averages(depth)
            case "cut":
                plain_join = {"form": "plain", "joins": self.pick([1, 1, 2])} if self.one_in(2) else {}
                select, _ = self._select(self._domains(), [], 0 if plain_join else depth, **plain_join)
                return node("query", "{}{}", select, node(CUT, " LIMIT {}", node(COUNT, self.pick(["2", "2", "1000"]))))
            case "over a union":
                self._wants_union = True
                return self._query(self._domains(), [], 0, joins=self.pick([0, 0, 0, 1]), ordered=1.5)
            case "open join":
                return self._open_join()
            case "set operation":
                self.rarity = 12
                body = self._set_operation(
                    [self.domain()] * self.pick([1, 1, 2]), [], 0, self.pick(_SET_OPERATIONS[3:])
                )
                return Node("query", (body,))
            case "subquery":
                self._wants_subquery = True
                return self._query(self._domains(), [], max(depth, 1), joins=self.pick([0, 0, 1]))
        return self._query(self._domains(), [], depth, joins=self.pick([0, 1, 1, 1, 2, 2][: 6 - depth]))

    def _open_join(self) -> Node:
        """A join that selects columns of every table, so that no wrong row hides behind an aggregate or a limit."""
        self._derives = self.pick([1.3, 1.3, 2, 20])
        source, own = self._from(self.pick([1, 1, 1, 2]), [], 1)
        shown = [each.sql for each in own if each.identifies and self.one_in(1.5)] or [own[0].sql]
        items = listed(", ", (f"{sql} AS c{place}" for place, sql in enumerate(shown)))
        if self.one_in(6):
            alias = self.pick(own).sql.partition(".")[0]
            items = node("", self.pick(["*", "*", f"{alias}.*", "COLUMNS('^(id|k|s|c0)$')"]))
        where = node(OPTIONAL, " WHERE {}", self.disjunction(own) if self.one_in(2) else self.condition(own))
        return node("query", "SELECT {} FROM {}{}", items, source, where if self.one_in(2) else "")

    def _keyed_cte(self) -> Node:
        """The definition of a CTE that begins with an integer column, by which it can mostly be narrowed."""
        name = f"w{next(self._numbers)}"
        source, own = self._from(self.pick([0, 0, 0, 1]), [], 0)
        key, domain = self.column("int", own), self.domain(own)
        tails = ["", "", " GROUP BY 1", " GROUP BY 1", " GROUP BY ROLLUP (1)", " ORDER BY 1, 2 LIMIT 4"]
        tail = self.pick(tails)
        value = self.aggregate(domain, own) if "GROUP" in tail else self.value(domain, own, 1)
        self._ctes[name] = ["int", domain]
        return node("", f"{name} AS (SELECT {{}} AS c0, {{}} AS c1 FROM {{}}{tail})", key, value, source)

    def _reader(self, cte: str, is_joined: bool) -> Node:
        """A SELECT that wants some of a CTE's rows: by a condition, by the keys of another table, or by both."""
        alias = f"t{next(self._numbers)}"
        source, own = node("from", f"{cte} {alias}"), _results(alias, self._ctes[cte])
        if is_joined:
            other, theirs = self._table(is_stored=True)
            on = node("bool", f"({own[0].sql} = {{}})", self.column("int", theirs))
            join = self.pick(["", "", "", "RIGHT ", "RIGHT ", "SEMI ", "SEMI ", "LEFT "])
            source = node(
                "from",
                f"({{}} {join}JOIN {{}} ON {{}})",
                source,
                other,
                self.link(own, theirs) if self.one_in(4) else on,
            )
        where = (
            node(OPTIONAL, " WHERE {}", self.condition(own[: self.pick([1, 1, 2])], 1))
            if not is_joined or self.one_in(2)
            else ""
        )
        return node("", f"SELECT {alias}.* FROM {{}}{{}}", source, where)

    def _page(self) -> Node:
        """A top-N whose first sort key has ties, which a later key breaks or a grouping merges."""
        source, own = self._from(self.pick([0, 1, 1]), [], 0)
        first = self.column(self.pick(["int", "bool", self.domain(own)]), own)
        second, tail = self.pick(
            [("count(*)", " GROUP BY 1"), (f"hash({own[0].sql})", ""), (self.column(self.domain(own), own), "")]
        )
        keys = ", ".join(str(self.sort_key(place)) for place in "12")
        order = node(ORDER, f" ORDER BY {keys} LIMIT {{}}", node(COUNT, self.pick("1123")))
        where = self._local_filter(own) if self.one_in(2) else ""
        return node(
            "query", f"SELECT {{}} AS c0, {{}} AS c1 FROM {{}}{{}}{tail}{{}}", first, second, source, where, order
        )

    def _local_filter(self, scope: Scope) -> Node:
        """A WHERE that Plait must check itself, and that keeps a good part of the rows."""
        column = self.column("int", scope)
        return node(OPTIONAL, f" WHERE TRY({{}} % 2 = {self.pick('01')})", column)

    def _over_partitions(self) -> Node:
        """A query that may filter and join the rows of a window or of DISTINCT ON."""
        source, own = self._from(self.pick([0, 0, 0, 1]), [], 0)
        domains = ["int", self.domain(own), "int"]
        key = self.column(domains[1], own) if self.one_in(1.3) else self.value(domains[1], own, 1)
        keys = listed(", ", [key, *[self.column(self.domain(own), own)] * self.one_in(5)])
        order = listed(", ", (self.sort_key(self.value(self.domain(own), own, 1)) for _ in range(self.pick([1, 1, 2]))))
        function = self.pick(["row_number", "row_number", "rank", "dense_rank", "DISTINCT ON"])
        whole = "".join(f", {each.sql}" for each in own if each.identifies and "rank" not in function)
        rank = node("", f"{function}() OVER (PARTITION BY {{}} ORDER BY {{}}{whole})", keys, order)
        bound = node("", f"{self.pick(['=', '=', '<=', '<', '>'])} {{}}", node(COUNT, self.pick("11223")))
        where = self.pick([node(OPTIONAL, " WHERE {}", self.condition(own)), self._local_filter(own), ""])
        last = self.window("int", own) if self.one_in(8) else own[0].sql
        body = node("", "{} AS c1, {} AS c2 FROM {}{}", key, last, source, where)
        alias = f"t{next(self._numbers)}"
        scope, conditions = _results(alias, domains), []
        if function == "DISTINCT ON":
            inner = node("", f"SELECT DISTINCT ON ({{}}) 1 AS c0, {{}} ORDER BY {{}}{whole}", keys, body, order)
        elif self.one_in(2):
            inner = node("", "SELECT {} AS c0, {}{}", rank, body, node(OPTIONAL, " QUALIFY {} {}", rank, bound))
        else:
            inner, conditions = node("", "SELECT {} AS c0, {}", rank, body), [node("bool", f"{alias}.c0 {{}}", bound)]
        conditions += [self.condition([self.pick(scope[1:])], 0)] * self.one_in(3)
        shown, source = [each.sql for each in scope], node("from", f"({{}}) {alias}", inner)
        if self.one_in(2):
            other, theirs = self._table()
            on = listed(
                " AND ", [self.link(theirs, scope[1:]), *([conditions.pop(0)] if conditions and self.one_in(2) else [])]
            )
            source = node("from", f"{{}} {self.pick(['', '', 'LEFT ', 'RIGHT '])}JOIN {{}} ON {{}}", other, source, on)
            shown.append(theirs[0].sql)
        where = node(OPTIONAL, " WHERE {}", listed(" AND ", conditions)) if conditions else ""
        return node("query", "SELECT {} FROM {}{}", listed(", ", shown), source, where)

    def _probe(self) -> Node:
        """A query with many expressions over one table, which a source computes either all or not at all."""
        self.is_sendable, self.rarity = True, 2
        source, own = self._table()
        items = [node("", "count(*) FILTER ({})", self.condition(own, 1)) for _ in range(3)]
        items += [node("", self.pick(["min({})", "max({})"]), self.value(self.domain(own), own)) for _ in range(2)]
        key = self.column(self.domain(own), own) if self.one_in(2) else self.value(self.domain(own), own)
        return node("query", "SELECT {}, {} FROM {} GROUP BY 1", key, listed(", ", items), source)

    def _dashboard(self) -> Node:
        """Aggregates of the same tables under different conditions, which may share a scan."""
        self.is_sendable = True
        source, own = self._from(self.pick([0, 0, 1]), [], 0)
        common = node(OPTIONAL, "{} AND ", self.condition(own, 0)) if self.one_in(3) else ""
        domain, key = self.pick(["int", self.domain(own)]), self.column(self.domain(own), own)
        tiles = [
            node("", "{} AS c0 FROM {} WHERE {}{}", self.aggregate(domain, own), source, common, self.condition(own, 1))
            for _ in range(self.pick([2, 3, 4]))
        ]
        if self.one_in(2):
            return node("query", "SELECT {}", listed(", ", (node(domain, "(SELECT {})", each) for each in tiles)))
        grouped = (node("", "SELECT {}, {} GROUP BY 1", key, each) for each in tiles)
        return node("query", "{}", listed(" UNION ALL ", grouped))

    def _fan_out(self) -> Node:
        """Aggregates over joins that multiply rows, so that several tables may each be aggregated first."""
        self.is_sendable = True
        source, first = self._table()
        own = list(first)
        for _ in range(self.pick([1, 2])):
            table, theirs = self._table()
            on = node("bool", "({} = {})", self.column("int", first), self.column("int", theirs))
            source, own = (
                node("from", f"({{}} {self.pick(['', 'LEFT '])}JOIN {{}} ON {{}})", source, table, on),
                own + theirs,
            )
        counted = node("int", "count({})", self.pick([each.sql for each in own if each.identifies]))
        items = listed(", ", [counted, *(self.aggregate(self.pick(["int", self.domain(own)]), own) for _ in range(2))])
        return node("query", "SELECT {}, {} FROM {} GROUP BY 1", self.column("int", own), items, source)

    def _grouping_sets(self) -> Node:
        """Grouping sets over a subquery whose columns are made of each other, so that their texts could be confused."""
        self.is_sendable = True
        source, own = self._table()
        base, other = self.value("int", own, 1), self.value(self.domain(own), own, 1)
        forms = ["{}", "{} + 1", "{} + 1", "{} % 2", "hex({})"]
        first, second = (node("", self.pick(forms), base) for _ in range(2))
        inner = node("", "SELECT {} AS c0, {} AS c1, {} AS c2 FROM {}", first, second, other, source)
        sets = self.pick(["ROLLUP (c0, c1)", "CUBE (c0, c1)", "GROUPING SETS ((c0, c2), (c1), ())", "c0, ROLLUP (c1)"])
        shown = self.pick(["c0, c1", "c0, c1 IS NULL", "c0, c1, grouping(c0, c1)"])
        return node("query", f"SELECT {shown}, count(*), max(c2) FROM ({{}}) t GROUP BY {sets}", inner)

    def _look_up(self) -> Node:
        table = self._tables[self._weighted(_TABLES)]
        names = self.chance.sample([column.name for column in table.columns], 4)
        keys = [
            node("", f"{name} = {{}}", node("int", self.pick([*"012345", "1.0", "1.5", "'2'"]))) for name in table.key
        ]
        where = listed(" AND ", keys or ["id = 1"])
        return node("query", f"SELECT {{}} FROM {table.name} WHERE {{}}", listed(", ", names), where)

    def _averages(self, depth: int) -> Node:
        source, own = self._from(self.pick([0, 1, 1]), [], depth)
        value = self.value(self.pick(["int", "decimal", "double"]), own)
        # Terms of one sign cannot cancel, so the rounding stays small.
        term = node("double", "abs({}) / 10", value)
        total = node(ROUNDED, *self.pick([("avg({})", value), ("avg({})", value), ("sum({})", term)]))
        if self.one_in(3):
            return node("query", "SELECT {} AS c0 FROM {}", total, source)
        return node("query", "SELECT {} AS c0, {} AS c1 FROM {} GROUP BY 1", self.column("int", own), total, source)

    def _query(
        self, domains: list[str], outer: Scope, depth: int, joins: int | None = None, ordered: float = 4
    ) -> Node:
        """A SELECT or a set operation. One query in `ordered` has ORDER BY."""
        own: Scope = []
        if self.one_in(8):
            body = self._set_operation(domains, outer, max(depth - 1, 0), self.pick(_SET_OPERATIONS))
        else:
            body, own = self._select(domains, outer, depth, joins=joins)
        if not self.one_in(ordered):
            return Node("query", (body,))
        # The sort keys are positions, so that shrinking cannot drop a column and leave a valid query with a partial
        # order.
        places = self.chance.sample(range(1, len(domains) + 1), len(domains))
        first = self.sort_key(self.column(self.domain(own), own)) if own and self.one_in(3) else None
        keys = ", ".join(str(self.sort_key(str(place))) for place in places)
        offset = node(OPTIONAL, " OFFSET {}", node(COUNT, self.pick("12"))) if self.one_in(3) else ""
        limit = node(OPTIONAL, " LIMIT {}{}", node(COUNT, self.pick("01122233355")), offset) if self.one_in(1.1) else ""
        order = node(ORDER, f" ORDER BY {{}}{keys}{{}}", node(OPTIONAL, "{}, ", first) if first else "", limit)
        return Node("query", (body, order))

    def _set_operation(self, domains: list[str], outer: Scope, depth: int, op: str, form: str | None = None) -> Node:
        branches = [self._select(domains, outer, depth, form=form)[0] for _ in range(self.pick([2, 2, 2, 3]))]
        body = node(f"rows of {domains}", f"({{}}) {op} ({{}})", *branches[:2])
        for branch in branches[2:]:
            body = node(body.sort, f"({{}}) {op if form else self.pick(_SET_OPERATIONS)} ({{}})", body, branch)
        return body

    def _select(
        self, domains: list[str], outer: Scope, depth: int, *, form: str | None = None, joins: int | None = None
    ) -> tuple[Node, Scope]:
        """A SELECT, and the columns by which it may be ordered."""
        has_subquery, self._wants_subquery = self._wants_subquery, False
        source, own = self._from(
            self.pick([0, 0, 0, 0, 1]) if joins is None else joins, outer, 0 if has_subquery else depth
        )
        conditions = [self._filter(own, depth) for _ in range(self.pick([0, 0, 0, 1, 1, 1, 2]))]
        conditions[:1] = [self._subquery_test(own, depth)] if has_subquery else conditions[:1]
        conditions += [self.link(own, outer)] if outer and self.one_in(1.2) else []
        tail = [node(OPTIONAL, " WHERE {}", listed(" AND ", conditions))] if conditions else []
        form, seen = form or self._weighted(_FORMS), [*own, *outer] if self.one_in(5) else own
        if form == "total":
            items = [self.aggregate(domain, own) for domain in domains]
        elif form == "grouped":
            items = self._grouped(domains, own, tail)
        else:
            items = [self._item(domain, seen, depth) for domain in domains]
        if form == "window":
            items[-1] = self.window(domains[-1], own)
            tail += [node(OPTIONAL, " QUALIFY {} <= 2", self.window("int", own))] * self.one_in(4)
        named = listed(", ", (node("", f"{{}} AS c{place}", item) for place, item in enumerate(items)))
        distinct = node(OPTIONAL, "DISTINCT ") if form == "distinct" or self.one_in(30) else ""
        select = node(f"rows of {domains}", "SELECT {}{} FROM {}{}", distinct, named, source, Node("", tuple(tail)))
        return select, own if form == "plain" and not distinct else []

    def _item(self, domain: str, scope: Scope, depth: int) -> Node:
        if depth and self.one_in(14):
            return self._subquery_test(scope, depth) if domain == "bool" else self._scalar(domain, scope, depth)
        lists = [each.sql for each in scope if each.domain == "list"]
        if domain == "int" and lists and self.one_in(12):
            return node(domain, f"unnest({self.pick(lists)})")
        return self.value(domain, scope)

    def _grouped(self, domains: list[str], own: Scope, tail: list[Node]) -> list[Node]:
        """Returns the select items of a grouped query, and adds its GROUP BY and HAVING to `tail`."""
        drawn = {place: self.value(domain, own, 1) for place, domain in enumerate(domains) if self.one_in(1.8)}
        keys = {place: key for place, key in drawn.items() if any(each.sql in str(key) for each in own)}
        more = [self.column(self.domain(own), own)] if not keys or self.one_in(4) else []
        grouping = self.pick(["{}"] * 10 + ["ROLLUP ({})", "CUBE ({})"])
        tail.append(node(OPTIONAL, f" GROUP BY {grouping}", listed(", ", [*keys.values(), *more])))
        if self.one_in(2.5):
            domain = self.pick(["int", self.domain(own)])
            having = f" HAVING {{}} {self.pick(['<', '>', '>=', '<>'])} {{}}"
            tail.append(node(OPTIONAL, having, self.aggregate(domain, own), self.literal(domain)))
        return [keys.get(place) or self.aggregate(domain, own) for place, domain in enumerate(domains)]

    # FROM

    def _from(self, joins: int, outer: Scope, depth: int) -> tuple[Node, list[Value]]:
        if not joins:
            return (
                self._derived(outer, depth)
                if self._wants_union or (depth and self.one_in(self._derives))
                else self._table()
            )
        on_the_left = self.pick([joins - 1, self.chance.randrange(joins)])
        left, ours = self._from(on_the_left, outer, depth)
        if depth and self.one_in(25):
            right, theirs = self._derived([*outer, *ours], depth)
            return node("from", "({} CROSS JOIN LATERAL {})", left, right), ours + theirs
        if self.one_in(30):
            return self._as_of(left, ours)
        right, theirs = self._from(joins - 1 - on_the_left, outer, depth)
        join = self._weighted(_JOINS)
        scope = ours if join in ("SEMI ", "ANTI ") else ours + theirs
        if join == "CROSS ":
            return node("from", "({} CROSS JOIN {})", left, right), scope
        if joins == 1 and self.one_in(15) and _can_join_naturally(ours, theirs):
            return node("from", f"({{}} NATURAL {join}JOIN {{}})", left, right), scope
        if joins == 1 and self.one_in(6) and all(side[0].sql.endswith(".id") for side in (ours, theirs)):
            using = listed(", ", self.chance.sample(["id", "k", "k", "j", "s"], 1) + ["d"] * self.one_in(5))
            return node("from", f"({{}} {join}JOIN {{}} USING ({{}}))", left, right, using), scope
        on = [self.link(ours, theirs) for _ in range(self.pick([1, 1, 1, 1, 2]))]
        if self._cut_by and self.one_in(2):
            # Join on the columns by which the tables are cut into fragments.
            on = [node("bool", f"({x} = {y})") for x, y in _namesakes(ours, theirs, self._cut_by)] or on
        elif self.one_in(12):
            numbers = [[each for each in side if each.domain == "int"] for side in (ours, theirs)]
            on = [node("bool", f"({self.pick(numbers[0]).sql} = {self.pick(numbers[1]).sql})") for _ in range(2)]
        on += [self._filter(ours + theirs, int(depth and self.one_in(3)))] if self.one_in(4) else []
        return node("from", f"({{}} {join}JOIN {{}} ON {{}})", left, right, listed(" AND ", on)), scope

    def _as_of(self, left: Node, ours: list[Value]) -> tuple[Node, list[Value]]:
        """An as-of join on `id`, which is unique, so that the nearest row is never a tie."""
        right, theirs = self._table(is_stored=True)
        nearest = node("", f"{{}} {self.pick(['>=', '>', '<=', '<'])} {theirs[0].sql}", self.column("int", ours))
        equal = node(OPTIONAL, " AND {} = {}", self.column("int", ours), self.column("int", theirs))
        template = f"({{}} ASOF {self.pick(['', 'LEFT '])}JOIN {{}} ON {{}}{{}})"
        return node("from", template, left, right, nearest, equal if self.one_in(2) else ""), ours + theirs

    def _table(self, *, is_stored: bool = False) -> tuple[Node, list[Value]]:
        alias = f"t{next(self._numbers)}"
        if self._ctes and not is_stored and self.one_in(2):
            name = self.pick(list(self._ctes))
            return node("from", f"{name} {alias}"), _results(alias, self._ctes[name])
        table = self._tables[self._weighted(self._weights)]
        self._aliases.append(alias)
        return node("from", f"{table.name} {alias}"), _columns(alias, table)

    def _derived(self, outer: Scope, depth: int) -> tuple[Node, list[Value]]:
        alias, domains = f"t{next(self._numbers)}", self._domains()
        outer = outer if self.one_in(2) else []
        is_union, self._wants_union = self._wants_union or self.one_in(8), False
        if is_union:
            inner = self._set_operation(domains, outer, 0, "UNION ALL", "plain")
        elif self.one_in(3):
            # A subquery that rules must not flatten or prune: it has DISTINCT, or a column that is not NULL for a
            # missing row.
            source, own = self._table()
            domains = ["int", self.domain(own)]
            items = [self.column(domain, own) for domain in domains]
            is_distinct = self.one_in(2)
            if not is_distinct:
                items[1] = node(domains[1], "coalesce({}, {})", items[1], self.literal(domains[1]))
            inner = node("query", f"SELECT {'DISTINCT ' * is_distinct}{{}} AS c0, {{}} AS c1 FROM {{}}", *items, source)
        else:
            inner = self._query(domains, outer, depth - 1, ordered=2.5)
        return node("from", f"({{}}) {alias}", inner), _results(alias, domains)

    # Subqueries

    def _filter(self, scope: Scope, depth: int) -> Node:
        if not depth or not self.one_in(2.5):
            return self.condition(scope)
        test = self._subquery_test(scope, depth)
        return node("bool", "({} OR {})", test, self.condition(scope, 0)) if self.one_in(8) else test

    def _subquery_test(self, scope: Scope, depth: int) -> Node:
        domain, negation = self.domain(scope), self.pick(["", "NOT "])
        value, outer = self.value(domain, scope, 1), self.pick([scope, [], []])
        match self.chance.randrange(10):
            case 0 | 1 | 2:
                return node("bool", f"({negation}EXISTS ({{}}))", self._query(["int"], scope, depth - 1))
            case 3 | 4 | 5 | 6:
                inner = self._query([self.comparable(domain)], outer, depth - 1)
                return node("bool", f"({{}} {negation}IN ({{}}))", value, inner)
            case 7 if self.one_in(2):
                inner = self._query([domain, "int"], [], depth - 1)
                return node("bool", "(({}, {}) IN ({}))", value, self.column("int", scope), inner)
            case 7:
                op = self.pick(["< ANY", ">= ALL", "= ALL", "<> ANY"])
                return node("bool", f"({{}} {op} ({{}}))", value, self._query([domain], outer, depth - 1))
        return node("bool", f"({{}} {self.pick('<>=')} {{}})", value, self._scalar(domain, scope, depth))

    def _scalar(self, domain: str, outer: Scope, depth: int) -> Node:
        source, own = self._from(self.pick([0, 0, 0, 1]), outer, depth - 1)
        where = node(OPTIONAL, " WHERE {}", self.link(own, outer)) if self.one_in(1.3) else ""
        return node(domain, "(SELECT {} FROM {}{})", self.aggregate(domain, own), source, where)


def _by_name(scope: Scope) -> dict[str, Value]:
    return {each.sql.partition(".")[2]: each for each in scope}


def _namesakes(ours: Scope, theirs: Scope, names: set[str]) -> list[tuple[str, str]]:
    left, right = _by_name(ours), _by_name(theirs)
    return [(left[name].sql, right[name].sql) for name in sorted(names & left.keys() & right.keys())]


def _can_join_naturally(ours: Scope, theirs: Scope) -> bool:
    """Whether the scopes share column names, and all columns of the same name can be compared."""
    left, right = _by_name(ours), _by_name(theirs)
    return bool(names := left.keys() & right.keys()) and all(left[name].domain == right[name].domain for name in names)


def _columns(alias: str, table: Table) -> list[Value]:
    values = [Value(f"{alias}.{each.name}", DOMAIN_OF[each.name], each.name == "id") for each in table.columns]
    fields = [Value(f"{alias}.st.k", "int"), Value(f"{alias}.st.s", "text")]
    return values + fields * any(each.domain == "struct" for each in values)


def _results(alias: str, domains: Sequence[str]) -> list[Value]:
    return [Value(f"{alias}.c{place}", domain, identifies=True) for place, domain in enumerate(domains)]
