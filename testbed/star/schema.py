"""One fact table and five dimensions. Those that a layout keeps in SQLite use its only integer type, BIGINT."""

from testbed.tables import Table

_TABLES = (
    Table(
        "play",
        {
            "play_id": "BIGINT",
            "played_on": "DATE",
            "viewer_id": "INTEGER",
            "title_code": "VARCHAR(16)",
            "device_id": "INTEGER",
            "country": "CHAR(2)",
            "site_no": "INTEGER",
            "seconds": "INTEGER",
            "paid": "DECIMAL(9, 2)",
            "stars": "SMALLINT",
            "referrer": "VARCHAR(60)",
        },
        key="play_id",
        indexes=("played_on", "viewer_id", "title_code", "device_id", "country, site_no"),
        nullable=("viewer_id", "stars"),
    ),
    Table(
        "viewer",
        {
            "viewer_id": "INTEGER",
            "email": "VARCHAR(60)",
            "tier": "VARCHAR(10)",
            "born": "INTEGER",
            "joined_on": "DATE",
        },
        key="viewer_id",
        nullable=("born",),
    ),
    Table(
        "title",
        {
            "title_code": "VARCHAR(16)",
            "title_name": "VARCHAR(60)",
            "genre": "VARCHAR(16)",
            "studio": "VARCHAR(16)",
            "released": "INTEGER",
            "licence_fee": "DECIMAL(11, 2)",
        },
        key="title_code",
    ),
    Table(
        "calendar",
        {"on_date": "DATE", "season": "VARCHAR(12)", "day_name": "VARCHAR(9)", "event": "VARCHAR(20)"},
        key="on_date",
        nullable=("event",),
    ),
    Table("device", {"device_id": "BIGINT", "maker": "VARCHAR(12)", "form": "VARCHAR(10)"}, key="device_id"),
    Table(
        "site",
        {"country": "VARCHAR(2)", "site_no": "BIGINT", "carrier": "VARCHAR(12)", "gigabits": "BIGINT"},
        key="country, site_no",
    ),
)
TABLES = {table.name: table for table in _TABLES}
