"""Columns of numbers that name or date the rows, and measure nothing."""

import re

import numpy as np

PERHAPS = "perhaps keys"

# The patterns match a whole name, as lower-case words with a space between them.
_INDEX = re.compile(r"unnamed \d+|index level \d+")  # as pandas writes one
_KEY = re.compile(
    r"(.* )?([fgopu]?id|(object|geo)id|zip|(zip|post|bar)code|(?<!of )code|fips|sku|isbn|ean)( \d+)?|id .*"
)
_COUNTER = re.compile(r"(row |level )?(index|number|no|nr|num|0)|row|#")
_PERHAPS_KEY = re.compile(r"(.* )?(number|no|nr|num|key|#)|.*id|index")
_DATE = re.compile(r"(.* )?(date|datum|datetime|timestamp)( .*)?")
# From 1990 to 2035 as a spreadsheet's days, as digits such as 20240131, and as Unix seconds or milliseconds
_RECENT = ((32_874, 49_674), (19_900_101, 20_351_231), (6.3e8, 2.1e9), (6.3e11, 2.1e12))
_ANY_TIME = ((10_000, 60_000), (1.8e7, 2.2e7), (1e8, 3e9), (1e11, 3e12))


def why_key(name: str, values: np.ndarray) -> str | None:
    """What a column holds instead of measurements, or PERHAPS if its name and values leave that open."""
    words = " ".join(re.findall(r"[^\W\d_]+|\d+|#", re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))
    if _INDEX.fullmatch(words) or re.fullmatch(r"\.\.\.\d+", name):  # R's readr writes ...1 for no name
        return "an index"
    values = values[np.isfinite(values)]
    low, high = values.min(initial=np.inf), values.max(initial=0)
    if _DATE.fullmatch(words) and any(first <= low and high <= last for first, last in _ANY_TIME):
        return "dates"
    if np.any(values > np.floor(values)) or not 0 <= low <= high:
        return None
    if _KEY.fullmatch(words):
        return "identifiers"
    if len(values) < 5:
        return None
    steps = np.diff(values)
    if np.all(steps == 1) and (low <= 1 or len(values) > 9):
        return "row numbers"
    if np.all(steps > 0) and _COUNTER.fullmatch(words):
        return "identifiers"
    same_length = len(f"{low:.0f}") == len(f"{high:.0f}") > 3
    if _PERHAPS_KEY.fullmatch(words) and (same_length or len(np.unique(values)) == len(values)):
        return PERHAPS
    return PERHAPS if any(first <= low and high <= last for first, last in _RECENT) else None
