"""Text laid out to be read: tables as lines, and names cut to a length."""

import math
import unicodedata
from collections.abc import Sequence


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], room: float = math.inf) -> list[str]:
    """Right-aligned lines. Columns beyond `room` characters continue below, beside the first one."""
    columns = [_padded(cells) for cells in zip(header, *rows, strict=True)]
    parts = [columns[0]]
    for column in columns[1:]:
        if _width(parts[-1][0]) + _width(column[0]) + 2 > room:
            parts.append(columns[0])
        parts[-1] = [f"{line}  {cell}" for line, cell in zip(parts[-1], column, strict=True)]
    return [line for part in parts for line in ("", *part)][1:]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _padded(cells: Sequence[str]) -> list[str]:
    width = max(map(_width, cells))
    return [" " * (width - _width(cell)) + cell for cell in cells]


def _width(text: str) -> int:
    """The cells of a terminal that the text takes."""
    return sum(
        1 + (unicodedata.east_asian_width(each) in "WF") - bool(unicodedata.combining(each)) for each in text
    )
