"""No server of SQL Server or Oracle is at hand. Their statements are planned on Firebird's tables, and only parsed."""

import re
from dataclasses import replace

import pytest
import sqlfluff.core
from sqlalchemy.dialects import mssql, oracle

from plait.algebra.queries import Call, Literal, Ref
from plait.algebra.tables import Column, TableName
from plait.sources.generic import probes, session
from plait.sources.generic.alchemy import field_of, spelling_of
from plait.sources.generic.dialect import GenericDialect
from plait.sources.generic.driver import GenericType, Kind
from plait.sources.generic.facts import facts_of
from plait.sources.generic.probes import Traits
from tests.sources.generic.test_pushdown import CASES, shop

SHARED = ("compares", "computes", "has_dates", "finds_text", "keeps_punctuation", "keeps_unicode", "has_like", "joins")
COMMON = Traits(
    digits=38, timestamp_places=6, left_joins=True, has_subqueries=True, groups=True, **dict.fromkeys(SHARED, True)
)
DOCUMENTED = {
    # What the probes should find, by each database's manual.
    "mssql": (mssql, "tsql", replace(COMMON, sums="wide", has_empty_text=True)),
    "oracle": (oracle, "oracle", replace(COMMON, sums="plain", has_tuples=True, orders_nulls=True)),
}
FORBIDDEN = {
    "mssql": r"LIMIT|NULLS (FIRST|LAST)|\b(TRUE|FALSE)\b|\bcount\(|(DATE|TIMESTAMP) '|sum\((?!CAST)|[ (]'[a-zé]",
    "oracle": r"LIMIT|TOP |\b(TRUE|FALSE)\b|(FROM|JOIN) \w+ AS |= ''|GROUP BY \"person\"",
}


def dialect_of(name):
    module, _, traits = DOCUMENTED[name]
    spelling = spelling_of(module.dialect())
    return GenericDialect(facts_of(name), spelling, replace(traits, limit=spelling.limits[0]), "SQLAlchemy")


def check_grammar(name, statements):
    parser = sqlfluff.core.Linter(
        config=sqlfluff.core.FluffConfig(overrides={"dialect": DOCUMENTED[name][1], "templater": "raw"})
    )
    assert [(each, it.desc()) for each in statements for it in parser.parse_string(each).violations] == []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_statements_follow_the_grammar(connect, shared_generic, monkeypatch, name):
    connect(url := shared_generic("firebird", shop)).execute("FROM sale").fetchall()
    monkeypatch.setitem(session._dialects, next(key for key in session._dialects if key[0] == url), dialect_of(name))
    connection = connect(url)
    steps = [step for query, *_ in CASES for step in connection.explain(query).to_dict()["steps"]]
    sent = {step["query"] for step in steps if step["source"]}
    assert [each for each in sent if re.search(FORBIDDEN[name], each)] == []
    assert all(any(word in each for each in sent) for word in ("GROUP BY", "LEFT JOIN", "EXISTS", "ORDER BY", "sum("))
    check_grammar(name, sent)


@pytest.mark.parametrize(
    ("name", "limit"), [("mssql", "SELECT TOP {rows} {rest}"), ("oracle", "SELECT {rest} FETCH FIRST {rows} ROWS ONLY")]
)
def test_the_spelling_comes_from_sqlalchemy_and_the_probes_use_it(name, limit):
    dialect, asked = dialect_of(name), []
    assert dialect.spelling.limits[0] == limit
    assert probes.learn(asked.append, dialect.facts, dialect.spelling) == Traits()
    assert ("FROM DUAL" in asked[0]) == (name == "oracle")
    check_grammar(
        name, [asked[0], asked[-1], *dialect.facts.opening, dialect.facts.rows.format(schema="'s'", table="'t'")]
    )


def column(type_, kind):
    return Ref("t", Column("v", type_, storage=GenericType(TableName("s", "", "t"), "v", kind, spelled="v")))


@pytest.mark.parametrize("name", DOCUMENTED)
def test_limits_and_what_differs(name):
    dialect = dialect_of(name)

    def sent(op, ref, *texts):
        pushed = dialect.push(Call(op, (ref, *(Literal(each, ref.type) for each in texts)))).sent
        return pushed and dialect.predicate(pushed).replace("N'", "'").replace(dialect.name("t") + ".", "")

    lists = re.findall(r"IN \((.*?)\)", sent("in", column("BIGINT", Kind.EXACT), *map(str, range(2500))))
    assert [each.count(",") + 1 for each in lists] == [1000, 1000, 500]
    assert len(dialect.name("a long alias " * 20)) <= 32
    text, wide = column("VARCHAR", Kind.TEXT), column("DECIMAL(20,10)", Kind.EXACT)
    assert sent("=", text, "") == (None if name == "oracle" else "(v = '')")
    # Under a Czech collation, `ach` does not begin with `ac`.
    assert sent("like", text, "mac%") == "((v LIKE 'mac%') OR (v LIKE 'ma%') OR (v LIKE 'm%'))"
    assert sent("like", text, "[a]%") is None
    assert re.findall(r"\d\d:\d\d:[\d.]+", sent("=", column("TIMESTAMP", Kind.ROUGH), "2024-01-01 10:00:00.5")) == [
        "10:00:00",
        "10:00:01",
    ]
    # Beyond 38 digits, SQL Server drops digits after the point.
    assert not dialect.is_exact(Call("*", (wide, wide), "DECIMAL(38,20)"))


@pytest.mark.parametrize(
    ("name", "declared", "type_", "kind"),
    [
        ("oracle", oracle.NUMBER(10, 2), "DECIMAL(10,2)", Kind.EXACT),
        ("oracle", oracle.NUMBER(), "DECIMAL(38,10)", Kind.EXACT),
        ("oracle", oracle.DATE(), "TIMESTAMP", Kind.EXACT),
        ("oracle", oracle.TIMESTAMP(), "TIMESTAMP", Kind.ROUGH),
        ("oracle", oracle.CLOB(), "VARCHAR", Kind.PLAIN),
        ("mssql", mssql.BIT(), "BOOLEAN", Kind.EXACT),
        ("mssql", mssql.DATETIME(), "TIMESTAMP", Kind.ROUGH),
        ("mssql", mssql.DATETIMEOFFSET(), "TIMESTAMP WITH TIME ZONE", Kind.PLAIN),
        ("mssql", mssql.UNIQUEIDENTIFIER(), "VARCHAR", Kind.UUID),
        ("mssql", mssql.NTEXT(), "VARCHAR", Kind.PLAIN),
        ("mssql", mssql.XML(), "VARCHAR", Kind.PLAIN),
    ],
)
def test_types(name, declared, type_, kind):
    field = field_of("v", "v", declared, facts_of(name))
    assert (field.type, field.kind) == (type_, kind)
