"""Replaces the names in a conceptual query by leaves that say which attribute each means."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from plait import errors
from plait.algebra.tables import fold
from plait.frontends.concepts import grammar as conceptual
from plait.frontends.concepts.columns import Aspect
from plait.frontends.concepts.schema import Schema
from plait.sql import functions, syntax
from plait.sql.syntax import Node

CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "qualify", "modifiers")
_ASPECTS = ("provenance", "versions")
_MOST_ALIAS_USES = 2000
"""Each use is a copy of its item, so items that each use the one before twice would double the query."""
_IGNORING_REPEATS = frozenset(
    [
        "min",
        "max",
        "bool_and",
        "bool_or",
        "bit_and",
        "bit_or",
        "any_value",
        "arbitrary",
        "first",
        "last",
        "approx_count_distinct",
    ]
)


@dataclass(frozen=True)
class Mention:
    words: tuple[str, ...]
    aspect: Aspect = "value"
    is_counted: bool = False
    """It stands in an aggregate that must see each object once."""


@dataclass(frozen=True)
class Subquery:
    """It reads nothing of the query around it."""

    number: int


@dataclass(frozen=True)
class Question:
    """A SELECT whose expressions have no aliases, and `Mention` and `Subquery` for leaves."""

    node: Node
    labels: list[str]
    subqueries: list[Node]
    warnings: list[str]

    def mentions(self) -> list[Mention]:
        return list(dict.fromkeys(mentions_in([self.node[clause] for clause in CLAUSES])))


def mentions_in(tree: Any) -> list[Mention]:
    return [each for each in syntax.walk(tree) if isinstance(each, Mention)]


def minds_repeats(node: Any) -> bool:
    """Whether it is an aggregate that a repeated row would change."""
    return functions.is_aggregate(node) and _counts_rows(node)


def is_counting_window(node: Any) -> bool:
    """Whether it is such an aggregate, over a window."""
    return (
        syntax.kind(node) == "WINDOW" and node["function_name"].lower() in functions.AGGREGATES and _counts_rows(node)
    )


def _counts_rows(call: Node) -> bool:
    """`max(x, 3)` lists three values, which may be one thrice."""
    return not call["distinct"] and (
        call["function_name"].lower() not in _IGNORING_REPEATS or len(call["arguments"]) > 1
    )


def read_question(select: Node, schema: Schema) -> Question:
    reader = _Reader(schema)
    items = [each for item in select["select_list"] for each in _expanded(item, schema)]
    printed = syntax.show_expressions([each for each in items if not _label(each)])
    labels = [_label(item) or printed.pop(0) for item in items]
    values = [reader.item(item, position) for position, item in enumerate(items, 1)]
    node = {
        **select,
        "select_list": values,
        "where_clause": reader.read(select["where_clause"]),
        "group_expressions": [reader.group_key(each) for each in select["group_expressions"]],
        "having": reader.read(select["having"], aliases_first=True),
        "qualify": reader.read(select["qualify"], aliases_first=True),
        "modifiers": [reader.modifier(each) for each in select["modifiers"]],
    }
    return Question(node, labels, reader.subqueries, reader.warnings)


def _label(item: Node) -> str:
    return item["alias"] or ".".join(item.get("column_names", ()))


def _expanded(item: Node, schema: Schema) -> Iterator[Node]:
    if syntax.kind(item) != "STAR" or not (concept := item["relation_name"]):
        yield item
        return
    if fold(concept) not in schema.concepts:
        hint = errors.suggestion(concept, map(schema.spelling, schema.concepts))
        raise errors.ProgrammingError(f'There is no concept "{concept}".{hint}')
    if any(item[key] for key in ("exclude_list", "qualified_exclude_list", "replace_list", "rename_list", "columns")):
        raise errors.ProgrammingError(f"{concept}.* takes no EXCLUDE, REPLACE or RENAME. Name the attributes.")
    for attribute in schema.concepts[fold(concept)]:
        yield {**syntax.column(concept, *schema.spelling(fold(concept), attribute).split(".")[1:]), "alias": ""}


class _Named(NamedTuple):
    """A selected item with an alias."""

    position: int
    value: Any
    alias_uses: int
    """Of earlier items, within it."""


class _Reader:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._aliases: dict[str, _Named] = {}
        self._alias_uses = 0
        self.subqueries: list[Node] = []
        self.warnings: list[str] = []

    def item(self, item: Node, position: int) -> Any:
        before = self._alias_uses
        value = self.read(item)
        if item["alias"]:
            self._aliases.setdefault(fold(item["alias"]), _Named(position, value, self._alias_uses - before))
        return value

    def group_key(self, key: Node) -> Any:
        """A named number stays a number, and becomes no position."""
        value = self.read(key)
        if syntax.kind(value) == "CONSTANT" and syntax.kind(key) == "COLUMN_REF":
            return syntax.integer(self._aliases[fold(key["column_names"][0])].position)
        return value

    def modifier(self, modifier: Node) -> Node:
        def key(tree: Node) -> Any:
            names = tree.get("column_names", ())
            if len(names) == 1 and fold(names[0]) in self._aliases:
                return syntax.integer(self._aliases[fold(names[0])].position)
            return (
                tree if syntax.kind(tree) in ("STAR", "POSITIONAL_REFERENCE") else self.read(tree, aliases_first=True)
            )

        return cast(Node, syntax.rebuild(modifier, lambda tree: key(tree) if syntax.kind(tree) else None))

    def read(
        self, tree: Any, local: Collection[str] = (), *, aliases_first: bool = False, counted: bool = False
    ) -> Any:
        """Leaves out positions, so that equal expressions are equal trees."""
        if type(tree) is list:
            return [self.read(each, local, aliases_first=aliases_first, counted=counted) for each in tree]
        if type(tree) is not dict:
            return tree
        if syntax.is_query(tree):
            self._refuse_correlation(tree)
            self.subqueries.append(tree)
            return Subquery(len(self.subqueries) - 1)
        tree = _with_field_names(self._as_call(tree, local))
        if syntax.kind(tree) == "COLUMN_REF" and fold(tree["column_names"][0]) not in local:
            return self._name(tree["column_names"], aliases_first, counted)
        if syntax.kind(tree) == "STAR":
            raise errors.ProgrammingError(
                'A conceptual query has no "*". Name attributes, or write Concept.* as an item.'
            )
        if syntax.kind(tree) == "POSITIONAL_REFERENCE":
            # It would read a column of whichever table stands for a concept, annotated or not.
            raise errors.ProgrammingError(f'A conceptual query has no column "#{tree["index"]}". Name an attribute.')
        if (name := syntax.function_name(tree)) in _ASPECTS:
            arguments = self.read(syntax.arguments(tree), local)
            if len(arguments) != 1 or not isinstance(arguments[0], Mention) or arguments[0].aspect != "value":
                raise errors.ProgrammingError(f"{name}() takes one attribute, as in {name}(Customer.Phone).")
            return Mention(arguments[0].words, cast(Aspect, name), counted)
        local = {*local, *conceptual.lambda_names(tree)}
        is_aggregate = functions.is_aggregate(tree)
        return {
            key: self.read(
                value,
                local,
                aliases_first=aliases_first and not is_aggregate,
                counted=counted or (key != "filter" and minds_repeats(tree)),
            )
            for key, value in tree.items()
            if key != "alias" and not key.startswith("query_location")
        }

    def _as_call(self, tree: Node, local: Collection[str]) -> Node:
        """`Customer.Name.lower()` is `lower(Customer.Name)`."""
        *owner, name = syntax.path(tree) if syntax.kind(tree) == "FUNCTION" else ("",)
        if not owner or fold(owner[0]) in (*local, "main", "system", "memory"):
            return tree
        arguments = [{"name": "", "expression": syntax.column(*owner)}, *tree["arguments"]]
        return {**tree, "schema": "", "catalog": "", "qualified_name": {"path": [name]}, "arguments": arguments}

    def _name(self, words: list[str], aliases_first: bool, counted: bool) -> Any:
        if len(words) > 1:
            return Mention(tuple(conceptual.composed(".".join(words)).split(".")), is_counted=counted)
        (word,) = words
        meanings = self._schema.meanings(word)
        if fold(word) in self._aliases and (aliases_first or len(meanings) != 1):
            value = self._use(self._aliases[fold(word)])
            return _recounted(value) if counted else value
        if fold(word) in conceptual.VALUE_WORDS and not meanings:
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
        hint = errors.suggestion(word, (*self._schema.words(), *self._schema.attributes()))
        hint = hint or " A text needs single quotes, and a query in SQL needs FROM."
        raise errors.ProgrammingError(f'There is no attribute "{word}".{hint}')

    def _use(self, named: _Named) -> Any:
        self._alias_uses += 1 + named.alias_uses
        if self._alias_uses > _MOST_ALIAS_USES:
            raise errors.ProgrammingError(
                f"The query uses the aliases of its items more than {_MOST_ALIAS_USES:,} times."
            )
        return named.value

    def _refuse_correlation(self, query: Node) -> None:
        """Such a name might be taken for a column of whichever table stands for the concept."""
        if conceptual.conceptual_selects(query):
            return
        nodes = [each for each in syntax.walk(query) if type(each) is dict]
        tables = {fold(name) for each in nodes if "class" not in each for name in _table_names(each)}
        for first, *rest in (each["column_names"] for each in nodes if syntax.kind(each) == "COLUMN_REF"):
            if rest and fold(first) in self._schema.concepts and fold(first) not in tables:
                name = ".".join((first, *rest))
                raise errors.ProgrammingError(
                    f'A subquery with FROM cannot use the attribute "{name}". Write {name} IN (SELECT ...) instead.'
                )


def _with_field_names(tree: Node) -> Node:
    """`struct_pack(Customer.Name)` has a field `Name`, whichever column holds that attribute."""
    if (name := syntax.function_name(tree)) not in ("struct_pack", "struct_insert", "struct_update"):
        return tree
    start = int(name != "struct_pack")
    fields = [
        {**each, "name": each["name"] or each["expression"].get("column_names", [""])[-1]}
        for each in tree["arguments"][start:]
    ]
    return {**tree, "arguments": [*tree["arguments"][:start], *fields]}


def _table_names(node: Node) -> tuple[str, ...]:
    return (node["alias"],) if node.get("alias") else syntax.path(node) if "qualified_name" in node else ()


def _recounted(tree: Any) -> Any:
    return replace_mentions(tree, lambda each: Mention(each.words, each.aspect, is_counted=True))


def replace_mentions(tree: Any, replacement: Callable[[Mention], Any]) -> Any:
    return syntax.rebuild(tree, lambda node: replacement(node) if isinstance(node, Mention) else None)
