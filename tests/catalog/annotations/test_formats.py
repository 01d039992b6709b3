"""Annotations and rules as they are read, and as they are refused."""

import re
from urllib.parse import urlsplit

import pytest

import plait
from plait.algebra.queries import Ref, Scan, Select
from plait.cancellation import Cancellation
from plait.catalog.annotations import read_annotation
from plait.catalog.annotations.unity_sources import read_sources
from plait.catalog.concepts import declared_counts


def field(column, name):
    return (
        f"<FIELD><semanticFieldName>{name}</semanticFieldName><fieldName>{column}</fieldName>"
        f"<fieldSize>9</fieldSize></FIELD>"
    )


def key(tag, column, scope="", more=""):
    return f"<{tag}><keyScopeName>{scope}</keyScopeName><FIELDS><fieldName>{column}</fieldName></FIELDS>{more}</{tag}>"


PARTS = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<XSPEC><TABLE>
  {key("PRIMARYKEY", "P_KEY", "Organization")} <tableName> PART </tableName> <schemaName>PUBLIC</schemaName>
  {field("P_KEY", "Part.Id")} {field("P_NAME", "Désignation")} {field("P_NOTE", "")}
  <semanticTableName>Part</semanticTableName> <JOIN><joinName>ignored</joinName></JOIN>
</TABLE><databaseName>PartDB</databaseName></XSPEC>"""


@pytest.mark.parametrize(
    "reference",
    [
        key("FOREIGNKEY", "l_part", "", "<toTableName>PartDB.PART</toTableName>"),
        key("FOREIGNKEY", "l_part", "Organization", "<toTableName>PART</toTableName>"),
        field("l_part", "LineItem.Part.Id") + key("PRIMARYKEY", "l_key", "Organization"),
    ],
)
def test_unitys_files_join_two_servers(make_source, tmp_path, reference):
    parts = urlsplit(
        make_source("mariadb", "CREATE TABLE part (p_key INT, p_name TEXT)", "INSERT INTO part VALUES (1, 'bolt')")
    )
    lines = urlsplit(make_source("postgresql", "CREATE TABLE line AS SELECT 1 AS l_key, 1 AS l_part, 5 AS l_qty"))
    (tmp_path / "parts.xml").write_text(PARTS, encoding="latin-1")
    (tmp_path / "orders.xml").write_text(
        "<XSPEC><databaseName>OrderDB</databaseName><TABLE><tableName>line</tableName>"
        f"{field('l_qty', 'LineItem.Quantity')}"
        f"{reference}<PRIMARYKEY/></TABLE></XSPEC>"
    )
    login = f"user={parts.username}&amp;password={parts.password}"
    (tmp_path / "sources.xml").write_text(
        f"""<SOURCES><DATABASE><XSPEC>parts.xml</XSPEC><DRIVER>com.mysql.jdbc.Driver</DRIVER>
        <URL>jdbc:mysql://127.0.0.1:{parts.port}{parts.path}?{login}&amp;useUnicode=true</URL>
        </DATABASE><DATABASE><URL>jdbc:postgresql://127.0.0.1:{lines.port}{lines.path}?currentSchema=public</URL>
        <USER>{lines.username}</USER><PASSWORD>{lines.password}</PASSWORD>
        <SCHEMA>orders.xml</SCHEMA></DATABASE></SOURCES>"""
    )
    with plait.connect(tmp_path / "sources.xml") as con:
        assert con.execute("SELECT Part.Désignation, l_qty").fetchall() == [("bolt", 5)]
        assert con.execute("SELECT count(*) FROM PartDB.part, OrderDB.line").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("jdbc", "url"),
    [
        ("jdbc:postgresql:shop", "postgresql://localhost/shop"),
        ("jdbc:postgresql://db:5433/shop?ssl=true&amp;user=a@b", "postgresql://a%40b@db:5433/shop?sslmode=verify-full"),
        ("jdbc:mariadb://db/crm?sslMode=verify-full", "mariadb://db/crm?ssl-mode=VERIFY_IDENTITY"),
        ("jdbc:mysql://db/crm?useSSL=true", "mysql://db/crm?ssl-mode=REQUIRED"),
        ("jdbc:mariadb://db/crm?useSsl=true", "mariadb://db/crm?ssl-mode=VERIFY_IDENTITY"),
        ("jdbc:mariadb://db/?useSsl&amp;serverSslCert=a.pem", "mariadb://db/?ssl-mode=VERIFY_IDENTITY&ssl-ca=a.pem"),
        ("jdbc:mysql://db/?useSsl=true&amp;serverSslCert=a.pem", "mysql://db/?ssl-mode=VERIFY_IDENTITY&ssl-ca=a.pem"),
        ("jdbc:mariadb://db/?useSsl=true&amp;disableSslHostnameVerification=true", "mariadb://db/?ssl-mode=VERIFY_CA"),
        ("jdbc:mariadb://db/?useSsl=true&amp;trustServerCertificate=true", "mariadb://db/?ssl-mode=REQUIRED"),
        ("jdbc:mysql://db/?verifyServerCertificate=yes", "mysql://db/?ssl-mode=VERIFY_CA"),
        (
            "jdbc:mysql://db/?useSSL=false&amp;allowPublicKeyRetrieval=true",
            "mysql://db/?ssl-mode=DISABLED&get-server-public-key=true",
        ),
        ("jdbc:mysql://db/?ssl-mode=VERIFY_CA&amp;ssl-ca=a.pem", "mysql://db/?ssl-mode=VERIFY_CA&ssl-ca=a.pem"),
        (
            "jdbc:postgresql://db/?sslmode=Require&amp;channelBinding=require",
            "postgresql://db/?sslmode=require&channel_binding=require",
        ),
        (
            "jdbc:postgresql://db/?sslmode=require&amp;sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory",
            "postgresql://db/?sslrootcert=system&sslmode=verify-full",
        ),
        ("jdbc:sqlite:/data/hr.db", "sqlite:////data/hr.db"),
    ],
)
def test_a_jdbc_url_keeps_its_demand_for_tls(tmp_path, jdbc, url):
    (tmp_path / "x.xml").write_text("<XSPEC/>")
    (file := tmp_path / "sources.xml").write_text(
        f"<SOURCES><DATABASE><URL>{jdbc}</URL><XSPEC>x.xml</XSPEC></DATABASE></SOURCES>"
    )
    assert read_sources(file)["x"]["url"] == url


@pytest.mark.parametrize(
    "jdbc",
    [
        "jdbc:mysql://db/?sslMode=VERIFY_CA&amp;trustCertificateKeyStoreUrl=file:a.jks",
        "jdbc:mariadb://db/?useSsl=true&amp;trustStore=a.jks",
        "jdbc:postgresql://db/?sslmode=require&amp;sslfactory=org.postgresql.ssl.SingleCertValidatingFactory",
    ],
)
def test_trust_that_only_java_can_check_is_not_ignored(tmp_path, jdbc):
    (tmp_path / "x.xml").write_text("<XSPEC/>")
    (file := tmp_path / "sources.xml").write_text(
        f"<SOURCES><DATABASE><URL>{jdbc}</URL><XSPEC>x.xml</XSPEC></DATABASE></SOURCES>"
    )
    with pytest.raises(plait.ProgrammingError, match=r"only Java can read.*=ca\.pem"):
        read_sources(file)


def test_an_unknown_jdbc_url_is_refused_without_its_password(tmp_path):
    (tmp_path / "x.xml").write_text("<XSPEC/>")
    database = "<DATABASE><URL>jdbc:oracle:thin:me/hunter2@db</URL><XSPEC>x.xml</XSPEC></DATABASE>"
    (file := tmp_path / "sources.xml").write_text(f"<SOURCES>\n{database}</SOURCES>")
    with pytest.raises(plait.ProgrammingError, match=r"<DATABASE> on line 2 of .* not jdbc:oracle\.$"):
        plait.connect(file)


@pytest.mark.parametrize(
    ("written", "rows"), [("150000", 150_000), (" 7.0 ", 7), ("0", None), ("-1", None), ("", None)]
)
def test_an_xspec_gives_its_counts(make_source, tmp_path, written, rows):
    (file := tmp_path / "x.xml").write_text(
        f"<XSPEC><TABLE><tableName>T</tableName><schemaName>PUBLIC</schemaName><numTuples>{written}</numTuples>"
        "<FIELD><fieldName>A</fieldName><numDistinctValues>25</numDistinctValues></FIELD></TABLE></XSPEC>"
    )
    url = make_source("sqlite", "CREATE TABLE t (a INT, b INT)")
    with plait.connect(sources={"s": {"url": url, "annotations": file}}) as con:
        source = con._runner.catalog.source("s")
        (table,) = source.tables(source.contents(Cancellation()).all_tables(), Cancellation()).values()
        questions = [
            Select((), (Scan(table, "t"),), group=it) for it in (None, *((Ref("t", c),) for c in table.columns))
        ]
        assert [*map(declared_counts(source, questions).get, questions)] == [rows, 25, None]


def test_scopes_that_look_the_same_are_the_same(tmp_path):
    (tmp_path / "a.toml").write_text('tables.t.scope = "A\u030a"', encoding="utf-8")
    table = f"<TABLE><tableName>t</tableName>{key('PRIMARYKEY', 'id', 'A&#x30a;')}</TABLE>"
    (tmp_path / "a.xml").write_text(f"<XSPEC>{table}</XSPEC>")
    assert [read_annotation(tmp_path / name).tables[0].scope for name in ("a.toml", "a.xml")] == ["\u00c5"] * 2


@pytest.mark.parametrize(("forbid", "rows"), [([], 1), (["aggregate"], 777)])
def test_an_xspecs_count_is_the_last_resort(make_source, tmp_path, forbid, rows):
    table = "<TABLE><tableName>t</tableName><numTuples>777</numTuples></TABLE>"
    (file := tmp_path / "x.xml").write_text(f"<XSPEC>{table}</XSPEC>")
    url = make_source("sqlite", "CREATE TABLE t AS SELECT 1 AS a")
    with plait.connect(sources={"s": {"url": url, "annotations": file, "forbid": forbid}}) as con:
        assert con.explain("FROM t").cost.rows == rows


def test_a_table_may_be_named_with_its_schema(make_source, tmp_path):
    url = make_source(
        "duckdb", "CREATE SCHEMA old", "CREATE TABLE old.t AS SELECT 1 AS a", "CREATE TABLE t AS SELECT 2 AS a"
    )
    for name in ("old.t", '"old.t"'):
        (file := tmp_path / "a.toml").write_text(
            f'\ufeff[tables.{name}.columns]\r\na = "Thing.A\u030a"\r\n', encoding="utf-8"
        )
        with plait.connect(sources={"s": {"url": url, "annotations": file}}) as con:
            assert con.execute("SELECT Thing.\u00c5").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.toml", 'scope = "A"\n[tables', "is not valid TOML: Expected ']'"),
        ("a.toml", 'scop = "A"', 'Did you mean "scope"?'),
        ("a.toml", '[tables.t.colums]\na = "A.B"', 'Unknown key "colums" in [tables.t]'),
        ("a.toml", 'tables.t.columns.a = "Name"', 'must be a concept and an attribute, such as "Customer.Name"'),
        ("a.toml", 'tables.t.columns.a = { value = "1" }', 'has no "name"'),
        ("a.toml", 'tables.t.columns = { a = "A.B", b = "a.b" }', 'Both "a" and "b" are named'),
        ("a.toml", "tables.t.key = []", "a list of one or more columns"),
        ("a.toml", 'tables.t.columns.a = { name = "A.B", value = "a +" }', "Syntax error"),
        ("a.toml", 'tables.t.columns.a = { name = "A.B", value = "a) FROM (u" }', "must be SQL"),
        ("a.toml", 'tables.t.columns.a = { name = "A.B", value = "sum(a)" }', "from the columns of one row"),
        ("a.toml", 'tables.t.columns.a = { name = "A.B", value = "(FROM other.u)" }', "from the columns of one row"),
        ("a.xml", "<XSPEC>\n<TABLE></XSPEC>", "mismatched tag: line 2"),
        ("a.xml", "<SOURCES/>", "must have <XSPEC> as its root"),
        ("a.xml", "<XSPEC>\n<TABLE/></XSPEC>", "<TABLE> on line 2 of"),
        ("a.xml", '<!DOCTYPE XSPEC [<!ENTITY e SYSTEM "secret.txt">]><XSPEC>&e;</XSPEC>', 'the entity "e"'),
        ("a.xml", '<!DOCTYPE XSPEC SYSTEM "secret.txt"><XSPEC>&e;</XSPEC>', 'the entity "e"'),
    ],
)
def test_a_broken_annotation_names_its_file_and_the_cause(tmp_path, name, text, complaint):
    (tmp_path / "secret.txt").write_text('<!ENTITY e "loaded">')
    (tmp_path / name).write_text(text)
    with pytest.raises(plait.ProgrammingError, match=re.escape(complaint)) as raised:
        read_annotation(tmp_path / name)
    assert name in str(raised.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[resolve]\nPhone = { prefer = ["a"] }', "must be a concept and an attribute"),
        ('[resolve]\n"A.B" = { prefre = ["a"] }', 'Did you mean "prefer"?'),
        ('[resolve]\n"A.B" = { aggregate = "mode" }', 'must be "min", "max", "sum", "avg" or "median"'),
        ('[resolve]\n"A.B" = { aggregate = "min", prefer = ["a"] }', "Remove the other keys"),
        ('[resolve]\n"A.B" = { latest = "C.D" }', "must be an attribute of A"),
        ('[resolve]\n"A.B" = { overrides = [{ key = [1] }] }', 'needs a "key" and a "source"'),
        ('[identity]\nconcept = "A"', "must be written [[identity]]"),
        ('[[identity]]\nconcept = "A"', 'has no "through"'),
        ('[[identity]]\nkeys = { a = ["x"] }', "must name two sources or more"),
        ('[sources.a]\nurl = "a.csv"\nannotations = "none.toml"', "none.toml does not exist"),
    ],
)
def test_a_broken_rule_names_the_cause(tmp_path, text, complaint):
    (file := tmp_path / "federation.toml").write_text(text)
    with pytest.raises(plait.ProgrammingError, match=re.escape(complaint)):
        plait.connect(file)


@pytest.mark.parametrize(
    ("text", "cause"), [('scope =\u00a0"A"', "no-break space"), ("scope = \u201cA\u201d", "curly")]
)
def test_what_a_word_processor_changed_is_named(tmp_path, text, cause):
    (file := tmp_path / "a.toml").write_text(f"# Ours\n{text}", encoding="utf-8")
    with pytest.raises(plait.ProgrammingError, match=f"line 2.*{cause}"):
        read_annotation(file)


def test_the_blanks_in_a_scope_do_not_matter(tmp_path):
    (tmp_path / "a.toml").write_text('scope = "The\u00a0Firm "', encoding="utf-8")
    (tmp_path / "a.xml").write_text(PARTS.replace("Organization", "The\n  Firm"), encoding="latin-1")
    assert read_annotation(tmp_path / "a.toml").scope == read_annotation(tmp_path / "a.xml").tables[0].scope
