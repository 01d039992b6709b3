"""Replaces the names in a conceptual query by leaves that say which attribute each means."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard, cast

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts import grammar as conceptual
from plait.frontends.concepts import metrics
from plait.frontends.concepts.columns import Aspect
from plait.frontends.concepts.declarations import Metric
from plait.frontends.concepts.schema import Schema
from plait.sql import functions, nodes, syntax
from plait.sql.nodes import ColumnRef, FunctionCall, Leaf, Node, QueryNode, SelectNode, Star
from plait.sql.syntax import AnyTrees

_ASPECTS = ("provenance", "versions")
_MOST_ALIAS_USES = 2000
"""Each use of an alias copies its item, so a chain of items that use the previous one twice grows exponentially."""


@dataclass(frozen=True)
class Mention(Leaf):
    words: tuple[str, ...]
    aspect: Aspect = "value"
    is_counted: bool = False
    """The attribute is inside an aggregate that must see each object once."""

    def __str__(self) -> str:
        name = ".".join(self.words)
        return name if self.aspect == "value" else f"{self.aspect}({name})"


@dataclass(frozen=True)
class SubqueryRef(Leaf):
    """Stands for a subquery, which cannot read the attributes of the query around it."""

    number: int


@dataclass(frozen=True)
class ConceptualSelect:
    """A SELECT without its CTEs and its aliases, and with `Mention` and `SubqueryRef` for leaves."""

    node: SelectNode
    labels: list[str]
    subqueries: list[Node]
    warnings: list[str]

    def mentions(self) -> list[Mention]:
        return list(dict.fromkeys(syntax.find(self.node, Mention)))


def minds_repeats(node: Node) -> TypeGuard[FunctionCall]:
    """Whether a node is an aggregate that a repeated row would change."""
    return functions.is_aggregate(node) and _counts_rows(node)


def outside_aggregates(tree: Node) -> list[Mention]:
    parts = syntax.walk(tree, lambda node: not functions.is_aggregate(node))
    return list(dict.fromkeys(each for each in parts if isinstance(each, Mention)))


def is_counting_window(node: Node) -> TypeGuard[nodes.WindowCall]:
    """Whether a node is a window aggregate that a repeated row would change."""
    return isinstance(node, nodes.WindowCall) and node.name in functions.AGGREGATES and _counts_rows(node)


def _counts_rows(call: nodes.Invocation) -> bool:
    """Whether repeated rows change an aggregate. They change `max(x, 3)`, which lists the three greatest values."""
    return not call.is_distinct and (call.name not in functions.IGNORING_REPEATS or len(call.arguments) > 1)


def filtered(aggregate: FunctionCall, condition: Node) -> Node:
    """Adds a condition to an aggregate's FILTER. A macro takes none, so the aggregates in its definition get it."""
    if (definition := functions.macro_definition(aggregate)) is None:
        return replace(aggregate, filter=syntax.conjunction([*syntax.conjuncts(aggregate.filter), condition]))
    return _all_filtered(definition, condition)


def _all_filtered(tree: Node, condition: Node) -> Node:
    return syntax.rebuild(tree, lambda node: filtered(node, condition) if functions.is_aggregate(node) else None)


def read_question(select: SelectNode, schema: Schema, outer: Collection[str] = ()) -> ConceptualSelect:
    """`outer` names the tables of the SQL queries around the SELECT."""
    reader = _Reader(schema, outer)
    items = [each for item in select.select_list for each in _expanded(item, schema)]
    printed = syntax.show_expressions([each for each in items if not _label(each)])
    labels = [_label(item) or printed.pop(0) for item in items]
    values = [reader.item(item, position) for position, item in enumerate(items, 1)]
    node = replace(
        select,
        ctes=[],
        select_list=values,
        where=reader.read(select.where),
        group_by=[reader.group_key(each) for each in select.group_by],
        having=reader.read(select.having, aliases_first=True),
        qualify=reader.read(select.qualify, aliases_first=True),
        modifiers=syntax.rebuild(select.modifiers, reader.sort_key),
    )
    if functions.aggregates_in([node.where, node.group_by]):
        raise errors.ProgrammingError("WHERE and GROUP BY take no aggregate or metric. Put such a condition in HAVING.")
    return ConceptualSelect(node, labels, reader.subqueries, reader.warnings)


def _label(item: Node) -> str:
    return item.alias or ".".join(syntax.column_names(item))


def _expanded(item: Node, schema: Schema) -> Iterator[Node]:
    if not isinstance(item, Star) or not (concept := item.table):
        yield item
        return
    if fold(concept) not in schema.concepts:
        hint = errors.suggestion(concept, map(schema.spelling, schema.concepts))
        raise errors.ProgrammingError(f'There is no concept "{concept}".{hint}')
    if item.excluded or not item.is_plain:
        raise errors.ProgrammingError(f"{concept}.* takes no EXCLUDE, REPLACE or RENAME. Name the attributes.")
    for attribute in schema.concepts[fold(concept)]:
        yield syntax.column(concept, *schema.spelling(fold(concept), attribute).split(".")[1:])


class _Named(NamedTuple):
    """A selected item with an alias."""

    position: int
    value: Node
    alias_uses: int
    """How many times the item uses the aliases of earlier items."""


class _Reader:
    def __init__(self, schema: Schema, outer: Collection[str]) -> None:
        self._schema, self._outer = schema, outer
        self._metrics: dict[Metric, Node] = {}
        self._aliases: dict[str, _Named] = {}
        self._alias_uses = 0
        self.subqueries: list[Node] = []
        self.warnings: list[str] = []

    def item(self, item: Node, position: int) -> Node:
        before = self._alias_uses
        value = self.read(syntax.aliased(item, ""))
        if item.alias:
            self._aliases.setdefault(fold(item.alias), _Named(position, value, self._alias_uses - before))
        return value

    def group_key(self, key: Node) -> Node:
        """Reads a key of GROUP BY. The alias of a constant becomes the position of its item."""
        value = self.read(key)
        if isinstance(value, nodes.Constant) and isinstance(key, ColumnRef):
            return syntax.integer(self._aliases[fold(key.names[0])].position)
        return value

    def sort_key(self, node: Node) -> Node | None:
        """The replacement for an expression of ORDER BY, DISTINCT ON or LIMIT."""
        match node:
            case ColumnRef([name]) if fold(name) in self._aliases:
                return syntax.integer(self._aliases[fold(name)].position)
            case Star() | nodes.PositionalRef():
                return node
        return self.read(node, aliases_first=True) if isinstance(node, nodes.Expression) else None

    def read(
        self, tree: AnyTrees, local: Collection[str] = (), *, aliases_first: bool = False, counted: bool = False
    ) -> AnyTrees:
        """`local` are the parameters of the lambdas around the tree."""
        return syntax.rebuild(tree, lambda node: self._node(node, local, aliases_first, counted))

    def _node(self, node: Node, local: Collection[str], aliases_first: bool, counted: bool) -> Node | None:
        match node:
            case QueryNode():
                self._refuse_correlation(node)
                self.subqueries.append(node)
                return SubqueryRef(len(self.subqueries) - 1)
            case ColumnRef(names) if fold(names[0]) not in local:
                return self._name(names, aliases_first, counted)
            case Star():
                raise errors.ProgrammingError(
                    'A conceptual query has no "*". Name attributes, or write Concept.* as an item.'
                )
            case nodes.PositionalRef(index):
                # It would read a column of whichever table stands for a concept, annotated or not.
                raise errors.ProgrammingError(f'A conceptual query has no column "#{index}". Name an attribute.')
            case nodes.Lambda():
                inner = {*local, *syntax.lambda_parameters(node)}
                parts = self.read([node.parameters, node.body], inner, aliases_first=aliases_first, counted=counted)
                return replace(node, parameters=parts[0], body=parts[1])
            case FunctionCall() if metric := metrics.named(node, self._schema):
                assert node.filter is not None
                return _all_filtered(self._metric(metric), self.read(node.filter, local))
            case FunctionCall():
                return self._call(_with_field_names(_unchained(node, local)), local, aliases_first, counted)
        return None

    def _call(self, call: FunctionCall, local: Collection[str], aliases_first: bool, counted: bool) -> Node:
        if (name := call.name) in _ASPECTS:
            match self.read(call.arguments, local):
                case [Mention(words, "value")]:
                    return Mention(words, cast(Aspect, name), counted)
            raise errors.ProgrammingError(f"{name}() takes one attribute, as in {name}(Customer.Phone).")
        aliases_first, counts = aliases_first and not functions.is_aggregate(call), counted or minds_repeats(call)
        read = replace(
            call,
            filter=self.read(call.filter, local, aliases_first=aliases_first, counted=counted),
            order_by=self.read(call.order_by, local, aliases_first=aliases_first, counted=counts),
            arguments=self.read(call.arguments, local, aliases_first=aliases_first, counted=counts),
        )
        # DuckDB's gives NULL for no rows.
        return syntax.expression("coalesce(it, 0)", it=read) if name in ("count_if", "countif") else read

    def _metric(self, metric: Metric) -> Node:
        if metric not in self._metrics:
            metrics.check_uses(metric, self._schema)
            aliases, self._aliases = self._aliases, {}
            try:
                value = self._metrics[metric] = self.read(metrics.definition(metric))
            except errors.ProgrammingError as error:
                raise errors.ProgrammingError(f"{metric} cannot be read. {error}") from None
            self._aliases = aliases
            for bare in outside_aggregates(value):
                raise errors.ProgrammingError(f"{metric} must put {bare} inside an aggregate, such as sum({bare}).")
        return self._metrics[metric]

    def _name(self, words: list[str], aliases_first: bool, counted: bool) -> Node:
        if len(words) > 1:
            if fold(words[0]) in self._outer and fold(words[0]) not in self._schema.concepts:
                return syntax.column(*words)
            return Mention(tuple(conceptual.composed(".".join(words)).split(".")), is_counted=counted)
        (word,) = words
        meanings = self._schema.meanings(word)
        metric = metrics.named(syntax.column(word), self._schema)
        if fold(word) in self._aliases and (aliases_first or not (metric or len(meanings) == 1)):
            value = self._use(self._aliases[fold(word)])
            return syntax.replace_all(value, Mention, lambda each: replace(each, is_counted=True)) if counted else value
        if metric:
            return self._metric(metric)
        if fold(word) in functions.BARE_NAMES and not meanings:
            return syntax.column(word)
        if "." in word and not meanings:
            return self._name(word.split("."), aliases_first, counted)
        if len(meanings) == 1:
            if others := [each for each in self._schema.namesakes(word) if each != meanings[0]]:
                self.warnings.append(
                    f'"{word}" is read as {meanings[0]}, which has a column of that name. '
                    f"Write {errors.either([*meanings, *others])} to be sure."
                )
            return Mention(tuple(meanings[0].split(".")), is_counted=counted)
        if meanings:
            raise errors.ProgrammingError(f'"{word}" is ambiguous. Write {errors.either(meanings)}.')
        if attributes := self._schema.concepts.get(fold(word)):
            example = self._schema.spelling(fold(word), next(iter(attributes)))
            raise errors.ProgrammingError(f'"{word}" is a concept. Name one of its attributes, such as {example}.')
        names = (*(each.name for each, *_ in self._schema.metrics.values()), *self._schema.attributes())
        hint = errors.suggestion(word, (*self._schema.by_column, *names))
        hint += f" A column of the outer query needs its table, as in {min(self._outer)}.{word}." if self._outer else ""
        hint = hint or " A text needs single quotes, and a query in SQL needs FROM."
        raise errors.ProgrammingError(f'There is no attribute "{word}".{hint}')

    def _use(self, named: _Named) -> Node:
        self._alias_uses += 1 + named.alias_uses
        if self._alias_uses > _MOST_ALIAS_USES:
            raise errors.ProgrammingError(
                f"The query uses the aliases of its items more than {_MOST_ALIAS_USES:,} times."
            )
        return named.value

    def _refuse_correlation(self, query: Node) -> None:
        """Refuses an attribute in a subquery with FROM, where it could be read as a column of some table."""
        if conceptual.conceptual_selects(query):
            return
        parts = list(syntax.walk(query, lambda node: not conceptual.is_conceptual(node)))
        tables = {*conceptual.table_names(parts), *self._outer}
        for first, *rest in (each.names for each in parts if isinstance(each, ColumnRef)):
            if rest and fold(first) in self._schema.concepts and fold(first) not in tables:
                name = ".".join((first, *rest))
                raise errors.ProgrammingError(
                    f'A subquery with FROM cannot use the attribute "{name}". Write {name} IN (SELECT ...) instead.'
                )


def _unchained(call: FunctionCall, local: Collection[str]) -> FunctionCall:
    """`Customer.Name.lower()` is `lower(Customer.Name)`."""
    *owner, name = call.path
    if not owner or fold(owner[0]) in (*local, "main", "system", "memory"):
        return call
    names = call.argument_names and ["", *call.argument_names]
    return replace(call, path=[name], arguments=[syntax.column(*owner), *call.arguments], argument_names=names)


def _with_field_names(call: FunctionCall) -> FunctionCall:
    """`struct_pack(Customer.Name)` has a field `Name`, whichever column holds that attribute."""
    if call.name not in ("struct_pack", "struct_insert", "struct_update"):
        return call
    names = list(call.argument_names or [""] * len(call.arguments))
    for place in range(call.name != "struct_pack", len(names)):
        names[place] = names[place] or (syntax.column_names(call.arguments[place]) or [""])[-1]
    return replace(call, argument_names=names)
