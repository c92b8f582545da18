"""Messages in the command's own terms."""

import re
import unicodedata
from collections.abc import Sequence

_OPTIONS = {
    "n_clusters": "-k",
    "n_components": "-k",
    "random_state": "--seed",
    "init_params": "--init",
    "nan_policy": "With --keep-incomplete, nan_policy",
}
_NAMED_IN_MESSAGES = (
    *("n_clusters", "n_components", "max_iter", "max_samples", "min_clusters", "max_clusters"),
    *("min_size", "max_size", "max_std", "min_distance"),
)


def option(parameter: str) -> str:
    return _OPTIONS.get(parameter, "--" + parameter.replace("_", "-"))


def with_options(message: str) -> str:
    """A message from the library, followed by the option for each parameter that it names."""
    named = [word for word in dict.fromkeys(re.findall(r"\w+", message)) if word in _NAMED_IN_MESSAGES]
    return f"{message} ({', '.join(f'{name} is {option(name)}' for name in named)}.)" if named else message


def explain(error: Exception) -> str:
    from .._validation.parameters import ParameterError

    if isinstance(error, ParameterError) and error.name.isidentifier():
        return printable(f"{option(error.name)} {error.problem}")
    if isinstance(error, OSError) and error.filename:
        return f"Cannot read {error.filename}: {error.strerror}."
    return "\n".join(map(printable, with_options(str(error)).split("\n"))) or "There is not enough memory."


def printable(text: str) -> str:
    """The text without control characters, which a terminal would obey."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def listing(items: Sequence[str], most: int = 24) -> str:
    more = f", and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def joined(items: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
