"""Runs the examples of docs/diff.md."""

from pathlib import Path

from plait.cli import main
from tests.examples import Reader

CUSTOMER = "CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(40), city VARCHAR(40))"
OLD = (
    CUSTOMER,
    "INSERT INTO customer SELECT seq, CONCAT('Customer ', seq), 'Oslo' FROM seq_1_to_5000",
    "CREATE TABLE orders (id INT PRIMARY KEY, placed DATETIME(3), total DECIMAL(9, 2))",
    "INSERT INTO orders VALUES (1, '2025-03-01 09:30:00', 1.5), (2, '2025-03-01 10:15:59.750', 20)",
    "CREATE TABLE coupon (code CHAR(8) PRIMARY KEY)",
)
NEW = (
    CUSTOMER,
    "INSERT INTO customer SELECT n, 'Customer ' || n, 'Oslo' FROM generate_series(1, 4999) AS n",
    "UPDATE customer SET city = 'OSLO' WHERE id = 17",
    "CREATE TABLE orders (id int PRIMARY KEY, placed timestamp(0), total numeric(12, 4))",
    "INSERT INTO orders VALUES (1, '2025-03-01 09:30:00', 1.5), (2, '2025-03-01 10:15:59.750', 20)",
)


class DiffReader(Reader):
    def _run(self, words, shown):
        assert main(words[1:]) == (0 if " are equal: " in shown.partition("\n")[0] else 4)


def test_the_examples_print_what_the_page_shows(make_source, tmp_path, monkeypatch, capsys):
    addresses = {
        "mysql://reader@db2/store": make_source("mariadb", *OLD),
        "postgresql://reader@db1/store": make_source("postgresql", *NEW),
    }
    monkeypatch.chdir(tmp_path)
    reader = DiffReader(monkeypatch, capsys, addresses)
    reader.follow(Path(__file__).parents[3] / "docs/diff.md")
    reader.names["con"].close()
