"""Turns DuckDB's syntax tree, which has been bound without error, into blocks with their names resolved."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace

from plait.algebra.tables import Table, fold
from plait.planner.blocks import (
    Block,
    Condition,
    Input,
    Item,
    JoinGroup,
    Position,
    Query,
    SetOperation,
    Use,
    blocks,
    deep,
    is_row_value,
    nested,
    uses,
)
from plait.planner.resolve.from_clause import From, FromResolver
from plait.planner.resolve.scopes import Scope, fix, keep_all, visible_in
from plait.planner.resolve.unnesting import UNNESTS, ItemTypes, unnests
from plait.sql import functions, nodes, syntax
from plait.sql.nodes import ColumnRef, FunctionCall, Leaf, Node, QueryNode, SelectNode, Star
from plait.sql.syntax import AnyTrees

_MAX_COPIED_NODES = 200
_SHORT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,23}")


def resolve(
    tree: Node, tables: Mapping[str, Table], moment: Node, most_levels: float = math.inf, copied: Set[str] = frozenset()
) -> Query:
    """`tables` are by the names that stand in the tree.

    Every reading of the clock becomes `moment`, so that a source and the local query agree on the time.
    A CTE is not inlined if it has more than `most_levels` of queries, with those of the CTEs that are inlined in it.
    Those that are named in `copied` are inlined even if they have several readers.
    """
    resolver = _Resolver(tree, tables, moment, most_levels, copied)
    query = resolver.query(tree, None)
    _fix_correlated(query)
    _name_inputs(query, resolver.lambda_parameters)
    return query


class _Resolver:
    def __init__(
        self, tree: Node, tables: Mapping[str, Table], moment: Node, most_levels: float, copied: Set[str]
    ) -> None:
        self.lambda_parameters: set[str] = set()
        self._moment, self._types = moment, ItemTypes()
        self._from = FromResolver(tree, tables, self.query, self._tree, most_levels, copied)
        self._grouped: dict[tuple[Block, str], Query | None] = {}
        """The subqueries in each block's GROUP BY, by their text."""

    def query(self, node: Node, outer: Scope | None) -> Query:
        assert isinstance(node, SelectNode | nodes.SetOperationNode)
        ctes = [kept for cte in node.ctes if (kept := self._from.define(cte, outer))]
        if isinstance(node, SelectNode):
            return self._block(replace(node, ctes=ctes), outer)
        operation = self._set_operation(replace(node, ctes=ctes), outer)
        return _with_own_block(operation) or operation

    def _set_operation(self, node: nodes.SetOperationNode, outer: Scope | None) -> SetOperation:
        branches = [self.query(node.branches[0], outer)]
        if isinstance(node, nodes.RecursiveUnion):
            self._from.begin_recursion(node.name, branches[0])
        branches += [self.query(each, outer) for each in node.branches[1:]]
        node.branches = [*branches]
        # ORDER BY here may repeat an expression of any branch, so those must keep their spelling.
        targets, names = [key.expression for key in node.order_by], branches[0].names
        labels = {fold(name) for name in names or ()}
        if not all(syntax.integer_value(it) or _bare_name(it) in labels or isinstance(it, Star) for it in targets):
            for block in (each for branch in branches for each in blocks(branch)):
                fix(block, "ORDER BY repeats one of its expressions")
        scope = Scope(Block(SelectNode([])), outer)
        node.modifiers = [
            each if isinstance(each, nodes.OrderBy) else self._tree(each, scope) for each in node.modifiers
        ]
        if node.operator == "UNION BY NAME":
            listed = [branch.names for branch in branches]
            folded = {fold(name): name for each in reversed(listed) for name in each or ()}
            in_order = dict.fromkeys(fold(name) for each in listed for name in each or ())
            names = None if None in listed else [folded[name] for name in in_order]
        return SetOperation(node, branches, names, _is_by_position(node) and not node.modifiers)

    def _block(self, node: SelectNode, outer: Scope | None) -> Block:
        block = Block(replace(node, select_list=[], from_table=nodes.NoTable(), where=None))
        source = self._from.resolve(node.from_table, block, outer, From())
        scope = source.scope(block, outer)
        for each in syntax.own_nodes(node.group_by):
            if isinstance(each, QueryNode):
                self._grouped[block, syntax.show(each)] = None
        scope.labels = {fold(item.alias): None for item in node.select_list if item.alias}
        spelled = self._select_list(node.select_list, block, scope)

        where = [Condition(each) for each in syntax.conjuncts(self._tree(node.where, scope))]
        block.written = SelectNode(spelled, source.written, syntax.conjunction(where))
        block.group = source.group
        if node.sample:
            fix(block, "it takes a sample")
            block.group = JoinGroup(members=[replace(source.group, kind="OPAQUE")])
        block.group.conditions += where

        late = replace(scope, labels=_result_names(block, scope), labels_first=True)
        block.node.group_by = [self._key(each, block, scope) for each in node.group_by]
        block.node.having, block.node.qualify = self._tree([node.having, node.qualify], late)
        block.node.modifiers = [self._modifier(each, block, late) for each in node.modifiers]
        if node.groups_by_all:
            _group_by_all(block)
        elif not (block.has_one_grouping or block.is_open) and len({*map(syntax.fingerprint, block.keys)}) < len(
            block.keys
        ):
            fix(block, "its grouping sets spell one key in two ways")
        # This reason comes last, because `only_unnests` relies on the block having no other.
        if any(map(unnests, block.items)):
            fix(block, UNNESTS)
        if block.is_open:
            fix(block, "only DuckDB knows its columns")
        return block

    def _select_list(self, written: list[Node], block: Block, scope: Scope) -> list[Node]:
        labelled = Counter(fold(item.alias) for item in written)
        spelled: list[Node] = []
        for node in written:
            if (expanded := self._star(node, scope)) is not None:
                spelled.append(node)
                block.items += expanded
                continue
            found = scope.find(node) if isinstance(node, ColumnRef) else None
            tree = self._tree(syntax.aliased(node, ""), scope)
            name = node.alias or (
                found.name if isinstance(found, Use | Item) else (syntax.column_names(node) or [""])[-1]
            )
            is_column = not isinstance(found, Item) and isinstance(tree, Use | ColumnRef)
            is_field = isinstance(found, nodes.Operator) and not node.alias
            item = Item(name, tree, node.alias if is_column or is_field else name)
            block.items.append(item)
            if is_field:
                # `st.k` is named k, but unlike a label does not hide a column k from ORDER BY.
                spelled.append(node if uses(tree)[0].input.block is block else replace(item, label=name))
            else:
                spelled.append(item)
            if node.alias and labelled[fold(name)] == 1:
                scope.labels[fold(name)] = item
            if any(isinstance(each, Star) for each in syntax.walk(tree)) or not name:
                block.is_open, item.name = True, node.alias
            if unnests(item) and not self._types.is_one_column(item):
                block.is_open = True
        return spelled

    def _star(self, node: Node, scope: Scope) -> list[Item] | None:
        """The columns of a plain `*` or `table.*`, where they are certain."""
        if not isinstance(node, Star) or scope.is_open or not node.is_plain or node.alias:
            return None
        visible = scope.visible
        if node.table:
            named = [each for each in scope.inputs if fold(each.alias) == fold(node.table)]
            if len(named) != 1:
                return None
            visible = visible_in(named[0])
        excluded = {fold(name) for name in node.excluded}
        chosen = [each for each in visible if fold(each.name) not in excluded]
        items = [Item(each.name, each.use) for each in chosen if each.use]
        return items if len(items) == len(chosen) else None

    def _key(self, node: Node, block: Block, scope: Scope) -> Node:
        """An entry of GROUP BY, where a column wins over a label."""
        if (ordinal := syntax.integer_value(node)) is not None:
            return Position(ordinal - 1)
        if isinstance(node, ColumnRef) and isinstance(found := scope.find(node), Item) and not block.is_open:
            return Position(block.items.index(found))
        return self._tree(node, scope)

    def _target(self, node: Node, block: Block, scope: Scope) -> Node:
        """An entry of ORDER BY or DISTINCT ON, where a label wins over a column."""
        if (ordinal := syntax.integer_value(node)) is not None:
            if block.is_open or 0 < ordinal <= len(block.items):
                return Position(ordinal - 1)
            fix(block, "DISTINCT ON names a position that no item has")
        if not block.is_open and (label := scope.labels.get(_bare_name(node))):
            return Position(block.items.index(label))
        if isinstance(node, nodes.Collate) and syntax.integer_value(node.operand) is not None:
            fix(block, "it sorts a position by a collation")
        return self._tree(node, scope)

    def _modifier(self, node: nodes.Modifier, block: Block, scope: Scope) -> nodes.Modifier:
        match node:
            case nodes.Distinct(on):
                return nodes.Distinct([self._target(each, block, scope) for each in on])
            case nodes.OrderBy([key]) if block.node.orders_by_all:
                keys = [replace(key, expression=Position(index)) for index in range(len(block.items))]
                return node if block.is_open else nodes.OrderBy(keys)
            case nodes.OrderBy(keys):
                return nodes.OrderBy(
                    [replace(key, expression=self._target(key.expression, block, scope)) for key in keys]
                )
        return self._tree(node, scope)

    def _tree(self, tree: AnyTrees, scope: Scope) -> AnyTrees:
        return syntax.rebuild(tree, lambda node: self._expression(node, scope))

    def _expression(self, node: Node, scope: Scope) -> Node | None:
        match node:
            case nodes.Constant() | nodes.TypeName():
                return node
            case ColumnRef():
                return self._column(node, scope)
            case FunctionCall():
                return self._function(node, scope)
            case QueryNode():
                return self._subquery(node, scope)
            case nodes.Lambda(has_keyword=True):
                return self._lambda(node, scope)
            case Star() | nodes.PositionalRef():
                fix(scope.block, "it chooses columns by a pattern or by their places")
                keep_all(*scope.inputs)
                if isinstance(node, Star) and node.table:
                    scope.doubt([node.table])
        return None

    def _subquery(self, node: Node, scope: Scope) -> Query:
        """DuckDB matches a subquery with a GROUP BY key by its text, so all its copies must share one rewrite."""
        if not self._grouped or (key := (scope.block, syntax.show(node))) not in self._grouped:
            return self.query(node, scope)
        query = self._grouped[key] = self._grouped[key] or self.query(node, scope)
        return query

    def _column(self, node: ColumnRef, scope: Scope) -> Node:
        if node.is_lambda_parameter:
            return node
        found = scope.find(node)
        if found is None:
            # Written as a call, the name cannot be mistaken for a column or label that a rewrite brings into scope.
            name = fold(node.names[0])
            call = functions.WITHOUT_PARENTHESES.get(name)
            return syntax.expression(f'"{call}"()') if call else self._clock(name) or node
        if not isinstance(found, Item):
            return found
        # A copied constant could get another type in its new place, or be read as a position in ORDER BY.
        parts = list(deep(found.tree))
        special = functions.VOLATILE | functions.SET_RETURNING
        if (
            len(parts) > _MAX_COPIED_NODES
            or isinstance(found.tree, nodes.Constant | nodes.Parameter)
            or any(isinstance(each, Query) or syntax.function_name(each) in special for each in parts)
            or self._is_caught(found.tree, scope)
            or scope.block.could_lose_key(found.tree)
        ):
            fix(scope.block, f'it reuses the label "{found.name}"')
            return node
        return found.tree

    def _is_caught(self, tree: Node, scope: Scope) -> bool:
        """Whether a column of a copied expression could be mistaken for a lambda's parameter or for a label."""
        if any(use.written and fold(use.written.names[0]) in self.lambda_parameters for use in uses(tree)):
            return True
        outside = syntax.walk(tree, lambda node: not functions.is_aggregate(node)) if scope.labels_first else ()
        return any(type(it) is Use and it.written and not isinstance(scope.find(it.written), Use) for it in outside)

    def _function(self, node: FunctionCall, scope: Scope) -> Node:
        if not node.arguments and (clock := self._clock(node.name)):
            return clock
        if functions.is_chained(node):
            scope.doubt(node.path[:-1])
        inner = replace(scope, labels_first=False) if functions.is_aggregate(node) else scope
        resolved = syntax.rebuild(node, lambda each: None if each is node else self._expression(each, inner))
        if node.name in functions.NAMED_BY_ARGUMENT:
            _keep_argument_names(resolved, node, inner)
        if functions.is_aggregate(node):
            owners = {use.input.block for use in uses(resolved)}
            if scope.block not in owners and any(each.block in owners for each in scope.chain()):
                for each in scope.chain():
                    fix(each.block, "a subquery aggregates the rows of the query around it")
        return resolved

    def _lambda(self, node: nodes.Lambda, scope: Scope) -> Node:
        names = syntax.lambda_parameters(node)
        self.lambda_parameters |= names

        def parameter(each: Node) -> Node | None:
            if not isinstance(each, ColumnRef) or fold(each.names[0]) not in names:
                return None
            name, *fields = each.names
            scope.doubt([name])
            if scope.may_mean(fold(name)):
                return replace(each, is_lambda_parameter=True)
            # A column x that a rewrite brings into scope would hide the parameter in `x.f`, but not in `(x).f`.
            return syntax.field(replace(each, names=[name], is_lambda_parameter=True), fields)

        marked = syntax.rebuild(node, parameter)
        return replace(marked, body=self._tree(marked.body, scope))

    def _clock(self, name: str) -> Node | None:
        if name not in functions.CLOCKS:
            return None
        moment = syntax.expression("CAST(text AS TIMESTAMPTZ)", text=self._moment)
        return syntax.expression(functions.CLOCKS[name], moment=moment)


def _keep_argument_names(resolved: FunctionCall, written: FunctionCall, scope: Scope) -> None:
    """Keeps the names that DuckDB derives from unnamed arguments, such as the fields of `struct_pack(a)`."""
    names = list(written.argument_names or [""] * len(written.arguments))
    for place, argument in enumerate(written.arguments):
        if names[place]:
            continue
        found = scope.find(argument) if isinstance(argument, ColumnRef) else None
        if written.name == "struct_pack" and isinstance(found, Use) and found.name == syntax.column_names(argument)[-1]:
            names[place] = found.name
            continue
        fix(scope.block, f"{written.name} takes a name from the spelling of its argument")
        scope.doubt_columns(argument)
        if not nested(resolved.arguments[place]):
            resolved.arguments[place] = argument
    resolved.argument_names = names if any(names) else []


def _result_names(block: Block, scope: Scope) -> dict[str, Item | None]:
    """The select items by the names that later clauses can use for them. An ambiguous name maps to None."""
    found: dict[str, Item | None] = {}
    for item in (each for each in block.items if each.label or not isinstance(each.tree, nodes.Operator)):
        first = found.setdefault(fold(item.name), item)
        if first is not None and first is not item and first.tree != item.tree:
            found[fold(item.name)] = None
    return scope.labels if block.is_open else found


def _bare_name(node: Node) -> str:
    return fold(node.names[0]) if isinstance(node, ColumnRef) and len(node.names) == 1 else ""


def _with_own_block(operation: SetOperation) -> Block | None:
    """Move the ORDER BY and LIMIT of a set operation to a SELECT around it, where the rules for blocks see them."""
    node, names = operation.node, operation.names
    if not node.modifiers or names is None or not _is_by_position(node):
        return None
    labels, keys = [fold(name) for name in names], []
    for key in node.order_by:
        if node.orders_by_all:
            places = list(range(len(names)))
        elif ordinal := syntax.integer_value(key.expression):
            places = [ordinal - 1]
        elif labels.count(name := _bare_name(key.expression)) == 1:
            places = [labels.index(name)]
        else:
            return None
        keys += [replace(key, expression=Position(place)) for place in places]
    modifiers = [nodes.OrderBy(keys) if isinstance(each, nodes.OrderBy) else each for each in node.modifiers]
    if len(set(labels)) < len(labels) or any(each.fixed for each in blocks(operation)) or nested(modifiers):
        return None
    node.modifiers, operation.is_plain = [], True
    block = Block(SelectNode([], modifiers=modifiers))
    input_ = Input(nodes.DerivedTable(operation, alias="u"), "u", names, block, query=operation)
    block.items = [Item(name, Use(input_, place), name) for place, name in enumerate(names)]
    block.group = JoinGroup(members=[input_])
    block.written = SelectNode([*block.items], input_)
    return block


def _is_by_position(node: nodes.SetOperationNode) -> bool:
    """Whether a set operation matches columns by position, and is not recursive."""
    return node.operator != "UNION BY NAME" and not isinstance(node, nodes.RecursiveUnion)


def _group_by_all(block: Block) -> None:
    """Spell out GROUP BY ALL, unless an item mixes aggregates with other columns."""
    if any(map(unnests, block.items)):
        fix(block, "GROUP BY ALL meets an item that unnests")
    keys: list[Node] = []
    for index, item in enumerate(block.items):
        outside = list(syntax.walk(item.tree, lambda node: not functions.is_aggregate(node)))
        own = [each.input.block is block for each in outside if isinstance(each, Use)]
        if is_row_value(item.tree) and own and all(own):
            keys.append(Position(index))
        elif own or not is_row_value([each for each in outside if isinstance(each, Leaf)]):
            fix(block, "GROUP BY ALL meets an item that is neither a key nor an aggregate")
    # DuckDB also groups by the columns that HAVING reads outside its aggregates.
    known = [block.meaning(key) for key in keys]
    unknown = syntax.rebuild(
        block.node.having,
        lambda node: syntax.null() if functions.is_aggregate(node) or node in known else None,
    )
    if any(use.input.block is block for use in uses(unknown)):
        fix(block, "GROUP BY ALL takes a key from HAVING")
    if not keys and not block.aggregates():
        fix(block, "GROUP BY ALL has no keys")
    if not block.fixed:
        sets = [list(range(len(keys)))] if keys else []
        block.node = replace(block.node, group_by=keys, grouping_sets=sets, groups_by_all=False)


def _fix_correlated(query: Query) -> None:
    """Fixes each subquery that reads a column of a fixed block, since a rewrite could capture that column's name."""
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
    numbers: Counter[str] = Counter()
    for each in inputs:
        each.name = base = each.alias if _SHORT_NAME.fullmatch(each.alias) else "t"
        while fold(each.name) in given or (fold(each.name) in taken and not each.block.fixed):
            numbers[base] += 1
            each.name = f"{base}_{numbers[base] + 1}"
        given.add(fold(each.name))
