"""`plait annotate` without a source: from sources that know nothing of each other to a first answer."""

import csv
import shlex
import tomllib
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import plait
from plait.tools import annotated
from plait.tools.annotating import samples

NAMES = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo"]


@pytest.fixture(scope="module")
def servers(make_source):
    books = make_source(
        "mariadb",
        "CREATE TABLE Languages (LanguageID INT PRIMARY KEY, Name VARCHAR(20) COMMENT 'In English')",
        "CREATE TABLE Books (BookID INT PRIMARY KEY, Title VARCHAR(20)) COMMENT 'What we \"lend\"'",
        "CREATE TABLE Staff (StaffID INT PRIMARY KEY, Name VARCHAR(20), PasswordHash TEXT, ApiKey TEXT)",
        "CREATE TABLE Editions (BookID INT REFERENCES Books (BookID), No INT, Pages INT, PRIMARY KEY (BookID, No))",
        "CREATE VIEW Titles AS SELECT BookID, Title FROM Books",
        "INSERT INTO Languages VALUES (1, 'Norse'), (2, 'Latin')",
        "INSERT INTO Books VALUES (1, 'Edda'), (2, 'Fasti'), (3, 'Unread')",
        "INSERT INTO Staff VALUES (1, 'Ada', 'x', 'y'), (2, 'Bo', 'x', 'y')",
        "INSERT INTO Editions VALUES (1, 1, 100), (1, 2, 200), (2, 1, 400)",
    )
    loans = make_source(
        "postgresql",
        "CREATE TABLE loan (loan_id int PRIMARY KEY, book_id int, edition_no int, original_language_id int,"
        " language_id int, lending_staff_id int, support_rep_id int, shelf_id int)",
        "CREATE TABLE fine (fine_id int PRIMARY KEY, charged_for int, amount int)",
        "CREATE TABLE fine_2020 (FOREIGN KEY (charged_for) REFERENCES loan) INHERITS (fine)",
        "CREATE TABLE visit (day date, book_id int) PARTITION BY RANGE (day)",
        "CREATE TABLE visit_all PARTITION OF visit DEFAULT",
        "CREATE TABLE alembic_version (version_num text)",
        "CREATE SCHEMA rooms; CREATE TABLE rooms.shelves (id int PRIMARY KEY, key int)",
        "INSERT INTO loan VALUES (1, 1, 1, 2, 1, 1, 2, 7), (2, 1, 2, 2, 1, 2, 2, 8), (3, 2, 1, 1, 2, 2, 1, 9)",
        "INSERT INTO fine_2020 VALUES (1, 1, 10), (2, 2, 20), (3, 3, 40)",
        "INSERT INTO visit VALUES ('2020-01-01', 3)",
        "INSERT INTO rooms.shelves VALUES (7, 0)",
    )
    return {"books": books, "loans": loans}


def declare(**urls):
    Path("federation.toml").write_text("".join(f"[sources.{name}]\nurl = '{url}'\n" for name, url in urls.items()))


def folder(name, **tables):
    """Writes CSV files, each given as its lines."""
    Path(name).mkdir()
    for table, lines in tables.items():
        Path(name, f"{table}.csv").write_text("\n".join(lines) + "\n")
    return name


def ask(query):
    with plait.connect("federation.toml") as connection:
        return sorted(connection.execute(query).fetchall())


def drafted(source):
    return tomllib.loads(Path(f"{source}.toml").read_text())


def test_two_servers_answer_after_one_step(run, servers):
    declare(**servers)
    status, said, _ = run("annotate")
    assert (status, "  loan.book_id -> books.Books\n" in said) == (0, True)
    assert ask("SELECT Book.Title, sum(Fine.Amount) WHERE Book.Id < 3") == [("Edda", 30), ("Fasti", 40)]
    assert ask("SELECT Loan.Id, Loan.OriginalLanguage.Name, Loan.Language.Name, Loan.LendingStaff.Name")[0] == (
        (1, "Latin", "Norse", "Ada")
    )
    assert ask("SELECT Loan.Id, Loan.Edition.Pages") == [(1, 100), (2, 200), (3, 400)]
    assert run(*shlex.split(said.splitlines()[-1])[1:])[::2] == (0, "")
    assert run("check")[0] == 0

    books, loans = drafted("books"), drafted("loans")
    assert books["scope"] == loans["scope"]
    assert ({*books["tables"]}, {*loans["tables"]}) == (
        {"Books", "Editions", "Languages", "Staff"},
        {"fine", "loan", "visit", "rooms"},
    )
    assert [*books["tables"]["Staff"]["columns"]] == ["StaffID", "Name"]
    listed = run("concepts")[1]
    assert '-- What we "lend"\n' in listed
    assert "books.Languages.Name  -- In English\n" in listed

    text = Path("loans.toml").read_text()
    assert '# Proposed: the names agree, and books.Books has 2 of 2 sampled values.\nbook_id = "Loan.Book.Id"' in text
    assert "# Doubtful: the names agree, and loans.rooms.shelves has 1 of 3 sampled values.\n# shelf_id" in text
    Path("loans.toml").write_text(text.replace("# support_rep_id", "support_rep_id"))
    assert ask("SELECT Loan.Id, Loan.SupportRep.Name") == [(1, "Bo"), (2, "Bo"), (3, "Ada")]


def test_sources_from_flags_get_a_federation_file_without_passwords(run, servers, monkeypatch):
    flags = ["-s", f"my-books={servers['books']}", "-s", f"notes={folder('notes', note=['id,book_id', '1,2'])}"]
    password = urlsplit(servers["books"]).password
    status, said, _ = run("annotate", *flags, "-o", "out/new")
    assert (status, "environment variable MY_BOOKS_PASSWORD" in said) == (0, True)
    assert password not in said + "".join(each.read_text() for each in Path("out/new").iterdir())
    assert "name it with -f" in run("annotate", *flags, "-o", "out/new")[2]
    more = ["-s", f"more={folder('more', remark=['id,note_id', '5,1'])}", "-f", "out/new/federation.toml"]
    assert run("annotate", *flags, *more)[1].startswith("Wrote out/new/more.toml")
    monkeypatch.setenv("MY_BOOKS_PASSWORD", password)
    monkeypatch.chdir("out/new")
    assert ask("SELECT Remark.Id, Book.Title") == [(5, "Fasti")]


def test_no_file_is_overwritten_and_a_failure_writes_nothing(run):
    Path("shop.toml").write_text("mine")
    declare(shop=folder("a", item=["id,name", "1,x"]), federation=folder("b", box=["id", "1"]), gone="sqlite:///no.db")
    before = {each: each.read_bytes() for each in Path().glob("*.toml")}
    assert run("annotate")[0] == 1
    assert {each: each.read_bytes() for each in Path().glob("*.toml")} == before
    declare(shop="a", federation="b")
    assert run("annotate")[0] == 0
    assert Path("shop.toml").read_text() == "mine"
    assert [each["annotations"] for each in drafted("federation")["sources"].values()] == [
        "shop-2.toml",
        "federation-2.toml",
    ]
    before = {each: each.read_bytes() for each in Path().glob("*.toml")}
    assert "nothing to draft" in run("annotate")[1]
    assert {each: each.read_bytes() for each in Path().glob("*.toml")} == before


def people(header, row):
    return [header, *(row.format(number, name) for number, name in enumerate(NAMES, 1))]


@pytest.mark.parametrize(
    ("other", "counts"),
    [
        (people("customer_id,name,city,limit", "{0},{1},{1}ville,5"), {"Customer": 6}),
        (people("id,name,city", "{0},Not {1},Far from {1}"), {"Customer": 12}),
        (people("id,name,protocol,port", "{0},host {1},tcp,80"), {"CrmCustomer": 6, "ShopCustomer": 6}),
        (people("id,points", "{0},{0}"), {"CrmCustomer": 6, "ShopCustomer": 6}),
        (people("id,name,city", "K{0},{1},{1}ville"), {"CrmCustomer": 6, "ShopCustomer": 6}),
    ],
    ids=["same objects", "same kind", "unrelated", "nothing to compare", "other keys"],
)
def test_namesakes_merge_only_if_their_rows_agree(run, other, counts):
    # The reference from the orders gives both sources one scope, which must not merge the customers.
    declare(
        crm=folder("crm", customer=people("id,name,city", "{0},{1},{1}ville"), region=["id,name", "1,North"]),
        shop=folder("shop", Customers=other, orders=["id,region_id", "1,1"]),
    )
    assert run("annotate")[0] == run("check")[0] == 0
    assert ask("SELECT Order.Id, Region.Name") == [(1, "North")]
    assert {concept: len(ask(f"SELECT {concept}.Id")) for concept in counts} == counts


def test_values_decide_only_where_they_are_distinctive(run):
    ids = [uuid.uuid5(uuid.NAMESPACE_OID, name) for name in NAMES]
    declare(
        one=folder(
            "one",
            accounts=["id,name", *(f"{key},{name}" for key, name in zip(ids, NAMES, strict=True))],
            tracks=people("id,name", "{0},{1}"),
        ),
        two=folder(
            "two",
            plays=["id,listener_id,track_number,device_id,track_id", *(f"1,{key},2,3,99" for key in ids)],
        ),
    )
    run("annotate")
    assert drafted("two")["tables"]["plays"] == {
        "columns": {
            "id": "Play.PlayId",
            "listener_id": {"name": "Play.Listener.Id", "refers": "Account"},
            "track_number": "Play.TrackNumber",
            "device_id": "Play.DeviceId",
            "track_id": "Play.TrackId",
        }
    }
    assert not any(str(key) in Path("two.toml").read_text() for key in ids)


def test_documents_refer_to_each_other_and_to_keys_of_another_type(run, make_mongodb, make_source):
    declare(
        web=make_mongodb(
            users=[{"userId": 7, "name": "Ada", "accessToken": "t"}],
            reviews=[{"userId": 7, "productId": "12", "stars": 4}, {"userId": 7, "productId": "13", "stars": 1}],
        ),
        stock=make_source(
            "sqlite",
            "CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT)",
            "CREATE TABLE product_texts (product_id INTEGER PRIMARY KEY, blurb TEXT)",
            "INSERT INTO products VALUES (12, 'Tea'), (13, 'Pot')",
            "INSERT INTO product_texts VALUES (12, 'Hot')",
        ),
    )
    assert run("annotate")[0] == run("check")[0] == 0
    assert ask("SELECT User.Name, Product.Name, Review.Stars") == [("Ada", "Pot", 1), ("Ada", "Tea", 4)]
    assert ask("SELECT Product.Name, ProductText.Blurb") == [("Tea", "Hot")]
    assert "accessToken" not in drafted("web")["tables"]["users"]["columns"]


def test_a_foreign_key_to_a_table_that_has_moved_is_proposed_anew(run, make_source):
    link = "CREATE TABLE likes (user_id INT REFERENCES users (id), tag_id INT REFERENCES tags (id))"
    keyed = "CREATE TABLE {} (id INT PRIMARY KEY, name TEXT)".format
    filled = "INSERT INTO users VALUES (1, 'Ada')", "INSERT INTO likes VALUES (1, 4)"
    moved = "SET foreign_key_checks = 0", keyed("users"), keyed("tags"), link, *filled, "DROP TABLE tags"
    declare(app=make_source("mariadb", *moved), words=folder("words", tags=["id,name", "4,tea"]))
    run("annotate")
    assert ask("SELECT User.Name, Tag.Name") == [("Ada", "tea")]


def test_an_earlier_annotation_is_told_what_to_add(run):
    declare(shop=folder("shop", orders=["id,item_id", "1,4"]))
    run("annotate")
    before = Path("shop.toml").read_text()
    said = run("annotate", "-s", f"stock={folder('stock', items=['id,name', '4,Tea'])}")[1]
    assert Path("shop.toml").read_text() == before
    assert '  item_id = "Order.Item.Id"\n' in said
    Path("shop.toml").write_text(before.replace("Order.ItemId", "Order.Item.Id"))
    assert ask("SELECT Order.Id, Item.Name") == [(1, "Tea")]


def test_the_sources_of_a_pattern_share_a_draft_but_no_keys(run):
    for tenant in "ab":
        folder(tenant, orders=["id,total", "1,5"])
    Path("federation.toml").write_text('[sources."shop{t}"]\nurl = "{t}"\neach = { t = ["a", "b"] }\n')
    assert run("annotate")[1].startswith("Wrote shopt.toml: 1 concept.\nAdded")
    assert ask("SELECT sum(Order.Total)") == [(10,)]


def test_reads_are_limited_in_rows_and_number(run, make_source, monkeypatch):
    table = "CREATE TABLE {} AS SELECT n AS id, n AS {} FROM generate_series(1, 50000) AS n".format
    url = make_source("postgresql", table("a_parent", "size"), table("child", "a_parent_id"))
    declare(big=url)
    with plait.connect("federation.toml") as connection:
        text = connection._use(annotated.draft_annotation, "big")
        assert connection._use(lambda it: it.runner.catalog.source("big").received[0]) < 4 * samples.FIRST_ROWS
    assert 'a_parent_id = "Child.AParent.Id"' in text
    monkeypatch.setattr(samples, "MOST_READS", 2)
    assert "Doubtful, so commented out: child.a_parent_id" in run("annotate")[1]


def test_odd_names_and_a_damaged_file_give_a_draft_that_works(run, make_source):
    odd = make_source(
        "duckdb",
        'CREATE TABLE "a.b""c\n#" (id INT PRIMARY KEY, "x y" INT, x_y INT, "?" INT, "é" INT)',
        'CREATE SCHEMA s; CREATE TABLE s."key" (id INT PRIMARY KEY); CREATE TABLE "columns" (key_id INT, n INT)',
        'CREATE TABLE "2020 sales" (id INT PRIMARY KEY, "select" TEXT); CREATE TABLE s (id INT PRIMARY KEY)',
        "COMMENT ON TABLE s IS 'two\nlines \x01'",
    )
    declare(odd=odd, files=folder("files", good=["id", "1"]), empty=make_source("duckdb"))
    Path("files/bad.parquet").write_text("not Parquet")
    status, said, _ = run("annotate")
    assert (status, 'Source "empty" has no table to annotate.' in said) == (0, True)
    assert "# bad cannot be read." in Path("files.toml").read_text()
    Path("files/bad.parquet").unlink()
    assert run("check")[0] == 0
    assert next(csv.reader(run("query", "--format", "csv", "SELECT ABC.*")[1].splitlines())) == [
        f"ABC.{each}" for each in ("Id", "XY", "XY_1", "Value", "É")
    ]
