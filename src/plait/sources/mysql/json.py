"""MySQL's and MariaDB's templates for JSON. Only MySQL has a type for it: MariaDB's JSON is a text."""

from plait.algebra.functions.json import JSON, Steps, in_own_spelling, path_of, steps_of
from plait.algebra.queries import Call, Expr, Literal, Ref
from plait.sources.dialect import Inexact
from plait.sources.json import PLAIN_NUMBER, Extraction, json_templates, repeats_key
from plait.sources.mysql.base import MySQLBase

_UNUSUAL = (
    r'[\\][^"\\/bfnrt]|[0-9.]{16}|'
    r"([,:]|\[)[[:space:]]*(-|-?[0-9]+[.]|-?[0-9.]+[eE](-|[+])?[0-9]*)[[:space:]]*([,}]|\])"
)
"""A Unicode escape or a wrong one, a long number, and a number that has an exponent or is cut short. MariaDB accepts
the malformed ones, and MySQL may round the numbers."""
_LONGEST, _DEEPEST = 20_000, 100
"""Beyond these, MySQL may give up on a regular expression, or on a document's nesting."""


def _piece(dialect: MySQLBase, document: str, steps: Steps) -> str:
    def extracted(path: Steps) -> str:
        return f"JSON_EXTRACT({document}, {dialect.text(path_of(path))})"

    piece = f"CONVERT({extracted(steps)} USING utf8mb4)"
    # The servers take any other value for an array of itself.
    arrays = [f"JSON_TYPE({extracted(steps[:at])}) = 'ARRAY'" for at, it in enumerate(steps) if type(it) is int]
    return f"IF({' AND '.join(arrays)}, {piece}, NULL)" if arrays else piece


def _extraction(dialect: MySQLBase, source: Expr, steps: Steps) -> Extraction:
    misread = None
    if source.type == JSON:
        if not isinstance(source, Ref) or source.column.storage is None or source.column.is_overridden:
            raise Inexact
        value = dialect.stored(source)
        document = f"CONVERT({value} USING utf8mb4)"
    else:
        value = document = dialect.characters(dialect.value(source))
        tests = [f"LENGTH({value}) > {_LONGEST}"]
        if not dialect.is_mariadb:
            tests.append(f"LENGTH({value}) - LENGTH(REPLACE(REPLACE({value}, '[', ''), '{{', '')) >= {_DEEPEST}")
        tests += [f"NOT JSON_VALID({value})", f"{value} REGEXP {dialect.text(_UNUSUAL)}", *repeats_key(value, steps)]
        if not dialect.is_mariadb:
            # MySQL sorts the keys of an object, and drops repeated ones.
            tests.append(f"LEFT({_piece(dialect, value, steps)}, 1) IN ('{{', '[')")
        misread = f"CASE {' '.join(f'WHEN {test} THEN 1' for test in tests)} END"
    piece = _piece(dialect, value, steps)
    is_respelled = (
        f"""IF(LEFT({piece}, 1) IN ('"', 't', 'f', 'n'), 0, LEFT({piece}, 400) NOT REGEXP '{PLAIN_NUMBER}')"""
    )
    return Extraction(document, piece, f"JSON_UNQUOTE(NULLIF({piece}, 'null'))", is_respelled, misread)


def extraction_hint(dialect: MySQLBase, condition: Expr) -> str | None:
    """For `=` or IN on a value in a JSON column, the quickest form, which a generated column's index serves."""
    match condition:
        case Call("=" | "in", (Call("json_text", (Ref() as ref, *_)) as extracted, *sought)) if (
            ref.type == JSON and in_own_spelling(condition) != condition
        ):
            texts = [dialect.text(each.text) for each in sought if isinstance(each, Literal) and each.text is not None]
            value = f"JSON_UNQUOTE(JSON_EXTRACT({dialect.stored(ref)}, {dialect.text(path_of(steps_of(extracted)))}))"
            return f"({value} IN ({', '.join(texts)}))" if texts else None
    return None


TEMPLATES = json_templates(_extraction, lambda dialect, text: dialect.bytewise(text), "CONCAT({}, {})")
