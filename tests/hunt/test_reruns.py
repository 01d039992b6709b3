"""The quick slice of the reruns, which try kept plans on other values and after changes."""

import datetime
import random

import pytest

from hunt import changes, variants
from hunt.changes import Change
from hunt.federations import Column, Federation, Fragment, Table, federation
from hunt.ledger import AGREED, Entry, is_idle
from hunt.parameters import marker, statement
from hunt.queries import query
from hunt.reruns import after_changes
from hunt.search import SEEDS_PER_FEDERATION, search
from hunt.trees import node
from hunt.trials import Agreed, Failed
from hunt.values import KINDS
from hunt.ways import Way

KEPT = Way("largest", keeps_plan=True)
COLUMNS, ROWS = (Column("id", "BIGINT"), Column("k", "BIGINT")), tuple((str(n), str(n * 3 % 7)) for n in range(7))


def failures(findings):
    return [(each.seed, str(each.query), each.verdict) for each in findings if isinstance(each.verdict, Failed)]


@pytest.mark.parametrize("kind", KINDS)
def test_kept_plans_are_right_for_other_values(kind, servers_for):
    first = KINDS.index(kind) * SEEDS_PER_FEDERATION + 20
    findings = list(search(range(first, first + 8), [kind], servers_for([kind]), lambda _: [KEPT], values_every=1))
    assert failures(findings) == []
    assert any(reused and new != variants.ORIGINAL for each in findings for new, reused in each.reruns)


def test_kept_plans_are_right_after_generated_changes():
    findings = list(search(range(2), ["sqlite", "parquet"], {}, lambda _: [KEPT], changes_every=1))
    assert failures(findings) == []
    assert {reused for each in findings for _, reused in each.reruns} == {True, False}


@pytest.mark.parametrize(
    "table",
    [
        Table("a", "sqlite", COLUMNS, ROWS),
        Table("a", "sqlite", COLUMNS, ROWS, is_view=True),
        Table("a", (Fragment("sqlite", "id < 3", "trusted"), Fragment("csv", "id >= 3")), COLUMNS, ROWS),
    ],
    ids=["table", "view", "fragments"],
)
def test_each_connection_follows_each_kind_of_change(table):
    history = [
        Change(changes.HIDE, "a", "k", "DOUBLE", connection=1),
        Change(changes.STORE, "a"),
        Change(changes.UNHIDE, "a", connection=1),
        Change(changes.ATTACH, "a"),
        Change(changes.REFRESH, "a"),
    ]
    runs = list(after_changes(Federation((table,)), {}, node("query", "FROM a WHERE k > 1"), KEPT, history))
    assert [each.verdict for each in runs] == [Agreed(is_empty=False)] * 12
    assert [each.reused_plan for each in runs[:4]] == [False, True, True, False]


@pytest.mark.parametrize("kind", ["postgresql", "sqlite"])
def test_a_kept_plan_reads_the_clock_anew(load, kind):
    trials = load(Federation((Table("a", kind, COLUMNS, ROWS),)))
    sql, reused = "SELECT now(), id FROM a WHERE id = epoch_us(now()) % 7", []
    for _ in range(4):
        before = datetime.datetime.now(datetime.UTC)
        [(moment, found)] = trials.run(sql, KEPT).rows
        assert before <= moment <= datetime.datetime.now(datetime.UTC)
        assert found == (moment - datetime.datetime.fromtimestamp(0, datetime.UTC)) // moment.resolution % 7
        reused.append(trials.reused_plan)
    assert any(reused)


def test_every_kind_of_value_is_drawn_both_first_and_later():
    drawn = federation(0, KINDS)
    chances = map(random.Random, range(600))
    orders = [kinds for it in chances if (kinds := variants.varied(it, query(it, drawn), drawn, 4)[1])]
    assert {kinds[0] for kinds in orders} == {kinds[-1] for kinds in orders} == set(variants.KINDS)


def test_a_marker_becomes_a_named_or_a_positional_parameter():
    assert statement(f"{marker('int', '1')} {marker('null', '', '$p')}") == ("$int_31 $p", {"int_31": 1, "p": None})
    assert statement(f"{marker('text', '?', '?')} {marker('real', 'inf', '?')}") == ("? ?", ["?", float("inf")])


@pytest.mark.parametrize(("reused", "verdict"), [(5, True), (50, False)])
def test_reruns_that_hardly_reuse_a_plan_fail_the_hunt(reused, verdict):
    assert is_idle([Entry(seed, AGREED, "", [], [("NULL", seed < reused)]) for seed in range(100)]) == verdict
