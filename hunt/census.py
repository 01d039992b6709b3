"""Notes which rules fire, and what the sources are sent. It only watches calls and their results."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from plait.algebra import inversion
from plait.algebra.queries import Call, Derived, Expr, LeftJoin, Select, Subquery, flattened, walk
from plait.engine import compiled, preparing
from plait.execution import keys
from plait.execution.fetching import Fetcher
from plait.execution.fragment_keys import KeySorter
from plait.fragments.localising import Localiser
from plait.fragments.tables import fragmentation
from plait.planner import planning
from plait.planner.analyze import aggregation, analysis, conversions, shared_ctes
from plait.planner.analyze import predicates as predicates
from plait.planner.analyze.contents import Contents
from plait.planner.analyze.key_graph import ComputedKey
from plait.planner.blocks import JoinGroup, Query
from plait.planner.optimize import inlining, shared_scans
from plait.planner.optimize.schedule import Schedule
from plait.planner.physical import assembly, streaming
from plait.planner.pushdown import computed
from plait.planner.pushdown.outputs import Outputs
from plait.planner.pushdown.parts import Divider
from plait.planner.rules import counted_columns, unions
from plait.sources.postgres.dialect import PostgresDialect

OPERATORS = tuple(
    sorted(
        {*PostgresDialect.templates, "field", "list_contains", "exists", "in_subquery", "scalar"} - {"stored", "shift"}
    )
)
_SUBQUERIES = {"in": "in_subquery"}
# In their package, the functions of the same names hide these modules.
flatten, move_conditions, prune = (
    importlib.import_module(f"plait.planner.rules.{name}") for name in ("flatten", "move_conditions", "prune")
)


def _parts(schedule: Schedule) -> list[Any]:
    return list(schedule.entries)


def _transfers(schedule: Schedule) -> list[Any]:
    return [reduction.transfer for entry in schedule.entries.values() for reduction in entry.reductions]


def _joins(schedule: Schedule, *kinds: str) -> bool:
    return any(type(each) is JoinGroup and each.kind in kinds for part in _parts(schedule) for each in part.members)


def _sends(schedule: Schedule, holds: Callable[[Select], object]) -> bool:
    return any(holds(part.query) for part in _parts(schedule))


def _is(encoded: Expr | None, *ops: str) -> bool:
    return isinstance(encoded, Call) and encoded.op in ops


def _has(encoded: Expr | None, op: str) -> bool:
    return encoded is not None and any(_is(each, op) for each in walk(encoded))


def _prunes(pieces: Any, query: Select) -> bool:
    read = {fragment for piece in pieces for fragment in piece.fragments.values()}
    return any(not read.issuperset(fragmentation(scan.table).fragments) for scan in query.scans())


# For each watched function: its rules, each with a test of the result and arguments that tells whether it has fired.
_WATCHED: dict[tuple[Any, str], dict[str, Callable[..., object]]] = {
    (prune, "_drop_unread"): {"drop unread columns": lambda done, *_: done},
    (flatten, "_dissolve"): {"flatten a subquery": lambda *_: True},
    (move_conditions, "_move"): {"move a condition into a subquery": lambda done, *_: done},
    (move_conditions, "_move_to_having"): {"move a condition into HAVING": lambda done, *_: done},
    (JoinGroup, "dissolve"): {"make an outer join inner": lambda _, group, member, inner: member is inner},
    (unions, "_aggregate_branches"): {"aggregate the branches of a union": lambda done, *_: done},
    (unions, "_limit_branches"): {"limit the branches of a union": lambda _, i, branches, *__: branches[0].node.limit},
    (shared_scans, "_reader"): {"share a scan": lambda _, query, own, names: own},
    (counted_columns, "_stand_in"): {"count a join's column": lambda key, *_: key},
    (predicates, "_consequences"): {"derive conditions from an OR": lambda found, *_: found},
    (predicates, "weakened"): {"weaken a condition": lambda found, *_: found},
    (analysis, "implied"): {"carry a condition over an equality": lambda *_: True},
    (shared_ctes, "_either"): {"narrow a CTE by its readers' conditions": lambda found, *_: found},
    (inlining, "_count_tables"): {"consider inlining a shared CTE": lambda *_: True},
    (conversions, "backwards"): {"invert a cast or an offset": lambda found, *_: found},
    (inversion, "_inverted"): {"turn a comparison of a function into ranges": lambda found, *_: found},
    (computed, "grain_of"): {"group by the unit of time that a function needs": lambda found, *_: found},
    (Divider, "push"): {"send a superset": lambda pushed, *_: pushed.recheck and pushed.sent},
    (aggregation, "average"): {"split an average": lambda *_: True},
    (Outputs, "_with_less_computing"): {"group by a factor or an argument": lambda part, *given: part is not given[3]},
    (planning, "assemble"): {
        "inner join at a source": lambda _, it, *__: _sends(
            it, lambda query: sum(type(each) is not LeftJoin for each in query.relations) > 1
        ),
        "left join at a source": lambda _, it, *__: _joins(it, "LEFT"),
        "semi or anti join at a source": lambda _, it, *__: _joins(it, "SEMI", "ANTI"),
        "subquery in FROM at a source": lambda _, it, *__: _sends(
            it, lambda query: any(type(each) is Derived for each in flattened(query.relations))
        ),
        "subquery in WHERE at a source": lambda _, it, *__: any(
            predicate.subqueries for part in _parts(it) for predicate in part.enforced
        ),
        "aggregate at a source": lambda _, it, *__: any(part.is_aggregating for part in _parts(it)),
        "aggregate below a join": lambda _, it, *__: any(
            part.is_aggregating and len(part.members) < len(part.block.group.members) for part in _parts(it)
        ),
        "aggregate below an outer join": lambda _, it, *__: any(
            part.is_aggregating and part.group.kind == "LEFT" for part in _parts(it)
        ),
        "aggregate several sides of a join": lambda _, it, *__: any(
            sum(part.is_aggregating for part in each.parts) > 1 for each in it.placement.divisions.values()
        ),
        "deduplicate at a source": lambda _, it, *__: any(
            part.query.group and not part.is_aggregating for part in _parts(it)
        ),
        "output computed at a source": lambda _, it, *__: any(
            part.replaced and not part.is_aggregating for part in _parts(it)
        ),
        "HAVING at a source": lambda _, it, *__: _sends(it, lambda query: query.having),
        "top N at a source": lambda _, it, *__: _sends(it, lambda query: query.order),
        "rank at a source": lambda _, it, *__: _sends(it, lambda query: query.ranking),
        "speculative limit": lambda _, it, *__: any(each.speculation for each in it.placement.divisions.values()),
        "keys from a fetch": lambda _, it, *__: any(
            not isinstance(transfer.provider, Query) for transfer in _transfers(it)
        ),
        "keys from a subquery": lambda _, it, *__: any(
            isinstance(transfer.provider, Query) for transfer in _transfers(it)
        ),
        "keys for an expression": lambda _, it, *__: any(
            type(transfer.targets[0]) is Call for transfer in _transfers(it)
        ),
        "keys from all the readers of a CTE": lambda _, it, *__: any(transfer.others for transfer in _transfers(it)),
        "keys that keep NULL": lambda steps, *_: any(
            it.keeps_null for step in steps for it in getattr(step, "keys", ())
        ),
        "stream a fetch": lambda steps, *_: steps[-1].streamed,
    },
    (streaming, "_put_first"): {"stream into a join": lambda done, *_: done},
    (preparing, "plan_copies"): {"give up, and fetch whole tables": lambda _, *given: '"copy"' not in given[-1]},
    (analysis.KeyGraph, "reducers"): {
        "reduce by computed keys": lambda found, *_: any(type(each) is ComputedKey for each in found),
        "reduce inside a list or struct": lambda found, _, value: found and type(value) is Contents,
    },
    (assembly, "_shared"): {"share a fetch": lambda shared, *_: shared},
    (compiled, "pieces"): {
        "skip a fragment": _prunes,
        "join fragment to fragment": lambda pieces, query: pieces and len(query.scans()) > 1,
    },
    (Localiser, "_reduced"): {"finish a piece locally": lambda *_: True},
    (KeySorter, "for_fragments"): {"skip a fragment by keys": lambda narrowed, *_: narrowed.rules_out},
    (keys, "_conditions"): {"no keys, so no rows": lambda _, slot, given, *__: not len(given.table)},
    (keys, "_among_integers"): {
        "keys as a list": lambda encoded, *_: _is(encoded, "in_integers"),
        "keys as ranges": lambda encoded, *_: _is(encoded, "and", "or") and not _has(encoded, "in_bitmap"),
        "keys as a bitmap": lambda encoded, *_: _has(encoded, "in_bitmap"),
    },
    (keys, "_among_literals"): {
        "keys as literals": lambda encoded, *_: _is(encoded, "in"),
        "keys as a range of dates": lambda encoded, *_: _is(encoded, "and"),
    },
    (keys, "_among_tuples"): {
        "keys as tuples": lambda encoded, *_: _is(encoded, "in_tuples"),
        "keys as an OR of tuples": lambda encoded, *_: _is(encoded, "or"),
    },
}
RULES = tuple(name for rules in _WATCHED.values() for name in rules)


def sent(operator: str, source: str) -> str:
    return f"{operator} to {source}"


@contextlib.contextmanager
def watching() -> Iterator[set[str]]:
    """Gives a set, and adds to it the name of each rule that fires and of each operator that is sent to a source."""
    seen: set[str] = set()

    def note_rules(rules: dict[str, Callable[..., object]], *given: Any) -> None:
        seen.update([name for name, has_fired in rules.items() if has_fired(*given)])

    def note_operators(_: None, fetcher: Fetcher, fetch: Any, *others: Any) -> None:
        for node in (node for level in fetch.query.levels() for expr in level.expressions() for node in walk(expr)):
            if isinstance(node, Call | Subquery):
                seen.add(sent(node.op if type(node) is Call else _SUBQUERIES.get(node.kind, node.kind), fetch.source))

    with contextlib.ExitStack() as patches:
        for (owner, name), rules in _WATCHED.items():
            patches.enter_context(_after(owner, name, functools.partial(note_rules, rules)))
        patches.enter_context(_after(Fetcher, "fetch", note_operators))
        yield seen


def _after(owner: Any, name: str, note: Callable[..., None]) -> contextlib.AbstractContextManager[Any]:
    original = getattr(owner, name)

    def watched(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        note(result, *arguments)
        return result

    return mock.patch.object(owner, name, watched)
