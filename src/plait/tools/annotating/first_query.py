"""Suggests a query that shows what new drafts can do."""

from collections.abc import Sequence

from plait.algebra import types
from plait.frontends.concepts.grammar import spelled
from plait.tools.annotating.draft_text import entries
from plait.tools.annotating.outlines import Outline


def first_query(outlines: Sequence[Outline]) -> str:
    """Follows a reference, between two sources if there is one."""
    found = [((False, False, False), f"SELECT {_name(outlines[0].concept)}.* LIMIT 10")]
    for outline in (each for each in outlines if each.references):
        own = _plain_attributes(outline)
        for _, attribute, reference, _ in entries(outline):
            if not (own and reference and reference.is_sure and (theirs := _plain_attributes(reference.target))):
                continue
            target, role = reference.target, attribute.partition(".")[0]
            label = min(theirs, key=lambda it: (target.kind(it) != types.VARCHAR, it in target.key))
            shown = _name(*[outline.concept] * (role != target.concept), role, theirs[label])
            if has_id := len(outline.key) == 1 and outline.key[0] in own:
                query = f"SELECT {shown}, count({_name(outline.concept, own[outline.key[0]])}) ORDER BY 2 DESC, 1"
            else:
                query = f"SELECT {shown}, {_name(outline.concept, next(iter(own.values())))}"
            found.append(((target.source != outline.source, has_id, role == target.concept), f"{query} LIMIT 10"))
    return max(found, key=lambda each: each[0])[1]


def _plain_attributes(outline: Outline) -> dict[str, str]:
    named = outline.attributes if outline.file else {it.column: it.attribute for it in entries(outline)}
    return {column: name for column, name in named.items() if "." not in name and not outline.is_secret(column)}


def _name(*parts: str) -> str:
    """A reserved word needs no quotes in the name of an attribute."""
    return ".".join(each if each.isidentifier() and each.isascii() else spelled(each) for each in parts)
