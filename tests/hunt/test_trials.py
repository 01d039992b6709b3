"""The judge is shown wrong answers, by giving the oracle other rows than the source."""

import pytest

import plait
from hunt import loading
from hunt.allowances import evaluations
from hunt.federations import Column, Federation, Table
from hunt.trees import CUT, OPTIONAL, ORDER, ROUNDED, Node, node
from hunt.trials import Agreed, Failed, Skipped, Trials
from hunt.ways import Way
from plait.execution.workbench import Workbench

COLUMNS = (Column("id", "BIGINT"), Column("r", "DOUBLE"), Column("n", "BIGINT"))
FEDERATION = Federation((Table("a", "duckdb", COLUMNS, (("1", "0", "1"), ("2", "0.5", "1"), ("3", "nan", "2"))),))
NEGATIVE_ZERO = "DELETE FROM a; INSERT INTO a VALUES (1, '-0.0', 1)"
TABLE = node("from", "a t1")
OVERFLOW = node("int", "({} + 9223372036854775806)", node("int", "t1.n"))
GROUPS = node("from", "(SELECT n FROM a GROUP BY n{}) t1", node(OPTIONAL, " HAVING max(id) < 3"))
SQUARE = node("decimal", "({} * {})", node("decimal", "t1.m"), node("decimal", "t1.m"))


@pytest.fixture(scope="module")
def judge():
    with (
        loading.oracle(FEDERATION) as oracle,
        loading.loaded(FEDERATION, oracle, {}) as file,
        plait.connect(file) as connection,
    ):
        trials = Trials(oracle, connection)

        def judged(change, sql, sort=""):
            # An error would end a transaction.
            oracle.execute(f"CREATE TABLE kept AS FROM a; {change}")
            try:
                return trials.judge(Node("query", (sql, Node(sort, (" LIMIT 1" * (sort == CUT),)))), [Way("largest")])
            finally:
                oracle.execute("DROP TABLE a; ALTER TABLE kept RENAME TO a")

        yield judged


def test_equal_answers_agree(judge):
    assert judge("", "FROM a") == Agreed(is_empty=False)
    assert judge("", "FROM a WHERE id > 9") == Agreed(is_empty=True)
    assert judge("", "FROM a WHERE id = 2", CUT) == Agreed(is_empty=False)
    assert judge("UPDATE a SET id = -id", "SELECT n FROM a ORDER BY id") == Agreed(is_empty=False)


@pytest.mark.parametrize(
    ("change", "sql", "sort", "symptom"),
    [
        ("DELETE FROM a WHERE id = 1", "SELECT n FROM a", "", "wrong rows"),
        ("UPDATE a SET id = -id", "SELECT n FROM a ORDER BY id", ORDER, "wrong rows"),
        ("UPDATE a SET r = r + 1e-15", "SELECT id, r FROM a WHERE id = 2", "", "wrong rows"),
        ("UPDATE a SET r = r + 1e-9", "SELECT id, r FROM a WHERE id = 2", ROUNDED, "wrong rows"),
        ("UPDATE a SET n = n + 5", "SELECT n FROM a", CUT, "wrong rows"),
        ("UPDATE a SET id = id + 9", "SELECT n FROM a WHERE id > 9", CUT, "wrong rows"),
        ("ALTER TABLE a ALTER n TYPE INTEGER", "SELECT n FROM a", "", "wrong columns"),
        ("ALTER TABLE a RENAME n TO m", "FROM a", "", "wrong columns"),
        ("ALTER TABLE a RENAME n TO m", "SELECT m FROM a", "", "UnknownColumn"),
        ("ALTER TABLE a RENAME n TO m", "SELECT n FROM a", "", "no error"),
        (NEGATIVE_ZERO, "SELECT r FROM a WHERE id = 1", "", "wrong rows"),
        ("UPDATE a SET n = 0", node("", "SELECT {} FROM {}", OVERFLOW, TABLE), "", "DataError"),
        ("UPDATE a SET n = 0", node("", "SELECT n FROM {} WHERE sign({}) = 1", GROUPS, OVERFLOW), "", "DataError"),
        ("UPDATE a SET n = 3", node("", "SELECT {} FROM {} WHERE id = 1", OVERFLOW, TABLE), "", "wrong rows"),
    ],
)
def test_a_difference_fails(judge, change, sql, sort, symptom):
    verdict = judge(change, sql, sort)
    assert isinstance(verdict, Failed)
    assert verdict.symptom == symptom


@pytest.mark.parametrize(
    ("change", "sql", "sort", "reason"),
    [
        ("UPDATE a SET r = r + 1e-15", "SELECT id, r FROM a WHERE id = 2", ROUNDED, "rounded"),
        (NEGATIVE_ZERO, "SELECT DISTINCT r FROM a WHERE id = 1", "", "-0.0"),
        ("", "SELECT n FROM a", CUT, "LIMIT"),
        ("", "SELECT n + 9223372036854775807 FROM a", "", "fails in both"),
        (
            "UPDATE a SET id = 4 WHERE n = 2",
            node("", "SELECT {} FROM {} WHERE id = 3", OVERFLOW, TABLE),
            "",
            "Plait alone",
        ),
        ("INSERT INTO a VALUES (1, 0, 2)", node("", "SELECT max({}) FROM {} WHERE id = 1", OVERFLOW, TABLE), "", "TRY"),
        ("", "SELECT nothing FROM a", "", "refuse"),
    ],
)
def test_what_the_promise_allows_is_no_agreement(judge, change, sql, sort, reason):
    verdict = judge(change, sql, sort)
    assert isinstance(verdict, Skipped)
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("type_", "value", "total", "other"),
    [
        ("DECIMAL(10,2)", "99999999.99", node("", "sum({})", SQUARE), "99999999.98"),
        ("DECIMAL(30,10)", "9007199254740993", node("", "count(*) FILTER {}", node("bool", "({} > 9)", SQUARE)), "3"),
    ],
)
@pytest.mark.parametrize("verdict", [Skipped, Failed])
def test_a_decimal_that_duckdb_cannot_hold_must_be_exact(servers_for, type_, value, total, other, verdict):
    rows = ((value,), (value,))
    federation = Federation((Table("a", "mysql", (Column("m", type_),), rows),))
    query = node("query", "SELECT {} FROM {}", total, TABLE)
    with (
        loading.oracle(federation) as oracle,
        loading.loaded(federation, oracle, servers_for(["mysql"])) as file,
        plait.connect(file) as connection,
    ):
        oracle.execute(f"UPDATE a SET m = {value if verdict is Skipped else other} WHERE rowid = 0")
        assert isinstance(Trials(oracle, connection).judge(query, [Way("largest")]), verdict)


@pytest.mark.parametrize(
    ("is_optimizer_at_fault", "change", "verdict"),
    [(True, "", Skipped), (True, "UPDATE a SET n = 7", Failed), (False, "", Failed)],
)
def test_a_bug_in_duckdb_excuses_only_a_plan_that_is_right(judge, monkeypatch, is_optimizer_at_fault, change, verdict):
    result = Workbench.result

    def stumbling(workbench, step):
        with workbench._cursor() as cursor:
            is_optimized = "1 + 1" not in cursor.execute("EXPLAIN SELECT 1 + 1 FROM range(2)").fetchall()[0][1]
        if step.is_resolved and (is_optimized or not is_optimizer_at_fault):
            raise plait.InternalError("Failed to bind")
        yield from result(workbench, step)

    monkeypatch.setattr(Workbench, "result", stumbling)
    assert isinstance(judge(change, "SELECT reverse(n::VARCHAR) FROM a"), verdict)


def test_an_internal_error_that_the_oracle_does_not_meet_fails(judge, monkeypatch):
    def failing(*_):
        raise plait.InternalError("Failed to bind")

    monkeypatch.setattr(Workbench, "result", failing)
    assert judge("", "SELECT reverse(n::VARCHAR) FROM a").symptom == "InternalError"


def test_an_expression_may_fail_on_a_row_that_a_subquery_discards():
    query = node("", "SELECT n FROM {} WHERE sign({}) = 1", GROUPS, OVERFLOW)
    assert "SELECT (t1.n + 9223372036854775806) FROM (SELECT n FROM a GROUP BY n) t1" in evaluations(query)
