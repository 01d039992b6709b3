"""What `plait check` has to say about annotations and rules."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from plait import errors
from plait.algebra.graphs import components
from plait.algebra.tables import fold
from plait.frontends.concepts.columns import Attribute
from plait.frontends.concepts.declarations import Rules
from plait.frontends.concepts.definitions import faults
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import HIDDEN, Holding, Site, is_link
from plait.frontends.concepts.query_warnings import clashing_references, clashing_types
from plait.frontends.concepts.rule_faults import rule_faults
from plait.frontends.concepts.schema import Schema
from plait.tools.annotating.words import are_near, lemma
from plait.tools.verdicts import Remark, Severity


def review(graph: Graph, rules: Rules, sources: Sequence[str], vocabulary: Sequence[str] | None) -> Iterator[Remark]:
    """A source that is down gets no remarks."""
    for site in (each for each in graph.sites if each.source not in graph.unreachable):
        yield from map(Remark, _stale(site))
    yield from (Remark(str(each)) for each in graph.faults.values() if each not in graph.unreachable.values())
    yield from map(Remark, _clashes(graph))
    yield from map(Remark, _misfit_rules(graph, rules))
    if vocabulary is not None:
        yield from map(Remark, _outside(graph.schema, vocabulary))
    doubtful = [*_near_duplicates(graph.schema), *_near_scopes(graph), *_idle_rules(graph.schema, rules, sources)]
    if not graph.unreachable:
        yield from (Remark(text, Severity.ERROR if fails else Severity.WARNING) for text, fails in faults(graph))
        loose = (each for it in graph.holdings.values() for one in it for each in _loose(graph, one))
        yield from (Remark(each, Severity.GAP) for each in (*loose, *_apart(graph)))
    yield from (Remark(each, Severity.WARNING) for each in doubtful)


def _stale(site: Site) -> Iterator[str]:
    others = [*site.entry.key, *(column for key in site.entry.foreign_keys for column in key.columns)]
    for name in dict.fromkeys((*site.terms, *map(fold, others))):
        try:
            site.read(site.terms[name]) if name in site.terms else site.column(name)
        except errors.Error as error:
            yield str(error)


def _clashes(graph: Graph) -> Iterator[str]:
    for concept, attributes in graph.schema.concepts.items():
        for attribute in attributes:
            with contextlib.suppress(errors.Error):
                yield from clashing_types(graph, Attribute(concept, attribute))
    for edge in graph.edges:
        with contextlib.suppress(errors.Error):
            yield from clashing_references(graph, edge)


def _misfit_rules(graph: Graph, rules: Rules) -> Iterator[str]:
    for name, rule in rules.resolve.items():
        concept, _, attribute = name.partition(".")
        for population in (each for each in graph.populations.get(concept, ()) if each.is_merged):
            with contextlib.suppress(errors.Error):
                yield from rule_faults(rule, population, attribute)


def _near_duplicates(schema: Schema) -> Iterator[str]:
    """Finds terms that are nearly the same. Two that one source uses side by side are taken to differ on purpose."""

    def near(sources: Mapping[str, set[str]]) -> Iterator[str]:
        for one, other in combinations(sorted(sources), 2):
            if not sources[one] & sources[other] and are_near(one.split(".", 1)[-1], other.split(".", 1)[-1]):
                first, second = (f'"{name}" in {min(sources[name])}' for name in (one, other))
                yield f"{first} and {second} are nearly the same term. If they mean the same, rename one."

    by_concept = {
        concept: {schema.spelling(concept, name): {it.source for it in places} for name, places in attributes.items()}
        for concept, attributes in schema.concepts.items()
    }
    yield from near({schema.spelling(concept): set().union(*each.values()) for concept, each in by_concept.items()})
    for attributes in by_concept.values():
        yield from near(attributes)


def _near_scopes(graph: Graph) -> Iterator[str]:
    """Finds scopes that probably differ by mistake, as `Firm` and `firm` do. `Firm 1` and `Firm 2` are not reported."""
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for site in (each for each in graph.sites if not each.scope.startswith(HIDDEN)):
        spellings[lemma(site.scope).replace("z", "s")].setdefault(site.scope, site.annotation.file)
    for files in (each for each in spellings.values() if len(each) > 1):
        listed = " and ".join(f'"{scope}" in {file}' for scope, file in files.items())
        yield f"The scopes {listed} differ, so their keys do not join. If they mean the same, rename one."


def _outside(schema: Schema, vocabulary: Sequence[str]) -> Iterator[str]:
    agreed = {*map(fold, vocabulary)}
    for name, places in schema.attributes().items():
        concept, _, rest = fold(name).partition(".")
        if not (agreed & {fold(name), f"{concept}.*"} or ("." in rest and rest in agreed)):
            files = ", ".join(dict.fromkeys(schema.annotations[each.source].file for each in places))
            yield f'"{name}" in {files} is not in the vocabulary.{errors.suggestion(name, vocabulary)}'


def _idle_rules(schema: Schema, rules: Rules, sources: Sequence[str]) -> Iterator[str]:
    attributes, concepts = schema.attributes(), [*map(schema.spelling, schema.concepts)]

    def unknown(section: str, kind: str, names: Sequence[str], known: Sequence[str]) -> Iterator[str]:
        for name in (each for each in names if fold(each) not in map(fold, known)):
            hint = errors.suggestion(name, known)
            yield f'{section} names the {kind} "{name}", which is not there, and skips it.{hint}'

    for rule in rules.resolve.values():
        latest = [f"{rule.name.partition('.')[0]}.{rule.latest}"] if rule.latest else []
        yield from unknown("[resolve]", "attribute", [rule.name, *latest], list(attributes))
        yield from unknown("[resolve]", "source", [*rule.prefer, *(each.source for each in rule.overrides)], sources)
    for identity in rules.identities:
        yield from unknown("[[identity]]", "concept", [identity.concept], concepts)
        yield from unknown("[[identity]]", "source", [*identity.through[:-1][:1], *identity.keys], sources)


def _loose(graph: Graph, holding: Holding) -> Iterator[str]:
    """Finds attributes that look like references but join no concept."""
    for name, term in holding.fields.items():
        role, _, rest = name.partition(".")
        target = term.refers or (graph.names[role] if rest and role in graph.schema.concepts else None)
        if target is None or role in holding.references or holding.is_repeated:
            continue
        start = f'"{graph.spelling(holding.concept, name)}" in {holding.site.annotation.file} joins nothing:'
        if fold(target) not in graph.holdings:
            yield f'{start} no source holds "{target}".{errors.suggestion(target, graph.names.values())}'
        elif term.refers or any(rest in each.key for each in graph.holdings[fold(target)]):
            yield f"{start} it needs the whole key of {target}, and a scope that a source of {target} has too."


def _apart(graph: Graph) -> Iterator[str]:
    groups = components(sorted(graph.holdings), ((edge.concept, edge.target) for edge in graph.edges))
    named = sorted(([graph.names[each] for each in group if not is_link(each)] for group in groups), key=len)
    named = [group for group in named if group]
    for group in named[:-1]:
        yield f"Nothing connects {_some(group)} with {_some(named[-1])}. Annotate a reference, if there is one."


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 5 else f"{', '.join(names[:4])} and {len(names) - 4} more"
