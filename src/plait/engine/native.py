"""Native queries: `native('shop', $$SELECT ...$$, parameters)` becomes a table of that source.

The call is replaced by a table's name that holds all its arguments, so it survives printing the tree.
"""

import hashlib
import json
from collections.abc import Iterable

from plait import errors
from plait.algebra import types
from plait.algebra.tables import NativeName, Path, Table
from plait.cancellation import Cancellation
from plait.catalog.catalog import Catalog
from plait.sql import functions, syntax
from plait.sql.binder import Binder
from plait.sql.nodes import BaseTable, ColumnRef, FunctionCall, Node, QueryNode, SelectNode, TableFunction
from plait.sql.parameters import Parameters, used_in
from plait.sql.statements import Statement

_MARK = "plait native "
_USAGE = (
    "Write native('source', $$SELECT ...$$), and then any parameters. "
    "On MongoDB, write native('source', 'collection', $$[stages]$$)."
)


def name_calls(statement: Statement, parameters: Parameters, catalog: Catalog, binder: Binder) -> None:
    """Replaces the calls in the statement's own tree. `catalog` is the one in which its names are looked up."""
    for node in syntax.find(statement.tree, TableFunction):
        if not isinstance(call := node.call, FunctionCall) or call.name != "native":
            continue
        _check_rights(catalog)
        if statement.has_open_pivot or node.has_ordinality:
            raise errors.NotSupportedError("native() cannot stand WITH ORDINALITY, or in a PIVOT without IN.")
        values = [_constant(each, parameters, binder) for each in call.arguments]
        if len(values) < 2 or call.argument_names or any(it[0] is None or it[1] != types.VARCHAR for it in values[:2]):
            raise errors.ProgrammingError(_USAGE)
        path = [str(values[0][0]), _MARK + json.dumps(values[1:]), "native"]
        syntax.overwrite(
            node, BaseTable(path, alias=node.alias, column_aliases=node.column_aliases, sample=node.sample)
        )


def is_native(path: Path) -> bool:
    return len(path) == 3 and path[1].startswith(_MARK)


def native_tables(paths: Iterable[Path], catalog: Catalog, cancellation: Cancellation) -> dict[Path, Table]:
    return {path: _table(path, catalog, cancellation) for path in dict.fromkeys(paths) if is_native(path)}


def _check_rights(catalog: Catalog) -> None:
    if catalog.is_guarded and not catalog.is_inside_view:
        raise errors.NotAllowed("The users of a server cannot call native(). It may stand in a view of the federation.")


def _constant(argument: Node, parameters: Parameters, binder: Binder) -> tuple[str | None, str]:
    is_constant = not syntax.find(argument, QueryNode) and not functions.calls(argument, functions.VOLATILE)
    is_constant &= all(".".join(each.names).lower() in functions.CLOCKS for each in syntax.find(argument, ColumnRef))
    select = SelectNode([argument])
    found = binder.evaluate(syntax.show(select), used_in(argument, parameters).items()) if is_constant else None
    if found is None or (found[0].text is not None and types.family(found[0].type) is types.Family.OTHER):
        raise errors.ProgrammingError(f"The arguments of native() must be single, constant values. {_USAGE}")
    return found[0].text, found[0].type


def _table(path: Path, catalog: Catalog, cancellation: Cancellation) -> Table:
    _check_rights(catalog)
    source = catalog.source(path[0])
    if not source.config.native:
        message = f'Source "{source.name}" takes no native queries. To allow them, set native = true in its entry.'
        raise errors.NotAllowed(message, source.name)
    contents = source.contents(cancellation)
    (query, _), *parameters = map(tuple, json.loads(path[1].removeprefix(_MARK)))
    label = f"native_{hashlib.sha256(path[1].encode()).hexdigest()[:12]}"
    if contents.dialect.has_collections:
        if not parameters or parameters[0][0] is None or parameters[0][1] != types.VARCHAR:
            raise errors.ProgrammingError(_USAGE)
        label, (query, _), *parameters = query, *parameters
    name = NativeName(source.name, next(iter(contents.default_schemas), ""), label, query, tuple(parameters))
    # No check travels with its rows, as one does with a table's, so it is described for every query.
    catalog.notes.is_volatile = True
    if (known := source.known([name])) and not known[0].is_open and source.has_changed(known, cancellation):
        source.contents(cancellation)
    table = source.tables([name], cancellation)[name]
    catalog.found.setdefault(source, []).append(table)
    return table
