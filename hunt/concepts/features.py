"""Names the features of the language that a query has tested, for the report."""

from collections.abc import Iterator

from hunt.concepts.federations import KEY, Federation
from hunt.concepts.meaning import Meaning
from hunt.concepts.objects import Object
from hunt.concepts.syntax import Among, Metric, Nested, Query


def features(query: Query | Nested, meaning: Meaning, federation: Federation) -> set[str]:
    """A query without rows shows too little, so none of its features count."""
    if not meaning.rows:
        return {"no rows"}
    if isinstance(query, Nested):
        return {"a subquery in SQL", *features(query.query, meaning, federation)}
    aggregates = [each for measure in query.measures for each in measure.aggregates]
    names = [name for each in (*query.shown, *aggregates, *query.conditions) for name in each.names]
    present = {
        "WHERE": query.conditions,
        "a subquery": any(isinstance(each, Among) for each in query.conditions),
        "an aggregate": query.aggregates,
        "FILTER": any(each.filters for each in aggregates),
        "a metric": any(isinstance(each, Metric) for each in query.measures),
        "the top groups by an aggregate": query.limit and query.order[0][0] >= len(query.shown),
        query.grouping or "GROUP BY": query.grouped,
        "HAVING": query.having,
        "DISTINCT": query.is_distinct,
        "ORDER BY": query.order,
        "LIMIT": query.limit,
        "a missing object": None in meaning.objects,
        **{f"{each.aspect}()": True for each in names if each.aspect != "value"},
    }
    attributes = {each.attribute for each in names}
    of_objects = (each for it in meaning.objects if it for each in _of_object(it, attributes, federation))
    return {*(feature for feature, is_there in present.items() if is_there), *meaning.features, *of_objects}


def _of_object(it: Object, attributes: set[str], federation: Federation) -> Iterator[str]:
    for table, row in it.rows.items():
        present = {
            "a row of a flat table": table.host,
            "a row with a foreign key": table.foreign_keys,
            "a row with a converted value": table.converted,
            "a row with a composite key": len(row[KEY]) > 1,
            "a row with a NULL key": None in row[KEY],
            "a row without a key": not table.keyed_by,
            "an object in several sources": len(it.rows) > 1,
            "an object that a table pairs": len({*map(federation.scope, it.rows)}) > 1,
        }
        yield from (feature for feature, is_there in present.items() if is_there)
    for name in attributes:
        if len({row.get(name) for row in it.rows.values()} - {None}) < 2:
            continue
        if (rule := federation.rules.get((it.concept, name))) is None:
            yield "a dispute without a rule"
        elif any((table.source, row[KEY]) in rule.overrides for table, row in it.rows.items()):
            yield "a dispute under overrides"
        else:
            yield f"a dispute under {rule.aggregate or ('latest' if rule.is_latest else 'prefer')}"
