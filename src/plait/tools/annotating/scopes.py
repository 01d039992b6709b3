"""Gives one scope to the sources whose keys were found to agree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from plait.algebra.graphs import components
from plait.algebra.tables import distinct_names
from plait.tools.annotating.outlines import Outline


def assign_scopes(outlines: Sequence[Outline], alone: Collection[str]) -> Mapping[str, str]:
    """Sets the scope of each new table, and gives that of each source. The sources in `alone` can have none."""
    new = [each for each in outlines if not each.file and each.source not in alone]
    used = sorted({each.scope for each in outlines if each.scope})
    ties = [(one, other) for one, other in _ties(outlines) if one.source not in alone and other.source not in alone]
    groups = components((it.source for it in new), ((a.source, b.source) for a, b in ties if not (a.file or b.file)))
    scopes: dict[str, str] = {}
    for group, own in zip(groups, distinct_names([*used, *map(min, groups)])[len(used) :], strict=False):
        wanted = Counter(b.scope for pair in ties for a, b in (pair, pair[::-1]) if a.source in group and b.scope)
        scopes |= dict.fromkeys(group, next((scope for scope, _ in wanted.most_common(1)), own))
    for outline in new:
        outline.scope = scopes[outline.source]
    _separate(outlines, Counter(other.objects for _, other in ties))
    for outline in (each for each in outlines if not each.file):
        _follow_same(outline, alone)
    for outline in outlines:
        _doubt_unreachable(outline, {outline.scope, scopes.get(outline.source)} - {None})
    return scopes


def _ties(outlines: Sequence[Outline]) -> Iterator[tuple[Outline, Outline]]:
    for outline in outlines:
        others = [outline.same_as, *(each.target for each in outline.references if each.is_sure)]
        yield from ((outline, other) for other in others if other is not None and other.source != outline.source)


def _separate(outlines: Sequence[Outline], uses: Counter[Outline]) -> None:
    """Tables of one concept with different objects need different scopes. The one most used keeps its source's."""
    sharing = defaultdict(list)
    for outline in (each for each in outlines if each.same_as is None and each.scope):
        sharing[outline.concept, outline.scope].append(outline)
    for group in sharing.values():
        for outline in sorted(group, key=lambda each: (not each.file, -uses[each]))[1:]:
            if not outline.file:
                outline.scope = str(outline)


def _follow_same(outline: Outline, alone: Collection[str]) -> None:
    if (other := outline.same_as) is None:
        return
    if other.scope is None or outline.source in alone:
        outline.notes.append("But they stay apart, and count twice, until both annotations have one scope.")
    else:
        outline.scope = other.scope


def _doubt_unreachable(outline: Outline, scopes: Collection[str | None]) -> None:
    for place, reference in enumerate(outline.references):
        if reference.is_sure and reference.target.source != outline.source and reference.target.scope not in scopes:
            evidence = f"{reference.evidence}, but the two annotations need the same scope"
            outline.references[place] = replace(reference, evidence=evidence, is_sure=False)
