"""Proposes the references that no foreign key declares. Names find the candidates, and a sample tests them."""

import contextlib
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from plait.algebra import types
from plait.tools.annotating.keys import KEY_KINDS
from plait.tools.annotating.outlines import Outline, Reference
from plait.tools.annotating.samples import Row, Sampler, Untested, are_distinctive
from plait.tools.annotating.words import ID_WORDS, KEY_WORDS, NUMBER_WORDS, abbreviates, lemma, singular, split_key

_CONTAINED = 0.9
"""The share of a sample that the target must have. Data without foreign keys often has a few orphans."""
_MOST_TARGETS = 6
"""For one column, in each of the rounds of tests."""
_FOREIGN = {"external", "ext", "legacy", "old", "remote", "source", "src"}
"""Words that mark an id as one that another system gave."""
_STAFF = ("employee", "staff", "user", "person")
_SUPERIORS = ("manager", "mgr", "supervisor", "boss", "reportsto")
_USUAL_TARGETS = {
    **dict.fromkeys((*_SUPERIORS, "rep", "agent", "owner", "author", "assignee", "salesperson", "by"), _STAFF),
    **dict.fromkeys(("buyer", "client", "payer"), ("customer", "user")),
    **dict.fromkeys(("via", "carrier"), ("shipper",)),
    **dict.fromkeys(("vendor", "seller"), ("supplier",)),
    **dict.fromkeys(("item", "article"), ("product",)),
}


class _Candidate(NamedTuple):
    target: Outline
    distance: int
    """How far the names are apart. From `_HINT` on, they prove too little if the keys are mere numbers."""


_TABLE_NAME, _KEY_NAME, _ROLE, _HINT, _NO_NAME = range(5)
_NAMES = {_HINT: "the names are only similar", _NO_NAME: "the names differ"}


def propose_references(outlines: Sequence[Outline], sampler: Sampler) -> None:
    """Tests the likeliest first, since the number of reads is limited."""
    targets = _Targets([each for each in outlines if each.key and _is_named(each)])
    columns = [(each, column) for each in outlines for column in _free_columns(each)]
    for outline, column in columns:
        _propose(outline, (column,), targets.by_name(outline, column), sampler)
    for outline in (each for each in outlines if not each.file):
        for key, candidates in targets.composite(outline).items():
            _propose(outline, key, candidates, sampler)
    for outline, column in columns:
        is_id = split_key(outline.words[column])[1] in ID_WORDS and outline.kind(column) != "number"
        if is_id and (column,) != outline.key and not any(column in each.columns for each in outline.references):
            _propose(outline, (column,), targets.by_type(outline, column), sampler)


def _is_named(outline: Outline) -> bool:
    return all(column in outline.attributes and not outline.is_secret(column) for column in outline.key)


def _free_columns(outline: Outline) -> Iterator[str]:
    taken = {column for columns in outline.joined for column in columns}
    taken |= {column for each in outline.references for column in each.columns}
    return (column for column in outline.columns if column not in taken and _may_refer(outline, column))


def _may_refer(outline: Outline, column: str) -> bool:
    return outline.kind(column) in KEY_KINDS and not outline.is_secret(column)


class _Targets:
    """The tables that have keys, by the names under which a column may refer to them."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        self._singles = [each for each in outlines if len(each.key) == 1]
        self._composites = [each for each in outlines if len(each.key) > 1]
        self._by_noun: dict[str, list[Outline]] = defaultdict(list)
        self._by_key: dict[str, list[Outline]] = defaultdict(list)
        self._by_last_word: dict[str, list[Outline]] = defaultdict(list)
        for each in self._singles:
            for noun in {"".join(each.noun), lemma(each.concept)}:
                self._by_noun[noun].append(each)
            if (key := "".join(each.words[each.key[0]])) not in (*KEY_WORDS, "name"):
                self._by_key[key].append(each)
            if len(each.noun) > 1:
                self._by_last_word[each.noun[-1]].append(each)

    def by_name(self, outline: Outline, column: str) -> list[_Candidate]:
        found: dict[Outline, int] = {}
        for target, distance in sorted(self._named(outline, column), key=lambda each: each[1]):
            found.setdefault(target, distance)
        return [
            _Candidate(target, distance)
            for target, distance in found.items()
            if (target.objects is not outline.objects or distance == _ROLE)
            # A table's own key may refer to another table, but only one that it names outright.
            and ((column,) != outline.key or (distance == _TABLE_NAME and target.noun != outline.noun))
        ]

    def by_type(self, outline: Outline, column: str) -> list[_Candidate]:
        return [_Candidate(it, _NO_NAME) for it in self._singles if it.kind(it.key[0]) == outline.kind(column)]

    def composite(self, outline: Outline) -> dict[tuple[str, ...], list[_Candidate]]:
        found = defaultdict(list)
        by_name = {"".join(parts): it for it, parts in outline.words.items() if _may_refer(outline, it)}
        for target in (each for each in self._composites if each.noun != outline.noun):
            matches = [next(filter(None, map(by_name.get, _spellings(target, it))), "") for it in target.key]
            if len({*matches} - {""}) == len(matches) and not any({*matches} <= each for each in outline.joined):
                # Two tables that link the same concepts often have the same pairs, though neither refers to the other.
                linking = {column for each in target.references for column in each.columns}
                is_clear = not linking.issuperset(target.key) and {*matches} != {*outline.key}
                found[tuple(matches)].append(_Candidate(target, _KEY_NAME if is_clear else _HINT))
        return found

    def _named(self, outline: Outline, column: str) -> Iterator[tuple[Outline, int]]:
        parts = outline.words[column]
        stem, word = split_key(parts)
        whole = singular("".join(stem))

        def judged(target: Outline, distance: int) -> tuple[Outline, int]:
            """`track_number` is seldom the id of a track."""
            theirs = split_key(target.words[target.key[0]])[1]
            agree = word and (not theirs or _family(word) == _family(theirs))
            return target, distance if agree and _FOREIGN.isdisjoint(stem[:-1]) else _HINT

        yield from (judged(it, _TABLE_NAME) for it in self._by_noun.get(whole, ()))
        yield from ((it, _KEY_NAME) for it in self._by_key.get("".join(parts), ()))
        if whole == "parent" or (whole in _SUPERIORS and outline.noun[-1] in _STAFF):
            yield from ((it, _ROLE) for it in self._singles if it is outline)
        if word or outline.kind(column) != "number":
            # Some databases fold `ShipToAddressID` into one word.
            ends = [whole[at:] for at in range(2, len(whole) - 3)] if len(parts) == 1 and word else []
            ends += [singular("".join(stem[at:])) for at in range(1, len(stem))]
            for found in filter(None, map(self._by_noun.get, ends)):
                yield from (judged(it, _ROLE) for it in found)
                break
        for at in range(1, len(parts) - 1):
            yield from (judged(it, _ROLE) for it in self._by_key.get("".join(parts[at:]), ()))
        if word:
            # In `shop_order`, `customer_id` means `shop_customer`.
            for target in self._by_last_word.get(whole, ()):
                yield judged(target, _ROLE if outline.noun[: len(target.noun) - 1] == target.noun[:-1] else _HINT)
            yield from ((it, _HINT) for it in self._singles if len(it.noun) == 1 and abbreviates(whole, it.noun[0]))
        for noun in _USUAL_TARGETS.get(whole) or _USUAL_TARGETS.get("".join(stem[-1:]), ()):
            yield from ((it, _HINT) for it in self._by_noun.get(noun, ()))


def _family(word: str) -> str:
    return "id" if word in ID_WORDS else "number" if word in NUMBER_WORDS else word


def _spellings(target: Outline, column: str) -> list[str]:
    """The names under which another table may hold a part of a composite key."""
    own = "".join(target.own_words(column))
    prefixed = ["".join(target.noun) + own, target.noun[-1] + own, target.noun[0] + own]
    return prefixed if own in KEY_WORDS else [*prefixed, "".join(target.words[column])]


def _propose(outline: Outline, columns: tuple[str, ...], candidates: list[_Candidate], sampler: Sampler) -> None:
    """Adds the best candidate: the nearest, by name and then by place, of those that have the values."""

    def rank(candidate: _Candidate) -> tuple[int, bool, bool]:
        target = candidate.target
        return candidate.distance, target.source != outline.source, target.path[:-1] != outline.path[:-1]

    # A reference leads to the source's own objects if it has any.
    held = {each.target.concept for each in candidates if each.target.source == outline.source}
    reachable = [it for it in candidates if it.target.source == outline.source or it.target.concept not in held]
    tested: list[tuple[Reference, _Candidate, float]] = []
    for candidate in sorted((it for it in reachable if not (outline.file and it.target.file)), key=rank)[
        :_MOST_TARGETS
    ]:
        if any(reference.is_sure and rank(other) < rank(candidate) for reference, other, _ in tested):
            break
        if found := _test(outline, columns, candidate, sampler):
            tested.append((found[0], candidate, found[1]))
    if not tested:
        return
    best, *others = [
        it for it, _, _ in sorted(tested, key=lambda it: (not it[0].is_sure, -it[2] * (not it[0].is_sure)))
    ]
    if rivals := [it.target for it in others if it.is_sure and it.target.objects is not best.target.objects]:
        best = replace(best, evidence=f"{best.evidence}, but {rivals[0]} fits as well", is_sure=False)
    outline.references.append(best)


def _test(
    outline: Outline, columns: tuple[str, ...], candidate: _Candidate, sampler: Sampler
) -> tuple[Reference, float] | None:
    """The reference with the share of the sample that its target has, or None if that refutes it."""
    target, distance = candidate
    kinds = [(outline.kind(ours), target.kind(theirs)) for ours, theirs in zip(columns, target.key, strict=True)]
    is_cast = any(ours != theirs for ours, theirs in kinds)
    if is_cast and (distance >= _HINT or not all(len({*it}) == 1 or types.VARCHAR in it for it in kinds)):
        return None
    names = _NAMES.get(distance, "the names agree")
    try:
        sample = sampler.sample(outline, columns)
        if distance == _NO_NAME and not are_distinctive(sample):
            return None
        found = len({*sampler.look_up(target, [*_converted(sample, kinds)])})
    except Untested as reason:
        evidence = f"{names} with {target}, but the values were not tested, as {reason}"
        return None if distance >= _HINT else (Reference(columns, target, evidence, is_sure=False), 0)
    if not sample:
        evidence = f"{names} with {target}, and there are no values to test"
        return None if distance >= _HINT else (Reference(columns, target, evidence, not is_cast), 0)
    share = found / len(sample)
    if not found or (distance >= _HINT and share < _CONTAINED):
        return None
    is_sure = share >= _CONTAINED and (distance < _HINT or are_distinctive(sample))
    evidence = f"{names}, and {target} has {found} of {len(sample)} sampled values"
    return Reference(columns, target, evidence, is_sure), share


def _converted(sample: list[Row], kinds: list[tuple[str, str]]) -> Iterator[Row]:
    """The rows in the kinds of the target's key, without those that cannot be converted."""
    for row in sample:
        with contextlib.suppress(ValueError):
            yield tuple(
                value if ours == theirs else {"number": int, types.UUID: uuid.UUID}.get(theirs, str)(value)
                for value, (ours, theirs) in zip(row, kinds, strict=True)
            )
