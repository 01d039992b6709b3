"""The tables of `pg_catalog`, with their columns in PostgreSQL 15. Those that Plait does not fill are empty."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from plait.server.types import BY_NAME, PgType

VECTOR = "int2vector"
"""Marks an array whose first index is 0, and whose text has spaces between the numbers."""

# After a column's name comes a letter for its type, unless it is text. A capital is an array of that type.
_TYPES: dict[str, tuple[str, pa.DataType, object]] = {
    "t": ("text", pa.string(), None),
    "o": ("oid", pa.uint32(), 0),
    "p": ("oid", pa.uint32(), 0),
    "b": ("bool", pa.bool_(), False),
    "c": ("char", pa.string(), ""),
    "s": ("int2", pa.int16(), 0),
    "i": ("int4", pa.int32(), 0),
    "l": ("int8", pa.int64(), 0),
    "f": ("float4", pa.float32(), 0),
    "z": ("timestamptz", pa.timestamp("us", "UTC"), None),
    "v": ("_int2", pa.list_(pa.int16()), None),
    "w": ("_oid", pa.list_(pa.uint32()), None),
}
"""PostgreSQL's type, Arrow's, and the value that a column has unless another is given."""
_MARKS = {"p": "regproc", "v": VECTOR, "w": VECTOR}

_DEFINITIONS = """
pg_am 2601 oid:o amname amhandler:p amtype:c
pg_attrdef 2604 oid:o adrelid:o adnum:s adbin
pg_attribute 1249 attrelid:o attname atttypid:o attstattarget:i attlen:s attnum:s attndims:i attcacheoff:i atttypmod:i
    attbyval:b attalign:c attstorage:c attcompression:c attnotnull:b atthasdef:b atthasmissing:b attidentity:c
    attgenerated:c attisdropped:b attislocal:b attinhcount:i attcollation:o attacl:T attoptions:T attfdwoptions:T
    attmissingval
pg_auth_members 1261 roleid:o member:o grantor:o admin_option:b
pg_class 1259 oid:o relname relnamespace:o reltype:o reloftype:o relowner:o relam:o relfilenode:o reltablespace:o
    relpages:i reltuples:f relallvisible:i reltoastrelid:o relhasindex:b relisshared:b relpersistence:c relkind:c
    relnatts:s relchecks:s relhasrules:b relhastriggers:b relhassubclass:b relrowsecurity:b relforcerowsecurity:b
    relispopulated:b relreplident:c relispartition:b relrewrite:o relfrozenxid:o relminmxid:o relacl:T reloptions:T
    relpartbound
pg_collation 3456 oid:o collname collnamespace:o collowner:o collprovider:c collisdeterministic:b collencoding:i
    collcollate collctype colliculocale collversion
pg_constraint 2606 oid:o conname connamespace:o contype:c condeferrable:b condeferred:b convalidated:b conrelid:o
    contypid:o conindid:o conparentid:o confrelid:o confupdtype:c confdeltype:c confmatchtype:c conislocal:b
    coninhcount:i connoinherit:b conkey:S confkey:S conpfeqop:O conppeqop:O conffeqop:O confdelsetcols:S conexclop:O
    conbin
pg_conversion 2607 oid:o conname connamespace:o conowner:o conforencoding:i contoencoding:i conproc:p condefault:b
pg_database 1262 oid:o datname datdba:o encoding:i datlocprovider:c datistemplate:b datallowconn:b datconnlimit:i
    datfrozenxid:o datminmxid:o dattablespace:o datcollate datctype daticulocale datcollversion datacl:T
pg_default_acl 826 oid:o defaclrole:o defaclnamespace:o defaclobjtype:c defaclacl:T
pg_depend 2608 classid:o objid:o objsubid:i refclassid:o refobjid:o refobjsubid:i deptype:c
pg_description 2609 objoid:o classoid:o objsubid:i description
pg_enum 3501 oid:o enumtypid:o enumsortorder:f enumlabel
pg_event_trigger 3466 oid:o evtname evtevent evtowner:o evtfoid:o evtenabled:c evttags:T
pg_extension 3079 oid:o extname extowner:o extnamespace:o extrelocatable:b extversion extconfig:O extcondition:T
pg_foreign_server 1417 oid:o srvname srvowner:o srvfdw:o srvtype srvversion srvacl:T srvoptions:T
pg_foreign_table 3118 ftrelid:o ftserver:o ftoptions:T
pg_index 2610 indexrelid:o indrelid:o indnatts:s indnkeyatts:s indisunique:b indnullsnotdistinct:b indisprimary:b
    indisexclusion:b indimmediate:b indisclustered:b indisvalid:b indcheckxmin:b indisready:b indislive:b
    indisreplident:b indkey:v indcollation:w indclass:w indoption:v indexprs indpred
pg_inherits 2611 inhrelid:o inhparent:o inhseqno:i inhdetachpending:b
pg_language 2612 oid:o lanname lanowner:o lanispl:b lanpltrusted:b lanplcallfoid:o laninline:o lanvalidator:o lanacl:T
pg_namespace 2615 oid:o nspname nspowner:o nspacl:T
pg_opclass 2616 oid:o opcmethod:o opcname opcnamespace:o opcowner:o opcfamily:o opcintype:o opcdefault:b opckeytype:o
pg_partitioned_table 3350 partrelid:o partstrat:c partnatts:s partdefid:o partattrs:v partclass:w partcollation:w
    partexprs
pg_policy 3256 oid:o polname polrelid:o polcmd:c polpermissive:b polroles:O polqual polwithcheck
pg_proc 1255 oid:o proname pronamespace:o proowner:o prolang:o procost:f prorows:f provariadic:o prosupport:p prokind:c
    prosecdef:b proleakproof:b proisstrict:b proretset:b provolatile:c proparallel:c pronargs:s pronargdefaults:s
    prorettype:o proargtypes:w proallargtypes:O proargmodes:C proargnames:T proargdefaults protrftypes:O prosrc probin
    prosqlbody proconfig:T proacl:T
pg_publication 6104 oid:o pubname pubowner:o puballtables:b pubinsert:b pubupdate:b pubdelete:b pubtruncate:b
    pubviaroot:b
pg_publication_namespace 6237 oid:o pnpubid:o pnnspid:o
pg_publication_rel 6106 oid:o prpubid:o prrelid:o prqual prattrs:v
pg_range 3541 rngtypid:o rngsubtype:o rngmultitypid:o rngcollation:o rngsubopc:o rngcanonical:p rngsubdiff:p
pg_rewrite 2618 oid:o rulename ev_class:o ev_type:c ev_enabled:c is_instead:b ev_qual ev_action
pg_sequence 2224 seqrelid:o seqtypid:o seqstart:l seqincrement:l seqmax:l seqmin:l seqcache:l seqcycle:b
pg_shdescription 2396 objoid:o classoid:o description
pg_statistic_ext 3381 oid:o stxrelid:o stxname stxnamespace:o stxowner:o stxstattarget:i stxkeys:v stxkind:C stxexprs
pg_tablespace 1213 oid:o spcname spcowner:o spcacl:T spcoptions:T
pg_trigger 2620 oid:o tgrelid:o tgparentid:o tgname tgfoid:o tgtype:s tgenabled:c tgisinternal:b tgconstrrelid:o
    tgconstrindid:o tgconstraint:o tgdeferrable:b tginitdeferred:b tgnargs:s tgattr:v tgargs tgqual tgoldtable
    tgnewtable
pg_type 1247 oid:o typname typnamespace:o typowner:o typlen:s typbyval:b typtype:c typcategory:c typispreferred:b
    typisdefined:b typdelim:c typrelid:o typsubscript:p typelem:o typarray:o typinput:p typoutput:p typreceive:p
    typsend:p typmodin:p typmodout:p typanalyze:p typalign:c typstorage:c typnotnull:b typbasetype:o typtypmod:i
    typndims:i typcollation:o typdefaultbin typdefault typacl:T
pg_roles 12000 rolname rolsuper:b rolinherit:b rolcreaterole:b rolcreatedb:b rolcanlogin:b rolreplication:b
    rolconnlimit:i rolpassword rolvaliduntil:z rolbypassrls:b rolconfig:T oid:o
pg_user 12001 usename usesysid:o usecreatedb:b usesuper:b userepl:b usebypassrls:b passwd valuntil:z useconfig:T
pg_tables 12002 schemaname tablename tableowner tablespace hasindexes:b hasrules:b hastriggers:b rowsecurity:b
pg_views 12003 schemaname viewname viewowner definition
pg_matviews 12004 schemaname matviewname matviewowner tablespace hasindexes:b ispopulated:b definition
pg_indexes 12005 schemaname tablename indexname tablespace indexdef
pg_sequences 12006 schemaname sequencename sequenceowner data_type start_value:l min_value:l max_value:l increment_by:l
    cycle:b cache_size:l last_value:l
pg_settings 12007 name setting unit category short_desc extra_desc context vartype source min_val max_val enumvals:T
    boot_val reset_val sourcefile sourceline:i pending_restart:b
pg_stat_user_tables 12008 relid:o schemaname relname seq_scan:l seq_tup_read:l idx_scan:l idx_tup_fetch:l n_tup_ins:l
    n_tup_upd:l n_tup_del:l n_tup_hot_upd:l n_live_tup:l n_dead_tup:l n_mod_since_analyze:l n_ins_since_vacuum:l
    last_vacuum:z last_autovacuum:z last_analyze:z last_autoanalyze:z vacuum_count:l autovacuum_count:l analyze_count:l
    autoanalyze_count:l
pg_get_keywords 0 word catcode:c barelabel:b catdesc baredesc
character_sets 0 character_set_catalog character_set_schema character_set_name character_repertoire form_of_use
    default_collate_catalog default_collate_schema default_collate_name
"""
FIRST_VIEW = 12000


@dataclass(frozen=True)
class Layout:
    oid: int
    """0 for rows that are no table of `pg_catalog`."""
    letters: dict[str, str]

    @property
    def marks(self) -> dict[str, str]:
        return {name: _MARKS[letter] for name, letter in self.letters.items() if letter in _MARKS}

    @property
    def columns(self) -> list[tuple[str, PgType]]:
        return [(name, BY_NAME["_" * it.isupper() + _TYPES[it.lower()][0]]) for name, it in self.letters.items()]

    def table(self, names: str, rows: Sequence[Sequence[object]], **constants: object) -> pa.Table:
        """`rows` hold the columns that `names` lists, and `constants` those that are the same in each row."""
        given = {name: [row[place] for row in rows] for place, name in enumerate(names.split())}
        arrays = {}
        for name, letter in self.letters.items():
            _, type_, default = _TYPES[letter.lower()]
            type_, default = (pa.list_(type_), None) if letter.isupper() else (type_, default)
            if name in given:
                arrays[name] = pa.array(given[name], type_)
            else:
                arrays[name] = pa.repeat(pa.scalar(constants.get(name, default), type_), len(rows))
        return pa.table(arrays)


def _layouts() -> dict[str, Layout]:
    lines = (line.split() for line in _DEFINITIONS.strip().replace("\n ", " ").splitlines())
    return {
        name: Layout(int(oid), {it.partition(":")[0]: it.partition(":")[2] or "t" for it in columns})
        for name, oid, *columns in lines
    }


LAYOUTS = _layouts()
TABLES = {name: layout for name, layout in LAYOUTS.items() if layout.oid}


@functools.cache
def empty(name: str) -> pa.Table:
    return LAYOUTS[name].table("", []) if name in LAYOUTS else lookup({})


def lookup(values: dict[int, str] | dict[tuple[int, int], str]) -> pa.Table:
    """The table behind a function of an OID, or of an OID and a column's number. No query has such column names."""
    keys = [key if isinstance(key, tuple) else (key, 0) for key in values]
    return pa.table(
        {
            "plait oid": pa.array([oid for oid, _ in keys], pa.uint32()),
            "plait part": pa.array([part for _, part in keys], pa.int32()),
            "plait text": pa.array(values.values(), pa.string()),
        }
    )
