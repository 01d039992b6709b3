"""Turns DuckDB's syntax tree, which has been bound without error, into blocks with their names resolved."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from plait.algebra.tables import Table, fold
from plait.planner.blocks import (
    Block,
    Condition,
    Group,
    Input,
    Item,
    Position,
    Query,
    SetOperation,
    Tree,
    Use,
    blocks,
    deep,
    fingerprint,
    is_row_value,
    nested,
    same,
    uses,
)
from plait.planner.resolve.from_clause import FromResolver, scope_of
from plait.planner.resolve.scopes import Scope, Visible, fix, keep_all
from plait.planner.resolve.unnesting import UNNESTS, ItemTypes, unnests
from plait.sql import functions, syntax
from plait.sql.syntax import Node

_MAX_COPIED_NODES = 200
_SHORT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,23}")


def resolve(tree: Node, tables: Mapping[str, Table], moment: Node, most_levels: float = math.inf) -> Query:
    """`tables` are by the names that stand in the tree.

    Every reading of the clock becomes `moment`, so that a source and the local query agree on the time.
    A CTE is not inlined if it has more than `most_levels` of queries, with those of the CTEs that are inlined in it.
    """
    resolver = _Resolver(tree, tables, moment, most_levels)
    query = resolver.query(tree, None)
    _fix_correlated(query)
    _name_inputs(query, resolver.lambda_parameters)
    return query


class _Resolver:
    def __init__(self, tree: Node, tables: Mapping[str, Table], moment: Node, most_levels: float) -> None:
        self.lambda_parameters: set[str] = set()
        self._moment, self._types = moment, ItemTypes()
        self._from = FromResolver(tree, tables, self.query, self._tree, most_levels)
        self._grouped: dict[tuple[Block, str], Query | None] = {}
        """The subqueries in each block's GROUP BY, by their text."""

    def query(self, node: Node, outer: Scope | None) -> Query:
        entries = [kept for entry in node["cte_map"]["map"] if (kept := self._from.define(entry, outer))]
        node = {**node, "cte_map": {"map": entries}}
        if node["type"] == "SELECT_NODE":
            return self._block(node, outer)
        operation = self._set_operation(node, outer)
        return _with_own_block(operation) or operation

    def _set_operation(self, node: Node, outer: Scope | None) -> SetOperation:
        if node["type"] == "RECURSIVE_CTE_NODE":
            first = self.query(node["left"], outer)
            self._from.begin_recursion(node["cte_name"], first)
            branches = [first, self.query(node["right"], outer)]
            node.update(left=branches[0], right=branches[1])
        else:
            branches = node["children"] = [self.query(child, outer) for child in node["children"]]
        # ORDER BY here may repeat an expression of any branch, so those must keep their spelling.
        targets = [order["expression"] for each in node["modifiers"] for order in each.get("orders", ())]
        labels = {fold(name) for name in branches[0].names or ()}
        if not all(_ordinal(each) or _bare_name(each) in labels or syntax.kind(each) == "STAR" for each in targets):
            for block in (each for branch in branches for each in blocks(branch)):
                fix(block, "ORDER BY repeats one of its expressions")
        node["modifiers"] = [
            each if "orders" in each else self._tree(each, Scope(Block(node), outer)) for each in node["modifiers"]
        ]
        by_name = node.get("setop_type") == "UNION_BY_NAME"
        names = branches[0].names
        if by_name:
            listed = [branch.names for branch in branches]
            folded = {fold(name): name for each in reversed(listed) for name in each or ()}
            in_order = dict.fromkeys(fold(name) for each in listed for name in each or ())
            names = None if None in listed else [folded[name] for name in in_order]
        return SetOperation(node, branches, names, "children" in node and not by_name and not node["modifiers"])

    def _block(self, node: Node, outer: Scope | None) -> Block:
        block = Block({**node, "select_list": [], "from_table": None, "where_clause": None})
        source = self._from.resolve(node["from_table"], block, outer, None)
        scope = scope_of(block, outer, source)
        for each in syntax.walk(node["group_expressions"], lambda each: not syntax.is_query(each)):
            if syntax.is_query(each):
                self._grouped[block, syntax.show(each)] = None
        scope.labels = {fold(item["alias"]): None for item in node["select_list"] if item["alias"]}
        spelled = self._select_list(node["select_list"], block, scope)

        where = [Condition(each) for each in syntax.conjuncts(self._tree(node["where_clause"], scope))]
        block.written = {"select_list": spelled, "from_table": source.written, "where_clause": where}
        block.group = source.group
        if node["sample"]:
            fix(block, "it takes a sample")
            block.group = Group(members=[replace(source.group, kind="OPAQUE")])
        block.group.conditions += where

        late = replace(scope, labels=_result_names(block, scope), labels_first=True)
        block.node["group_expressions"] = [self._key(each, block, scope) for each in node["group_expressions"]]
        block.node["having"], block.node["qualify"] = self._tree([node["having"], node["qualify"]], late)
        block.node["modifiers"] = [self._modifier(each, block, late) for each in node["modifiers"]]
        if node["aggregate_handling"] == "FORCE_AGGREGATES":
            _group_by_all(block)
        elif not (block.has_one_grouping or block.is_open) and len({*map(fingerprint, block.keys)}) < len(block.keys):
            fix(block, "its grouping sets spell one key in two ways")
        # After the other reasons, each of which would say less about the block's rows.
        if any(map(unnests, block.items)):
            fix(block, UNNESTS)
        if block.is_open:
            fix(block, "only DuckDB knows its columns")
        return block

    def _select_list(self, written: list[Node], block: Block, scope: Scope) -> list[Node | Item]:
        labelled = Counter(fold(item["alias"]) for item in written)
        spelled: list[Node | Item] = []
        for node in written:
            if (expanded := self._star(node, scope)) is not None:
                spelled.append(node)
                block.items += expanded
                continue
            found = scope.find(node) if syntax.kind(node) == "COLUMN_REF" else None
            tree = self._tree({**node, "alias": ""}, scope)
            name = node["alias"] or (
                found.name if isinstance(found, Use | Item) else node.get("column_names", [""])[-1]
            )
            is_column = not isinstance(found, Item) and (isinstance(tree, Use) or syntax.kind(tree) == "COLUMN_REF")
            is_field = syntax.kind(found) == "OPERATOR" and not node["alias"]
            item = Item(name, tree, node["alias"] if is_column or is_field else name)
            block.items.append(item)
            if is_field:
                # `st.k` is named k, but unlike a label does not hide a column k from ORDER BY.
                spelled.append(node if uses(tree)[0].input.block is block else replace(item, label=name))
            else:
                spelled.append(item)
            if node["alias"] and labelled[fold(name)] == 1:
                scope.labels[fold(name)] = item
            if any(syntax.kind(each) == "STAR" for each in syntax.walk(tree)) or not name:
                block.is_open, item.name = True, node["alias"]
            if unnests(item) and not self._types.is_one_column(item):
                block.is_open = True
        return spelled

    def _star(self, node: Node, scope: Scope) -> list[Item] | None:
        """The columns of a plain `*` or `table.*`, where they are certain."""
        if (
            syntax.kind(node) != "STAR"
            or scope.is_open
            or syntax.star_options(node) - {"relation_name", "exclude_list"}
        ):
            return None
        visible = scope.visible
        if node["relation_name"]:
            named = [each for each in scope.inputs if fold(each.alias) == fold(node["relation_name"])]
            if len(named) != 1:
                return None
            visible = [Visible(name, Use(named[0], index)) for index, name in enumerate(named[0].columns or ())]
        excluded = {fold(name) for name in node["exclude_list"]}
        chosen = [each for each in visible if fold(each.name) not in excluded]
        return None if any(each.use is None for each in chosen) else [Item(each.name, each.use) for each in chosen]

    def _key(self, node: Node, block: Block, scope: Scope) -> Tree:
        """An entry of GROUP BY, where a column wins over a label."""
        if (ordinal := _ordinal(node)) is not None:
            return Position(ordinal - 1)
        if _bare_name(node) and isinstance(found := scope.find(node), Item) and not block.is_open:
            return Position(block.items.index(found))
        return self._tree(node, scope)

    def _target(self, node: Node, block: Block, scope: Scope) -> Tree:
        """An entry of ORDER BY or DISTINCT ON, where a label wins over a column."""
        if (ordinal := _ordinal(node)) is not None:
            return Position(ordinal - 1)
        if not block.is_open and (label := scope.labels.get(_bare_name(node))):
            return Position(block.items.index(label))
        if syntax.kind(node) == "COLLATE" and _ordinal(node["child"]) is not None:
            fix(block, "it sorts a position by a collation")
        return self._tree(node, scope)

    def _modifier(self, node: Node, block: Block, scope: Scope) -> Node:
        if "distinct_on_targets" in node:
            return {
                **node,
                "distinct_on_targets": [self._target(each, block, scope) for each in node["distinct_on_targets"]],
            }
        if "orders" not in node:
            return dict(self._tree(node, scope))
        first = node["orders"][0]
        if len(node["orders"]) == 1 and _is_all(first["expression"]):
            if block.is_open:
                return node
            return {**node, "orders": [{**first, "expression": Position(index)} for index in range(len(block.items))]}
        orders = [{**each, "expression": self._target(each["expression"], block, scope)} for each in node["orders"]]
        return {**node, "orders": orders}

    def _tree(self, tree: Any, scope: Scope) -> Any:
        return syntax.rebuild(tree, lambda node: self._expression(node, scope))

    def _expression(self, node: Node, scope: Scope) -> Tree | None:
        if syntax.is_query(node):
            return self._subquery(node, scope)
        match syntax.kind(node):
            case "COLUMN_REF":
                return self._column(node, scope)
            case "FUNCTION":
                return self._function(node, scope)
            case "LAMBDA" if node["syntax_type"] == "LAMBDA_KEYWORD":
                return self._lambda(node, scope)
            case "STAR" | "POSITIONAL_REFERENCE":
                fix(scope.block, "it chooses columns by a pattern or by their places")
                for each in scope.inputs:
                    keep_all(each)
                for name in [node.get("relation_name")] if node.get("relation_name") else []:
                    scope.doubt([str(name)])
            case "CONSTANT" | "TYPE":
                return node
        return None

    def _subquery(self, node: Node, scope: Scope) -> Query:
        """DuckDB knows a subquery that is grouped by from its text, so all its copies must be rewritten alike."""
        if not self._grouped or (key := (scope.block, syntax.show(node))) not in self._grouped:
            return self.query(node, scope)
        query = self._grouped[key] = self._grouped[key] or self.query(node, scope)
        return query

    def _column(self, node: Node, scope: Scope) -> Tree:
        if node.get("is_parameter"):
            return node
        found = scope.find(node)
        if found is None:
            # As a call, it cannot be taken for a column or a label that a rewrite brings near.
            name = fold(node["column_names"][0])
            call = functions.WITHOUT_PARENTHESES.get(name)
            return syntax.expression(f'"{call}"()') if call else self._clock(name) or node
        if not isinstance(found, Item):
            return found
        # A constant that is copied would be typed by its new use, or taken for an ordinal.
        parts = list(deep(found.tree))
        special = functions.VOLATILE | functions.SET_RETURNING
        if (
            len(parts) > _MAX_COPIED_NODES
            or syntax.kind(found.tree) in ("CONSTANT", "PARAMETER")
            or any(isinstance(each, Query) or syntax.function_name(each) in special for each in parts)
            or self._is_caught(found.tree, scope)
            or scope.block.could_lose_key(found.tree)
        ):
            fix(scope.block, f'it reuses the label "{found.name}"')
            return node
        return found.tree

    def _is_caught(self, tree: Tree, scope: Scope) -> bool:
        """Whether a column in a copy, as it is spelled, could be taken for a lambda's parameter or another label."""
        if any(use.written and fold(use.written["column_names"][0]) in self.lambda_parameters for use in uses(tree)):
            return True
        outside = syntax.walk(tree, lambda node: not functions.is_aggregate(node)) if scope.labels_first else ()
        return any(type(it) is Use and it.written and not isinstance(scope.find(it.written), Use) for it in outside)

    def _function(self, node: Node, scope: Scope) -> Tree:
        name = syntax.function_name(node)
        if not node["arguments"] and (clock := self._clock(name)):
            return clock
        if qualifiers := [part for part in (node["catalog"], node["schema"]) if part]:
            # `text.upper()` is a call on the column `text`.
            scope.doubt(qualifiers)
        inner = replace(scope, labels_first=False) if name in functions.AGGREGATES else scope
        resolved = {key: self._tree(value, inner) for key, value in node.items()}
        if name in functions.NAMED_BY_ARGUMENT:
            pairs = zip(resolved["arguments"], node["arguments"], strict=True)
            resolved["arguments"] = [_keeping_name(name, argument, written, inner) for argument, written in pairs]
        if name in functions.AGGREGATES:
            owners = {use.input.block for use in uses(resolved)}
            if scope.block not in owners and any(each.block in owners for each in scope.chain()):
                for each in scope.chain():
                    fix(each.block, "a subquery aggregates the rows of the query around it")
        return resolved

    def _lambda(self, node: Node, scope: Scope) -> Tree:
        names = {fold(each["column_names"][0]) for each in syntax.walk(node["lhs"]) if "column_names" in each}
        self.lambda_parameters |= names

        def parameter(each: Node) -> Node | None:
            if syntax.kind(each) != "COLUMN_REF" or fold(each["column_names"][0]) not in names:
                return None
            name, *fields = each["column_names"]
            scope.doubt([name])
            if scope.may_mean(fold(name)):
                return {**each, "is_parameter": True}
            # In `x.f`, though not in `(x).f`, a column x that a rewrite brings near would win over the parameter.
            return dict(syntax.field({**each, "column_names": [name], "is_parameter": True}, fields))

        marked = syntax.rebuild(node, parameter)
        return {**marked, "expr": self._tree(marked["expr"], scope)}

    def _clock(self, name: str) -> Tree | None:
        if name not in functions.CLOCKS:
            return None
        moment = syntax.expression("CAST(text AS TIMESTAMPTZ)", text=self._moment)
        return syntax.expression(functions.CLOCKS[name], moment=moment)


def _keeping_name(function: str, argument: Node, written: Node, scope: Scope) -> Node:
    """DuckDB names an argument after its column or after its spelling, depending on the clause."""
    if argument.get("name"):
        return argument
    tree = written["expression"]
    found = scope.find(tree) if syntax.kind(tree) == "COLUMN_REF" else None
    if function == "struct_pack" and isinstance(found, Use) and found.name == tree["column_names"][-1]:
        return {**argument, "name": found.name}
    fix(scope.block, f"{function} takes a name from the spelling of its argument")
    scope.doubt_columns(tree)
    return argument if nested(argument) else written


def _result_names(block: Block, scope: Scope) -> dict[str, Item | None]:
    """After the select list, a bare column's name is a label too. None where a name has several meanings."""
    found: dict[str, Item | None] = {}
    for item in (each for each in block.items if each.label or syntax.kind(each.tree) != "OPERATOR"):
        first = found.setdefault(fold(item.name), item)
        if first is not None and first is not item and not same(first.tree, item.tree):
            found[fold(item.name)] = None
    return scope.labels if block.is_open else found


def _ordinal(node: Node) -> int | None:
    is_integer = syntax.kind(node) == "CONSTANT" and node["literal"]["kind"] == "INTEGER"
    return int(node["literal"]["text"]) if is_integer else None


def _bare_name(node: Node) -> str:
    return fold(node["column_names"][0]) if len(node.get("column_names", ())) == 1 else ""


def _with_own_block(operation: SetOperation) -> Block | None:
    """Move the ORDER BY and LIMIT of a set operation to a SELECT around it, where the rules for blocks see them."""
    node, names = operation.node, operation.names
    if not node["modifiers"] or names is None or "children" not in node or node["setop_type"] == "UNION_BY_NAME":
        return None
    labels = [fold(name) for name in names]
    modifiers = []
    for modifier in node["modifiers"]:
        orders = []
        for order in modifier.get("orders", ()):
            target = order["expression"]
            if _is_all(target):
                places = list(range(len(names)))
            elif ordinal := _ordinal(target):
                places = [ordinal - 1]
            elif labels.count(_bare_name(target)) == 1:
                places = [labels.index(_bare_name(target))]
            else:
                return None
            orders += [{**order, "expression": Position(place)} for place in places]
        modifiers.append({**modifier, "orders": orders} if orders else modifier)
    if len(set(labels)) < len(labels) or any(each.fixed for each in blocks(operation)) or nested(modifiers):
        return None
    node["modifiers"], operation.is_plain = [], True
    block = Block({**syntax.select([]), "from_table": None, "modifiers": modifiers})
    input_ = Input(syntax.derived(operation, "u"), "u", names, block, query=operation)
    block.items = [Item(name, Use(input_, place), name) for place, name in enumerate(names)]
    block.group = Group(members=[input_])
    block.written = {"select_list": block.items, "from_table": input_, "where_clause": []}
    return block


def _is_all(node: Node) -> bool:
    return syntax.kind(node) == "STAR" and syntax.star_options(node) == {"columns"}


def _group_by_all(block: Block) -> None:
    """Spell out GROUP BY ALL, unless an item mixes aggregates with other columns."""
    if any(map(unnests, block.items)):
        fix(block, "GROUP BY ALL meets an item that unnests")
    keys = []
    for index, item in enumerate(block.items):
        outside = list(syntax.walk(item.tree, lambda node: not functions.is_aggregate(node)))
        own = [each.input.block is block for each in outside if isinstance(each, Use)]
        if is_row_value(item.tree) and own and all(own):
            keys.append(Position(index))
        elif own or not is_row_value([each for each in outside if type(each) is not dict]):
            fix(block, "GROUP BY ALL meets an item that is neither a key nor an aggregate")
    # DuckDB also groups by the columns that HAVING reads outside its aggregates.
    known = [block.meaning(key) for key in keys]
    unknown = syntax.rebuild(
        block.node["having"],
        lambda node: syntax.null() if functions.is_aggregate(node) or any(same(node, key) for key in known) else None,
    )
    if any(use.input.block is block for use in uses(unknown)):
        fix(block, "GROUP BY ALL takes a key from HAVING")
    if not keys and not block.aggregates():
        fix(block, "GROUP BY ALL has no keys")
    if not block.fixed:
        sets = [list(range(len(keys)))] if keys else []
        block.node.update(group_expressions=keys, group_sets=sets, aggregate_handling="STANDARD_HANDLING")


def _fix_correlated(query: Query) -> None:
    """A column of a fixed block keeps its spelling, which a rewritten block between might read as its own."""
    for outer in blocks(query):
        for inner in (each for child in nested(outer.trees()) for each in blocks(child)) if outer.fixed else ():
            if any(use.input.block is outer for use in uses(inner)):
                fix(inner, outer.fixed)


def _name_inputs(query: Query, reserved: set[str]) -> None:
    found = list(blocks(query))
    inputs = [each for block in found for each in block.group.inputs()]
    taken = {fold(each.alias) for each in inputs if each.block.fixed} | reserved
    # In a subquery that has a column t, DuckDB reads `t.x` as a field of that column.
    if len(found) > 1:
        taken |= {fold(name) for each in inputs for name in each.columns or ()}
        taken |= {fold(item.name) for block in found for item in block.items}
    given: set[str] = set()
    for each in inputs:
        base = each.alias if _SHORT_NAME.fullmatch(each.alias) else "t"
        each.name, number = base, 1
        while fold(each.name) in given or (fold(each.name) in taken and not each.block.fixed):
            number += 1
            each.name = f"{base}_{number}"
        given.add(fold(each.name))
