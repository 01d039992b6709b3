"""The forms of the functions of texts, in the notation of `hunt.expressions`, and the values that they get wrong."""

AWKWARD = (
    "i",
    "I",
    "\u0130",
    "\u0131",
    "i\u0307",
    "k",
    "\u212a",
    "\u017f",
    "S",
    "ẞ",
    "ΟΔΟΣ",
    "οδος",
    "\u00a0a",
    "a\u3000 ",
)
PATTERNS = ("I%", "%k", "ß", "%Σ")
VALUES = (
    "right(<text>, <0|1|2>)",
    "substring(<text>, <1|2|3>)",
    "<lower|lower|upper>(<text>)",
    "<trim|ltrim|rtrim>(<text>)",
    "<trim|ltrim|rtrim>(<text>, <#text>)",
    "(<text> || <text>)",
    "<concat|concat_ws>(<#text>, <text>, <text>)",
    "concat(<text>, <int>)",
    "replace(<text>, <#text>, <#text>)",
    "split_part(<text>, <'a'|' '|'ab'|'é'>, <1|2|3|-1|-2>)",
)
POSITION = "<strpos|instr>(<text>, <text>)"
LOCAL_VALUES = ("right(<text>, -1)", "split_part(<text>, '', 1)")
TESTS = (
    "(<lower|upper>(<text>) <=|=|!=> <#text>)",
    "(lower(<text>) <IN|NOT IN> (<'i'|'k'|'ß'|'οδοσ'|'é'>, <#text>))",
    "(upper(<text>) <IN|NOT IN> (<'I'|'S'|'SS'|'ΟΔΟΣ'|'É'>, <#text>))",
    r"<regexp_matches|regexp_full_match>(<text>, <'^a'|'a$'|'a.'|'ab?'|'(?i)k'|'(?i)^s+'|'[ab]é'|'a\.'|'^a\sb'>)",
)
