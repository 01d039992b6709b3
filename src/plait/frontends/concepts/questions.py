"""The errors for concepts that can be joined in several ways, or in none."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import permutations, product

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts.declarations import Term
from plait.frontends.concepts.graph import Graph
from plait.frontends.concepts.holdings import Holding, is_link
from plait.frontends.concepts.routing import Layout, leg
from plait.frontends.concepts.steiner import AmbiguousRoute
from plait.frontends.concepts.steps import Walk, is_many_to_one, words

_MOST_LISTED = 8


def which_route(graph: Graph, layouts: Sequence[Layout], examples: Mapping[str, str]) -> AmbiguousRoute:
    """Asks about one concept whose route differs between the layouts. `examples` has an attribute of each terminal."""
    shared = sorted(set(layouts[0]).intersection(*layouts))
    rivals = {
        (start, end): list(dict.fromkeys(leg(layout, start, end) for layout in layouts))
        for start, end in product(shared, examples)
    }

    def oddness(ends: tuple[str, str]) -> tuple[bool, bool, float, int]:
        steps = [step for walk in rivals[ends] for step in walk]
        is_plain = is_many_to_one(tuple(steps))
        return not is_plain, ends[0] not in examples, sum(not it.is_forward for it in steps) / len(steps), len(steps)

    start, end = min((ends for ends, walks in rivals.items() if len(walks) > 1), key=oddness)

    def path(walk: Walk) -> str:
        cut = max((place + 1 for place, step in enumerate(walk[:-1]) if step.end in examples), default=0)
        return ".".join((graph.names[walk[cut - 1].end if cut else start], *words(graph, walk[cut:]), examples[end]))

    return listing(graph, start, {walk: path(walk) for walk in rivals[start, end]})


def listing(graph: Graph, start: str, paths: Mapping[Walk, str]) -> AmbiguousRoute:
    """`paths` has the rival walks from `start` to one concept, each with the name that a query can write for it."""
    walks = sorted(paths, key=lambda walk: (len(walk), paths[walk]))
    origin, end = graph.names[start], graph.names[walks[0][-1].end]
    width = max(len(paths[walk]) for walk in walks[:_MOST_LISTED])
    lines = [f'  {paths[it]:<{width}}   "{origin}.{end}" = "{".".join(words(graph, it))}"' for it in walks]
    more = [f"  and {len(lines) - _MOST_LISTED} more"] * (len(lines) > _MOST_LISTED)
    head = f"{origin} reaches {end} in several ways. For {end}, write one of these, or add its line under [paths]:"
    return AmbiguousRoute("\n".join((head, *lines[:_MOST_LISTED], *more)))


def whose(graph: Graph, written: Sequence[str], rivals: Sequence[tuple[str, Walk]]) -> AmbiguousRoute:
    """Asks about a name in WHERE. `rivals` are the walks to its concept from a grouped and from a measured one."""
    names = [".".join((graph.names[start], *words(graph, walk), *written[1:])) for start, walk in rivals]
    return AmbiguousRoute(f"In WHERE, {written[0]} is reached in several ways. Write {errors.either(names)}.")


def partly_connected(names: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(
        f"{names} are connected only in part, through keys of different scopes. "
        "Give those keys a common scope, or pair them with an [[identity]] table."
    )


def unconnected(graph: Graph, concepts: Sequence[str]) -> errors.Error:
    """`concepts` has one of each part that nothing joins to the others."""
    for fault in graph.linked.left_out.values():
        if isinstance(fault, errors.OperationalError):
            return fault  # The link might have connected them.
    if down := next(iter(graph.unreachable.values()), None):
        return down  # So might that source's foreign keys.
    parts = [{each, *(it for region, _ in graph.regions if each in region for it in region)} for each in concepts]
    hints = [*map(str, graph.linked.left_out.values())]
    hints += (hint for ours, theirs in permutations(parts, 2) for hint in _missing_references(graph, ours, theirs))
    hint = hints[0] if hints else "Annotate a reference between them."
    names = " with ".join(graph.names[each] for each in concepts)
    return errors.ProgrammingError(f"Nothing connects {names}. {hint} A condition in WHERE can also join them.")


def _missing_references(graph: Graph, ours: Collection[str], theirs: Collection[str]) -> Iterator[str]:
    """Advice for each column of our tables that looks like the key of one of their concepts."""
    targets = [each for concept in sorted(theirs) for each in graph.holdings[concept] if len(each.key) == 1]
    for holding in (each for concept in sorted(ours) for each in graph.holdings[concept]):
        for column in holding.site.table.columns if holding.site.table else ():
            for target in (each for each in targets if _names_key(graph, holding, column.name, each)):
                yield _advice(graph, holding, column.name, target)


def _names_key(graph: Graph, holding: Holding, column: str, target: Holding) -> bool:
    term, key = holding.site.terms.get(fold(column)), target.fields[target.key[0]].column
    if _referred(term) == target.concept:
        return True
    name, concept, key = (re.sub(r"[\W_]", "", fold(each)) for each in (column, graph.names[target.concept], key))
    return name.endswith((f"{concept}id", f"{concept}key", concept + key)) or (name == key and len(key) > len("code"))


def _referred(term: Term | None) -> str | None:
    """`Customer.Region.Id` refers to a region, but `Customer.Region` is only an attribute."""
    return term and fold(term.refers or term.attribute.rpartition(".")[0].partition(".")[0])


def _advice(graph: Graph, holding: Holding, column: str, target: Holding) -> str:
    site, term = holding.site, holding.site.terms.get(fold(column))
    advice = []
    if _referred(term) != target.concept:
        key = graph.spelling(target.concept, target.key[0])
        owner = "" if is_link(holding.concept) else f"{graph.names[holding.concept]}."
        advice.append(f'name it "{owner}{key}"')
    if site.source != target.site.source and site.scope != target.space.scope:
        advice.append(f'give the annotations of "{site.source}" and "{target.site.source}" the same scope')
    return (
        f"If {site}.{column} refers to {graph.names[target.concept]}, {' and '.join(advice) or 'add a [links] line'}."
    )
