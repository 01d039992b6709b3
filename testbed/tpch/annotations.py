"""The TPC-H tables in the terms of the Unity paper, and its two conceptual queries."""

from collections.abc import Iterable

from testbed.tpch.schema import TABLES

QUERIES = {
    "small": "SELECT Part.Name, LineItem.Quantity, Customer.Name WHERE Customer.Name = 'Customer#000000025'",
    "large": "SELECT p_name, l_quantity, c_name",
}
ORDER_TABLES = ("customer", "orders", "lineitem", "nation", "region")
PART_TABLES = ("part", "supplier", "partsupp", "nation", "region")

_CONCEPTS = {"orders": "Order", "lineitem": "LineItem"}
_KEYS = {
    "regionkey": "Region",
    "nationkey": "Nation",
    "suppkey": "Supplier",
    "custkey": "Customer",
    "partkey": "Part",
    "orderkey": "Order",
}
_ATTRIBUTES = {"mfgr": "Manufacturer", "orderdate": "Date", "totalprice": "Total", "acctbal": "Balance"}


def annotation(tables: Iterable[str], scope: str | None = "Organization") -> str:
    """The text of a TOML file. As in the paper, partsupp is no concept: it only links parts with suppliers."""
    lines = [f'scope = "{scope}"'] if scope else []
    for table in tables:
        names = ((column, _name(table, column.partition("_")[2])) for column in TABLES[table].columns)
        lines += ["", f"[tables.{table}.columns]", *(f'{column} = "{name}"' for column, name in names if name)]
    return "\n".join(lines) + "\n"


def _name(table: str, word: str) -> str | None:
    concept = _CONCEPTS.get(table, table.capitalize())
    if word in _KEYS:
        return f"{_KEYS[word]}.Id" if table == "partsupp" or _KEYS[word] == concept else f"{concept}.{_KEYS[word]}.Id"
    return None if table == "partsupp" else f"{concept}.{_ATTRIBUTES.get(word, word.capitalize())}"
