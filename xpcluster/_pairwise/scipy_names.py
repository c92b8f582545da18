"""SciPy's functions to which nothing is added but the arrays of other backends."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from .._xp import to_host
from .points import handed_back


@cache
def from_scipy(module: str, name: str) -> Any:
    """The public `name` of a SciPy module, for a module's ``__getattr__``."""
    if name.startswith("_") or name not in import_module(module).__all__:
        raise AttributeError(f"Neither xpcluster nor {module} has {name!r}.")
    found = getattr(import_module(module), name)
    return _on_the_host(found) if inspect.isfunction(found) else found


def _on_the_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with its arrays brought to the host, and its results put beside the first of them."""

    def is_foreign(value: Any) -> bool:
        return is_array_api_obj(value) and not isinstance(value, np.ndarray | np.generic)

    def fetched(value: Any) -> Any:
        return to_host(value) if is_foreign(value) else value

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = function(*map(fetched, arguments), **{key: fetched(each) for key, each in keywords.items()})
        given = next(filter(is_foreign, [*arguments, *keywords.values()]), None)

        def returned(value: Any) -> Any:
            movable = given is not None and isinstance(value, np.ndarray)
            return handed_back(value, given) if movable else value

        return tuple(map(returned, result)) if isinstance(result, tuple) else returned(result)

    return call
