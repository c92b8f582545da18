"""A quicker import of scikit-learn, whose base classes are all that the commands use of it."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def import_sklearn() -> None:
    """It loads scipy.stats and any pandas for its own later use, which takes longer than most fits do."""

    def load_after_all(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get("scipy.stats") is stats:
            del sys.modules["scipy.stats"]
        return getattr(import_module("scipy.stats"), name)

    stats = ModuleType("scipy.stats")
    vars(stats)["__getattr__"] = load_after_all
    stand_ins: dict[str, Any] = {"scipy.stats": stats, "pandas": None}  # None reads as "not installed"
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    try:
        import_module("sklearn.base")
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules[name] is stand_in:
                del sys.modules[name]
