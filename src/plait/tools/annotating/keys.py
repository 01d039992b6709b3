"""Proposes a key for a table that has no primary key."""

from collections.abc import Collection, Iterator

from plait.algebra import types
from plait.tools.annotating.outlines import Outline
from plait.tools.annotating.samples import FIRST_ROWS, Sampler, Untested
from plait.tools.annotating.words import ID_WORDS, abbreviates, lemma, split_key
from plait.wording import counted

KEY_KINDS = ("number", types.VARCHAR, types.UUID)


def propose_key(outline: Outline, nouns: Collection[str], sampler: Sampler) -> None:
    """`nouns` are the names of all tables. A document's own id comes before `_id`, since others refer to the former."""
    is_document = outline.key == ("_id",)
    if outline.key and not is_document:
        return
    for column in _candidates(outline, nouns, is_document):
        try:
            rows, values = sampler.count_keys(outline, column)
        except Untested:
            continue
        if rows == values and (rows or not is_document):
            outline.key = (column,)
            where = f"the first {rows:,} rows" if rows == FIRST_ROWS else f"its {counted(rows, 'row')}"
            outline.notes.append(f"The key is a guess: {column} is unique in {where}. `plait check` tests it again.")
            return


def _candidates(outline: Outline, nouns: Collection[str], is_document: bool) -> Iterator[str]:
    """The columns that are named like the table's own id. `order_id` is not that of `order_lines`, even if unique."""
    noun, ranked = "".join(outline.noun), []
    for place, (column, parts) in enumerate(outline.words.items()):
        before, word = split_key(parts)
        stem = lemma("".join(before))
        is_own = stem in ("", noun) or (stem not in nouns and abbreviates(stem, outline.noun[-1]))
        if word and is_own and column != "_id" and (word in ID_WORDS or not is_document):
            ranked.append((word not in ID_WORDS, place, column))
        elif place == 0 and stem in ("sku", "isbn", "ean"):
            ranked.append((True, place, column))
    return (it for *_, it in sorted(ranked) if outline.kind(it) in KEY_KINDS and not outline.is_secret(it))
