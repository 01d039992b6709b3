"""SQLite's templates for JSON, which it keeps as text."""

import sqlite3

from plait.algebra.functions.json import Steps, path_of
from plait.algebra.queries import Expr
from plait.sources.dialect import Dialect, require
from plait.sources.json import Extraction, json_templates, repeats_key

_ARROW_VERSION = (3, 38)


def _extraction(dialect: Dialect, source: Expr, steps: Steps) -> Extraction:
    require(sqlite3.sqlite_version_info >= _ARROW_VERSION)
    document, path = dialect.value(source), dialect.text(path_of(steps))
    piece, kind = f"({document} -> {path})", f"json_type({document}, {path})"
    # SQLite's own `->>` gives numbers and booleans as numbers.
    text = f"CASE {kind} WHEN 'text' THEN {document} ->> {path} WHEN 'null' THEN NULL ELSE {piece} END"
    is_respelled = f"({kind} IN ('real', 'array', 'object') OR {piece} = '-0')"
    unusual = [f"instr({document}, {each})" for each in ("char(0)", r"'\u'")]
    misread = [f"{document} IS NOT NULL AND NOT json_valid({document})", *unusual, *repeats_key(document, steps)]
    return Extraction(document, piece, text, is_respelled, " OR ".join(misread))


TEMPLATES = json_templates(_extraction)
