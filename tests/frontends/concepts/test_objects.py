"""One concept in several sources: what is fetched, and rules that do not fit. `hunt/concepts` tries their meaning."""

import re
from contextlib import nullcontext

import pytest

import plait
from plait.tools import annotated


def people(kind, scope, *rows, key="id INT", columns='id = "Customer.Id", name = "Customer.Name"'):
    statements = (
        f"CREATE TABLE customer ({key} PRIMARY KEY, name VARCHAR(9)); INSERT INTO customer VALUES"
        f" {str(list(rows))[1:-1]}"
    )
    return kind, statements, f'scope = "{scope}"\ntables.customer.columns = {{ {columns} }}'


def test_a_condition_cuts_what_each_source_sends(connect):
    rows = [(key, f"n{key}") for key in range(20_000)]
    con = connect(crm=people("postgresql", "X", *rows), shop=people("mariadb", "X", *rows[:7], (7, "n5"), *rows[8:]))
    cursor = con.execute("SELECT Customer.Id, versions(Customer.Name) WHERE Customer.Name = ?", ["n5"])
    assert cursor.fetchall() == [(5, {"crm": "n5", "shop": "n5"})]
    assert sum(step.rows for step in cursor.report.steps if step.source) < 10


def buyers(kind, scope, first, count=5000, sign=1):
    """Customer n is called cn and has order n, whose total is n. `sign` = -1 turns the keys into others."""
    rows = ", ".join(f"({n * sign}, 'c{n}', {n})" for n in range(first, first + count))
    statements = f"""CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(9), n INT);
        CREATE TABLE orders (id INT PRIMARY KEY, customer INT, total INT);
        INSERT INTO customer VALUES {rows}; INSERT INTO orders SELECT id, id, n FROM customer"""
    terms = f"""scope = "{scope}"
        tables.customer.columns = {{ id = "Customer.Id", name = "Customer.Name" }}
        tables.orders.columns = {{ id = "Order.Id", customer = "Order.Customer.Id", total = "Order.Total" }}"""
    return kind, statements, terms


def fetched(con, query, right, *, but=""):
    cursor = con.execute(query)
    assert sorted(cursor.fetchall()) == right
    return sum(step.rows for step in cursor.report.steps if step.source not in (None, but))


def test_a_condition_cuts_through_a_reference_that_is_resolved(connect):
    con = connect(a=buyers("postgresql", "X", 0), b=buyers("mariadb", "X", 5))
    assert fetched(con, "SELECT Order.Total WHERE Customer.Name = 'c7'", [(7,)]) < 30
    assert fetched(con, "SELECT Order.Total WHERE Customer.Id = 7", [(7,)]) < 30
    assert fetched(con, "SELECT Customer.Name WHERE Order.Total = 7", [("c7",)]) < 30


def test_a_condition_cuts_objects_that_a_table_pairs(connect):
    con = connect(
        '[[identity]]\nconcept = "Customer"\nthrough = "maps.ab"\nkeys = { a = ["x"], b = ["y"] }',
        a=buyers("postgresql", "A", 1),
        b=buyers("mariadb", "B", 1, sign=-1),
        maps=("duckdb", "CREATE TABLE ab AS SELECT n AS x, -n - 1 AS y FROM range(1, 4000) AS t(n)", None),
    )
    query = "SELECT versions(Customer.Name) WHERE"
    for condition in ("Customer.Name = 'c7'", "Customer.Id = 7", "Order.Id = 7", "Order.Id = -8"):
        assert fetched(con, f"{query} {condition}", [({"a": "c7", "b": "c8"},)], but="maps") < 30, condition
    assert fetched(con, "SELECT Order.Total WHERE Customer.Name = 'c7'", [(7,), (8,)], but="maps") < 30


def test_a_condition_cuts_any_number_of_holders(connect):
    _, statements, terms = buyers("duckdb", "X", 0, 2000)
    statements += "".join(f"; CREATE TABLE c{n} AS FROM customer" for n in range(40))
    terms += "".join(f'\ntables.c{n}.columns = {{ id = "Customer.Id", name = "Customer.Name" }}' for n in range(40))
    con = connect(a=("duckdb", statements, terms))
    assert fetched(con, "SELECT Customer.Id WHERE Customer.Name = 'c7'", [(7,)]) < 200


def test_keys_whose_types_clash_are_not_cut_by_some_of_them(connect):
    b = people(
        "sqlite", "X", ("1", "b"), ("x", "y"), key="id TEXT", columns='id = "Customer.Id", name = "Customer.Nick"'
    )
    con = connect(a=people("sqlite", "X", (1, "a")), b=b)
    with pytest.warns(plait.Warning, match="types that clash"):
        assert con.execute("SELECT Customer.Nick WHERE Customer.Name = 'a'").fetchall() == [("b",)]


def test_an_aggregate_rule_takes_one_version_from_a_table_that_repeats_an_object(connect):
    columns = 'who = "Customer.Id", cap = "Customer.Cap"'
    flat = "CREATE TABLE t (id INT PRIMARY KEY, who INT, cap INT); INSERT INTO t VALUES (1, 7, 10), (2, 7, 10)"
    own = "CREATE TABLE t (who INT PRIMARY KEY, cap INT); INSERT INTO t VALUES (7, 1), (8, NULL)"
    con = connect(
        '[resolve]\n"Customer.Cap" = { aggregate = "sum" }',
        a=("sqlite", flat, f'scope = "X"\ntables.t.columns = {{ id = "Order.Id", {columns} }}'),
        b=("sqlite", own, f'scope = "X"\ntables.t.columns = {{ {columns} }}'),
    )
    assert con.execute("SELECT Customer.Id, Customer.Cap ORDER BY 1").fetchall() == [(7, 11), (8, None)]


@pytest.mark.parametrize(("scope", "branch"), [("X", "NULL"), ("Y", "1")], ids=["incomplete", "in no scope"])
def test_the_key_of_a_reference_is_that_of_the_object_which_it_leads_to(connect, scope, branch):
    orders = "CREATE TABLE orders (id INT PRIMARY KEY, who INT, branch INT); INSERT INTO orders VALUES "
    terms = """tables.orders.scope = "Orders"
        tables.orders.columns = { id = "Order.Id", who = "Order.Customer.Id", branch = "Order.Customer.Branch" }"""
    con = connect(
        a=("sqlite", f"{orders} (1, 7, {branch}), (2, 9, NULL)", f'scope = "{scope}"\n{terms}'),
        b=("sqlite", f"{orders} (1, 8, 2)", f'scope = "X"\n{terms}'),
        c=(
            "sqlite",
            "CREATE TABLE t (id INT, branch INT, PRIMARY KEY (id, branch)); INSERT INTO t VALUES (7, 2), (8, 2)",
            'scope = "X"\ntables.t.columns = { id = "Customer.Id", branch = "Customer.Branch" }',
        ),
    )
    query = "SELECT Order.Customer.Id, Order.Customer.Branch, Customer.Id ORDER BY Order.Id"
    assert con.execute(query).fetchall() == [(8, 2, 8), (9, None, None)]


def test_a_rule_for_the_latest_of_an_unknown_attribute_gives_a_warning(connect):
    rule = '[resolve]\n"Customer.Name" = { latest = "Customer.Nam" }'
    con = connect(rule, a=people("sqlite", "X", (1, "a")), b=people("sqlite", "X", (1, "b")))
    with pytest.warns(plait.Warning, match='the latest "Customer.Nam", which no source has. Did you mean'):
        assert con.execute("SELECT Customer.Name").fetchall() == [("a",)]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ('overrides = [{ key = [1.4], source = "b" }]', "for the key 1.4, but the key of b.customer is BIGINT"),
        ('overrides = [{ key = [1, 2], source = "b" }]', "for the key 1, 2, but the key of b.customer has 1 column"),
        ('overrides = [{ key = [1], source = "b" }, { key = [1], source = "a" }]', "with both a and b"),
        ('aggregate = "sum"', 'cannot take the sum of "Customer.Name", which is VARCHAR in a.customer'),
    ],
)
def test_a_rule_that_does_not_fit_names_the_cause(connect, rule, complaint):
    rules = f'[resolve]\n"Customer.Name" = {{ {rule} }}'
    con = connect(rules, a=people("sqlite", "X", (1, "a")), b=people("sqlite", "X", (1, "b")))
    with pytest.raises(plait.ProgrammingError, match=re.escape(complaint)):
        con.execute("SELECT Customer.Name")
    assert complaint in con._use(annotated.check, None)[0].remarks[0].text


@pytest.mark.parametrize(("day", "name"), [("2025-01-31", "b"), ("2025-02-31", None)])
def test_an_override_may_have_a_date_for_its_key(connect, day, name):
    rules = f'[resolve]\n"Customer.Name".overrides = [{{ key = ["{day}"], source = "b" }}]'
    con = connect(rules, **{it: people("duckdb", "X", ("2025-01-31", it), key="id DATE") for it in "ab"})
    with nullcontext() if name else pytest.raises(plait.ProgrammingError, match=r"the key of b\.customer is DATE"):
        assert con.execute("SELECT Customer.Name").fetchall() == [(name,)]


def test_overrides_give_a_composite_key_in_the_order_of_their_source(connect):
    def cells(name, key):
        rows = f"(1, 2, '{name}'), (2, 1, '{name}')"
        statements = f"CREATE TABLE t (x INT, y INT, v TEXT, PRIMARY KEY ({key})); INSERT INTO t VALUES {rows}"
        return "sqlite", statements, 'scope = "X"\ntables.t.columns = { x = "Cell.X", y = "Cell.Y", v = "Cell.V" }'

    def values(key_in_b):
        overrides = f'{{ key = [1, 2], source = "a" }}, {{ key = {key_in_b}, source = "b" }}'
        con = connect(f'[resolve]\n"Cell.V".overrides = [{overrides}]', a=cells("a", "x, y"), b=cells("b", "y, x"))
        return con.execute("SELECT Cell.X, Cell.V ORDER BY 1").fetchall()

    assert values([1, 2]) == [(1, "a"), (2, "b")]
    with pytest.raises(plait.ProgrammingError, match="with both a and b"):
        values([2, 1])


def test_an_identity_table_must_have_its_columns(connect):
    rules = '[[identity]]\nconcept = "Customer"\nthrough = "a.customer"\nkeys = { a = ["id"], b = ["nam"] }'
    con = connect(rules, a=people("sqlite", "A", (1, "a")), b=people("sqlite", "B", (1, "b")))
    with pytest.raises(plait.ProgrammingError, match=r'through a\.customer names a column "nam", .* mean "name"'):
        con.execute("SELECT Customer.Name")


def test_provenance_and_versions_cost_nothing_unless_used(connect):
    con = connect(crm=people("sqlite", "X", (1, "a")), shop=people("sqlite", "X", (1, "b")))
    assert "crm.customer.name" not in str(con.explain("SELECT Customer.Name"))
    con.detach("crm")
    assert con.execute("SELECT provenance(Customer.Name), versions(Customer.Name)").fetchall() == [
        (["shop.customer.name"], {"shop": "b"})
    ]


def test_values_and_keys_are_converted_before_they_are_compared(connect):
    converted = (
        'id = { name = "Customer.Id", value = "id[2:]::INT" }, name = { name = "Customer.Name", value = "lower(name)" }'
    )
    con = connect(
        crm=people("sqlite", "X", (1, "ann")),
        shop=people("sqlite", "X", ("C01", "ANN"), key="id TEXT", columns=converted),
    )
    assert con.execute("SELECT Customer.*, provenance(Customer.Name)").fetchall() == [
        (1, "ann", ["crm.customer.name", "shop.customer.name"])
    ]


def paired(connect, *tables):
    rules = "".join(
        f'[[identity]]\nconcept = "Customer"\nthrough = "maps.{x}{y}"\nkeys = {{ {x} = ["x"], {y} = ["y"] }}\n'
        for x, y, _ in tables
    )
    maps = ";".join(f"CREATE TABLE {x}{y} AS FROM (VALUES {pairs}) AS pairs(x, y)" for x, y, pairs in tables)
    a, b = (
        people("sqlite", "A", (1, "a1"), (2, "a2")),
        people("sqlite", "B", ("one", "b1"), key="id TEXT", columns='name = "Customer.Name"'),
    )
    return connect(rules, a=a, b=b, c=people("sqlite", "C", (1, "c1"), (7, "c7")), maps=("duckdb", maps, None))


def test_pairs_chain_over_keys_of_different_types_and_past_a_detached_source(connect):
    con = paired(connect, ("a", "b", "(1, 'one')"), ("b", "c", "('one', 7)"), ("a", "c", "(1, 7)"))
    query = "SELECT Customer.Id, versions(Customer.Name) ORDER BY Customer.Name"
    assert con.execute(query).fetchall() == [(1, {"a": "a1", "b": "b1", "c": "c7"}), (2, {"a": "a2"}), (1, {"c": "c1"})]
    con.detach("b")
    assert con.execute(query).fetchone() == (1, {"a": "a1", "c": "c7"})
    con.detach("maps")
    assert con.execute("SELECT count(Customer.Id)").fetchall() == [(4,)]


def test_pairs_take_the_types_of_the_keys(connect):
    con = paired(connect, ("a", "c", "('001', '7')"))
    assert con.execute("SELECT Customer.Id, versions(Customer.Name) WHERE Customer.Name = 'a1'").fetchall() == [
        (1, {"a": "a1", "c": "c7"})
    ]


@pytest.mark.parametrize(
    "tables",
    [
        [("a", "c", "(1, 1), (1, 7)")],
        [("a", "c", "(1, 7), (2, 7)")],
        [("a", "b", "(1, 'one')"), ("b", "c", "('one', 7)"), ("a", "c", "(1, 1)")],
    ],
)
@pytest.mark.parametrize("query", ["SELECT Customer.Name", "SELECT count(Customer.Id) WHERE Customer.Id = 99"])
def test_contradictory_pairs_are_an_error(connect, tables, query):
    with pytest.raises(
        plait.DataError, match=r"The pairs in maps\..* contradict each other: Customer \w+ of . is both . and ."
    ):
        paired(connect, *tables).execute(query).fetchall()


def test_different_keys_in_one_scope_are_an_error(connect):
    con = connect(
        a=people("sqlite", "X", (1, "a")), b=people("sqlite", "X", (1, "b"), columns='id = "Customer.Number"')
    )
    with pytest.raises(
        plait.ProgrammingError, match=re.escape("in b.customer by Number, but a.customer does so by Id")
    ):
        con.execute("SELECT Customer.Name")


def test_types_that_clash_give_a_warning(connect):
    con = connect(a=people("sqlite", "X", (1, "a")), b=people("sqlite", "X", ("01", "b"), key="id TEXT"))
    with pytest.warns(
        plait.Warning, match="Customer.Id has types that clash: BIGINT in a.customer and VARCHAR in b.customer"
    ):
        con.execute("SELECT Customer.Name").fetchall()
