"""How people spell numbers and missing values. The patterns suit both `re` and Polars."""

import re

GROUPING = "'\u2019 \u00a0\u202f"  # what parts thousands under either decimal mark
UNIT = "[%$\u20ac\u00a3\u00a5\u20b9\u20a9]"  # a percent or currency sign
# What is written in place of plain digits, a point and a minus sign.
PLAIN = {"\u2212": "-", "\u2013": "-", "(": "-", ")": ""} | {chr(ord(c) + 0xFEE0): c for c in "0123456789.-"}
_SIGN = "[-+\u2212\u2013\uff0d]?"


def _digits(mark: str, other: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{GROUPING}]\d{{3}})+)"
    return rf"(?:{whole}(?:[{mark}]\d+|\.)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def _number(mark: str, other: str) -> str:
    amount = rf"(?:{UNIT}\s?{_SIGN})?{_digits(mark, other)}(?:\s?{UNIT})?"
    return rf"^(?:{_SIGN}{amount}|(?:{UNIT}\s?)?\({amount}\)|{amount}-)$"


# A whole cell that is a number under each decimal mark. Accounts write -5 as (5) or 5-.
NUMBER = {".": _number(".\uff0e", ","), ",": _number(",", ".")}
_COMPILED = {mark: re.compile(pattern) for mark, pattern in NUMBER.items()}

TOTAL = "(?:sub-?)?totale?s?|(?:zwischen)?summe|(?:ins)?gesamt|итого|[合总小][计計]"
UNKNOWN = ("", "na", "n/a", "nan", "null")
MISSING = (
    *UNKNOWN,
    *("none", "nil", "n.a.", "<na>", "\\n", "?", ":", ".", "..", "...", "-", "--", "\u2013", "\u2014"),
    *("inf", "-inf", "+inf", "infinity", "-infinity", "+infinity", "-nan"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)


def marks_of(cell: str) -> str:
    """The decimal marks under which a cell is a number: none, one or both."""
    return "".join(mark for mark, pattern in _COMPILED.items() if pattern.match(cell.strip()))


def is_number(cell: str) -> bool:
    return any(pattern.match(cell.strip()) for pattern in _COMPILED.values())
