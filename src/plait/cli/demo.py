"""The files of `plait demo`: shops in SQLite, their sales in Parquet, the products in CSV, and their annotations."""

import contextlib
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

from plait import embedded, errors

QUERY = """\
SELECT s.city, p.category, sum(t.quantity * p.price) AS revenue
FROM chain.shops AS s
JOIN till.sales AS t ON t.shop_id = s.id
JOIN stock.products AS p ON p.code = t.product_code
WHERE s.country = 'NO' AND t.day >= DATE '2025-07-01'
GROUP BY s.city, p.category
ORDER BY revenue DESC"""
CONCEPTUAL_QUERY = (
    "SELECT Shop.City, sum(Sale.Quantity * Product.Price) AS revenue WHERE Shop.Country = 'NO' ORDER BY 1"
)
DISPUTED = "Product"
NEXT_QUERY = "SELECT name, sum(quantity) AS sold FROM sales JOIN products ON code = product_code GROUP BY ALL"

_MARK = '# Written by "plait demo".'
_FEDERATION = f"""\
{_MARK}

[sources.chain]
url = "sqlite:///shops.db"
annotations = "chain.toml"

[sources.till]
url = "sales.parquet"
annotations = "till.toml"

[sources.stock]
url = "products.csv"
types = {{ "products.price" = "DECIMAL(8, 2)" }}
annotations = "stock.toml"

[resolve]
"Product.Price" = {{ prefer = ["stock"] }}

[metrics]
Revenue = {{ value = "sum(Sale.Quantity * Product.Price)", description = "At today's prices" }}
AverageSale = "Revenue / count(Sale.Id)"
"""
_ANNOTATIONS = {
    "chain.toml": """
[tables.shops.columns]
id = "Shop.Id"
name = "Shop.Name"
city = "Shop.City"
country = "Shop.Country"

[tables.price_tags.columns]
article = "Product.Code"
amount = "Product.Price"
""",
    "till.toml": """
[tables.sales]
key = ["id"]

[tables.sales.columns]
id = "Sale.Id"
day = "Sale.Day"
shop_id = "Sale.Shop.Id"
product_code = "Sale.Product.Code"
quantity = "Sale.Quantity"
""",
    "stock.toml": """
[tables.products]
key = ["code"]

[tables.products.columns]
code = "Product.Code"
name = "Product.Name"
category = "Product.Category"
price = "Product.Price"
""",
}
_SHOPS = """
CREATE TABLE shops (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT NOT NULL, country TEXT NOT NULL);
INSERT INTO shops VALUES
    (1, 'Harbour', 'Oslo', 'NO'), (2, 'Station', 'Oslo', 'NO'), (3, 'Fish Market', 'Bergen', 'NO'),
    (4, 'Old Town', 'Stockholm', 'SE'), (5, 'Canal', 'Copenhagen', 'DK');
CREATE TABLE price_tags (article TEXT NOT NULL PRIMARY KEY, amount DECIMAL(8, 2));
INSERT INTO price_tags VALUES ('001', 12.50), ('003', 5.90), ('005', 49.00);
"""
_PRODUCTS = """\
code,name,category,price
001,Espresso beans,coffee,12.50
002,Filter blend,coffee,9.90
003,Green tea,tea,6.40
004,Smoked black tea,tea,7.80
005,Hand grinder,equipment,49.00
006,Glass teapot,equipment,24.50
"""
_SALES = """
SELECT i + 1 AS id, DATE '2025-01-01' + (i * 365 // 5000)::INTEGER AS day, i * 7 % 11 % 5 + 1 AS shop_id,
       format('{:03d}', i * 5 % 13 % 6 + 1) AS product_code, i % 3 + 1 AS quantity
FROM range(5000) AS sales(i)
"""


def write(folder: Path) -> Path:
    """Adds the files that are not there yet, and returns the federation file."""
    federation = folder / "federation.toml"
    texts = {"products.csv": _PRODUCTS} | {name: f'scope = "Demo"\n{text}' for name, text in _ANNOTATIONS.items()}
    makers: dict[str, Callable[[Path], object]] = {"shops.db": _shops, "sales.parquet": _sales}
    makers |= dict.fromkeys(texts, lambda path: path.write_text(texts[path.name], encoding="utf-8"))
    if not (federation.is_file() and federation.read_bytes().startswith(_MARK.encode())):
        if taken := next((name for name in (federation.name, *makers) if (folder / name).exists()), None):
            raise errors.OperationalError(f"{folder / taken} is not the demo's. Name another folder: plait demo FOLDER")
        folder.mkdir(parents=True, exist_ok=True)
        with open(federation, "x", encoding="utf-8") as file:
            file.write(_FEDERATION)
    for name, make in makers.items():
        if not (folder / name).exists():
            # A run that is interrupted must not leave half a file for the next one to keep.
            with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
                make(made := Path(scratch, name))
                made.rename(folder / name)
    return federation


def _shops(path: Path) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(_SHOPS)


def _sales(path: Path) -> None:
    with embedded.open_instance(enable_external_access=True) as instance:
        instance.execute(f"COPY ({_SALES}) TO {embedded.quote_text(str(path.absolute()))} (FORMAT parquet)")
