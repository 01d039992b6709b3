import pytest

from bench.engines import trino
from bench.job import Job

URLS = {"pg": "postgresql://u:p@127.0.0.1:1/shop", "my": "mysql://u:p@127.0.0.1:2/crm", "lite": "sqlite:////a.db"}


def qualified(sql: str, **tables: str) -> str:
    return trino.qualified(Job(sql, URLS, tables, {}, (), None))


def test_tables_are_named_ahead_of_the_querys_own_with_clause() -> None:
    assert qualified("WITH c AS (SELECT d + INTERVAL 3 DAY FROM a, b) SELECT * FROM c", a="pg", b="my") == (
        "WITH a AS (SELECT * FROM pg.public.a), b AS (SELECT * FROM my.crm.b), "
        "c AS (SELECT d + INTERVAL '3' DAY FROM a, b) SELECT * FROM c"
    )


def test_a_query_on_a_file_fails_with_the_reason() -> None:
    with pytest.raises(trino.QueryFailed, match="reads a file"):
        qualified("SELECT * FROM a", a="lite")
