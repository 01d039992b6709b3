"""Workloads in the style of applications. Each is a folder of SQL files, and the folder's name is the workload's.

| File | Holds |
| --- | --- |
| `SOURCE.postgres.sql`, `SOURCE.mysql.sql` | The schema of one source, in its server's SQL |
| `rows.sql` | A DuckDB script, run in UTC, that makes every table with the same name and order of columns |
| `queries.sql` | The queries, each after a line `-- NAME`. They name a table as `SOURCE.TABLE` |

In a schema, each statement ends with a semicolon at the end of a line, and the names of tables are not quoted.
"""

from pathlib import Path

from testbed.applications.application import Application

__all__ = ["APPLICATIONS", "Application"]

APPLICATIONS = {
    file.parent.name: Application(file.parent) for file in sorted(Path(__file__).parent.glob("*/queries.sql"))
}
