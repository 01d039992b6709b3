"""Reads tables, columns and keys from PostgreSQL's catalog."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Any, Literal

from plait.algebra import letters
from plait.algebra.tables import Column, ForeignKey, Listing, Storage, Table, TableName, distinct_names
from plait.sources.postgres.types import mapped

PAGE_BYTES = 8192
_TID_RANGE_VERSION = 140000
_NOT_VALID_VERSION = 180000

LIST_TABLES = """
SELECT json_build_array(current_schemas(false), (
  SELECT json_agg(json_build_array(n.nspname, c.relname))
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    AND has_schema_privilege(n.oid, 'USAGE')))
"""

SYNTHETIC = """
CREATE TEMPORARY TABLE plait_calibration ON COMMIT DROP AS
SELECT id, (id::bigint * 7919 % 1000)::integer AS amount, DATE '2020-01-01' + id % 2000 AS day, 'row ' || id AS label
FROM generate_series(1, {rows}) AS id;
ALTER TABLE plait_calibration ADD PRIMARY KEY (id);
ANALYZE plait_calibration;
SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = pg_my_temp_schema()
"""

_REQUIRED = """(a.attnotnull AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint
 WHERE conrelid = a.attrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = a.attnum))"""
"""Whether the column `a` holds no NULL. From version 18 on, `NOT NULL ... NOT VALID` leaves the old rows unchecked."""

_COLLATIONS = {0: "", 100: "", 950: "C"}
"""By their OIDs, the collations under which equal texts have the same bytes. The first two are the default.
"POSIX" is left out, because the server refuses to compare a column that has it with one that has "C".
"""
_DOUBTFUL_LETTERS = {"lower": ["I", *letters.INTO_ASCII["lower"]], "upper": ["i", *letters.INTO_ASCII["upper"]]}
"""The letters that DuckDB changes into ASCII, and a server only in some locales."""
_CASE_OF_COLUMN = re.compile(r'(lower|upper)\(\(?(?:(\w+)|"((?:[^"]|"")+)")(?:\)::text)?\)')
OVERLOADS = """ARRAY(
  SELECT name FROM (
   SELECT proname, pronamespace, proargtypes::oid[] FROM pg_catalog.pg_proc p WHERE oid >= 16384 AND pronargs > 0
   AND EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = p.proname AND pronamespace = 11) UNION ALL
   SELECT oprname, oprnamespace, ARRAY[oprleft, oprright] FROM pg_catalog.pg_operator o WHERE oid >= 16384
   AND EXISTS (SELECT FROM pg_catalog.pg_operator WHERE oprname = o.oprname AND oprnamespace = 11)
   AND oprname <> '<->' AND (oprname, oprleft) <> ('%', 25)
  ) o(name, namespace, arguments) JOIN pg_catalog.pg_namespace ON oid = namespace
  WHERE nspname = ANY (current_schemas(false)) AND NOT EXISTS (
   SELECT FROM pg_catalog.pg_type t WHERE t.oid = ANY (arguments) AND typnamespace <> 11 AND typtype NOT IN ('d', 'e')
   AND NOT EXISTS (SELECT FROM pg_catalog.pg_cast k JOIN pg_catalog.pg_type s ON s.oid = castsource
                   WHERE casttarget = t.oid AND castcontext = 'i' AND s.typnamespace = 11)))"""
"""The functions and operators on the search path that the server might choose in the place of built-in ones.

It leaves out two that common extensions define, and Plait never sends: `<->`, and `%` on texts.
"""
_BASE_TYPE = """LATERAL (
   WITH RECURSIVE base(type, modifier, dimensions, depth) AS (
    SELECT a.atttypid, a.atttypmod, 0, 0 UNION ALL
    SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, greatest(modifier, t.typtypmod),
           CASE t.typtype WHEN 'd' THEN dimensions ELSE dimensions + greatest(a.attndims, 1) END, depth + 1
    FROM base JOIN pg_catalog.pg_type t ON t.oid = type WHERE t.typtype = 'd' OR t.typinput = 'array_in'::regproc)
   SELECT CASE WHEN t.typtype = 'e' THEN 'enum' WHEN t.typnamespace = 11 THEN t.typname
               WHEN t.typinput::text LIKE '%citextin' THEN 'citext' END AS name,
          modifier, dimensions
   FROM (SELECT * FROM base ORDER BY depth DESC LIMIT 1) base JOIN pg_catalog.pg_type t ON t.oid = type) b"""
"""Follows the domains and arrays of the column `a` down to the type that they are made of."""
_DESCRIBE = """
SELECT json_build_object(
 'schema', n.nspname, 'name', c.relname, 'kind', c.relkind, 'rows', c.reltuples, 'counted', c.relpages,
 'columns', (
  SELECT json_agg(json_build_array(a.attnum, a.attname, {required}, b.name, b.modifier, b.dimensions,
                                   a.attcollation::int8,
                                   ARRAY(SELECT enumlabel FROM pg_catalog.pg_enum WHERE enumtypid = a.atttypid),
                                   col_description(c.oid, a.attnum))
                  ORDER BY a.attnum)
  FROM pg_catalog.pg_attribute a, {base_type}
  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
 'indexes', (
  SELECT json_agg(json_build_array(i.indisprimary, i.indkey::int2[], {key_count},
                                   CASE i.indkey[0] WHEN 0 THEN pg_get_indexdef(x.oid, 1, false) END))
  FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
  WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND x.relam IN (403, 405)),
 'gin', ARRAY(
  SELECT unnest(i.indkey::int2[]) FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
  WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND x.relam = 2742),
 'references', (
  SELECT json_agg(json_build_array(k.conkey, fn.nspname, f.relname, ARRAY(
    SELECT a.attname FROM unnest(k.confkey) WITH ORDINALITY u(number, place)
    JOIN pg_catalog.pg_attribute a ON a.attrelid = f.oid AND a.attnum = u.number ORDER BY u.place)) ORDER BY k.conname)
  FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class f ON f.oid = k.confrelid
  JOIN pg_catalog.pg_namespace fn ON fn.oid = f.relnamespace
  WHERE k.conrelid = c.oid AND k.contype = 'f' AND {is_declared}),
 'heaps', (
  WITH RECURSIVE tree(oid) AS (
   SELECT c.oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, tree WHERE inhparent = tree.oid)
  SELECT json_agg(json_build_array(h.relam = 2, h.relkind = 'f', pg_relation_size(h.oid),
                                   pg_relation_size(nullif(h.reltoastrelid, 0))))
  FROM tree JOIN pg_catalog.pg_class h ON h.oid = tree.oid WHERE h.relkind <> 'p'),
 'stamp', {stamp}, 'parent', c.relkind = 'r' AND c.relhassubclass, 'whole', has_table_privilege(c.oid, 'SELECT'),
 'overloads', CASE WHEN c.relkind IN ('v', 'f') OR c.relrowsecurity OR to_regtype('citext') IS NOT NULL
  THEN {overloads} END,
 'cases', {cases}, 'policy', c.relrowsecurity, 'comment', obj_description(c.oid, 'pg_class'),
 'definition', CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
 'child of', (
  SELECT json_build_array(pn.nspname, p.relname)
  FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class p ON p.oid = inhparent
  JOIN pg_catalog.pg_namespace pn ON pn.oid = p.relnamespace WHERE inhrelid = c.oid AND inhseqno = 1))
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE (n.nspname, c.relname) IN ({names}) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
"""


@dataclass(frozen=True)
class Stamped(Storage):
    stamp: str = field(default="", compare=False)
    """A digest of all the table's columns, as they were declared when it was described."""
    labels: frozenset[str] = frozenset()
    """Those of an enum. A domain over one has none, since the server cannot compare it with a label."""
    overloads: frozenset[str] = frozenset()
    """For a table that is read under the user's own search path, the names in `OVERLOADS`."""
    has_gin: bool = field(default=False, compare=False)
    """Whether a GIN index has the column."""
    case_indexes: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """`lower` or `upper`, if an index begins with that function of the column. With each come those of the
    `_DOUBTFUL_LETTERS` that it changes as DuckDB does."""


@dataclass(frozen=True)
class Heap:
    """The size of a table on disk, its partitions included, when it was described."""

    pages: int
    longest: int
    """The pages of the largest partition: how far ranges of `ctid` must reach."""
    toast_bytes: int
    splittable: bool
    children: Literal["partitions", "heirs"] | None
    """The kind of its child tables. The server looks those up anew for each statement, whatever the snapshot."""
    has_policy: bool


def listing(source: str, answer: bytes) -> Listing:
    defaults, tables = json.loads(answer)
    return Listing(tuple(TableName(source, schema, name) for schema, name in tables or ()), tuple(defaults))


def stamp(version: int) -> str:
    """A digest of the columns of the table `c`."""
    required = _REQUIRED if version >= _NOT_VALID_VERSION else "attnotnull"
    columns = (
        f"ARRAY(SELECT (attname, atttypid, atttypmod, attcollation, {required}) FROM pg_catalog.pg_attribute a "
        "WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)::text || c.relhassubclass"
    )
    # A server in FIPS mode refuses MD5.
    return f"encode(sha256(convert_to({columns}, 'UTF8')), 'hex')" if version >= 110000 else f"md5({columns})"


def describe_statement(names: Sequence[TableName], quote: Callable[[str], str], version: int, *, is_utf8: bool) -> str:
    changes = (f"{case}('{letter}')" for case, doubtful in _DOUBTFUL_LETTERS.items() for letter in doubtful)
    listed = ", ".join(f"({quote(name.schema)}, {quote(name.name)})" for name in names)
    # Version 11 brought indexes that include further columns, and foreign keys that are copied for each partition.
    return _DESCRIBE.format(
        stamp=stamp(version),
        required=_REQUIRED,
        base_type=_BASE_TYPE,
        overloads=OVERLOADS,
        names=listed,
        cases=f"ARRAY[{', '.join(changes)}]" if is_utf8 else "NULL",
        key_count="i.indnkeyatts" if version >= 110000 else "i.indnatts",
        is_declared="(k.conparentid = 0 OR c.relispartition)" if version >= 110000 else "true",
    )


def base_types_statement(columns: Sequence[tuple[str, int, int]]) -> str:
    rows = ", ".join(f"({place}, {oid}::oid, {modifier}, 0)" for place, (_, oid, modifier) in enumerate(columns))
    described = f"(VALUES {rows}) AS a(attnum, atttypid, atttypmod, attndims), {_BASE_TYPE}"
    return f"SELECT json_build_array(b.name, b.modifier, b.dimensions) FROM {described} ORDER BY attnum"


def native_table(name: TableName, text: str, names: Sequence[str], answers: Sequence[bytes]) -> Table:
    """The server does not tell a result's collations, so each text is taken to have one of its own."""
    *base_types, overloads = answers
    columns = []
    for stored_name, shown, answer in zip(names, distinct_names(names), base_types, strict=True):
        type_, stored = mapped(*json.loads(answer))
        digits, overloaded = (0, 0) if stored.learns_scale else None, frozenset(json.loads(overloads))
        storage = Stamped(name, stored_name, str(stored), "own", digits=digits, overloads=overloaded)
        columns.append(Column(shown, type_, storage=storage))
    return Table(name, tuple(columns), is_view=True, definition=text)


def has_others_below(table: Table) -> bool:
    """Whether the rows of a table may lie in other tables, as those of a view or of a parent do."""
    return not isinstance(table.layout, Heap) or table.layout.children is not None


def is_plain(table: Table) -> bool:
    """Whether a read of it reaches no other table, through a view, a child or a row security policy."""
    return isinstance(heap := table.layout, Heap) and heap.children is None and not heap.has_policy


def table(source: str, answer: bytes, version: int) -> Table:
    found: dict[str, Any] = json.loads(answer)
    name = TableName(source, found["schema"], found["name"])
    attributes = found["columns"] or []
    # Nothing enforces the constraints of a foreign table, also as a partition, nor those of a parent on the tables that
    # inherit from it.
    is_enforced = not (found["parent"] or any(is_foreign for _, is_foreign, _, _ in found["heaps"] or ()))
    stored_names = {number: stored_name for number, stored_name, *_ in attributes}
    # An index helps up to its first expression, whose number is 0.
    keys = [(primary, [*takewhile(bool, numbers[:count])]) for primary, numbers, count, _ in found["indexes"] or ()]
    stored_keys = tuple(tuple(map(stored_names.__getitem__, numbers)) for _, numbers in keys)
    has_citext = any(base == "citext" for _, _, _, base, *_ in attributes)
    keeps_path = found["kind"] in ("v", "f") or found["policy"] or has_citext
    overloads, columns = frozenset(found["overloads"] or () if keeps_path else ()), {}
    for attribute, shown in zip(attributes, distinct_names(stored_names.values()), strict=True):
        number, stored_name, required, base, modifier, dimensions, collation, labels, comment = attribute
        type_, stored = mapped(base, modifier, dimensions)
        storage = Stamped(
            name,
            stored_name,
            str(stored),
            _COLLATIONS.get(collation, "own"),
            digits=(0, 0) if stored.learns_scale else None,
            stamp=found["stamp"],
            labels=frozenset(labels),
            overloads=overloads,
            case_indexes=_case_indexes(found, stored_name, _COLLATIONS.get(collation)),
            has_gin=number in found["gin"],
            table_indexes=stored_keys,
        )
        columns[number] = Column(shown, type_, not (required and is_enforced), storage, comment or "")

    def named(numbers: list[int]) -> tuple[str, ...]:
        return tuple(columns[number].name for number in numbers)

    indexes = [(primary, named(numbers)) for primary, numbers in keys]
    heap = _heap(found, version)
    return Table(
        name,
        tuple(columns.values()),
        primary_key=next((key for primary, key in indexes if primary and is_enforced), ()),
        foreign_keys=tuple(
            ForeignKey(named(numbers), TableName(source, schema, other), tuple(referenced))
            for numbers, schema, other, referenced in found["references"] or ()
        ),
        is_view=found["kind"] == "v",
        rows=_rows(found, heap, len(columns)),
        indexes=tuple(key for _, key in indexes if key),
        layout=heap,
        comment=found["comment"] or "",
        definition=(found["definition"] or "").strip(),
        parent=found["child of"] and TableName(source, *found["child of"]),
    )


def _case_indexes(found: dict[str, Any], column: str, collation: str | None) -> tuple[tuple[str, str], ...]:
    """The server was asked only how its default collation changes letters. "C" changes just ASCII."""
    matches = (_CASE_OF_COLUMN.fullmatch(first) for *_, first in found["indexes"] or () if first)
    cases = {match[1] for match in matches if match and (match[2] or match[3].replace('""', '"')) == column}
    if not cases or collation is None or found["cases"] is None:
        return ()
    answers = dict(zip(chain(*_DOUBTFUL_LETTERS.values()), found["cases"], strict=True))

    def is_alike(case: str, letter: str) -> bool:
        return letter.isascii() if collation else answers[letter] == letters.changed(case, letter)

    return tuple((case, "".join(it for it in _DOUBTFUL_LETTERS[case] if is_alike(case, it))) for case in sorted(cases))


def _heap(found: dict[str, Any], version: int) -> Heap | None:
    if found["kind"] in ("v", "f"):
        return None
    heaps = found["heaps"] or []
    pages = [(size or 0) // PAGE_BYTES for _, _, size, _ in heaps]
    splittable = version >= _TID_RANGE_VERSION and found["whole"] and all(plain for plain, *_ in heaps)
    return Heap(
        sum(pages),
        max(pages, default=0),
        sum(toast or 0 for *_, toast in heaps),
        splittable,
        "partitions" if found["kind"] == "p" else "heirs" if found["parent"] else None,
        found["policy"],
    )


def _rows(found: dict[str, Any], heap: Heap | None, columns: int) -> float | None:
    """The counted rows, scaled by the table's growth since; from its size alone if it was never counted."""
    rows, counted = float(found["rows"]), found["counted"]
    if heap is None:
        return rows if rows > 0 else None
    if rows > 0:
        return rows * heap.pages / counted if counted > 0 else rows
    return heap.pages * PAGE_BYTES / (28 + 10 * columns)
