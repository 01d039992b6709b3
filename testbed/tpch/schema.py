"""The eight tables, in SQL that PostgreSQL, MySQL, MariaDB and DuckDB all accept."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]
    key: str
    indexes: tuple[str, ...] = ()
    """The foreign keys, apart from those that begin the primary key."""

    def create(self, *constraints: str) -> str:
        columns = [f"{name} {sql_type} NOT NULL" for name, sql_type in self.columns.items()]
        return f"CREATE TABLE {self.name} ({', '.join([*columns, *constraints])})"


_MONEY = "DECIMAL(15, 2)"
_TABLES = (
    Table("region", {"r_regionkey": "INTEGER", "r_name": "CHAR(25)", "r_comment": "VARCHAR(152)"}, key="r_regionkey"),
    Table(
        "nation",
        {"n_nationkey": "INTEGER", "n_name": "CHAR(25)", "n_regionkey": "INTEGER", "n_comment": "VARCHAR(152)"},
        key="n_nationkey",
        indexes=("n_regionkey",),
    ),
    Table(
        "supplier",
        {
            "s_suppkey": "INTEGER",
            "s_name": "CHAR(25)",
            "s_address": "VARCHAR(40)",
            "s_nationkey": "INTEGER",
            "s_phone": "CHAR(15)",
            "s_acctbal": _MONEY,
            "s_comment": "VARCHAR(101)",
        },
        key="s_suppkey",
        indexes=("s_nationkey",),
    ),
    Table(
        "customer",
        {
            "c_custkey": "INTEGER",
            "c_name": "VARCHAR(25)",
            "c_address": "VARCHAR(40)",
            "c_nationkey": "INTEGER",
            "c_phone": "CHAR(15)",
            "c_acctbal": _MONEY,
            "c_mktsegment": "CHAR(10)",
            "c_comment": "VARCHAR(117)",
        },
        key="c_custkey",
        indexes=("c_nationkey",),
    ),
    Table(
        "part",
        {
            "p_partkey": "INTEGER",
            "p_name": "VARCHAR(55)",
            "p_mfgr": "CHAR(25)",
            "p_brand": "CHAR(10)",
            "p_type": "VARCHAR(25)",
            "p_size": "INTEGER",
            "p_container": "CHAR(10)",
            "p_retailprice": _MONEY,
            "p_comment": "VARCHAR(23)",
        },
        key="p_partkey",
    ),
    Table(
        "partsupp",
        {
            "ps_partkey": "INTEGER",
            "ps_suppkey": "INTEGER",
            "ps_availqty": "INTEGER",
            "ps_supplycost": _MONEY,
            "ps_comment": "VARCHAR(199)",
        },
        key="ps_partkey, ps_suppkey",
        indexes=("ps_suppkey",),
    ),
    Table(
        "orders",
        {
            "o_orderkey": "INTEGER",
            "o_custkey": "INTEGER",
            "o_orderstatus": "CHAR(1)",
            "o_totalprice": _MONEY,
            "o_orderdate": "DATE",
            "o_orderpriority": "CHAR(15)",
            "o_clerk": "CHAR(15)",
            "o_shippriority": "INTEGER",
            "o_comment": "VARCHAR(79)",
        },
        key="o_orderkey",
        indexes=("o_custkey",),
    ),
    Table(
        "lineitem",
        {
            "l_orderkey": "INTEGER",
            "l_partkey": "INTEGER",
            "l_suppkey": "INTEGER",
            "l_linenumber": "INTEGER",
            "l_quantity": _MONEY,
            "l_extendedprice": _MONEY,
            "l_discount": _MONEY,
            "l_tax": _MONEY,
            "l_returnflag": "CHAR(1)",
            "l_linestatus": "CHAR(1)",
            "l_shipdate": "DATE",
            "l_commitdate": "DATE",
            "l_receiptdate": "DATE",
            "l_shipinstruct": "CHAR(25)",
            "l_shipmode": "CHAR(10)",
            "l_comment": "VARCHAR(44)",
        },
        key="l_orderkey, l_linenumber",
        indexes=("l_partkey, l_suppkey", "l_suppkey"),
    ),
)
TABLES = {table.name: table for table in _TABLES}
