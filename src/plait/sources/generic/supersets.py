"""Conditions on texts and fine timestamps that lose no row, whatever the column's collation or precision.

Their column is marked as loose, so that the dialect prints it bare. Plait checks the rows again.
"""

import datetime
import re
from dataclasses import replace

from plait.algebra import like, types
from plait.algebra.queries import Call, Expr, Literal, Ref, combine
from plait.sources.dialect import ORDINARY_MOMENT
from plait.sources.generic.driver import GenericType, Kind

_SAFE_YEARS = range(1901, 9999)
_LONGEST_LETTER = 3
"""A collation may take so many characters for one letter, as Hungarian does `dzs`."""


def stored_type(expr: Expr) -> GenericType | None:
    storage = expr.column.storage if isinstance(expr, Ref) else None
    return storage if isinstance(storage, GenericType) and not storage.overridden else None


def kind_of(expr: Expr) -> str | None:
    return stored.type if (stored := stored_type(expr)) else None


def superset(condition: Expr, *, matches_characters: bool) -> Expr | None:
    if not isinstance(condition, Call) or not isinstance(ref := next(iter(condition.args), None), Ref):
        return None
    op, kind, values = condition.op, kind_of(ref), condition.args[1:]
    texts = [each.text for each in values if isinstance(each, Literal) and each.text is not None]
    if not texts or len(texts) < len(values) or ref.column.storage is None:
        return None
    loose = Ref(ref.alias, replace(ref.column, storage=replace(ref.column.storage, type=Kind.LOOSE)))
    are_uuids = kind == Kind.UUID and all(types.UUID_TEXT.fullmatch(each.lower()) for each in texts)
    if op in ("=", "in") and (kind == Kind.TEXT or are_uuids):
        return Call(op, (loose, *values))
    if op == "like" and kind == Kind.TEXT:
        return prefixes(loose, texts[0], 1 if matches_characters else _LONGEST_LETTER)
    if op in ("=", "in", "<", "<=", ">", ">=") and ref.type == types.TIMESTAMP and kind in (Kind.EXACT, Kind.ROUGH):
        return _whole_seconds(loose, op, texts)
    return None


def prefixes(ref: Ref, pattern: str, tries: int) -> Expr | None:
    """If the prefix ends inside what the collation takes for one letter, one of the shorter prefixes does not."""
    prefix = re.split(r"[%_!\[\\]", like.prefix(pattern))[0]
    starts = [prefix[: len(prefix) - cut] for cut in range(tries)]
    if len(prefix) < tries or (tries > 1 and not prefix.isascii()):
        return None
    return combine("or", [Call("like", (ref, Literal(f"{each}%", types.VARCHAR))) for each in starts])


def _whole_seconds(ref: Ref, op: str, texts: list[str]) -> Expr | None:
    if not all(ORDINARY_MOMENT.fullmatch(each) and int(each[:4]) in _SAFE_YEARS for each in texts):
        return None
    moments = [datetime.datetime.fromisoformat(each) for each in texts]
    second, bounds = datetime.timedelta(seconds=1), list[Expr]()
    # A driver may round a value up as well as down.
    ends = ((">=", "<", min(moments) - second / 1000), ("<=", ">", max(moments) + second))
    for bound, opposite, moment in ends:
        if opposite not in op:
            bounds.append(Call(bound, (ref, Literal(str(moment.replace(microsecond=0)), types.TIMESTAMP))))
    return combine("and", bounds)
