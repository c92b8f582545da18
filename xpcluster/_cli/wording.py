"""Messages in the command's own terms."""

import re
import unicodedata
from collections.abc import Sequence

# A parameter is known by its underscore, or else by the sign or the verb that follows it.
_PARAMETER = re.compile(
    r"(?<![\w'\"/.-])(?:(n_clusters|n_init|stop_on|random_state|(?:max|min)_[a-z]+)\b(=?)"
    r"|(m|device|metric|scale|init|tol|criterion)(=|(?= must )))"
)


def option(parameter: str) -> str:
    return {"n_clusters": "-k", "random_state": "--seed"}.get(parameter, "--" + parameter.replace("_", "-"))


def as_options(message: str) -> str:
    """A message of the library, with its parameters spelled as options."""
    return _PARAMETER.sub(lambda m: option(m[1] or m[3]) + " " * bool(m[2] or m[4]), message)


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot read {error.filename}: {error.strerror}."
    return "\n".join(map(printable, str(error).split("\n"))) or "There is not enough memory."


def printable(text: str) -> str:
    """The text without control characters, which a terminal would obey."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def listing(items: Sequence[str], most: int = 24) -> str:
    more = f", and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
