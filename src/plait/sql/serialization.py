"""Translates between Plait's nodes and the JSON of `json_serialize_sql`, by the keys and tags that `nodes` declares.

DuckDB writes some things twice, such as the last part of a path. Only one of each is kept, and it reads that back.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, cast, get_args, get_origin

from plait.sql import nodes
from plait.sql.nodes import Node, SqlNode

Object = dict[str, Any]


class NotAQuery(Exception):
    """The text is SQL, but no query. The argument is the verb that writes, if that is known."""


_LONG_LIST = 500
_UNPRINTED = ("location", "length", "is_lambda_parameter", "argument_names")


class _Layout:
    """Where the fields of one class stand in a JSON object."""

    def __init__(self, class_: type[SqlNode]) -> None:
        self.class_, (expression_class, _, type_) = class_, class_.tags.rpartition("/")
        self._tags = {key: tag for key, tag in (("class", expression_class), ("type", type_)) if tag}
        self.tag = expression_class or type_
        self._places: list[tuple[str, str, str]] = []
        self._words: list[tuple[str, Mapping[Any, object], Mapping[Any, object]]] = []
        for each in fields(class_):
            key, *words = get_args(each.type)[1:] if get_origin(each.type) is Annotated else cast(Any, [each.name])
            self._words += [(each.name, it, {word: tag for tag, word in it.items()}) for it in words]
            outer, _, inner = key.partition(".")
            self._places.append((each.name, outer, inner))
        self._printed = [each for each in self._places if each[0] not in _UNPRINTED]

    def read(self, found: Object) -> SqlNode:
        values = {name: found[key][inner] if inner else found[key] for name, key, inner in self._places if key in found}
        for name, words, _ in self._words:
            values[name] = words.get(values[name], values[name])
        return self.class_(**values)

    def write(self, values: Object, written: Object) -> None:
        written |= self._tags
        for name, _, tags in self._words:
            values[name] = tags.get(values[name], values[name])
        for name, key, inner in self._printed:
            if inner:
                written.setdefault(key, {})[inner] = values[name]
            else:
                written[key] = values[name]


_LAYOUTS: dict[type[Node], _Layout] = {
    each: _Layout(each) for each in vars(nodes).values() if type(each) is type and SqlNode in each.__mro__[1:]
}
_EXPRESSIONS = {each.tag: each for class_, each in _LAYOUTS.items() if issubclass(class_, nodes.Expression)}
_OTHERS = {each.tag: each for class_, each in _LAYOUTS.items() if not issubclass(class_, nodes.Expression)}
_UNTAGGED = {"when_expr": nodes.When, "null_order": nodes.OrderKey, "pivot_enum": nodes.PivotColumn}
"""The classes without tags, by a key that no other object has."""


def loads(text: str) -> Any:
    """DuckDB's answer, with nodes in place of the objects that stand for them."""
    return json.loads(text, object_hook=_read)


def dumps(query: Node) -> str:
    """Without recursion, so that Python's stack allows as deep a tree as DuckDB does."""
    pending: list[tuple[Node, Object]] = []

    def deferred(value: object) -> object:
        if isinstance(value, Node):
            pending.append((value, {}))
            return pending[-1][1]
        if isinstance(value, dict):
            return {key: deferred(each) for key, each in value.items()}
        return [*map(deferred, value)] if isinstance(value, list) else value

    answer = {"error": False, "statements": [{"node": deferred(query)}]}
    while pending:
        node, written = pending.pop()
        values = vars(node).copy()
        if isinstance(node, nodes.Operator):
            values["operands"] = node.flat_operands
        for name in node.child_fields:
            values[name] = deferred(values[name])
        _write(node, values, written)
    return json.dumps(answer, check_circular=False, separators=(",", ":"))


def _read(found: Object) -> object:
    """The node for a JSON object, whose children have been read already. Any other object stays as it is."""
    if "class" in found:
        if (layout := _EXPRESSIONS.get(found["class"])) is None:
            return nodes.OtherExpression(found, alias=found["alias"])
        if "arguments" in found:
            names = [each["name"] for each in found["arguments"]]
            found["argument_names"] = names if any(names) else []
            found["arguments"] = [each["expression"] for each in found["arguments"]]
            found["order_bys"] = found["order_bys"].keys if "order_bys" in found else []
        elif found["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
            items = found["children"][1:]
            if len(items) > _LONG_LIST and {nodes.Constant, nodes.Parameter}.issuperset(map(type, items)):
                found["children"][1:] = [nodes.LongList(items)]
        return layout.read(found)
    # Small untagged objects only wrap a value, and their parent reads them.
    if len(found) < 3 and "when_expr" not in found and "type" not in found:
        return {"map": [*map(_LAYOUTS[nodes.Cte].read, found["map"])]} if "map" in found else found
    if type(tag := found.get("type")) is str and (layout := _OTHERS.get(tag)):
        if layout.class_ is nodes.RecursiveUnion:
            found |= {"setop_type": "UNION", "children": [found["left"], found["right"]]}
        return layout.read(found)
    if "cte_map" in found:
        raise NotAQuery(found["type"].partition("_")[0])
    if "sample_size" in found:
        return nodes.Sample(found["sample_size"]["value"], found["is_percentage"], found)
    if "sample" in found:
        return nodes.OtherTable(found, alias=found["alias"], sample=found.pop("sample"))
    return next((_LAYOUTS[class_].read(found) for key, class_ in _UNTAGGED.items() if key in found), found)


def _write(node: Node, values: Object, written: Object) -> None:
    """`values` are the node's fields, with an object in the place of each child."""
    if "json" in values:
        written |= values["json"] | {"alias": node.alias, "sample": values.get("sample")}
        return
    if isinstance(node, nodes.Invocation):
        pairs = zip(node.argument_names or [""] * len(node.arguments), values["arguments"], strict=True)
        values["arguments"] = [{"name": name, "expression": each} for name, each in pairs]
    if isinstance(node, nodes.FunctionCall):
        values["order_by"] = {"type": "ORDER_MODIFIER", "orders": values["order_by"]}
    elif isinstance(node, nodes.RecursiveUnion):
        (written["left"], written["right"]), values["branches"] = values["branches"], []
    _LAYOUTS[type(node)].write(values, written)
