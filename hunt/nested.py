"""The forms of expressions that read JSON and lists, by the domain of their column and then of their result."""

_PATH = "<'k'|'k'|'k'|'$.k'|'$.k.k'|'$.k[0]'|'$'|0|'0'|-1>"
_TEXT = f"(<json> ->> {_PATH})"
_SOUGHT = "<'a'|'a'|'A'|''|'1'|'0'|'1.5'|'1.50'|'100.0'|'true'|'null'|'[1]'|'é'>"

FORMS = {
    "json": {
        "text": (_TEXT, _TEXT, f"(<json> -> 'k' ->> {_PATH})", f"CAST(json_extract(<json>, {_PATH}) AS VARCHAR)"),
        "int": (f"TRY_CAST({_TEXT} AS <INTEGER|BIGINT>)", f"<CAST|TRY_CAST>((<json> -> {_PATH}) AS INTEGER)"),
        "decimal": (f"TRY_CAST({_TEXT} AS DECIMAL(4,1))",),
        "real": (f"TRY_CAST(json_extract_string(<json>, {_PATH}) AS DOUBLE)",),
        "bool": (
            f"({_TEXT} <=|=|!=|IS DISTINCT FROM> {_SOUGHT})",
            f"({_TEXT} <IN|NOT IN> ({_SOUGHT}, {_SOUGHT}))",
            f"({_TEXT} <LIKE|NOT LIKE> <'a%'|'1%'|'%0'|'[%'|'_'>)",
            f"((<json> -> {_PATH}) IS <NULL|NOT NULL>)",
            f"TRY_CAST({_TEXT} AS BOOLEAN)",
        ),
    },
    "list": {
        "int": ("<len|array_length|list_count>(<list>)",),
        "bool": (
            "list_contains(<list>, <#int>)",
            "(NOT list_contains(<list>, <int>))",
            "(<#int> <= ANY|!= ALL>(<list>))",
            "(<int> <= ANY|!= ALL>([<#int>, <1|2|NULL>]))",
        ),
    },
}
