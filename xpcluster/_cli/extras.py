"""The optional packages that the command needs, and how to get them."""

import sys
from importlib.util import find_spec

MODULES = {
    "cli": ("chardet", "jinja2", "matplotlib", "polars", "pyarrow", "python_calamine", "typer", "xlsxwriter"),
    "geo": ("rasterio",),
}


class MissingExtra(Exception):
    pass


def require(extra: str) -> None:
    """Raise before any work is done, if some of an extra's packages are absent."""
    if absent := [module for module in MODULES[extra] if not find_spec(module)]:
        packages = " ".join(module.replace("_", "-") for module in absent)
        raise MissingExtra(
            f"This needs the {extra} extra. Install what is missing of it with:\n"
            f"  {sys.executable} -m pip install {packages}"
        )
