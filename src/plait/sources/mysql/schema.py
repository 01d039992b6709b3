"""Reads tables, columns, keys and statistics from information_schema."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from plait.algebra.tables import Column, ForeignKey, Table, TableName
from plait.sources.mysql.connection import Rows
from plait.sources.mysql.types import CALENDAR_KINDS, MySQLType, mapped

DEFAULT_DATABASE = "SELECT DATABASE()"
DATABASES = "SELECT schema_name FROM information_schema.schemata"
SYSTEM_DATABASES = ("information_schema", "mysql", "performance_schema", "sys")
# MariaDB answers for names alone from its folders. Any other column makes it open every table.
_TABLES = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema"
TABLES_OF_DEFAULT = f"{_TABLES} = DATABASE()"
TABLES_OF_ALL = f"{_TABLES} NOT IN {SYSTEM_DATABASES}"
_QUESTIONS = (
    (
        "table_type, table_rows, avg_row_length, table_comment, "
        "IF(table_type = 'VIEW', (SELECT view_definition FROM information_schema.views WHERE {where} LIMIT 1), '')",
        "tables",
        "1",
    ),
    (
        "column_name, column_type, is_nullable, collation_name, character_maximum_length, extra LIKE '%VIRTUAL%', "
        "column_comment",
        "columns",
        "ordinal_position",
    ),
    ("index_name, column_name, index_type, cardinality", "statistics", "index_name, seq_in_index"),
    (
        "constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name",
        "key_column_usage",
        "constraint_name, ordinal_position",
    ),
)
ANSWERS_PER_TABLE = len(_QUESTIONS)
SYNTHETIC = ("plait_calibration", "plait_calibration_twin")


def tables_statement(database: str, quote: Callable[[str], str]) -> str:
    return f"{_TABLES} = {quote(database)}"


def names(answer: Rows) -> tuple[str, ...]:
    return tuple(name for (name,) in _texts(answer) if name)


def table_names(source: str, answers: Sequence[Rows]) -> tuple[TableName, ...]:
    return tuple(sorted({TableName(source, *table) for answer in answers for table in _texts(answer)}))


def describe_statements(name: TableName, quote: Callable[[str], str]) -> list[str]:
    """MariaDB looks at one table only if both parts of its name are compared with `=`, so each is asked for alone."""
    where = f"table_schema = {quote(name.schema)} AND table_name = {quote(name.name)}"
    return [
        f"SELECT table_schema, table_name, {columns.format(where=where)} "
        f"FROM information_schema.{view} WHERE {where} ORDER BY {order}"
        for columns, view, order in _QUESTIONS
    ]


def has_columns(described: Table, answer: Rows) -> bool:
    """Whether the answer to the second of `describe_statements` is still the one that the table was described from."""
    stored = (column.storage for column in described.columns)
    without_comments = [field[:-1] for field in _about(described.name, answer)]
    return without_comments == [each.declaration for each in stored if isinstance(each, MySQLType)]


def table(name: TableName, answers: Sequence[Rows]) -> Table | None:
    about, fields, index_parts, key_parts = (_about(name, rows) for rows in answers)
    if not about or not fields:
        return None
    is_view, rows = "VIEW" in about[0][0], about[0][1]
    size = int(rows or 0), int(about[0][2] or 0)
    indexes = _indexes(index_parts, {field[0] for field in fields})
    distinct = tuple(dict.fromkeys(indexes.values()))
    return Table(
        name,
        tuple(_column(name, field, is_view, distinct, size) for field in fields),
        primary_key=indexes.get("PRIMARY", ()),
        foreign_keys=_foreign_keys(name.source, key_parts),
        is_view=is_view,
        # The count may still be that of the empty table, for a day after it was filled.
        rows=float(rows) if rows not in ("", "0") and not is_view else None,
        indexes=distinct,
        layout=_cardinalities(index_parts),
        # A view has no comment. The server writes "VIEW" in its place.
        comment="" if is_view else about[0][3],
        definition=about[0][4],
    )


def synthetic_statements(rows: int) -> list[str]:
    """They fill the temporary tables, and ask for their columns, which information_schema does not list."""
    columns = "id INT PRIMARY KEY, amount INT NOT NULL, day DATE NOT NULL, label VARCHAR(20) CHARACTER SET utf8mb4"
    digits, places = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10)), range(len(str(rows - 1)))
    number = " + ".join(f"{10**place} * p{place}.d" for place in places)
    numbers = f"SELECT {number} AS n FROM {', '.join(f'({digits}) AS p{place}' for place in places)}"
    first, twin = SYNTHETIC
    return [
        *(f"CREATE TEMPORARY TABLE {name} ({columns})" for name in SYNTHETIC),
        f"INSERT INTO {first} SELECT n, n * 7919 % 1000, DATE '2020-01-01' + INTERVAL n % 2000 DAY, "
        f"CONCAT('row ', n) FROM ({numbers}) AS numbers WHERE n < {rows} ORDER BY n",
        f"INSERT INTO {twin} SELECT * FROM {first}",
        f"SHOW FULL COLUMNS FROM {first}",
    ]


def synthetic(name: TableName, answer: Rows, rows: int) -> Table:
    fields = (
        (column, type_, nullable, collation, "", "0", "") for column, type_, collation, nullable, *_ in _texts(answer)
    )
    columns = tuple(_column(name, field, in_view=False, indexes=(("id",),), size=(0, 0)) for field in fields)
    return Table(name, columns, ("id",), rows=rows, indexes=(("id",),))


def native_table(name: TableName, text: str, fields: Sequence[tuple[str, ...]]) -> Table:
    columns = (_column(name, field, in_view=True, indexes=(), size=(0, 0)) for field in fields)
    return Table(name, tuple(columns), is_view=True, definition=text, layout=())


def _about(name: TableName, rows: Rows) -> list[tuple[str, ...]]:
    # The server may match names without regard to case.
    return [row[2:] for row in _texts(rows) if row[:2] == (name.schema, name.name)]


def _texts(rows: Rows) -> list[tuple[str, ...]]:
    return [tuple((value or b"").decode(errors="replace") for value in row) for row in rows]


def _column(
    table: TableName, field: tuple[str, ...], in_view: bool, indexes: tuple[tuple[str, ...], ...], size: tuple[int, int]
) -> Column:
    name, declared, nullable, collation, length, is_virtual, comment = field
    type_, kind = mapped(declared)
    # A view's mix of collations is listed as a binary one, and the server refuses to compare it with anything.
    searchable = any(name in index for index in indexes) or (in_view and not collation.endswith("_bin"))
    storage = MySQLType(
        table,
        name,
        kind,
        collation,
        digits=(0, 0) if kind == "wide decimal" else None,
        table_indexes=indexes,
        length=int(length or 0),
        searchable=searchable,
        declaration=field[:-1],
        in_view=in_view,
        is_computed=in_view or is_virtual == "1",
        table_size=size,
    )
    return Column(name, type_, nullable == "YES" or in_view or kind in CALENDAR_KINDS, storage, comment)


def _cardinalities(parts: list[tuple[str, ...]]) -> tuple[tuple[str, int], ...]:
    """How many values the server has counted in the first column of each index."""
    first = {index: (column, count) for index, column, _, count in reversed(parts)}
    return tuple((column, int(count)) for column, count in first.values() if count not in ("", "0"))


def _indexes(parts: list[tuple[str, ...]], columns: set[str]) -> dict[str, tuple[str, ...]]:
    indexes: dict[str, list[str]] = defaultdict(list)
    for index, column, method, _ in parts:
        # MariaDB adds a hidden column to each key of a system-versioned table.
        if method in ("BTREE", "HASH") and (column in columns or column != "row_end"):
            indexes[index].append(column)
    return {index: tuple(used) for index, used in indexes.items() if columns.issuperset(used)}


def _foreign_keys(source: str, parts: list[tuple[str, ...]]) -> tuple[ForeignKey, ...]:
    keys: dict[tuple[str, TableName], dict[str, str]] = defaultdict(dict)
    for constraint, column, schema, other, referenced in parts:
        if other:
            keys[constraint, TableName(source, schema, other)][column] = referenced
    return tuple(ForeignKey(tuple(pairs), other, tuple(pairs.values())) for (_, other), pairs in keys.items())
