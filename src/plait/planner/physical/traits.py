"""Reads from the tree of a local query, once, what the executor needs to know at every run."""

from plait.algebra import types
from plait.algebra.queries import Call
from plait.planner.analyze.aggregation import total_count
from plait.planner.steps import Fetch, Projection, Traits
from plait.sql import nodes, syntax

# Each gives one value that is not much longer than its arguments, and that is the same in any DuckDB instance.
_NOT_GROWING = frozenset(
    """
    count count_star sum avg min max first any_value bool_and bool_or round floor ceil abs nullif greatest least
    count_if trunc row_number rank dense_rank lag lead
    lower upper substring substr trim length contains prefix suffix starts_with ends_with left right split_part
    year quarter month week day hour minute epoch date_part date_trunc date_diff strftime time_bucket
    to_years to_months to_weeks to_days to_hours to_minutes to_seconds json_extract_string
    """.split()  # noqa: SIM905
)
_MOST_CONCATENATIONS = 20


def traits_of(query: nodes.Node) -> Traits:
    has_semi_join = may_grow = multiplies_rows = False
    longest_constant, concatenations, scans = 0, 0, []
    for node in syntax.walk(query):
        match node:
            case nodes.Constant():
                longest_constant = max(longest_constant, len(node.text))
            case nodes.FunctionCall(is_operator=True):
                concatenations += node.name == "||"
            case nodes.Invocation():
                may_grow |= node.name not in _NOT_GROWING
            case nodes.BaseTable():
                scans.append(node.name)
            case nodes.Join(kind="SEMI"):
                has_semi_join = True
            case (
                nodes.TableFunction() | nodes.RecursiveUnion() | nodes.Pivot() | nodes.Show() | nodes.Operator("ARRAY")
            ):
                may_grow = True
            case nodes.SetOperationNode() | nodes.ValuesList() | nodes.SelectNode(grouping_sets=[_, _, *_]):
                multiplies_rows = True
    if may_grow or concatenations > _MOST_CONCATENATIONS:
        return Traits(has_semi_join)
    # Each concatenation may join the result of an earlier one to itself.
    return Traits(has_semi_join, 2**concatenations, longest_constant, None if multiplies_rows else tuple(scans))


def projection_of(query: nodes.Node, fetch: Fetch) -> Projection | None:
    """None unless the query only selects columns of the fetch, or merges the fetch's aggregates over all rows."""
    if not isinstance(query, nodes.SelectNode):
        return None
    if query != nodes.SelectNode(query.select_list, syntax.table(fetch.name, query.from_table.alias)):
        return None
    is_merge, outputs = fetch.query.group == (), {output.name: output.value for output in fetch.query.outputs}
    columns, names = [], []
    for item in query.select_list:
        function, column = _merged(item) if is_merge else ("", item)
        if len(path := syntax.column_names(column)) != 2 or (value := outputs.get(path[1])) is None:
            return None
        if types.family(value.type) in (types.Family.INTERVAL, types.Family.OTHER) and value.type != "JSON":
            return None
        if is_merge and not (isinstance(value, Call) and value.op == function and _keeps_type(function, value.type)):
            return None
        columns.append((item.alias or path[1], value.type))
        names.append(path[1])
    return Projection(tuple(columns), tuple(names), is_merge)


def _merged(item: nodes.Node) -> tuple[str, nodes.Node | None]:
    """The aggregate whose partial results an item merges, and the column that holds them."""
    for column in syntax.find(item, nodes.ColumnRef):
        if item == total_count(column):
            return "count", column
        for function in ("sum", "min", "max"):
            if item == nodes.FunctionCall([function], [column]):
                return function, column
    return "", None


def _keeps_type(function: str, type_: str) -> bool:
    """Whether the merge of partial results has their type."""
    if function == "sum":
        return type_ == types.HUGEINT or (types.is_decimal(type_) and types.digits(type_)[0] == types.MAX_PRECISION)
    return function != "count" or type_ == types.BIGINT
