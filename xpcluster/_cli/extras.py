"""The optional packages that the command needs, and how to get them."""

import sys
from importlib.util import find_spec
from pathlib import Path

MODULES = {
    "cli": ("chardet", "jinja2", "matplotlib", "polars", "pyarrow", "python_calamine", "typer", "xlsxwriter"),
    "geo": ("rasterio",),
}


class MissingExtra(Exception):
    pass


def require(extra: str) -> None:
    """Raise before any work is done, if some of an extra's packages are absent."""
    if absent := [module for module in MODULES[extra] if not find_spec(module)]:
        from importlib.metadata import distributions

        # Pip takes the extras of an installed package from its own record, and asks no index for it.
        package = "xpcluster" if any(distributions(name="xpcluster")) else Path(__file__).parents[2]
        raise MissingExtra(
            f"This needs the {extra} extra, for {', '.join(absent)}. Install it with:\n"
            f'  {sys.executable} -m pip install "{package}[{extra}]"'
        )
