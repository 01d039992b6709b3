"""What a field is read as, and which BSON types fit that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from plait.algebra import types
from plait.algebra.queries import Call, Expr, Literal, Ref, Within
from plait.algebra.tables import Column, Storage, Table, TableName, fold
from plait.embedded import quote_name
from plait.sources.mongodb.raw import Tag

SUMMABLE_DIGITS = 24
"""The server's decimals have 34 digits, so ten billion such numbers add up without rounding."""
_INTEGERS = frozenset({Tag.int, Tag.long})
_TAGS = {
    types.BOOLEAN: frozenset({Tag.bool}),
    types.DOUBLE: _INTEGERS | {Tag.double},
    types.VARCHAR: frozenset({Tag.string}),
    **dict.fromkeys((types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ), frozenset({Tag.date})),
    **dict.fromkeys(("BLOB", "UUID"), frozenset({Tag.binData})),
}


@dataclass(frozen=True)
class Shape:
    type: str
    tags: frozenset[Tag] = frozenset()
    """The BSON types that fit. If it is empty, values are converted through text, and the server cannot use them."""
    members: tuple[Member, ...] = ()
    item: Shape | None = None
    """The shape of a list's items. A value that is no array is read as a list of one item."""
    is_declared: bool = False
    """The type comes from `types`, and not from the sample."""
    is_required: bool = False
    is_unknown: bool = False
    """Only nulls have been seen, so the first value decides the type."""

    @property
    def is_object_id(self) -> bool:
        return Tag.objectId in self.tags


TEXT, JSON, UNKNOWN = Shape(types.VARCHAR), Shape("JSON"), Shape(types.VARCHAR, is_unknown=True)


@dataclass(frozen=True)
class Member:
    name: str
    """Unlike its key in the documents, it is never empty and differs from the others in more than case."""
    key: str
    shape: Shape


@dataclass(frozen=True)
class MongoType(Storage):
    """`name` is the key in the documents. A `collation` is one that a query cannot set aside."""

    shape: Shape = field(default=TEXT, hash=False)
    is_fenced: bool = False
    """It belongs to a view that hides documents which do not fit, so the view's stages must run before any guard."""


@dataclass(frozen=True)
class Place:
    """A field, at any depth."""

    table: TableName
    names: tuple[str, ...]
    keys: tuple[str, ...]
    shape: Shape
    parent: Place | None = None
    is_collated: bool = False
    arrays: int = 0
    """How many arrays lie on the way to it."""

    @property
    def path(self) -> str | None:
        """The dotted path, or None if the server would read one of its keys as something other than a name."""
        is_plain = all(key and key[0] != "$" and "." not in key for key in self.keys)
        return ".".join(self.keys) if is_plain else None

    def member(self, member: Member) -> Place:
        names, keys = (*self.names, member.name), (*self.keys, member.key)
        arrays = self.arrays + (self.shape.item is not None)
        return Place(self.table, names, keys, member.shape, self if self.keys else None, self.is_collated, arrays)

    def lineage(self) -> list[Place]:
        """The fields that contain this one, from the outermost, and then this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


def stored(column: Column) -> MongoType:
    assert isinstance(column.storage, MongoType)
    return column.storage


def members_of(table: Table) -> tuple[Member, ...]:
    return tuple(Member(each.name, stored(each).name, stored(each).shape) for each in table.columns)


def is_fenced(table: Table) -> bool:
    return any(stored(each).is_fenced for each in table.columns)


def root(table: Table, members: Sequence[Member]) -> Place:
    """The documents themselves, as a field without a name."""
    return Place(table.name, (), (), Shape("", frozenset({Tag.object}), tuple(members)))


def place_of(expr: Expr) -> Place | None:
    match expr:
        case Within(outer=outer, fields=fields):
            place = place_of(outer)
            for field_ in fields:
                place = place and _member(place, place.shape.item or place.shape, field_)
            return place
        case Ref(_, column) if isinstance(held := column.storage, MongoType):
            return Place(held.table, (column.name,), (held.name,), held.shape, None, bool(held.collation))
        case Call("field", (inner, Literal(str(name)))) if parent := place_of(inner):
            return _member(parent, parent.shape, name)
    return None


def _member(parent: Place, documents: Shape, name: str) -> Place | None:
    return next((parent.member(each) for each in documents.members if fold(each.name) == fold(name)), None)


def is_many(expr: Expr) -> bool:
    """Whether it stands for the elements of arrays, which only a filter can search."""
    place = place_of(expr) if isinstance(expr, Within) else None
    return place is not None and (place.arrays > 0 or place.shape.item is not None)


def scalar(type_: str) -> Shape:
    """The shape of values that are stored as what they are."""
    if types.is_decimal(type_):
        return Shape(type_, _INTEGERS | {Tag.decimal})
    return Shape(type_, _INTEGERS | {Tag.double} if types.is_integer(type_) else _TAGS.get(type_, frozenset()))


def computed(type_: str) -> Shape:
    """The shape of a computed value. The server picks the BSON type of a number by its value and its operands."""
    is_exact = types.family(type_) is types.Family.EXACT
    return Shape(type_, _INTEGERS | {Tag.double, Tag.decimal}) if is_exact else scalar(type_)


def struct(members: tuple[Member, ...]) -> Shape:
    listed = ", ".join(f"{quote_name(each.name)} {each.shape.type}" for each in members)
    return Shape(f"STRUCT({listed})", frozenset({Tag.object}), members)


def list_of(item: Shape) -> Shape:
    return Shape(f"{item.type}[]", frozenset({Tag.array}), item=item)


def rebuilt(shape: Shape, *, members: tuple[Member, ...] = (), item: Shape | None = None) -> Shape:
    """A struct with other members, or a list with another item."""
    return replace(list_of(item) if item else struct(members), is_declared=shape.is_declared)


def width(shape: Shape) -> int:
    """The number of Arrow values that even a null of this shape takes."""
    return 1 + sum(width(each.shape) for each in shape.members)
