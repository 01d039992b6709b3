"""Roles, ambiguity, the shapes that tables take, and sources that change."""

import re
import sqlite3
from contextlib import closing

import pytest

import plait


def rows(con, query):
    return sorted(con.execute(query).fetchall(), key=repr)


STAFF = (
    "sqlite",
    """CREATE TABLE city (id INTEGER PRIMARY KEY, name TEXT, code TEXT UNIQUE);
    CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, boss INT, home INT REFERENCES city,
      work_id INT REFERENCES city);
    CREATE TABLE office (id INTEGER PRIMARY KEY, name TEXT, city TEXT REFERENCES city (code));
    INSERT INTO city VALUES (1, 'Oslo', 'OSL'), (2, 'Rome', 'ROM');
    INSERT INTO staff VALUES (1, 'Ann', NULL, 1, 1), (2, 'Bo', 1, 1, 2), (3, 'Cy', 2, 2, NULL), (4, 'Di', 1, NULL, 2);
    INSERT INTO office VALUES (1, 'South', 'ROM'), (2, 'Remote', NULL)""",
    """tables.city.columns = { id = "City.Id", name = "City.Name" }
    tables.office.columns = { name = "Office.Name" }
    [tables.staff.columns]
    id = "Employee.Id"
    name = "Employee.Name"
    boss = { name = "Employee.Manager.Id", refers = "Employee" }
    home = "Employee.Home.Id"
    """,
)


def test_a_concept_may_refer_to_itself(connect):
    con = connect(hr=STAFF)
    assert rows(con, "SELECT Employee.Name, Employee.Manager.Name, Employee.Manager.Manager.Name") == [
        ("Ann", None, None),
        ("Bo", "Ann", None),
        ("Cy", "Bo", "Ann"),
        ("Di", "Ann", None),
    ]
    staff = [("Ann", 2), ("Bo", 1), ("Cy", 0), ("Di", 0)]
    assert rows(con, "SELECT Employee.Name, count(Employee.Employee_Manager.Id)") == staff
    assert rows(con, "SELECT Employee.Manager.Employee_Manager.Name WHERE Employee.Id = 2") == [("Bo",), ("Di",)]


@pytest.mark.parametrize(
    ("query", "choices"),
    [
        ("SELECT Employee.Name, City.Name", "Employee.Home.Name Employee.work.Name"),
        ("SELECT Employee.City.Name", "Employee.Home.Name Employee.work.Name"),
        ("SELECT Office.Name, Employee.Name", "Employee.Home.Office.Name Employee.work.Office.Name"),
        ("SELECT name", "City.Name Employee.Name Office.Name"),
    ],
)
def test_equally_good_readings_are_an_error_with_paths_that_work(connect, query, choices):
    con = connect(hr=STAFF)
    with pytest.raises(plait.ProgrammingError, match="(?s)" + ".*".join(map(re.escape, choices.split()))):
        con.execute(query)
    answers = [rows(con, f"SELECT {path}") for path in choices.split()]
    assert all(answers) and answers[0] != answers[1]


def test_a_foreign_key_may_lead_to_another_column_than_the_key(connect):
    assert rows(connect(hr=STAFF), "SELECT Office.Name, Office.City.Id, City.Name") == [
        ("Remote", None, None),
        ("South", 2, "Rome"),
    ]


def test_composite_foreign_keys_may_share_a_column(connect):
    tables = """CREATE TABLE a (t INT, id INT, name TEXT, PRIMARY KEY (t, id));
        CREATE TABLE b (t INT, id INT, a INT, PRIMARY KEY (t, id), FOREIGN KEY (a, t) REFERENCES a (id, t));
        INSERT INTO a VALUES (1, 2, 'first'), (2, 1, 'second'), (2, 2, 'third');
        INSERT INTO b VALUES (1, 7, 2), (2, 7, 1)"""
    terms = """tables.a.columns = { t = "Account.Tenant", id = "Account.Id", name = "Account.Name" }
        tables.b.columns = { t = "Bill.Tenant", id = "Bill.Id", a = "Bill.Account.Id" }"""
    con = connect(s=("postgresql", tables, terms))
    assert rows(con, "SELECT Bill.Tenant, Account.Name") == [(1, "first"), (2, "second")]


def test_a_flat_export_holds_each_repeated_object_once(tmp_path):
    (tmp_path / "flat.csv").write_text("no,total,who,name,cap\n1,5,7,Ann,100\n2,6,7,Ann,100\n3,1,8,Bo,50\n4,2,,,\n")
    (tmp_path / "flat.toml").write_text(
        """[tables.flat]
        key = ["no"]
        columns.no = "Order.Id"
        columns.total = "Order.Total"
        columns.who = "Customer.Id"
        columns.name = "Customer.Name"
        columns.cap = "Customer.Cap"
        """
    )
    with plait.connect(sources={"x": {"url": tmp_path / "flat.csv", "annotations": tmp_path / "flat.toml"}}) as con:
        assert rows(con, "SELECT Customer.Name") == [("Ann",), ("Bo",)]
        assert rows(con, "SELECT sum(Customer.Cap), sum(Order.Total)") == [(150, 14)]


PARTS = """CREATE TABLE supplier (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE part (id INTEGER PRIMARY KEY, name TEXT, maker INT);
    INSERT INTO supplier VALUES (1, 'Acme'), (2, 'Zenit'); INSERT INTO part VALUES (1, 'bolt', 1), (2, 'nut', 2)"""
SUPPLIER = 'tables.supplier.columns = { id = "Supplier.Id", name = "Supplier.Name" }\n'
ONE_MAKER = SUPPLIER + 'tables.part.columns = { id = "Part.Id", name = "Part.Name", maker = "Part.Supplier.Id" }'


def test_saved_queries_outlive_a_renamed_column_and_a_new_link_table(federate):
    file = federate(stock=("sqlite", PARTS, ONE_MAKER))
    saved = ("SELECT Part.Name, Supplier.Name", "SELECT Part.Name, Part.Supplier.Name")
    with plait.connect(file) as con:
        assert [rows(con, each) for each in saved] == [[("bolt", "Acme"), ("nut", "Zenit")]] * 2
        with closing(sqlite3.connect(re.search("sqlite:///(.*)'", file.read_text())[1])) as database:
            database.executescript(
                """CREATE TABLE makes (part INT REFERENCES part, supplier INT REFERENCES supplier);
                INSERT INTO makes VALUES (1, 1), (1, 2), (2, 2);
                ALTER TABLE part DROP maker; ALTER TABLE part RENAME name TO label"""
            )
        with pytest.raises(
            plait.ProgrammingError, match=r'stock\.toml names a column "maker", which stock\.part does not'
        ):
            con.execute(saved[0])
        file.with_name("stock.toml").write_text(
            SUPPLIER + 'tables.part.columns = { id = "Part.Id", label = "Part.Name" }'
        )
        con.refresh()
        assert [rows(con, each) for each in saved] == [[("bolt", "Acme"), ("bolt", "Zenit"), ("nut", "Zenit")]] * 2


def test_sources_without_a_scope_are_joined_each_by_itself(connect):
    other = PARTS.replace("Acme", "Other").replace("bolt", "cog")
    con = connect(a=("sqlite", PARTS, ONE_MAKER), b=("duckdb", other, ONE_MAKER))
    assert rows(con, "SELECT Part.Name, Supplier.Name") == [("bolt", "Acme"), ("cog", "Other"), *[("nut", "Zenit")] * 2]
    assert rows(con, "SELECT count(Supplier.Id), count(Part.Id)") == [(4, 4)]


def test_a_reference_never_leaves_its_scope(connect):
    parts = 'tables.part.columns = { id = "Part.Id", name = "Part.Name", maker = "Part.Supplier.Id" }'
    con = connect(a=("sqlite", PARTS, f'scope = "A"\n{parts}'), b=("sqlite", PARTS, f'scope = "B"\n{SUPPLIER}'))
    advice = 'If a.part.maker refers to Supplier, give the annotations of "a" and "b" the same scope.'
    with pytest.raises(plait.ProgrammingError, match=re.escape(f"Nothing connects Part with Supplier. {advice}")):
        con.execute("SELECT Part.Name, Supplier.Name")
    assert rows(con, "SELECT Part.Name, Supplier.Name WHERE Part.Supplier.Id = Supplier.Id")[0] == ("bolt", "Acme")


def test_a_column_that_is_named_like_a_key_is_the_likely_missing_reference(connect):
    terms = SUPPLIER + 'tables.part.columns = { id = "Part.Id", name = "Part.Name" }'
    con = connect(a=("sqlite", PARTS.replace("maker", "main_supplier_id"), terms))
    advice = 'If a.part.main_supplier_id refers to Supplier, name it "Part.Supplier.Id".'
    with pytest.raises(plait.ProgrammingError, match=re.escape(advice)):
        con.execute("SELECT Supplier.Name, count(Part.Id)")
    assert rows(con, "SELECT count(Supplier.Id), count(Part.Id)") == [(2, 2)]


def test_a_source_that_relates_two_concepts_in_its_own_way_is_pointed_out(connect):
    linked = f"{PARTS}; CREATE TABLE makes (part INT REFERENCES part, supplier INT REFERENCES supplier)"
    con = connect(
        a=("sqlite", PARTS, ONE_MAKER), b=("sqlite", linked, ONE_MAKER.replace(', maker = "Part.Supplier.Id"', ""))
    )
    with pytest.warns(plait.Warning, match='Source "b" relates Part and Supplier otherwise than by Part.Supplier'):
        assert len(rows(con, "SELECT Part.Name, Supplier.Name")) == 4


def test_a_source_that_is_down_stops_only_the_queries_about_its_concepts(connect, tmp_path):
    con = connect(a=("sqlite", PARTS, f'scope = "A"\n{ONE_MAKER}'))
    (terms := tmp_path / "b.toml").write_text(f'scope = "A"\n{SUPPLIER}')
    con.attach("b", f"sqlite:///{tmp_path}/none.db", annotations=terms)
    assert rows(con, "SELECT Part.Name, Part.Supplier.Id") == [("bolt", 1), ("nut", 2)]
    with pytest.raises(plait.OperationalError) as raised:
        con.execute("SELECT Part.Name, Supplier.Name")
    assert raised.value.source == "b"
    con.detach("b")
    assert rows(con, "SELECT Supplier.Name") == [("Acme",), ("Zenit",)]


def test_a_plan_of_very_many_steps_is_checked_and_kept(connect, monkeypatch):
    monkeypatch.setattr("plait.engine.preparing._MOST_CTES", 2)
    con = connect(**dict.fromkeys("abc", ("sqlite", PARTS, ONE_MAKER)))
    assert rows(con, "SELECT Part.Name WHERE Supplier.Name = 'Acme'") == [("bolt",)] * 3
