"""For a subclass that cannot do all that its parent does."""

from typing import Any, NoReturn


def _no_partial_fit(self: Any) -> NoReturn:
    raise AttributeError(f"{type(self).__name__} has no partial_fit; KMeans and FuzzyCMeans do.")


# An AttributeError makes `hasattr` false, which is how scikit-learn asks.
WITHOUT_PARTIAL_FIT: Any = property(_no_partial_fit)
