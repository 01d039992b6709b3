"""What the rules that rewrite one query know: its text, its parameters, and the types of its expressions."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from plait import errors
from plait.algebra import types
from plait.engine.doors import DoorContext
from plait.server.postgres.catalog import Catalog
from plait.server.types import element_of, pg_type
from plait.sql import functions, nodes, syntax
from plait.sql.binder import Typed, result_type
from plait.sql.nodes import Cast, ColumnRef, Constant, Cte, Expression, FunctionCall, Node, Parameter, SelectNode
from plait.sql.parameters import identifiers
from plait.sql.statements import Statement

UNKNOWN = "UNKNOWN"
"""The type of a quoted literal, a NULL or a parameter, until its use gives it one."""
Rule = Callable[[FunctionCall, "Context"], Node | None]
"""Rewrites a call whose arguments have been rewritten. None leaves it as it is."""
Rules = dict[str, Rule | str]
"""By a function's name, or by `name/number of arguments`. A text is Plait's SQL for the arguments a, b, c and d."""
_ARITHMETIC = {
    **{(operator, 2): f"{{}} {operator} {{}}" for operator in ("+", "-", "*", "/", "//", "%")},
    **{(name, 1): f"{name}({{}})" for name in ("sum", "count", "min", "max")},
    ("count_star", 0): "count(*)",
}
_RANDOM = functions.VOLATILE - {"error"}
_MOST_REPEATED_NODES = 100
_CLASSES = {"int2": "integer", "int4": "integer", "int8": "integer", "float4": "float", "float8": "float"}


@dataclass
class Scope:
    """The parts of an enclosing query that have been rewritten, and that its expressions can see."""

    ctes: list[Cte] = field(default_factory=list)
    source: Node = field(default_factory=nodes.NoTable)


class Unbound(Exception):
    """The argument is a query for an expression's type. It has a mistake of the user's, which the engine can name."""


class Context:
    def __init__(self, statement: Statement, door: DoorContext, catalog: Catalog) -> None:
        self.text, self.door, self.catalog = statement.text.encode(), door, catalog
        self.scopes: list[Scope] = []
        self.effects: list[Callable[[], None]] = []
        """What the query does to the session, once it is known to be valid."""
        self.reads_catalog = False
        self.vectors: set[str] = set()
        """The names of the result's columns that hold the text of a vector."""
        self.column_marks: dict[str, str] = {}
        """The marks of the columns that the query can see, by name."""
        self._parameters = sorted(identifiers(statement.tree))
        self._marks: dict[int, tuple[Node, str]] = {}
        self._types: dict[object, tuple[str, Node, Node]] = {}
        """The nodes are kept so that no others get their identities."""
        self._variable: dict[int, Node] = {}

    def may_vary(self, *operands: Node) -> None:
        """Notes that the rewriting has not read these literals, so that the plan can be reused for other values."""
        self._variable |= {id(each): each for each in operands if isinstance(each, Constant)}

    def finished(self, tree: nodes.QueryNode) -> nodes.QueryNode:
        """A copy in which no node stands twice, and which keeps only the original literals that may vary."""
        uses = Counter(map(id, syntax.find(tree, Constant)))

        def copied(node: Node) -> Node | None:
            is_kept = node.child_fields or (id(node) in self._variable and uses[id(node)] == 1)
            return None if is_kept else syntax.aliased(node, node.alias)

        for effect in self.effects:
            effect()
        return syntax.rebuild(tree, copied)

    def table(self, name: str) -> nodes.BaseTable:
        """A table of the catalog."""
        self.reads_catalog = True
        return nodes.BaseTable(self.door.provide(name, self.catalog.table(name, self.door)), alias=name)

    def spelling(self, node: Expression) -> str:
        """The node's text in the query, in lower case. Empty if the parser has made the node up."""
        return self.text[node.location : node.location + node.length].decode(errors="replace").lower()

    def marked(self, node: Node, mark: str) -> Node:
        """Notes what the node's type does not tell, such as that a number is a `regclass`."""
        self._marks[id(node)] = node, mark
        return node

    def mark_of(self, node: Node) -> str:
        if id(node) in self._marks:
            return self._marks[id(node)][1]
        return self.column_marks.get(node.names[-1].lower(), "") if isinstance(node, ColumnRef) else ""

    def widened(self, node: Node, type_: str) -> Node:
        """A cast that gives PostgreSQL's type and changes no value. A condition compares without it."""
        return self.marked(syntax.cast(node, type_), "widened")

    def constant(self, node: Node, example: str) -> str | None:
        """The text of a literal or a parameter. `example` stands in for a parameter that has no value yet."""
        while isinstance(node, Cast) and (node.simple_type == types.VARCHAR or isinstance(node.operand, Parameter)):
            node = node.operand
        if not isinstance(node, Parameter):
            return node.text if isinstance(node, Constant) and node.kind != "NULL" else None
        if self.door.is_describing:
            return example
        return None if (value := self.door.parameters[node.identifier.lower()]) is None else str(value)

    def required(self, node: Node, example: str, what: str) -> str:
        if (text := self.constant(node, example)) is None:
            raise errors.NotSupportedError(f"{what} must be a literal or a parameter, and not NULL.")
        return text

    def expect(self, node: Node, type_: str) -> None:
        """Gives its type to a parameter that has none yet."""
        if self.is_open(node) and type_ != UNKNOWN:
            syntax.overwrite(node, syntax.cast(syntax.aliased(node, ""), type_))

    def is_open(self, node: Node) -> bool:
        """Whether it is a parameter whose type is still to be inferred."""
        return isinstance(node, Parameter) and self.door.is_describing and self.type_of(node) == UNKNOWN

    @functools.cached_property
    def _parameter_types(self) -> dict[str, str]:
        columns = self.door.columns(SelectNode([Parameter(name) for name in self._parameters])) or ()
        known = zip(self._parameters, columns, strict=False)
        return {name: type_ for name, (_, type_) in known if type_ not in (types.VARCHAR, '"NULL"')}

    def class_of(self, node: Node) -> str:
        """`integer`, `float`, `array`, `unknown`, or the name of another PostgreSQL type, such as `numeric`."""
        if (type_ := self.type_of(node)) == UNKNOWN:
            return "unknown"
        return "array" if element_of(type_) else _CLASSES.get(name := pg_type(type_).name, name)

    def type_of(self, node: Node) -> str:
        """Plait's type of an expression that has been rewritten."""
        match node:
            case Constant("STRING" | "NULL"):
                return UNKNOWN
            case Constant("INTEGER", text) if len(text) < 10:
                return types.INTEGER
            case Parameter(identifier):
                return self._parameter_types.get(identifier.lower(), UNKNOWN)
            case Cast(simple_type=types.VARCHAR):
                return types.VARCHAR
        source = self.scopes[-1].source
        key: object = id(source), syntax.fingerprint(node) if isinstance(node, ColumnRef) else id(node)
        if isinstance(node, Cast):
            key, node = syntax.fingerprint(node.type), Cast(syntax.null(), node.type)
        if key not in self._types:
            self._types[key] = self._computed_type(node) or self._bound_type(node), source, node
        return self._types[key][0]

    def _computed_type(self, node: Node) -> str | None:
        """For arithmetic, from the types of the operands. That is much quicker than binding the query's tables."""
        if isinstance(node, Constant) and node.kind in ("INTEGER", "NUMERIC"):
            return result_type("{}", (node.text,))
        if not isinstance(node, FunctionCall) or not (template := _ARITHMETIC.get((node.name, len(node.arguments)))):
            return None
        if UNKNOWN in map(self.type_of, node.arguments):
            return None
        operands = (it.text if isinstance(it, Constant) else Typed(self.type_of(it)) for it in node.arguments)
        return result_type(template, (*operands,))

    def _bound_type(self, node: Node) -> str:
        def without_aggregates(inner: Node) -> Node | None:
            """They could not stand beside a plain column, as the query that is described has no GROUP BY."""
            if inner is not node and (functions.is_aggregate(inner) or isinstance(inner, nodes.WindowCall)):
                return syntax.cast(syntax.null(), self.type_of(inner))
            return inner if isinstance(inner, nodes.QueryNode) else None

        item = syntax.aliased(syntax.rebuild(node, without_aggregates), "plait type")
        query = SelectNode([item], self.scopes[-1].source, ctes=self.scopes[-1].ctes)
        alone = correlated = query
        for scope in reversed(self.scopes[:-1]):
            alone = SelectNode([nodes.Star()], nodes.DerivedTable(alone), ctes=scope.ctes) if scope.ctes else alone
            correlated = SelectNode([nodes.SubqueryExpression("SCALAR", correlated)], scope.source, ctes=scope.ctes)
        # Only the first form can hold a conceptual query.
        if columns := self.door.columns(alone) or (self.is_nested and self.door.columns(correlated)):
            return columns[0][1]
        raise Unbound(correlated if self.is_nested else alone)

    @property
    def is_nested(self) -> bool:
        """Whether an expression here can see the columns of an outer query."""
        return any(not isinstance(scope.source, nodes.NoTable) for scope in self.scopes[:-1])

    @contextlib.contextmanager
    def scope(self) -> Iterator[Scope]:
        self.scopes.append(Scope())
        yield self.scopes[-1]
        self.scopes.pop()


def fill(template: str, *arguments: Node) -> Node:
    """Plait's SQL with the arguments in place of a, b, c and d. One that is random or large still stands only once."""
    holes = dict(zip("abcd", arguments, strict=False))
    uses = Counter(each.names[0] for each in syntax.find(syntax.expression(template), ColumnRef))
    for name, argument in holes.items():
        if uses[name] > 1 and (functions.calls(argument, _RANDOM) or _is_large(argument)):
            # A lambda can hold neither a subquery nor a function that gives several rows.
            others = [each for each in arguments if each is not argument]
            if "unnest" in template or syntax.find(others, nodes.SubqueryExpression):
                continue
            body = fill(template, *{**holes, name: syntax.column(f"plait {name}")}.values())
            return syntax.expression(f'list_transform([v], lambda "plait {name}": body)[1]', v=argument, body=body)
    return syntax.expression(template, **holes)


def _is_large(tree: Node) -> bool:
    return any(islice(syntax.walk(tree), _MOST_REPEATED_NODES, None))


def call(name: str, *arguments: Node) -> Node:
    return FunctionCall([name], list(arguments))


def renamed(name: str) -> Rule:
    def rule(node: FunctionCall, _: Context) -> Node:
        node.path = [name]
        return node

    return rule


def unsupported(what: str, advice: str = "") -> errors.Error:
    return errors.NotSupportedError(f"Plait cannot give {what} the meaning that it has in PostgreSQL. {advice}".strip())
