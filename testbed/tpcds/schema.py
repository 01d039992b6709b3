"""TPC-DS's keys and indexes, and which source holds which tables."""

from testbed.tables import Table
from testbed.workloads.sources import Layout, Source

_MYSQL_KEYS = {
    "customer": "c_customer_sk",
    "customer_address": "ca_address_sk",
    "customer_demographics": "cd_demo_sk",
    "household_demographics": "hd_demo_sk",
    "income_band": "ib_income_band_sk",
    "item": "i_item_sk",
    "promotion": "p_promo_sk",
}
_POSTGRESQL_KEYS = {
    "call_center": "cc_call_center_sk",
    "catalog_page": "cp_catalog_page_sk",
    "catalog_returns": "cr_item_sk, cr_order_number",
    "catalog_sales": "cs_item_sk, cs_order_number",
    "date_dim": "d_date_sk",
    "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk",
    "reason": "r_reason_sk",
    "ship_mode": "sm_ship_mode_sk",
    "store": "s_store_sk",
    "store_returns": "sr_item_sk, sr_ticket_number",
    "store_sales": "ss_item_sk, ss_ticket_number",
    "time_dim": "t_time_sk",
    "warehouse": "w_warehouse_sk",
    "web_page": "wp_web_page_sk",
    "web_returns": "wr_item_sk, wr_order_number",
    "web_sales": "ws_item_sk, ws_order_number",
    "web_site": "web_site_sk",
}
# A table of facts can be searched by its date, its item and its customer.
_INDEXES = {
    "catalog_returns": ("cr_returned_date_sk", "cr_returning_customer_sk"),
    "catalog_sales": ("cs_sold_date_sk", "cs_bill_customer_sk"),
    "customer": ("c_current_addr_sk",),
    "inventory": ("inv_item_sk",),
    "store_returns": ("sr_returned_date_sk", "sr_customer_sk"),
    "store_sales": ("ss_sold_date_sk", "ss_customer_sk"),
    "web_returns": ("wr_returned_date_sk", "wr_returning_customer_sk"),
    "web_sales": ("ws_sold_date_sk", "ws_bill_customer_sk"),
}

LAYOUT: Layout = (Source("pg", "postgresql", tuple(_POSTGRESQL_KEYS)), Source("my", "mysql", tuple(_MYSQL_KEYS)))


def table(name: str, columns: dict[str, str]) -> Table:
    """`columns` has the generator's types. They give no length for text, which MySQL needs."""
    key = (_MYSQL_KEYS | _POSTGRESQL_KEYS)[name]
    types = {column: "VARCHAR(200)" if type_ == "VARCHAR" else type_ for column, type_ in columns.items()}
    return Table(name, types, key=key, indexes=_INDEXES.get(name, ()), nullable=set(columns) - set(key.split(", ")))
