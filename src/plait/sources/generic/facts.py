"""What the common databases document about themselves, and constants cannot show.

A fact about how to spell something is only a proposal: the probes try it before it is used. No statement has
parameters, so the limits on those never apply.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Facts:
    """The defaults are for a database of which nothing is known."""

    name: str
    most_items: int = 1000
    """The longest list after IN. A longer one is cut into several."""
    most_bytes: int = 60_000
    """The longest statement to which keys are added."""
    digits: int = 38
    """The most digits with which decimals are computed without rounding."""
    opening: tuple[str, ...] = ()
    """Run once on each connection, if the server allows it."""
    beginning: tuple[str, ...] = ("SET TRANSACTION READ ONLY",)
    """Makes the transaction read-only, and gives it a snapshot. Those that the server refuses are left out."""
    rows: str = ""
    """Gives a table's rows from the statistics."""
    indexes: str = ""
    """Gives the columns of each index, separated by commas, for a driver that does not tell them."""
    explain: str = ""
    """Begins a statement whose answer has the estimate of a query as `rows=N`."""
    enforces_keys: bool = False
    widens_sums: bool = False
    """Whether the sum of every exact type has at least 38 digits."""
    has_microseconds: bool = False
    """Whether no timestamp is finer, so that Plait reads the very value that the database compares."""
    matches_characters: bool = False
    """Whether LIKE takes one character at a time under every collation, and never `ch` as one letter."""
    has_subqueries: bool = True
    caches_subqueries: bool = False
    """Whether it may answer a subquery about 'K' with what it found for 'k'."""
    bytewise: str = ""
    """Turns a text into a value that compares as its UTF-8 bytes do, whatever its collation."""
    padded: str = ""
    """The same for testing a CHAR(n) for equality, in a form whose rows the optimizer can estimate."""
    longest_text: int | None = None
    """The most characters by which it sorts and groups."""
    quote: str = '"'
    has_escapes: bool = False
    """Whether a backslash escapes a character of a quoted name."""
    text: str = "'{}'"
    decimal: str = "DECIMAL({precision},{scale})"
    date: str = "DATE '{}'"
    timestamp: str = "TIMESTAMP '{}'"
    instant: str = ""
    """The literal of a zoned timestamp, from its text in UTC."""
    aggregates: Mapping[str, str] = field(default_factory=dict)
    describe: str = ""
    """Begins a statement that gives the name and the type of each column of a query."""
    conversions: Mapping[str, str] = field(default_factory=dict)
    """For the types that an Arrow driver misrepresents, by a pattern of their names: how to read such a column."""


_SNAPSHOT = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",)
_OF_TABLE = "table_schema = {schema} AND table_name = {table}"
_OF_CLASS = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
_MYSQL = Facts(
    "MySQL",
    most_items=100_000,
    most_bytes=1_000_000,
    digits=65,
    widens_sums=True,
    beginning=("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION READ ONLY"),
    rows=f"SELECT table_rows FROM information_schema.tables WHERE {_OF_TABLE}",
    enforces_keys=True,
    has_microseconds=True,
    matches_characters=True,
    bytewise="CAST(CONVERT({} USING utf8mb4) AS BINARY)",
    longest_text=255,
    caches_subqueries=True,
    quote="`",
)
_FACTS = {
    "postgresql": Facts(
        "PostgreSQL",
        most_items=1_000_000,
        most_bytes=16_000_000,
        digits=1000,
        widens_sums=True,
        beginning=(*_SNAPSHOT, "SET LOCAL jit = off"),
        rows=f"SELECT c.reltuples FROM {_OF_CLASS} WHERE n.nspname = {{schema}} AND c.relname = {{table}}",
        indexes=f"SELECT substring(pg_get_indexdef(indexrelid) FROM 'btree [(]([^()]*)[)]$') FROM {_OF_CLASS} "
        "JOIN pg_catalog.pg_index ON indrelid = c.oid WHERE n.nspname = {schema} AND c.relname = {table}",
        explain="EXPLAIN ",
        enforces_keys=True,
        has_microseconds=True,
        matches_characters=True,
        bytewise='(CAST({} AS TEXT) COLLATE "C")',
        padded='({} COLLATE "C")',
        instant="TIMESTAMPTZ '{}+00'",
        conversions={
            "(?!(int[248]|float[48]|numeric|bool|text|varchar|bpchar|bytea|date|time(stamp(tz)?)?)$).*": "{}::text",
        },
    ),
    "mysql": _MYSQL,
    # That optimization loses rows inside a semi-join.
    "mariadb": replace(_MYSQL, name="MariaDB", opening=("SET optimizer_switch = 'split_materialized=off'",)),
    "mssql": Facts(
        "SQL Server",
        opening=(
            "IF EXISTS (SELECT 1 FROM sys.databases WHERE database_id = DB_ID() AND snapshot_isolation_state = 1) "
            "SET TRANSACTION ISOLATION LEVEL SNAPSHOT",
        ),
        rows="SELECT sum(p.rows) FROM sys.partitions AS p WHERE p.index_id < 2 "
        "AND p.object_id = OBJECT_ID(QUOTENAME({schema}) + '.' + QUOTENAME({table}))",
        enforces_keys=True,
        beginning=(),
        text="N'{}'",
        date="CAST('{}' AS DATE)",
        timestamp="CAST('{}' AS DATETIME2)",
        aggregates={"count": "count_big"},
    ),
    "oracle": Facts(
        "Oracle",
        most_bytes=500_000,
        widens_sums=True,
        rows="SELECT num_rows FROM all_tables WHERE owner = {schema} AND table_name = {table}",
        enforces_keys=True,
    ),
    "firebird": Facts(
        "Firebird",
        beginning=(),
        rows="SELECT 1 / NULLIF(rdb$statistics, 0) FROM rdb$indices "
        "WHERE rdb$relation_name = {table} AND rdb$unique_flag = 1",
        most_items=1499,
        enforces_keys=True,
        has_microseconds=True,
        matches_characters=True,
    ),
    "clickhouse": Facts(
        "ClickHouse",
        most_items=100_000,
        most_bytes=250_000,
        opening=("SET readonly = 2",),
        beginning=(),
        rows="SELECT total_rows FROM system.tables WHERE database = {schema} AND name = {table}",
        matches_characters=True,
        has_subqueries=False,
        describe="DESCRIBE ",
        bytewise="{}",
        has_escapes=True,
        decimal="Nullable(Decimal({precision},{scale}))",
        date="toDate32('{}')",
        timestamp="",
        instant="toDateTime64('{}', 6, 'UTC')",
        aggregates={name: f"{name}OrNull" for name in ("sum", "min", "max")},
        conversions={
            r"(\w+\()*DateTime(\(.*|\)*)": "toDateTime64({}, 6, 'UTC')",
            r"(\w+\()*(Enum|U?Int128|U?Int256|IPv|UUID|Variant|Dynamic|JSON|Time|BFloat).*": "toString({})",
        },
    ),
    "snowflake": Facts(
        "Snowflake",
        most_items=16_384,
        beginning=(),
        widens_sums=True,
        most_bytes=900_000,
        rows=f"SELECT row_count FROM information_schema.tables WHERE {_OF_TABLE}",
        matches_characters=True,
        timestamp="CAST('{}' AS TIMESTAMP_NTZ)",
    ),
    "bigquery": Facts(
        "BigQuery",
        most_bytes=900_000,
        has_microseconds=True,
        quote="`",
        has_escapes=True,
        beginning=(),
        decimal="BIGNUMERIC",
        timestamp="DATETIME '{}'",
    ),
    "redshift": Facts(
        "Redshift",
        most_bytes=1_000_000,
        rows='SELECT tbl_rows FROM svv_table_info WHERE "schema" = {schema} AND "table" = {table}',
        explain="EXPLAIN ",
        has_microseconds=True,
        matches_characters=True,
    ),
    "cockroachdb": Facts(
        "CockroachDB",
        most_items=100_000,
        most_bytes=1_000_000,
        enforces_keys=True,
        has_microseconds=True,
    ),
    # TiDB has no read-only transactions.
    "tidb": replace(_MYSQL, name="TiDB", beginning=("START TRANSACTION",), bytewise=""),
    # A key is unique only within a shard.
    "vitess": replace(_MYSQL, name="Vitess", beginning=_MYSQL.beginning[1:], enforces_keys=False, bytewise=""),
}
_OTHER_NAMES = {"clickhousedb": "clickhouse", "chdb": "clickhouse", "microsoft sql server": "mssql"}
_BEHIND_PROTOCOLS = (
    *("CockroachDB", "Redshift", "TiDB", "Vitess", "CrateDB", "Materialize", "RisingWave", "QuestDB", "Yugabyte"),
    *("OceanBase", "StarRocks", "Doris", "SingleStore", "MemSQL", "Dolt", "ClickHouse"),
)


def facts_of(product: str) -> Facts:
    key = product.lower()
    return _FACTS.get(_OTHER_NAMES.get(key, key)) or Facts(product)


def named_in(version: str) -> str | None:
    """The product that a server's version names, if it only speaks the protocol of PostgreSQL or MySQL."""
    text = version.lower().replace("-yb-", "yugabyte").replace("planetscale", "vitess")
    return next((name for name in _BEHIND_PROTOCOLS if name.lower() in text), None)
