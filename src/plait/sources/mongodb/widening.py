"""Widens a collection's shapes until they hold the values and fields that its sample missed."""

from collections.abc import Sequence
from dataclasses import replace

from plait import errors
from plait.algebra import types
from plait.algebra.tables import Column, Table, distinct_names
from plait.sources import learning
from plait.sources.mongodb import inference, schema, shapes
from plait.sources.mongodb.raw import Tag, Values
from plait.sources.mongodb.shapes import JSON, TEXT, UNKNOWN, Member, Shape


class Learner:
    """Takes in any number of documents, so that one restart serves for all that they show."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.members = shapes.members_of(table)

    def see_documents(self, documents: Values, *, adds_columns: bool) -> None:
        self.members = _wider_members(self.members, documents, 0, adds=adds_columns)
        if len(self.members) > inference.MOST_COLUMNS:
            name = self._table.name
            message = f"{name.source}.{name.name} has more than {inference.MOST_COLUMNS:,} different fields."
            raise errors.DataError(f"{message} Name those to read, in place of a star.", name.source)

    def see_field(self, keys: Sequence[str], values: Values) -> None:
        """`keys` lead to the field from the top of a document."""
        self.members = _at(self.members, keys, values, 1)

    def widened(self) -> errors.Widened | None:
        """The error that starts the query again, if anything was learned."""
        table, before = self._table, shapes.members_of(self._table)
        if self.members == before:
            return None
        kept = [
            column if old == new else _reshaped(column, new.shape)
            for column, old, new in zip(table.columns, before, self.members, strict=False)
        ]
        columns = (
            *kept,
            *(schema.column(table.name, each, schema.layout_of(table)) for each in self.members[len(kept) :]),
        )
        at = next(at for at, column in enumerate(columns) if column not in table.columns)
        name = f"{table.name.source}.{table.name.name}.{columns[at].name}"
        what = (
            f"{name} holds a value that its sample did not show" if at < len(kept) else f"{name} was not in the sample"
        )
        # Values of different types may have the same text.
        is_keyed = all(column in table.columns for column in columns if column.name in table.primary_key)
        wider = replace(table, columns=columns, primary_key=table.primary_key * is_keyed, is_starred=None)
        return learning.widened(table, wider, what)


def fenced(table: Table) -> errors.Widened:
    """The error that starts the query again with a fence between a view's own stages and Plait's."""
    columns = tuple(replace(each, storage=replace(shapes.stored(each), is_fenced=True)) for each in table.columns)
    name = f"{table.name.source}.{table.name.name}"
    message = f"{name} hides documents whose fields have other types. Run the query again."
    return errors.Widened(message, table.name.source, (table, replace(table, columns=columns, is_starred=None)))


def _reshaped(column: Column, shape: Shape) -> Column:
    storage = replace(shapes.stored(column), shape=shape)
    return replace(column, type=schema.printed(shape.type), nullable=not shape.is_required, storage=storage)


def _at(members: tuple[Member, ...], keys: Sequence[str], values: Values, depth: int) -> tuple[Member, ...]:
    def within(shape: Shape, depth: int) -> Shape:
        if len(keys) == 1:
            return _wider(shape, values, depth)
        if shape.item is not None:
            return shapes.rebuilt(shape, item=within(shape.item, depth + 1))
        return (
            shapes.rebuilt(shape, members=_at(shape.members, keys[1:], values, depth + 1)) if shape.members else shape
        )

    return tuple(replace(each, shape=within(each.shape, depth)) if each.key == keys[0] else each for each in members)


def _wider_members(members: tuple[Member, ...], documents: Values, depth: int, *, adds: bool) -> tuple[Member, ...]:
    """The members, widened to hold the documents. New ones come last, so that the others keep their names."""
    fields, known = documents.fields(), {each.key.encode() for each in members}
    # One key beyond the limit is enough to tell that there are too many.
    keys = [name.decode() for name in fields.names() if adds and name not in known][: inference.MOST_COLUMNS + 1]
    names = distinct_names([*(each.name for each in members), *(key or "_" for key in keys)])[len(members) :]
    members += tuple(Member(name, key, UNKNOWN) for name, key in zip(names, keys, strict=True))
    return tuple(replace(each, shape=_wider(each.shape, fields[each.key.encode()], depth + 1)) for each in members)


def _wider(shape: Shape, values: Values, depth: int) -> Shape:
    """The shape that a sample would have given, had it held these values too. A declared type never changes."""
    present = values.present()
    if shape.is_required and (values.tags == Tag.null).any():
        shape = replace(shape, is_required=False)
    if not present or shape == JSON:
        return shape
    if shape == UNKNOWN:
        return inference.shape_of(values, {}, depth)
    if shape.item is not None:
        return shapes.rebuilt(shape, item=_wider(shape.item, values.items()[1], depth + 1))
    if Tag.array in present and not shape.is_declared:
        if depth > inference.MOST_DEPTH:
            return shape if _is_fixed(shape) else JSON
        return _wider(shapes.list_of(replace(shape, is_required=False)), values, depth)
    if shape.members:
        if present != {Tag.object}:
            return shape if _is_fixed(shape) else TEXT
        members = _wider_members(shape.members, values, depth, adds=not shape.is_declared)
        is_data = len(members) > inference.MOST_MEMBERS and not _is_fixed(shape)
        return JSON if is_data else shapes.rebuilt(shape, members=members)
    if inference.holds(shape, values):
        return shape
    if shape.is_declared:
        # The same type may still take the values by way of their text.
        converted = Shape(shape.type, is_declared=True)
        return converted if inference.holds(converted, values) else shape
    wider = _wider_scalar(shape, values, present)
    return wider if inference.holds(wider, values) else TEXT


def _wider_scalar(shape: Shape, values: Values, present: set[int]) -> Shape:
    """A type may also take BSON types that are not its own, such as a whole double in a BIGINT. Those do not count."""
    if types.is_decimal(shape.type):
        return inference.scalar(values, present | {Tag.decimal}, shape.type)
    own: set[int] = {Tag.long} if shape.type == types.BIGINT else set(shape.tags)
    return inference.scalar(values, present | own) if own else TEXT


def _is_fixed(shape: Shape) -> bool:
    """Whether `types` has a say in any part of it."""
    parts = [shape.item] if shape.item else [each.shape for each in shape.members]
    return shape.is_declared or any(map(_is_fixed, parts))
