"""Reads a statement in whichever language it is written, as SQL.

Importing another language takes as long as a small query, so it is put off until a text may be in that language.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from plait import errors
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.frontends.concepts import grammar as conceptual
from plait.frontends.opm import CLASS_COLON
from plait.sources.session import Warn
from plait.sql import syntax
from plait.sql.statements import Statement, parse_statement, read_statement

if TYPE_CHECKING:
    from plait.frontends.opm.tree import Query


@dataclass(frozen=True)
class Translated(Statement):
    """The SQL for a conceptual or an OPM query."""

    joins: tuple[str, ...] = ()
    routes: tuple[tuple[str, list[str]], ...] = ()


@dataclass(frozen=True)
class _Reading:
    catalog: Catalog
    cancellation: Cancellation
    warn: Warn
    binds: Callable[[Statement], bool]
    """Whether a statement is valid as plain SQL."""
    rewrite: Callable[[Statement], Statement] | None
    """The door's. A conceptual query is rewritten before it is translated, so that a metric has only one meaning."""


def read_as_sql(
    text: str,
    catalog: Catalog,
    cancellation: Cancellation,
    warn: Warn,
    binds: Callable[[Statement], bool] = lambda _: True,
    rewrite: Callable[[Statement], Statement] | None = None,
) -> Statement:
    def translate_opm(query: "Query") -> str:
        from plait.engine.classes import Classes
        from plait.frontends.opm import translation as opm

        try:
            return opm.translate(query, Classes(catalog, cancellation), catalog.links)
        except RecursionError:
            raise errors.TooDeep from None

    sql, reading = None, _Reading(catalog, cancellation, warn, binds, rewrite)
    if CLASS_COLON.search(text):
        from plait.frontends.opm.recognition import replace_queries

        sql = replace_queries(text, lambda name: catalog.attached(name) is not None, translate_opm)
    if sql is None:
        try:
            return _without_opm(text, reading)
        except errors.InvalidSyntax:
            from plait.frontends.opm.recognition import replace_near_misses

            if ":" not in text or (sql := replace_near_misses(text, translate_opm)) is None:
                raise
    statement = _without_opm(sql, reading)
    if isinstance(statement, Translated):
        return statement
    # A translation's text is the key of its plans, so it must say what the door has made of the tree.
    is_rewritten = rewrite is not None and not statement.has_open_pivot
    final = read_statement(syntax.show(statement.tree)) if is_rewritten else statement
    return Translated(final.text, final.tree, statement.explain, statement.analyze, statement.identifiers)


def _without_opm(text: str, reading: _Reading) -> Statement:
    if (catalog := reading.catalog).concepts.is_empty:
        return reading.rewrite(parse_statement(text)) if reading.rewrite else read_statement(text)
    try:
        return _translated(text, reading)
    except errors.ProgrammingError as error:
        # The annotation does not fit the source's tables, which may have changed since they were described.
        if error.source is None or not catalog.source(error.source).is_listed:
            raise
        catalog.source(error.source).forget()
    return _translated(text, reading)


def _translated(text: str, reading: _Reading) -> Statement:
    try:
        statement = conceptual.read_any(text)
    except errors.NotSupportedError:
        if reading.rewrite is None:
            raise
        # The door may know the table function.
        statement = parse_statement(text)
    if is_conceptual := bool(conceptual.conceptual_selects(statement.tree)):
        conceptual.label_as_typed(statement.tree, text)
    statement = reading.rewrite(statement) if reading.rewrite else statement
    is_conceptual = is_conceptual and bool(conceptual.conceptual_selects(statement.tree))
    if not is_conceptual and not any(conceptual.nested_selects(statement.tree)):
        return statement
    from plait.engine.nested_concepts import has_doubtful, translate_nested
    from plait.engine.partial_concepts import translate_reachable

    catalog = reading.catalog
    if not is_conceptual and (not has_doubtful(statement.tree, catalog.concepts.schema) or reading.binds(statement)):
        return statement
    translation = translate_nested(
        statement.tree,
        catalog.concepts.schema,
        lambda tree, nested: translate_reachable(tree, catalog, reading.cancellation, nested),
        lambda sql: reading.binds(replace(read_statement(sql), identifiers=statement.identifiers)),
    )
    sql = read_statement(translation.sql)
    for warning in translation.warnings:
        reading.warn(warning)
    joins, routes = tuple(translation.joins), tuple(translation.routes.items())
    return Translated(sql.text, sql.tree, statement.explain, statement.analyze, statement.identifiers, joins, routes)
