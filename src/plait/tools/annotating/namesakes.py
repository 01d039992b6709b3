"""Decides what tables of one name are to each other: the same objects, objects of one kind, or unrelated."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from plait.algebra import types
from plait.algebra.graphs import components
from plait.algebra.tables import distinct_names, fold
from plait.tools.annotating.outlines import Outline
from plait.tools.annotating.samples import Row, Sampler, Untested, are_distinctive
from plait.tools.annotating.words import lemma, split_key, term, words

_MOST_COLUMNS = 8
_MOST_RIVALS = 3
"""With how many earlier tables one is compared, so that a hundred look-alike sources cost no 5,000 comparisons."""
_AGREEING = 0.8


def settle_concepts(outlines: Sequence[Outline], sampler: Sampler) -> None:
    """Gives tables one concept only where they are alike, and different ones otherwise. Annotated tables come first."""
    names = [(each, lemma(name)) for each in outlines for name in ("".join(each.noun), each.concept)]
    kinds: list[list[Outline]] = []
    for group in components((), names):
        found = _kinds([each for each in group if isinstance(each, Outline)], sampler)
        if len(found) > 1:
            _set_apart(found)
        kinds += found
    taken = list({fold(each.concept): each.concept for each in outlines if each.file}.values())
    new = [kind for kind in kinds if not kind[0].file]
    for kind, name in zip(new, distinct_names([*taken, *(it[0].concept for it in new)])[len(taken) :], strict=True):
        kind[0].concept = name
    for first, *others in kinds:
        for each in (it for it in others if not it.file):
            each.concept = first.concept


def _kinds(group: list[Outline], sampler: Sampler) -> list[list[Outline]]:
    """Divides namesakes into the groups that get one concept."""
    annotated = defaultdict(list)
    for each in (it for it in group if it.file):
        annotated[fold(each.concept)].append(each)
    kinds = list(annotated.values())
    for outline in (it for it in group if not it.file):
        # Two tables of one source would have their rows merged by key, which only a person can know to be right.
        open_ = [kind for kind in kinds if all(each.source != outline.source for each in kind)]
        rivals = [(kind, it) for kind in open_ for it in kind if it.same_as is None and _have_like_keys(outline, it)]
        verdicts = []
        for kind, other in rivals[:_MOST_RIVALS]:
            is_same, evidence = _compare(outline, other, sampler)
            verdicts.append((is_same, is_same or _are_alike(outline, other), evidence, kind, other))
            if is_same:
                break
        best = max(verdicts, key=lambda each: each[:2], default=None)
        if best is None or not best[1]:
            kinds.append([outline])
            outline.notes += [f"Compared with {other}: {evidence}." for _, _, evidence, _, other in verdicts]
            continue
        is_same, _, evidence, kind, other = best
        _take_attributes(outline, other, kind)
        kind.append(outline)
        if is_same:
            outline.same_as = other
            outline.notes.append(f"The same objects as {other}: {evidence}.")
        else:
            outline.notes.append(f"Columns like those of {other}, but other objects: {evidence}.")
            outline.notes.append("A query sees both sets. If they overlap, pair their keys with [[identity]].")
    return kinds


def _set_apart(kinds: list[list[Outline]]) -> None:
    """Puts the source or the schema before each name, so that nobody asks for one table and gets the other."""
    sources = {kind[0].source for kind in kinds}
    for first, *_ in (kind for kind in kinds if not kind[0].file):
        if prefix := [*([first.source] if len(sources) > 1 else []), *first.path[:-1]]:
            other = next(kind[0] for kind in kinds if kind[0] is not first)
            first.concept = term(words(" ".join(prefix))) + first.concept
            first.notes.append(f"Nothing shows that this holds what {other} does, so it is a concept of its own.")


def _have_like_keys(one: Outline, other: Outline) -> bool:
    def shape(outline: Outline) -> list[tuple[str, str]]:
        return [(outline.kind(it), _name(outline, it) if len(outline.key) > 1 else "") for it in outline.key]

    return shape(one) == shape(other) and all(column in other.attributes for column in other.key)


def _name(outline: Outline, column: str) -> str:
    return lemma(outline.attributes.get(column, column))


def _pairs(one: Outline, other: Outline) -> Iterator[tuple[str, str]]:
    """The columns besides the keys that have the same name and kind in both tables."""
    theirs = [column for column in other.attributes if column not in other.key]
    by_name = {_name(other, it): it for it in theirs} | {lemma(it): it for it in theirs}
    for column in (it for it in one.attributes if it not in one.key):
        match = by_name.get(lemma(column)) or by_name.get(_name(one, column))
        if match is not None and one.kind(column) == other.kind(match):
            yield column, match


def _are_alike(one: Outline, other: Outline) -> bool:
    """Nearly every table has a name and the time of a change, so those alone show nothing."""
    shared = [column for column, _ in _pairs(one, other)]
    most = max(len(each.attributes) - len(each.key) for each in (one, other))
    return 3 * len(shared) >= 2 * most and sum(one.kind(column) != "time" for column in shared) > 1


def _compare(one: Outline, other: Outline, sampler: Sampler) -> tuple[bool, str]:
    """Whether equal keys are the same objects, and the evidence."""
    if not one.key:
        return False, "neither has a key"
    pairs = [
        (ours, theirs)
        for ours, theirs in _pairs(one, other)
        if one.kind(ours) in (types.VARCHAR, "number", "time", types.UUID)
        and not (one.is_secret(ours) or other.is_secret(theirs))
        and not (one.kind(ours) == "number" and split_key(one.words[ours])[1])
    ]
    pairs = sorted(pairs, key=lambda it: one.kind(it[0]) != types.VARCHAR)[:_MOST_COLUMNS]
    ours, theirs = ([pair[side] for pair in pairs] for side in (0, 1))
    try:
        # The first rows of the larger table may all be missing from the smaller.
        matched = _matched(one, ours, other, theirs, sampler) or _matched(other, theirs, one, ours, sampler)
    except Untested as reason:
        return False, f"their rows were not compared, as {reason}"
    if not matched:
        return False, "no sampled key is in both"
    start, agreements = f"{len(matched)} sampled keys are in both", {}
    for place, column in enumerate(ours, len(one.key)):
        values = [(_plain(a[place]), _plain(b[place])) for a, b in matched if None not in (a[place], b[place])]
        # A column with few values agrees by chance.
        if len({value for value, _ in values}) > max(1, len(values) / 2):
            agreements[column] = sum(a == b for a, b in values) / len(values)
    telling = {it: share for it, share in agreements.items() if one.kind(it) == types.VARCHAR} or agreements
    if not telling:
        if are_distinctive([row[: len(one.key)] for row, _ in matched]):
            return True, f"{start}, and they are not mere numbers"
        return False, f"{start}, but no shared column can tell whether they mean the same"
    shares = ", ".join(f"{column} in {share:.0%}" for column, share in telling.items())
    votes = Counter(share >= _AGREEING for share in telling.values())
    return votes[True] >= votes[False], f"{start}, and their rows agree on {shares}"


def _matched(
    one: Outline, ours: list[str], other: Outline, theirs: list[str], sampler: Sampler
) -> list[tuple[Row, Row]]:
    width = len(one.key)
    sample = {row[:width]: row for row in sampler.sample(one, one.key, ours)}
    return [(sample[row[:width]], row) for row in sampler.look_up(other, [*sample], theirs) if row[:width] in sample]


def _plain(value: object) -> object:
    return value.strip().casefold() if isinstance(value, str) else value


def _take_attributes(outline: Outline, other: Outline, kind: Sequence[Outline]) -> None:
    """Uses the other table's terms, and keeps apart any attribute whose types would clash."""
    for ours, theirs in (*zip(outline.key, other.key, strict=True), *_pairs(outline, other)):
        if ours in outline.key or "." not in other.attributes[theirs]:
            outline.attributes[ours] = other.attributes[theirs]
    kinds = {fold(name): each.kind(column) for each in kind for column, name in each.attributes.items()}
    for column, name in outline.attributes.items():
        if kinds.get(fold(name), outline.kind(column)) != outline.kind(column):
            outline.attributes[column] = f"{name}In{term(words(outline.source))}"
            outline.notes.append(f"{name} has another type elsewhere, so {column} is an attribute of its own.")
