"""The shape of a JSON column's values: its type, how it widens, and how a value is converted to it.

DuckDB's own conversion would round 1.5 to an integer, and drop a nested key that the type lacks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from plait.algebra import types
from plait.algebra.tables import fold
from plait.embedded import quote_name
from plait.sources.duckdb.session import text_list
from plait.sources.files import json_numbers, spellings

JSON = "JSON"
NULL = "NULL"
"""Only nulls were seen. They are read as text."""
_UNDECIDED = "UNDECIDED"
"""DuckDB calls both an empty object and mixed values JSON. It is read as JSON, unless an object with keys turns up."""
_SCALARS = {"UBIGINT": types.BIGINT, types.HUGEINT: types.BIGINT, JSON: _UNDECIDED}
_TYPES = {NULL: types.VARCHAR, _UNDECIDED: JSON}
_NUMBERS = (types.BIGINT, types.HUGEINT, types.DOUBLE)
_PLAIN_DOUBLE = spellings.Spelling(types.DOUBLE, r"-?\d{1,15}|-?\d+\.\d+")
"""A fraction that has no mark is one that a double holds."""
_MOST_KEYS = 200
_DEEPEST = 6


@dataclass(frozen=True)
class Object:
    members: tuple[tuple[str, "Shape"], ...]


@dataclass(frozen=True)
class Array:
    element: "Shape"


Shape = str | Object | Array
Path = tuple[str, ...]
"""The keys that lead to a part of a value. The elements of an array have the empty key."""


def merged_members(members: Mapping[str, Shape], structure: Mapping[str, object], depth: int = 1) -> dict[str, Shape]:
    """The members, widened for objects of this `json_structure`."""
    return {**members, **{key: _merged(members.get(key, NULL), each, depth) for key, each in structure.items()}}


def _merged(shape: Shape, structure: object, depth: int) -> Shape:
    """What no STRUCT or LIST can hold stays JSON."""
    if isinstance(structure, str):
        other = _SCALARS.get(structure, structure)
        if other in (NULL, shape) or (other == _UNDECIDED and isinstance(shape, Object)):
            return shape
        if _scale(shape) is not None and other in _NUMBERS:
            return shape
        if shape in _NUMBERS and other in _NUMBERS:
            return max(shape, other, key=_NUMBERS.index)
        return other if shape == NULL else JSON
    if depth > _DEEPEST:
        return JSON
    if isinstance(structure, list) and (isinstance(shape, Array) or shape == NULL):
        return Array(_merged(shape.element if isinstance(shape, Array) else NULL, structure[0], depth + 1))
    if isinstance(structure, dict) and (isinstance(shape, Object) or shape in (NULL, _UNDECIDED)):
        members = merged_members(dict(shape.members) if isinstance(shape, Object) else {}, structure, depth + 1)
        if len(members) == len({fold(key) for key in members if key}) <= _MOST_KEYS:
            return Object(tuple(members.items()))
    return JSON


def of_scalars(shape: Shape, kinds: Sequence[str]) -> Shape | None:
    """The shape, widened for values of these `json_type`s, if it is then that of numbers or booleans."""
    for kind in kinds:
        shape = _merged(shape, kind, 1)
    return shape if kinds and _may_be_missing(shape) else None


def _may_be_missing(shape: Shape) -> bool:
    return shape in (*_NUMBERS, types.BOOLEAN) or _scale(shape) is not None


def is_present(value: str) -> str:
    """The condition that the JSON text `value` is neither null nor a string that spells a missing value."""
    return spellings.is_present(f"({value} ->> '$')")


def loosened(shape: Shape, path: Path, text: str) -> Shape:
    """The next wider shape, where the value `text`, such as a very long number, does not fit the part at `path`."""
    if path and isinstance(shape, Array):
        return Array(loosened(shape.element, path[1:], text))
    if path and isinstance(shape, Object):
        members = ((key, loosened(it, path[1:], text) if key == path[0] else it) for key, it in shape.members)
        return Object(tuple(members))
    scale = -1 if shape == types.DOUBLE else _scale(shape)
    if scale is not None and scale < (places := spellings.places(text)) < types.MAX_PRECISION:
        return types.decimal(types.MAX_PRECISION, places)
    return types.HUGEINT if shape == types.BIGINT else JSON


def _scale(shape: Shape) -> int | None:
    return types.digits(shape)[1] if isinstance(shape, str) and shape.startswith("DECIMAL") else None


def type_of(shape: Shape) -> str:
    if isinstance(shape, Object):
        return f"STRUCT({', '.join(f'{quote_name(key)} {type_of(member)}' for key, member in shape.members)})"
    if isinstance(shape, Array):
        return f"{type_of(shape.element)}[]"
    return _TYPES.get(shape, shape)


def pointers(keys: Sequence[str]) -> str:
    return text_list(["/" + key.replace("~", "~0").replace("/", "~1") for key in keys])


def has_only(value: str, keys: Sequence[str]) -> str:
    """Whether the JSON text `value` is an object with no other keys."""
    return f"starts_with({value}, '{{') AND list_has_all({text_list(keys)}::VARCHAR[], json_keys({value}))"


def converted(value: str, shape: Shape, misfit: Callable[[str, Path], str], path: Path = ()) -> str:
    """`value` is the JSON text of a value, without spaces around it. `misfit` gives an expression that fails for it."""
    text = f"{value}::VARCHAR"
    exact = json_numbers.unmarked(text)
    if isinstance(shape, Object):
        keys, parts = [key for key, _ in shape.members], f"m{len(path)}"
        members = ", ".join(
            f"{quote_name(key)} := {converted(f'{parts}[{place}]', member, misfit, (*path, key))}"
            for place, (key, member) in enumerate(shape.members, 1)
        )
        # The lambda names the list of members, so that the object is not parsed again for each.
        packed = f"list_transform([json_extract({value}, {pointers(keys)})], lambda {parts}: struct_pack({members}))[1]"
        fitted = f"CASE WHEN {has_only(value, keys)} THEN {packed} END"
    elif isinstance(shape, Array):
        element = converted(f"e{len(path)}", shape.element, misfit, (*path, ""))
        elements = f"list_transform(json_extract({value}, '$[*]'), lambda e{len(path)}: {element})"
        fitted = f"CASE WHEN starts_with({text}, '[') THEN {elements} END"
    elif (scale := _scale(shape)) is not None:
        fitted = spellings.decimal(scale).value(exact)
    else:
        fitted = {
            types.VARCHAR: f"""CASE WHEN starts_with({text}, '"') THEN {value} ->> '$' END""",
            types.BOOLEAN: spellings.BOOLEAN.value(text),
            **{each: spellings.Spelling(each, r"-?\d+(?:\.0)?").value(text) for each in _NUMBERS[:2]},
            types.DOUBLE: f"coalesce({_PLAIN_DOUBLE.value(text)}, {spellings.NUMBER.value(exact)})",
            JSON: f"{exact}::JSON",
        }[type_of(shape)]
    refusal = misfit(exact, path)
    if not path and _may_be_missing(shape):
        refusal = f"CASE WHEN {is_present(value)} THEN {refusal} END"
    return f"CASE WHEN {text} <> 'null' THEN coalesce({fitted}, {refusal}) END"
