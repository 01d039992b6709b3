"""The pipeline of a native query, which runs before Plait's own stages."""

import datetime
import decimal
from collections.abc import Mapping
from typing import Any

import bson
from bson import json_util

from plait import errors
from plait.algebra import types
from plait.algebra.tables import NativeName, TableName

_WRITING = ("$out", "$merge")
_NOT_OF_DOCUMENTS = ("$changeStream", "$currentOp", "$listSessions", "$listLocalSessions")


def stages_of(name: TableName) -> list[Any]:
    """Empty for a collection or a view."""
    if not isinstance(name, NativeName):
        return []
    try:
        stages = json_util.loads(name.query)
    except (ValueError, TypeError, RecursionError, bson.errors.BSONError) as error:
        raise _mistake(name, f"is not JSON: {error}.") from None
    if not isinstance(stages, list) or not all(isinstance(each, Mapping) and len(each) == 1 for each in stages):
        raise _mistake(name, 'must be a list of stages, such as [{"$match": {"status": "open"}}].')
    values, used = {f"${number}": _value(*each) for number, each in enumerate(name.parameters, 1)}, set()

    def filled(part: Any, *, is_expression: bool) -> Any:
        if isinstance(part, Mapping):
            if stage := next((key for key in part if key in (*_WRITING, *_NOT_OF_DOCUMENTS)), None):
                raise errors.ReadOnly(f"A native query only reads documents, so it cannot have {stage}.", name.source)
            return {
                key: filled(each, is_expression=key == "$expr" or (is_expression and key not in ("$match", "$search")))
                for key, each in part.items()
            }
        if isinstance(part, list):
            return [filled(each, is_expression=is_expression) for each in part]
        if not isinstance(part, str) or part not in values:
            return part
        used.add(part)
        # In an expression, a text that begins with a dollar sign would name a field.
        return {"$literal": values[part]} if is_expression and str(values[part]).startswith("$") else values[part]

    pipeline = [filled(each, is_expression=True) for each in stages]
    if unused := [each for each in values if each not in used]:
        raise _mistake(name, f'was given a parameter that it does not use. Write "{unused[0]}" in its place.')
    return pipeline


def _value(text: str | None, type_: str) -> object:
    if text is None:
        return None
    if types.is_integer(type_) and abs(int(text)) < 2**63:
        return int(text)
    if types.family(type_) is types.Family.EXACT:
        return bson.Decimal128(decimal.Decimal(text))
    if type_ in (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ) and text[:4].isdigit() and "BC" not in text:
        return datetime.datetime.fromisoformat(text)
    return text == "true" if type_ == types.BOOLEAN else float(text) if type_ == types.DOUBLE else text


def _mistake(name: NativeName, what: str) -> errors.ProgrammingError:
    return errors.ProgrammingError(f'The native pipeline of source "{name.source}" {what}', name.source)
