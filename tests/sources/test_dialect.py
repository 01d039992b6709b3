"""The allow-lists: what a source is trusted to compute, it computes as DuckDB does, on every awkward value."""

import base64
import itertools
import re
from collections import Counter
from dataclasses import replace

import psycopg
import pyarrow as pa
import pytest

import plait
from plait.algebra import types
from plait.algebra.functions import time
from plait.algebra.functions.row import Kind
from plait.algebra.queries import (
    COMPARISONS,
    Call,
    Derived,
    LeftJoin,
    Literal,
    Output,
    Ref,
    Scan,
    Select,
    SortKey,
    Subquery,
    calls,
    walk,
)
from plait.algebra.tables import Column, Table, TableName
from plait.algebra.types import Family
from plait.sources.dialect import Inexact
from plait.sources.duckdb.dialect import DuckDBDialect
from plait.sources.postgres.dialect import PostgresDialect
from tests.algebra.examples import ROWS, examples
from tests.sources.reading import as_texts, read, ref, rows_of, select
from tests.sources.stored_types import ALL, DATABASES, quoted

COMPARABLE = [stored for stored in ALL if types.family(stored.type) is not Family.OTHER]
COMPUTABLE = [stored for stored in COMPARABLE if "all" not in stored.local]
INTEGERS = [stored for stored in COMPUTABLE if types.is_integer(stored.type)]

# Constants that the column does not hold, or could not.
STRANGERS = {
    Family.BOOLEAN: [],
    Family.EXACT: ["-1", "70", "0.5", "0.105", "4294967296", "9223372036854775807", "18446744073709551615::UBIGINT"],
    Family.DOUBLE: ["0.251::DOUBLE", "'NaN'::DOUBLE", "'Infinity'::DOUBLE"],
    Family.TEXT: ["'k '", "'K'", "'😀'", "'1'", "'7.0'"],
    Family.DATE: ["DATE '2024-02-01'", "DATE 'infinity'"],
    Family.TIMESTAMP: [
        "TIMESTAMP '2024-02-29 00:00:00.4'",
        "TIMESTAMP '2024-02-29 00:00:00.0005'",
        "TIMESTAMP '-infinity'",
    ],
    Family.TIMESTAMPTZ: ["TIMESTAMPTZ '1960-01-01'", "TIMESTAMPTZ '2100-01-01'"],
    Family.FLOAT: ["0.251::FLOAT", "'NaN'::FLOAT"],
    Family.TIME: ["TIME '09:30:00.4'", "TIME '09:30:00.6'"],
    Family.INTERVAL: ["INTERVAL '-27 days'", "INTERVAL '-648 hours'", "INTERVAL '1 day -24:00:00.000001'"],
    Family.BLOB: ["'k'::BLOB", "'2024-02-29'::BLOB"],
    Family.UUID: ["UUID '{A0000000-0000-0000-0000-00000000000B}'"],
}


def literals(stored, oracle):
    own = [f"CAST({quoted(text)} AS {stored.type})" for text in stored.texts]
    asked = ", ".join(f"[({each})::VARCHAR, typeof({each})]" for each in own + STRANGERS[types.family(stored.type)])
    found = dict.fromkeys(Literal(*pair) for pair in oracle.execute(f"SELECT {asked}").fetchall()[0])
    return [each for each in found if types.are_comparable(each.type, stored.type)]


def sql(literal):
    return f"CAST({quoted(literal.text)} AS {literal.type})"


def conditions(stored, table, constants):
    """Each in DuckDB's SQL and in the algebra."""
    a, b = ref(table, "a"), ref(table, "b")
    for place, op in enumerate([*sorted(COMPARISONS), "not_distinct"]):
        spelled = "IS NOT DISTINCT FROM" if op == "not_distinct" else op
        yield f"a {spelled} b", Call(op, (a, b))
        for each in constants if op == "=" else constants[place % 3 :: 3]:
            yield f"a {spelled} {sql(each)}", Call(op, (a, each))
    for first, second in zip(constants[::2], constants[1::2], strict=False):
        if types.are_comparable(a.type, first.type, second.type):
            yield f"a IN ({sql(first)}, {sql(second)})", Call("in", (a, first, second))
    low, high = Call(">", (a, constants[0])), Call("<", (b, constants[1]))
    for op in ("and", "or"):
        yield f"a > {sql(constants[0])} {op} b < {sql(constants[1])}", Call(op, (low, high))
    yield "a IS NULL", Call("is_null", (a,))


def has_no_spelling(literal):
    """Whether a dialect may decline this constant."""
    text, family = literal.text or "", types.family(literal.type)
    if family is Family.EXACT:
        return abs(float(text or 0)) > 1e9 or "." in text
    if family is Family.TEXT:
        return "\0" in text
    return "inf" in text or "nan" in text or "BC" in text or text[:5] == "12345"


def check_conditions(specimen, cases, *, negated=True):
    """Asserts that what is sent keeps the rows that it should. Returns the conditions that are not exact."""
    cases = cases + [(f"NOT ({text})", Call("not", (call,))) for text, call in cases if negated]
    truths = specimen.answer(f"SELECT {', '.join(text for text, _ in cases)} FROM {specimen.name} ORDER BY id")
    wrong, inexact = {}, []
    specimen.session.begin()
    try:
        for (text, call), holds in zip(cases, truths.columns, strict=True):
            pushed = specimen.session.dialect.push(call)
            inexact += [call] * pushed.recheck
            if pushed.sent is not None:
                query = select(specimen.table, "id", where=(pushed.sent,))
                found = set(rows_of(specimen.session, query)["id"].to_pylist())
                wanted = {place for place, truth in enumerate(holds.to_pylist()) if truth}
                if not (found >= wanted if pushed.recheck else found == wanted):
                    wrong[text] = specimen.session.dialect.statement(query), found - wanted, wanted - found
    finally:
        specimen.session.end()
    assert not wrong
    return inexact


@pytest.mark.parametrize("stored", COMPARABLE, ids=str)
def test_conditions(specimen, stored):
    made = specimen(stored)
    constants = literals(stored, made.oracle)
    cases = list(conditions(stored, made.table, constants))
    inexact = check_conditions(made, cases)
    if "all" in stored.local:
        assert [call.op for _, call in cases if call not in inexact] in ([], ["is_null"])
    else:
        doubtful = set(filter(has_no_spelling, constants))
        assert [text for text, call in cases if call in inexact and doubtful.isdisjoint(walk(call))] == []


@pytest.mark.parametrize("stored", INTEGERS, ids=str)
def test_key_filters(specimen, stored):
    made = specimen(stored)
    a, b = ref(made.table, "a"), ref(made.table, "b")
    least, most = types.limits(stored.type)
    numbers = sorted({int(text) for text in stored.texts[:-1]} | {70})
    cases = []
    for keys in (numbers[::2], numbers[1::2], numbers[-1:], [*numbers, *range(128)] * 8):
        listed = ",".join(map(str, keys))
        cases.append((f"a IN ({listed})", Call("in_integers", (a, Literal(listed, types.VARCHAR)))))
    for pairs in (list(itertools.pairwise(numbers)), [(numbers[-1], numbers[0])]):
        listed = ",".join(f"({first},{second})" for first, second in pairs)
        spelled = " OR ".join(f"a = {first} AND b = {second}" for first, second in pairs)
        cases.append((spelled, Call("in_tuples", (a, b, Literal(listed, types.VARCHAR)))))
    for number, (before, after) in itertools.product(numbers, [(0, 0), (9, 70)]):
        low, high = max(number - before, least), min(number + after, most)
        keys = {low, number, high}
        bits = sum(1 << key - low for key in keys).to_bytes((high - low) // 8 + 1, "little")
        bounds = (Literal(str(bound), stored.type) for bound in (low, high))
        bitmap = Call("in_bitmap", (a, *bounds, Literal(base64.b64encode(bits).decode(), types.VARCHAR)))
        cases.append((f"a IN ({', '.join(map(str, keys))})", bitmap))
    lacking = {"sqlite": {"in_bitmap"}, "duckdb": {"in_bitmap", "in_tuples"}, "mongodb": {"in_bitmap", "in_tuples"}}
    lacking = lacking.get(stored.kind, set())
    inexact = check_conditions(made, cases, negated=False)
    assert {call.op for call in inexact} == lacking


COUNT = Call("count", (), types.BIGINT)


def number(value):
    return Literal(str(value), types.INTEGER)


def query(outputs, relations, *where, **clauses):
    named = tuple(Output(f"c{place}", value) for place, value in enumerate(outputs))
    return Select(named, tuple(relations), where, **clauses)


def columns(table, alias):
    return Scan(table, alias), *(Ref(alias, column) for column in table.columns)


def is_sent(made, text, asked):
    """Whether the dialect allows the query; if so, asserts that its answer is the one that DuckDB gives to `text`."""
    try:
        statement = made.session.dialect.statement(asked)
    except Inexact:
        return False
    found = read(made.session, asked)
    if not are_plainly_equal(found, made.answer(text)):
        assert as_texts(made.oracle.from_arrow(found)) == as_texts(made.oracle.sql(text)), statement
    return True


def are_plainly_equal(found, wanted):
    """Quicker than asking DuckDB, which is left with NaN, what Arrow cannot sort, and showing a difference."""
    keys = [(str(place), "ascending") for place in range(found.num_columns)]
    found, wanted = (each.rename_columns([name for name, _ in keys]) for each in (found, wanted))
    try:
        return found.cast(wanted.schema).sort_by(keys).equals(wanted.sort_by(keys))
    except pa.ArrowException:
        return False


def clauses(table, width):
    """Named queries on `{t}`, which pairs `width` values."""
    (x, id_, a, b), (y, y_id, y_a, y_b) = columns(table, "x"), columns(table, "y")
    half = width**2 // 2 + 1
    yield (
        "group",
        "SELECT a, count(*), count(b) FROM {t} GROUP BY a HAVING count(*) > 1",
        query([a, COUNT, Call("count", (b,), types.BIGINT)], [x], group=(a,), having=(Call(">", (COUNT, number(1))),)),
    )
    yield (
        "distinct",
        "SELECT count(DISTINCT a), count(DISTINCT b) FROM {t}",
        query([Call("count_distinct", (each,), types.BIGINT) for each in (a, b)], [x], group=()),
    )
    yield (
        "group",
        "SELECT b, count(DISTINCT id) FROM {t} GROUP BY b",
        query([b, Call("count_distinct", (id_,), types.BIGINT)], [x], group=(b,)),
    )
    extremes = [Call("min", (a,), a.type), Call("max", (b,), a.type)]
    yield "extremes", "SELECT min(a), max(b) FROM {t}", query(extremes, [x], group=())
    for descending, nulls_first in itertools.product([False, True], repeat=2):
        limit = 1 if descending and nulls_first else half
        order = f"{'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"
        keys = SortKey(a, descending, nulls_first), SortKey(b), SortKey(id_)
        yield (
            "top",
            f"SELECT id FROM {{t}} ORDER BY a {order}, b, id LIMIT {limit}",
            query([id_], [x], order=keys, limit=limit),
        )

    first_row, first_column = (
        Call("<", (y_id, number(width))),
        Call("=", (Call("%", (y_id, number(width)), id_.type), number(0))),
    )
    yield (
        "join",
        f"SELECT x.id, y.id FROM {{t}} x, {{t}} y WHERE x.a = y.b AND y.id < {width}",
        query([id_, y_id], [x, y], Call("=", (a, y_b)), first_row),
    )
    yield (
        "join",
        f"SELECT x.id, y.id FROM {{t}} x LEFT JOIN {{t}} y ON x.b = y.a AND y.id % {width} = 0",
        query([id_, y_id], [x, LeftJoin((y,), (Call("=", (b, y_a)), first_column))]),
    )
    for bound in (2, width):
        few = Call("<", (y_id, number(bound)))
        listed = f"SELECT y.b FROM {{t}} y WHERE y.id < {bound}"
        for text, test in {
            f"x.a IN ({listed})": Subquery("in", query([y_b], [y], few), a),
            f"EXISTS ({listed} AND y.b = x.a)": Subquery("exists", query([], [y], few, Call("=", (y_b, a)))),
        }.items():
            yield "subquery", f"SELECT id FROM {{t}} x WHERE {text}", query([id_], [x], test)
            yield "subquery", f"SELECT id FROM {{t}} x WHERE NOT {text}", query([id_], [x], Call("not", (test,)))
    matches = query([COUNT], [y], Call("=", (y_b, a)), Call("<", (y_id, number(2))), group=())
    yield (
        "subquery",
        "SELECT id, (SELECT count(*) FROM {t} y WHERE y.b = x.a AND y.id < 2) FROM {t} x",
        query([id_, Subquery("scalar", matches, type=types.BIGINT)], [x]),
    )
    greatest = Subquery("scalar", query([Call("max", (y_a,), a.type)], [y], group=()), type=a.type)
    yield (
        "extremes",
        "SELECT id FROM {t} WHERE b = (SELECT max(a) FROM {t})",
        query([id_], [x], Call("=", (b, greatest))),
    )
    counted = Derived(query([y_b, COUNT], [y], group=(y_b,)), "d")
    value, count = Ref("d", Column("c0", a.type)), Ref("d", Column("c1", types.BIGINT))
    yield (
        "group",
        "SELECT id, d.b, n FROM {t} x LEFT JOIN (SELECT b, count(*) AS n FROM {t} GROUP BY b) d ON a = d.b",
        query([id_, value, count], [x, LeftJoin((counted,), (Call("=", (a, value)),))]),
    )

    is_even = Call("=", (Call("%", (id_, number(2)), id_.type), number(0)))
    values = {
        "coalesce(a, b)": Call("coalesce", (a, b), a.type),
        "CASE WHEN id % 2 = 0 THEN a ELSE b END": Call("case", (is_even, a, b), a.type),
        "a < b": Call("<", (a, b)),
    }
    for text, value in values.items():
        yield "group", f"SELECT {text}, count(*) FROM {{t}} GROUP BY 1", query([value, COUNT], [x], group=(value,))
        if value.type == a.type:
            yield "value", f"SELECT id FROM {{t}} WHERE ({text}) = b", query([id_], [x], Call("=", (value, b)))


@pytest.mark.parametrize("stored", COMPUTABLE, ids=str)
def test_clauses(specimen, stored):
    made = specimen(stored)
    cases = list(clauses(made.table, len(stored.texts)))
    if stored.kind == "mongodb":
        # A pipeline reads one collection, and holds the distinct values of a group in memory.
        beyond = [case for case in cases if len(case[2].scans()) > 1 or "DISTINCT" in case[1]]
        assert not any(made.session.dialect.can_run(asked) for _, _, asked in beyond)
        cases = [case for case in cases if case not in beyond]
    local = {name for name, text, asked in cases if not is_sent(made, text.format(t=made.name), asked)}
    assert local == stored.local - {"arithmetic", "sum"}


@pytest.mark.parametrize("kind", DATABASES)
def test_joins_of_unlike_columns(specimen, kind):
    """Each column is looked up in the index of its neighbours in the family."""
    own = [stored for stored in COMPUTABLE if stored.kind == kind]
    sent = 0
    for left, right in itertools.permutations(own, 2):
        if not types.are_comparable(left.type, right.type) or abs(own.index(left) - own.index(right)) > 2:
            continue
        made, other = specimen(left), specimen(right)
        (x, id_, _, b), (y, y_id, y_a, _) = columns(made.table, "x"), columns(other.table, "y")
        few, among = Call("<", (id_, number(len(left.texts)))), Subquery("in", query([y_a], [y]), b)
        start = f"FROM {made.name} x, {other.name} y WHERE x.id < {len(left.texts)}"
        sent += is_sent(
            made, f"SELECT x.id, y.id {start} AND x.b = y.a", query([id_, y_id], [x, y], few, Call("=", (b, y_a)))
        )
        sent += is_sent(
            made, f"SELECT id FROM {made.name} WHERE b IN (SELECT a FROM {other.name})", query([id_], [x], among)
        )
    assert sent >= 12


def check_value(made, open_session, text, call):
    """Whether a scalar call is sent. If so, asserts that it gives DuckDB's values and fails where DuckDB fails."""
    x, id_, _, b = columns(made.table, "t")
    fails = f"TRY(({text}) IS NULL) IS NULL"
    fitting, failing = [], []
    for place, has_failed in made.oracle.execute(f"SELECT id, {fails} FROM {made.name} ORDER BY id").fetchall():
        (failing if has_failed else fitting).append(number(place))
    rows, where = f"FROM {made.name} WHERE NOT ({fails})", [Call("in", (id_, *fitting))] if failing else []
    if not is_sent(made, f"SELECT id, TRY({text}) {rows}", query([id_, call], [x], *where)):
        return check_apart_from_odd(made, text, call)
    if failing:
        with pytest.raises(plait.DataError):
            read(open_session(made.url), query([call], [x], Call("=", (id_, failing[-1]))))
    elif call.type == types.VARCHAR:
        # A text that the source computes must also compare and group without regard to any collation.
        grouped = query([call, COUNT], [x], group=(call,))
        is_too_long = not made.session.dialect.can_sort(b)
        assert is_sent(made, f"SELECT {text}, count(*) {rows} GROUP BY 1", grouped) or is_too_long
        if b.type == call.type:
            assert is_sent(made, f"SELECT id {rows} AND {text} = b", query([id_], [x], Call("=", (call, b))))
    return True


def check_apart_from_odd(made, text, call):
    """Whether a call is sent for all but the odd rows. If so, asserts that it gives DuckDB's values on those others."""
    x, id_, _, _ = columns(made.table, "t")
    if not made.session.dialect.is_exact(is_odd := Call("is_odd", (call,))):
        return False
    odd = ", ".join(map(str, [-1, *read(made.session, query([id_], [x], is_odd))["c0"].to_pylist()]))
    sql = f"SELECT id, CASE WHEN id NOT IN ({odd}) THEN {text} END FROM {made.name}"
    return is_sent(made, sql, query([id_, Call("unless_odd", (call,), call.type)], [x]))


def check_aggregate(made, text, call, width):
    """Whether an aggregate is sent. A group has all the values, or else one value so often that its sum grows."""
    x, id_, _, b = columns(made.table, "t")
    # A sum of doubles depends on their order, and one of 38 digits may overflow, so each group is a single row.
    is_fragile = call.op == "sum" and (call.type == types.DOUBLE or types.digits(call.args[0].type)[0] == 38)
    size = width**2 if is_fragile else width
    key, of_b = Call("%", (id_, number(size)), id_.type), replace(call, args=(b,))
    sql = f"SELECT id % {size}, {text}, {text.replace('(a)', '(b)')} FROM {made.name} GROUP BY 1"
    return is_sent(made, sql, query([key, call, of_b], [x], group=(key,)))


@pytest.mark.parametrize("stored", COMPUTABLE, ids=str)
def test_functions(specimen, open_session, stored):
    """The calls come from the table of functions."""
    made = specimen(stored)
    a, b = ref(made.table, "a"), ref(made.table, "b")
    declined = set()
    # The functions of moments have their own tests, in several zones.
    for row in (row for row in ROWS if row not in time.ROWS):
        cases = examples(row, a, b)
        few = cases[:: max(len(cases) // 3, 1)]
        if row.op.startswith("regexp") and cases:
            # Only DuckDB is sent the expression itself.
            are_sent = [all(row.op in str(call) for call in check_conditions(made, few, negated=False))]
        elif row.kind is Kind.PREDICATE and cases:
            are_sent = [not check_conditions(made, cases)]
        elif row.kind is Kind.AGGREGATE:
            are_sent = [check_aggregate(made, text, call, len(stored.texts)) for text, call in cases if a in call.args]
        elif row.result == types.BOOLEAN and cases:
            are_sent = [not check_conditions(made, few, negated=False)]
        else:
            are_sent = [check_value(made, open_session, *case) for case in few if calls([case[1]], row.op)]
        # A database may lack the digits for some of the examples of arithmetic.
        if not (all(are_sent) or (row.op in "+-*" and any(are_sent))):
            declined.add(row.op)
    # The extremes of MySQL's long texts stay local only as the outputs of subqueries.
    kept_local = {"arithmetic": "+-*", "extremes": [] if "subquery" in stored.local else ["min", "max"], "sum": ["sum"]}
    expected = {op for name in stored.local for op in kept_local.get(name, ())}
    if stored.type == types.VARCHAR:
        # MariaDB's `json` is a LONGTEXT, which may outgrow a packet.
        expected |= {"||", "replace"} if stored.declared == "json" else set()
    if "arithmetic" in stored.local:
        declined -= {"//", "abs", "round", "floor", "ceil"}
    assert declined == expected


class WithoutExtras(PostgresDialect):
    """Uses no LIMIT, no AS before an alias and no boolean values. PostgreSQL refuses a number as a condition."""

    def limited(self, select, rows):
        return f"{select} FETCH FIRST {rows} ROWS ONLY"

    def aliased(self, relation, alias):
        return f"{relation} {self.name(alias)}"

    def as_value(self, predicate):
        return f"CASE WHEN {predicate} THEN 1 WHEN NOT {predicate} THEN 0 END"

    def as_predicate(self, value):
        return f"({value} = 1)"

    def column(self, ref):
        return f"{self.stored(ref)}::int4" if ref.type == types.BOOLEAN else super().column(ref)

    def literal(self, literal):
        return f"{literal.text}::int4" if literal.type == types.BOOLEAN else super().literal(literal)


def test_a_dialect_can_do_without_limit_as_and_boolean_values(specimen):
    made = specimen(next(each for each in ALL if (each.kind, each.type) == ("postgresql", types.BOOLEAN)))
    (x, id_, a, b), (y, y_id, y_a, _) = columns(made.table, "x"), columns(made.table, "y")
    true, small = Literal("true", types.BOOLEAN), Call("<", (id_, number(4)))
    exists = Subquery("exists", query([], [y], y_a, Call("=", (y_id, id_))))
    tests = {
        "a": a,
        "true": true,
        "NOT a OR b AND id < 4": Call("or", (Call("not", (a,)), Call("and", (b, small)))),
        "(id < 4) = b": Call("=", (small, b)),
        "(a AND b) IS NULL": Call("is_null", (Call("and", (a, b)),)),
        "coalesce(a, id < 4)": Call("coalesce", (a, small)),
        "CASE WHEN a THEN id < 4 ELSE b END": Call("case", (a, small, b)),
        "EXISTS (FROM {t} y WHERE y.a AND y.id = x.id) <> b": Call("<>", (exists, b)),
    }
    cases = [(f"SELECT id FROM {{t}} x WHERE {text}", query([id_], [x], test)) for text, test in tests.items()]
    cases += [
        (
            "SELECT id FROM {t} ORDER BY id < 4, id LIMIT 3",
            query([id_], [x], order=(SortKey(small), SortKey(id_)), limit=3),
        ),
        ("SELECT count(*) FROM {t} GROUP BY id < 4 HAVING true", query([COUNT], [x], group=(small,), having=(true,))),
        ("SELECT y.id FROM {t} x LEFT JOIN {t} y ON y.a", query([y_id], [x, LeftJoin((y,), (y_a,))])),
    ]
    dialect = WithoutExtras("UTF8", 150000)
    with psycopg.connect(made.url) as server:
        for text, asked in cases:
            statement = dialect.statement(asked)
            assert not re.search(r"\b(AS|LIMIT)\b", statement)
            assert Counter(server.execute(statement)) == Counter(made.oracle.sql(text.format(t=made.name)).fetchall())


def joined(*conditions, names="xyz", outer=()):
    """The FROM and WHERE of a query over tables whose one column is `k`, without quotes."""
    scans = [Scan(Table(TableName("s", "", name), ()), name) for name in names]
    statement = DuckDBDialect().statement(query([], [*scans, *outer], *conditions))
    return re.sub(r'"| AS "."|\.k', "", statement.replace('."k"', "")).removeprefix("SELECT 1 FROM ")


def equal(left, right):
    return Call("=", (Ref(left, Column("k", types.INTEGER)), Ref(right, Column("k", types.INTEGER))))


def test_a_condition_stands_in_the_first_join_that_has_its_tables():
    both = Call("and", (equal("y", "z"), equal("x", "x")))
    assert joined(both, equal("x", "y")) == "x JOIN y ON (x = y) JOIN z ON (y = z) WHERE (x = x)"
    assert joined(equal("x", "z"), equal("y", "z")) == "x JOIN z ON (x = z) JOIN y ON (y = z)"
    assert joined(Call("or", (equal("x", "y"), equal("x", "z")))) == "x CROSS JOIN y JOIN z ON ((x = y) OR (x = z))"


def test_a_condition_on_an_optional_side_or_an_outer_query_stays_in_where():
    u, v = (Scan(Table(TableName("s", "", name), ()), name) for name in "uv")
    optional = LeftJoin((u, v), (equal("u", "x"), equal("u", "v")))
    assert joined(equal("x", "y"), equal("y", "v"), equal("y", "outer"), names="xy", outer=[optional]) == (
        "x JOIN y ON (x = y) LEFT JOIN (u JOIN v ON (u = v)) ON (u = x) WHERE (y = v) AND (y = outer)"
    )
