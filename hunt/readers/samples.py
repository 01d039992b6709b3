"""The valid inputs, and the small federation of files that they are about."""

import contextlib
import sqlite3
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

PASSWORD = "hunter2hunter2"
CHECK = "plait check"
"""Stands in place of a query, and means that the input is used as that command uses it."""

_DATABASES = {
    "gsdb": """
        CREATE TABLE Lab (id INTEGER PRIMARY KEY, city TEXT);
        CREATE TABLE Gene (id INTEGER PRIMARY KEY, name TEXT, gdb_xref TEXT, lab INTEGER REFERENCES Lab, found DATE);
        INSERT INTO Lab VALUES (1, 'Oslo'), (2, 'Bergen');
        INSERT INTO Gene VALUES (1, 'ACHE', 'GDB:1', 1, '2024-02-29'), (2, 'BCHE', NULL, NULL, NULL);
    """,
    "shop": """
        CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, phone TEXT, credit INTEGER, updated DATE);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customer, cents INTEGER, day DATE);
        INSERT INTO customer VALUES (1, 'Ada', '11', 5, '2024-01-01'), (2, 'Bo', NULL, NULL, NULL);
        INSERT INTO orders VALUES (1, 1, 250, '2025-03-01'), (2, 1, 100, '2024-05-01'), (3, NULL, NULL, NULL);
    """,
    "crm": """
        CREATE TABLE person (no INTEGER PRIMARY KEY, tel TEXT, credit INTEGER, seen DATE, boss INTEGER, land INTEGER);
        CREATE TABLE land (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE id_map (crm_id INTEGER, shop_id INTEGER);
        INSERT INTO person VALUES (1, '22', 7, '2025-01-01', NULL, 47), (9, '33', 1, NULL, 1, NULL);
        INSERT INTO land VALUES (47, 'Norway');
        INSERT INTO id_map VALUES (1, 1);
    """,
}
_OBJECTS = {
    "Gene": [
        {"accessionID": "GDB:1", "aliases": ["YT"], "loci": [{"band": "q22", "map_id": 7}], "note": {"by": "x"}},
        {"accessionID": "GDB:2", "aliases": [], "loci": None, "note": None},
    ],
    "Map": [{"id": 7, "chromosome": "7"}],
}

OPM = (
    'SELECT Name = GSDB:Gene.name, HGD:Gene.note.by FROM GSDB:Gene, HGD:Gene\n'
    'WHERE HGD:Gene.accessionID = GSDB:Gene.gdb_xref AND GSDB:Gene.name = "ACHE";',
    "SELECT a.name, b.name FROM a IN GSDB:Gene, b IN Gene WHERE a.lab = b.lab AND a.id < b.id",
    "SELECT name, locus.loci.band, locus.loci.map.chromosome FROM GSDB:Gene ORDER BY name, locus.loci.band",
    "SELECT city, Gene = Lab.!lab[Gene].name FROM GSDB:Lab ORDER BY city DESC NULLS FIRST, 2 LIMIT 5 OFFSET 1",
    'SELECT Gene.accessionID, l.band FROM HGD:Gene, l IN Gene.loci WHERE l.band MATCH "q2%" ESCAPE "!"',
    "SELECT DISTINCT * FROM HGD:Gene WHERE NOT aliases = 'YT' OR (loci.band IS NULL AND aliases NOT IN {'a', 'b'})",
    'SELECT lab.*, 1.5, `name` FROM GSDB:Gene WHERE found BETWEEN DATE "2024-01-01" AND NULL OR id IN (1, -2)',
    "SELECT Map.!loci.map[HGD:Gene].!locus[GSDB:Gene].lab.city FROM HGD:Map WHERE chromosome != '3' /* back */",
    "SELECT c, count(*) FROM (SELECT c = lab.city FROM GSDB:Gene) GROUP BY ALL",
    "SELECT id FROM GSDB:Lab UNION ALL SELECT id FROM GSDB:main.Gene WHERE TRUE = TRUE ORDER BY 1",
    "EXPLAIN SELECT g.note.*, x FROM g IN HGD:Gene, x IN g.aliases WHERE g.note IS NOT NULL",
)  # fmt: skip
CONCEPTUAL = (
    "SELECT Customer.Name, sum(Order.Total) WHERE Order.Date >= DATE '2024-01-01'",
    "SELECT Customer.*, Customer.Nation.Name ORDER BY Customer.Id DESC LIMIT 2",
    "SELECT DISTINCT Customer.Boss.Phone, tel WHERE Customer.Credit BETWEEN 1 AND 9 OR Customer.Name LIKE 'A%'",
    "SELECT provenance(Customer.Phone), versions(Customer.Credit) WHERE Customer.Id IN (1, 2)",
    "SELECT Nation.Name AS n, count(*), avg(Order.Total * 2) GROUP BY ROLLUP (Nation.Name) HAVING count(*) > 0",
    "SELECT Order.Id, sum(Order.Total) OVER (PARTITION BY Order.Date) AS s QUALIFY s IS NOT NULL",
    "SELECT Nation.Name UNION SELECT Customer.Customer_Boss.Phone ORDER BY Nation.Name",
    "WITH c AS (SELECT Order.Id AS i, cents) SELECT max(i) FROM c",
    "SELECT Order.Id WHERE Order.Total > (SELECT min(Order.Total)) AND NOT EXISTS (SELECT Nation.Id WHERE FALSE)",
    "SELECT list_transform([Nation.Id], lambda x: x + 1), CASE WHEN Nation.Id = 47 THEN Nation.Name.upper() END",
    "SELECT count(DISTINCT Order.Date) FILTER (Order.Id > 1), wavg(Order.Total, Order.Id), list(cents ORDER BY Date)",
    'EXPLAIN SELECT "Order"."Date", Nation.Name GROUP BY ALL',
    "DESCRIBE SELECT DISTINCT ON (Nation.Id) Nation.*, Order.Customer.Id",
)

_SHOP = """
scope = "Firm"
[tables.customer.columns]
id = "Customer.Id"
name = "Customer.Name"
phone = "Customer.Phone"
credit = "Customer.Credit"
updated = "Customer.Updated"
[tables.orders.columns]
id = "Order.Id"
cents = { name = "Order.Total", value = "cents / 100" }
day = "Order.Date"
"""
ANNOTATION = """
scope = "Firm"
[tables.person]
key = ["no"]
[tables.person.columns]
no = "Customer.Id"
tel = { name = "Customer.Phone", value = "trim(tel) || ''" }
credit = { name = "Customer.Credit", value = "coalesce(credit, 0) * 2" }
seen = "Customer.Updated"
boss = { name = "Customer.Boss.Id", refers = "Customer" }
land = "Customer.Nation.Id"
[tables.main.land]
scope = "World"
columns = { id = "Nation.Id", name = "Nation.Name" }
"""
XSPEC = """<XSPEC><databaseName>crm</databaseName>
<TABLE><semanticTableName>Customer</semanticTableName><tableName>person</tableName><schemaName>PUBLIC</schemaName>
<numTuples>2</numTuples>
<FIELD><semanticFieldName>Customer.Id</semanticFieldName><fieldName>no</fieldName></FIELD>
<FIELD><semanticFieldName>Phone</semanticFieldName><fieldName>"tel"</fieldName>
<numDistinctValues>2</numDistinctValues></FIELD>
<PRIMARYKEY><keyScopeName>Firm</keyScopeName><FIELDS><fieldName>no</fieldName></FIELDS></PRIMARYKEY>
<FOREIGNKEY><FIELDS><fieldName>land</fieldName></FIELDS><toTableName>land</toTableName></FOREIGNKEY>
<FOREIGNKEY><keyScopeName>Firm</keyScopeName><FIELDS><fieldName>boss</fieldName></FIELDS>
<toTableName>shop.orders</toTableName></FOREIGNKEY></TABLE>
<TABLE><tableName>land</tableName>
<FIELD><semanticFieldName>Nation.Name</semanticFieldName><fieldName>name</fieldName></FIELD>
<PRIMARYKEY><FIELDS><fieldName>id</fieldName></FIELDS></PRIMARYKEY></TABLE></XSPEC>"""
_ABOUT_CRM = ("SELECT Customer.Phone, Customer.Nation.Name", "SELECT Nation.*", "SELECT Customer.*", CHECK)

_LINKED = """
sources = { GSDB = "sqlite:///gsdb.db", HGD = "hgd/" }
[links]
"gsdb.gene.locus" = { on = "gdb_xref", to = "hgd.gene.accessionID" }
"hgd.gene.loci.map" = { on = ["map_id"], to = ["hgd.map.id"] }
"""
_RESOLVED = """
[sources]
shop = { url = "sqlite:///shop.db", annotations = "shop.toml" }
crm = { url = "sqlite:///crm.db", annotations = "crm.toml" }
[resolve]
"Customer.Phone" = { prefer = ["crm"], latest = "Customer.Updated", overrides = [{ key = [1], source = "shop" }] }
"Customer.Credit" = { aggregate = "min" }
"""
_PAIRED = f"""{_RESOLVED.replace("crm.toml", "apart.toml")}
[[identity]]
concept = "Customer"
through = "crm.id_map"
keys = {{ crm = ["crm_id"], shop = ["shop_id"] }}
"""
_FRAGMENTED = """
[sources]
shop = "sqlite:///shop.db"
copy = "sqlite:///shop.db"
"old_{year}" = { url = "sqlite:///{year}.db", each = { year = [2023, 2024] } }
[tables.sales]
columns = { id = "BIGINT", day = "DATE", cents = "DECIMAL(18, 2)", tier = "VARCHAR" }
fragments = [
  { from = ["shop.orders", "copy.orders"], where = "day > '2024-12-31'", constants = { tier = "a" }, balance = true },
  { from = "old_{year}.main.orders", where = "year(day) = {year} AND id % 2 IN (0, 1)", trusted = true },
]
[tables.plain]
fragments = [{ from = "shop.orders", where = "id < 3 OR cents IS NULL", constants = { n = 1, open = true } }]
"""
_VIEWED = f"""
[settings]
pushdown = "largest"
memory_limit = "1GB"
spill_directory = "spill"
spill_limit = 1000000
timeout = 600
timezone = "UTC"
max_total_connections = 8
on_unavailable = "partial"
[sources.shop]
url = "sqlite:///shop.db"
password = "{PASSWORD}"
annotations = "shop.toml"
max_connections = 2
connect_timeout = 60
statement_timeout = 600
lock_timeout = 0
max_scan_rows = 1000000
forbid = ["join"]
types = {{ "orders.cents" = "DECIMAL(18, 2)", orders.id = "INTEGER" }}
cost = {{ startup_ms = 40, megabytes_per_second = 12, scan_ns = 50 }}
[views]
big = "SELECT id, cents FROM shop.orders WHERE cents > 100"
every = "SELECT id FROM big UNION ALL SELECT Order.Id UNION ALL SELECT customer.id FROM shop:orders"
"""
_EXPORTED = """
settings = { max_files_per_subquery = 1 }
[sources.old]
url = "exports/"
csv = { delimiter = ";", decimal = ",", encoding = "utf-8", skip_rows = 1, date_format = "%d.%m.%Y", null = "n/a" }
tables.returns.csv = { header = true, ignore_rows = ["Total"] }
types = { "returns.id" = "BIGINT" }
"""
_SERVED = f"""
[sources]
a.url = "postgresql://reader:{PASSWORD}@db.invalid/a"
b.url = "mysql://db.invalid?password={PASSWORD}"
"""
_ABOUT_CUSTOMERS = ("SELECT Customer.Phone, Customer.Credit", "SELECT versions(Customer.Phone)", CHECK)


def _unity(url: str) -> str:
    return f"""<SOURCES><DATABASE><URL>{url}</URL><USER>reader</USER><PASSWORD>{PASSWORD}</PASSWORD>
<DRIVER>a.Driver</DRIVER><XSPEC>crm.xml</XSPEC></DATABASE>
<DATABASE><URL>jdbc:sqlite:file:gsdb.db?mode=ro</URL><SCHEMA>gsdb.xml</SCHEMA></DATABASE></SOURCES>"""


# Each federation file, with the queries that use it. A file without queries names a server, and is only parsed.
FEDERATIONS = {
    _LINKED: ("SELECT locus.loci.map.chromosome FROM GSDB:Gene", "SELECT !locus[GSDB:Gene].id FROM HGD:Gene", CHECK),
    _RESOLVED: _ABOUT_CUSTOMERS,
    _PAIRED: _ABOUT_CUSTOMERS,
    _FRAGMENTED: ("SELECT tier, sum(cents) FROM sales WHERE day > '2024-01-01' GROUP BY 1", "FROM plain", CHECK),
    _VIEWED: ("FROM big", "FROM every", "EXPLAIN FROM big", CHECK),
    _EXPORTED: ("FROM old.returns", CHECK),
    _SERVED: (),
}
ANNOTATIONS = {ANNOTATION: _ABOUT_CRM}
XSPECS = {XSPEC: _ABOUT_CRM}
UNITY_SOURCES = {
    _unity("jdbc:sqlite:crm.db"): ("SELECT Nation.Name", "FROM gsdb.Lab"),
    _unity(f"jdbc:postgresql://db.invalid:5432/a?ssl=true&amp;currentSchema=s&amp;password={PASSWORD}"): (),
    _unity("jdbc:mysql://db.invalid/a?useSSL=true&amp;sslMode=trust"): (),
}
COSTS = """{"version": 1, "sources": {"KEY": {
  "costs": {"startup": 0.001, "scan": 6.6e-08, "lookup": 1e-06, "join": 1e-07, "value": 1e-07, "byte": 8.3e-08},
  "round_trip": 0.0102, "surprises": {"lookup": [2.4, 3.1]}}}}"""
"""KEY stands for the key of the source `shop`, which depends on the folder."""
COSTED = "EXPLAIN SELECT count(*) FROM shop.orders JOIN crm.land USING (id)"


def write_federation(folder: Path) -> None:
    for name, script in {**_DATABASES, "2023": _DATABASES["shop"], "2024": _DATABASES["shop"]}.items():
        with contextlib.closing(sqlite3.connect(folder / f"{name}.db")) as database:
            database.executescript(f"BEGIN; {script} COMMIT;")
    (folder / "hgd").mkdir()
    for name, objects in _OBJECTS.items():
        pq.write_table(pa.Table.from_pylist(objects), folder / "hgd" / f"{name}.parquet")
    (folder / "exports").mkdir()
    for name, text in {
        "exports/returns.csv": "Returns\nid;day;sum\n1;29.02.2024;1,5\n2;n/a;2,5\nTotal;;4,0\n",
        "shop.toml": _SHOP,
        "crm.toml": ANNOTATION,
        "apart.toml": ANNOTATION.replace("Firm", "Branch"),
        "crm.xml": XSPEC,
        "gsdb.xml": "<XSPEC/>",
        "linked.toml": _LINKED,
        "resolved.toml": _RESOLVED,
    }.items():
        (folder / name).write_text(text)
