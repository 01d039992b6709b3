"""Remakes the pictures of the manual: `python -m testbed.pictures`. The plan is the README's, on real servers."""

import tempfile
from pathlib import Path

import plait
from plait.cli import demo
from plait.tools.annotated import schema_picture
from testbed import servers
from testbed.login import Login

QUERY = """
SELECT c.name, sum(o.total) AS spent
FROM crm.customer AS c JOIN shop.orders AS o ON o.customer_id = c.id
WHERE c.country = 'NO' GROUP BY c.name ORDER BY spent DESC
"""
SHOP = (
    "CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, total int NOT NULL)",
    "INSERT INTO orders SELECT n, n % 20000 + 1, n % 997 FROM generate_series(1, 200000) AS n",
    "CREATE INDEX ON orders (customer_id)",
    "ANALYZE",
)
CRM = (
    "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(40), country CHAR(2), KEY (country))",
    "INSERT INTO customer SELECT seq, CONCAT('Customer ', seq), IF(seq % 83, 'DE', 'NO') FROM seq_1_to_20000",
    "ANALYZE TABLE customer",
)


def write(folder: Path, postgresql: Login, mariadb: Login) -> None:
    sources = {}
    for name, server, statements in (("shop", postgresql, SHOP), ("crm", mariadb, CRM)):
        server.execute(server.create_database(name), *statements)
        sources[name] = server.url(name)
    with plait.connect(sources=sources) as con:
        # The first run would show the time that connecting takes.
        con.execute(QUERY).fetchall()
        plan = con.explain(QUERY, analyze=True)
    (folder / "plan.svg").write_text(plan.to_svg())
    (folder / "plan-initial.svg").write_text(plan.to_svg("initial"))
    (folder / "plan-parsed.svg").write_text(plan.to_svg("parsed"))
    with tempfile.TemporaryDirectory() as scratch, plait.connect(demo.write(Path(scratch))) as con:
        (folder / "schema.svg").write_text(con._use(schema_picture))


if __name__ == "__main__":
    with servers.start("postgresql") as postgresql, servers.start("mariadb") as mariadb:
        write(Path(__file__).parent.parent / "docs", postgresql, mariadb)
