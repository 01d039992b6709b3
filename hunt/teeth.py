"""Conditions that the planner's soundness rests on, each with an edit that breaks it. The hunt must notice them all."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from hunt import loading
from hunt.search import Finding, search
from hunt.shrinking import Case, failure_of
from hunt.trials import Failed
from hunt.ways import Way
from plait.algebra.slots import Slots
from plait.catalog import catalog
from plait.engine import compiler
from plait.planner.analyze import aggregation, conversions, key_graph, predicates, shared_ctes, top_n
from plait.planner.blocks import Block
from plait.planner.optimize import shared_scans
from plait.planner.optimize.transfers import TransferFinder
from plait.planner.physical.checks import check_of
from plait.planner.pushdown import ranking
from plait.planner.pushdown.early_aggregates import EarlyAggregates
from plait.planner.pushdown.outputs import Outputs
from plait.planner.pushdown.speculation import Speculator
from plait.planner.rules.flatten import _can_dissolve
from plait.planner.rules.inner_joins import make_joins_inner
from plait.planner.rules.prune import _drop_unread
from plait.sql.arguments import with_slots


@dataclass(frozen=True)
class Tooth:
    condition: str
    function: Callable[..., Any]
    sound: str
    unsound: str
    """The text that replaces `sound` in the function's source."""
    reruns: str = ""
    """`values` or `changes`, if only those reruns can show the fault."""

    @contextlib.contextmanager
    def broken(self) -> Iterator[None]:
        """Breaks the function in this process only, for every module that has imported it."""
        original, source = self.function.__code__, inspect.getsource(self.function)
        if source.count(self.sound) != 1:
            raise LookupError(f"{original.co_qualname} no longer has {self.sound!r} once. Update hunt/teeth.py.")
        module = Path(original.co_filename).read_text().replace(source, source.replace(self.sound, self.unsound))
        codes = _nested(compile(module, original.co_filename, "exec"))
        self.function.__code__ = next(code for code in codes if code.co_qualname == original.co_qualname)
        try:
            yield
        finally:
            self.function.__code__ = original


TEETH = (
    Tooth(
        "A LIMIT is not sent below a condition that is checked here",
        Outputs._decides_rows,
        "not any(predicate.condition in block.group.conditions for predicate in local)",
        "True",
    ),
    Tooth(
        "A LIMIT that is sent includes the OFFSET",
        top_n.row_limit,
        "(modifier.count, modifier.offset)",
        "(modifier.count,)",
    ),
    Tooth(
        "An outer join becomes inner only under a condition that rejects NULL",
        make_joins_inner,
        "rejects(each.tree, set(subgroup.inputs()))",
        "True",
    ),
    Tooth(
        "A computed column does not leave the optional side of an outer join",
        _can_dissolve,
        "if not is_root or not all(",
        "if not all(",
    ),
    Tooth("A column under DISTINCT is kept, though unread", _drop_unread, " or each.is_distinct", ""),
    Tooth("No condition or key passes below a LIMIT", Block.can_filter_on, " or self.node.limit", ""),
    Tooth(
        "A condition or key passes below a window only by the keys of its partitions",
        Block.can_filter_on,
        "tree in keys for",
        "True for",
    ),
    Tooth(
        "A source ranks apart the rows that Plait's conditions may tell apart",
        ranking._ranking,
        "for predicate in local for",
        "for predicate in () for",
    ),
    Tooth("A query starts again if too few rows survive a speculative limit", check_of, '"n = wanted"', '"true"'),
    Tooth(
        "Within a speculative limit, a row counts only if those that tie with it have arrived",
        Speculator._limited,
        "needs_ties = self._groups is not None or len(sent.order) < len(self._order)",
        "needs_ties = False",
    ),
    Tooth(
        "An OR says something of a table only if every branch does",
        predicates._about,
        ' and (condition.op == "and" or len(parts) == len(condition.args))',
        "",
    ),
    Tooth(
        "The right of a left or anti join sends no keys to its left",
        key_graph.KeyGraph._add_group,
        'subgroup.kind == "SEMI"',
        "True",
    ),
    Tooth(
        "Keys keep the NULLs that INTERSECT and EXCEPT match",
        key_graph.KeyGraph.matches_null,
        "bool(self._matching_null)",
        "False",
    ),
    Tooth(
        "A reader of a shared scan ignores the groups of other readers",
        shared_scans._reader,
        "if own and query.group else None",
        "if False else None",
    ),
    Tooth(
        "Fetches are put in buckets only if no row belongs to two",
        shared_scans._Merger._in_buckets,
        "is_quicker and not any(regions.overlapping([*map(regions.region_of, numbers)]))",
        "True",
    ),
    Tooth(
        "An early sum is weighted by the groups of the other sides",
        EarlyAggregates.column,
        "if other == own else",
        "if True else",
    ),
    Tooth("The keys of grouping sets stay apart", Block.keeps_keys_apart, "if self.has_one_grouping:", "if True:"),
    Tooth(
        "A cast that rounds is not inverted",
        conversions._keeps_values,
        "types.digits(result)[1] >= types.digits(type_)[1]",
        "True",
    ),
    Tooth(
        "A CTE keeps the rows that any of its readers wants",
        shared_ctes.share_conditions,
        "for reader in readers[body]]",
        "for reader in readers[body][:1]]",
    ),
    Tooth(
        "A CTE gets keys only if each of its readers has some",
        TransferFinder._from_readers,
        "if best is None:\n                return None",
        "if best is None:\n                continue",
    ),
    Tooth(
        "A sum above an early aggregate is weighted by the rows of each group",
        aggregation.split,
        '"sum(v * n)", v=syntax.cast(value, type_), n=weight()',
        '"sum(v)", v=syntax.cast(value, type_)',
    ),
    Tooth(
        "A kept plan serves only for the values that the planner has read",
        Slots.pinned,
        "repr(values[index]) == spelling",
        "True",
        "values",
    ),
    Tooth(
        "A kept plan serves only while what was derived from its values keeps its form",
        Slots._recorded,
        "bool(found == expected(values))",
        "True",
        "values",
    ),
    Tooth("Literals that share a slot must stay equal", with_slots, "if same != index:", "if False:", "values"),
    Tooth(
        "Connections with different temporary tables share no plan",
        compiler._Lookup.__init__,
        "attempt.pushdown, self._temporary",
        "attempt.pushdown",
        "changes",
    ),
    Tooth(
        "A change to the catalog voids the kept plans",
        catalog._Attached.drop_caches,
        "self.made, self.plans = {}, PlanCache()",
        "self.made = {}",
        "changes",
    ),
)


def bite(tooth: Tooth, seeds: Iterable[int], kinds: Sequence[str], servers: loading.Servers) -> Finding | None:
    """The first query that gives a wrong answer with the condition broken, and passes with it whole."""
    reruns = {f"{tooth.reruns}_every": 1} if tooth.reruns else {}
    with contextlib.closing(search(seeds, kinds, servers, lambda seed: [Way(draw=seed)], **reruns)) as findings:
        while True:
            with tooth.broken():
                finding = next((each for each in findings if isinstance(each.verdict, Failed)), None)
            if finding is None or _is_caught(finding, servers):
                return finding


def _is_caught(finding: Finding, servers: loading.Servers) -> bool:
    assert isinstance(finding.verdict, Failed)
    case = Case(finding.federation, finding.query, finding.verdict, finding.changes)
    # A plan that has outlived its tables gives an error, since a source checks its columns before it reads them.
    is_telling = finding.verdict.symptom == "wrong rows" or bool(finding.changes)
    return is_telling and failure_of(case, servers) is None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)
