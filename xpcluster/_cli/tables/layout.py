"""Where the table lies in a grid: below any title, its header and units, and above any totals."""

import re
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import polars as pl

from .grids import HEAD, Grid
from .spelling import is_number

_TOTALS = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average|\u5408\u8ba1|\u603b\u8ba1):?", re.I)


class Layout(NamedTuple):
    """Rows are counted from 0."""

    header: int | None
    names: list[str]  # as written, one for each column of the table; empty where there is none
    start: int  # the first row of data
    stop: int
    notes: list[str]


class _Row(NamedTuple):
    cells: list[str]
    filled: set[int]
    numbers: set[int]
    words: set[int]  # the columns that hold neither a number nor a sign of a missing one

    @property
    def extent(self) -> int:
        return max(self.filled, default=-1) + 1


def find_layout(grid: Grid, header: int | None, missing: frozenset[str]) -> Layout:
    """The layout of a grid. `header` is the user's choice: a row counted from 1, or 0 for none."""
    height = grid.cells.height
    if grid.has_schema:
        return Layout(None, grid.cells.columns, 0, height, [])
    if header and header > height:
        raise ValueError(f"--header {header} lies beyond the last row, which is row {height}.")
    skipped = header or 0
    count = max(40, min(HEAD, 20_000 // max(grid.cells.width, 1)))
    rows = _survey(grid.cells.head(skipped + count), missing)
    numeric = _numeric_columns(rows[skipped:])
    anchor = _first_full_row(rows, numeric, skipped)
    extent = max(row.extent for row in rows[anchor:] if row.numbers)

    if header is None:
        at = _find_header(rows, anchor, numeric, extent, grid)
    else:
        at = header - 1 if header else None
    start = 0 if at is None else at + 1
    while start < anchor and not _may_be_data(rows[start], numeric):
        start += 1
    stop = _end(grid.cells, start, numeric, missing)

    names = [] if at is None else _names(rows[at], rows[start:stop], extent, grid, at)
    width = _width(grid, start, stop, at, names)
    notes = [
        f"Row {number + 1} is not data: {' '.join(row.cells).strip()[:60]!r}."
        for first, outside in ((0, rows[:start]), (stop, _survey(grid.cells[stop:], missing)))
        for number, row in enumerate(outside, first)
        if row.filled and number != at
    ]
    return Layout(at, (names + [""] * width)[:width], start, stop, notes[:8])


def _survey(cells: pl.DataFrame, missing: frozenset[str]) -> list[_Row]:
    rows = []
    for values in cells.iter_rows():
        row = [value or "" for value in values]
        filled = {j for j, cell in enumerate(row) if cell.strip()}
        numbers = {j for j in filled if is_number(row[j])}
        words = {j for j in filled - numbers if row[j].strip().lower() not in missing}
        rows.append(_Row(row, filled, numbers, words))
    return rows


def _numeric_columns(rows: list[_Row]) -> set[int]:
    """The columns that are mostly numbers, in the lower of the rows that have any."""
    if not any(row.filled for row in rows):
        raise ValueError("The table has no rows of data.")
    rows = [row for row in rows if row.numbers]
    rows = rows[len(rows) // 3 :]
    numeric = {
        j
        for j in set().union(*(row.numbers for row in rows))
        if sum(j in row.numbers for row in rows) >= sum(j in row.words for row in rows)
    }
    if not numeric:
        raise ValueError(
            "The table has no rows of numbers. If it does, name its separator with --sep or its header "
            "row with --header."
        )
    return numeric


def _first_full_row(rows: list[_Row], numeric: set[int], skipped: int) -> int:
    """The first row that is surely data: as full as most, and more numbers than words."""
    data = [
        (number, row)
        for number, row in enumerate(rows[skipped:], skipped)
        if row.numbers & numeric and len(row.numbers & numeric) >= len(row.words & numeric)
    ] or [(number, row) for number, row in enumerate(rows[skipped:], skipped) if row.numbers]
    usual = median_low(len(row.filled) for _, row in data)
    return next(number for number, row in data if len(row.filled) >= usual)


def _may_be_data(row: _Row, numeric: set[int]) -> bool:
    if not row.filled or (row.cells[0].startswith("#") and 0 in row.words):
        return False
    if not "".join(row.cells).strip("-\u2013\u2014 "):  # a rule, or units of quantities that have none
        return False
    words, numbers = len(row.words & numeric), len(row.numbers & numeric)
    return numbers >= words and (numbers > 0 or len(row.filled) > 1)


def _find_header(rows: list[_Row], anchor: int, numeric: set[int], extent: int, grid: Grid) -> int | None:
    """The row of names: in the last run of wordy rows above the data, the one with most different cells."""
    columns = len(rows[anchor].filled)
    run: list[int] = []
    for number, row in enumerate(rows[:anchor]):
        if len(row.words & numeric) > len(row.numbers & numeric) and 2 * len(row.filled) > columns:
            run = [*run, number] if run and run[-1] == number - 1 else [number]
    if _spaced(grid):  # a comment splits into words, and is a header only if they fit the columns
        run = [n for n in run if not rows[n].cells[0].startswith("#") or _after_hash(rows[n]) == extent]
    if run:
        fits = [n for n in run if rows[n].extent <= extent + 1] or run
        return max(fits, key=lambda n: len(set(rows[n].cells[:extent]) - {""}))

    above = rows[anchor - 1]
    is_comment = above.cells[0].startswith(("#", "```"))
    if anchor and above.words and not is_comment and not _may_be_data(above, numeric):
        first, commas = min(above.words), grid.dialect and grid.dialect.separator == ","
        raise ValueError(
            f"Row {anchor} has text in {len(above.filled)} of {columns} columns, {above.cells[first]!r} in "
            f"column {first + 1}. Pass --header {anchor} if it names the columns, or --header 0 if it is a "
            "title and the table has no header" + (", or --sep ';' if commas are decimal." if commas else ".")
        )
    if _may_be_names(rows[anchor], rows[anchor + 1 :], numeric):
        first, at = min(rows[anchor].numbers & numeric), anchor + 1
        raise ValueError(
            f"Row {at} could be data or the names of the columns, from {rows[anchor].cells[first]!r} in "
            f"column {first + 1} on. Pass --header {at} if it names them, or --header 0 if it is data."
        )
    return None


def _may_be_names(row: _Row, below: list[_Row], numeric: set[int]) -> bool:
    """Whether a row of numbers looks like years, wavelengths or positions, as the rows below do not."""

    def steps(row: _Row) -> list[float]:
        try:
            return [
                b - a for a, b in pairwise(float(row.cells[j].replace(",", ".")) for j in sorted(numeric))
            ]
        except ValueError:
            return []

    def is_series(row: _Row) -> bool:
        gaps = steps(row)
        return bool(gaps) and min(gaps) * max(gaps) > 0 and (len(gaps) > 5 or max(gaps) - min(gaps) < 1e-9)

    def is_whole(row: _Row) -> bool:
        return all(row.cells[j].strip().isdigit() for j in row.numbers)

    if not row.cells[0].strip():  # the corner above an index
        numeric = numeric - {0}
    if not is_series(row) or (2 * sum(map(is_series, below)) > len(below) and len(numeric) > 2):
        return False
    if len(numeric) > 2:
        return True
    return (
        is_whole(row)
        and abs(steps(row)[0]) == 1
        and not any(is_whole(each) for each in below if each.numbers)
    )


def _spaced(grid: Grid) -> bool:
    return grid.dialect is not None and grid.dialect.separator == " "


def _after_hash(row: _Row) -> int:
    return row.extent - (row.cells[0] == "#")


def _names(header: _Row, data: list[_Row], extent: int, grid: Grid, at: int) -> list[str]:
    """The header's cells, moved to stand over their columns."""
    names = header.cells[: header.extent]
    data = [row for row in data if row.filled]
    if _spaced(grid) and names[:1] == ["#"] and len(names) == extent + 1:  # as numpy.savetxt writes
        return names[1:]
    if grid.widths and at < len(grid.widths) and grid.widths[at] == extent - 1:
        firsts = [row.cells[0] for row in data]
        counting = firsts == [str(number + 1) for number in range(len(firsts))]
        wordy = len(set(firsts)) == len(firsts) and not any(map(is_number, firsts))
        if (counting or wordy) and all(row.extent == extent for row in data):  # R gives row names no header
            return ["", *names]
    if _spaced(grid) and len(names) > extent:
        raise ValueError(
            f"Row {at + 1} has {len(names)} words for {extent} columns, up to {names[-1]!r}. Put names with "
            "spaces in quotes, or pass --header 0 to do without names."
        )
    return names


def _end(cells: pl.DataFrame, start: int, numeric: set[int], missing: frozenset[str]) -> int:
    """Where the data stops, and only blank rows, remarks and totals follow."""
    stop = cells.height
    while stop > start:
        for row in reversed(_survey(cells[max(start, stop - 20) : stop], missing)):
            first = min(row.filled, default=0)
            total = first in row.words and _TOTALS.fullmatch(row.cells[first].strip())
            remark = first in row.words and not row.numbers & numeric and len(row.filled) == 1 < cells.width
            comment = 0 in row.words and row.cells[0].startswith(("#", "```")) and 0 in numeric
            if row.filled and not (
                (total and cells.height - stop < 8) or (remark and first in numeric) or comment
            ):
                return stop
            stop -= 1
    raise ValueError("The table has no rows of data.")


def _width(grid: Grid, start: int, stop: int, header: int | None, names: list[str]) -> int:
    """The number of columns. In text, a longer row has a stray separator, which has shifted its cells."""
    body = grid.cells[start:stop]
    width = body.width
    while width > len(names) and not (body[:, width - 1].str.strip_chars() != "").any():
        width -= 1
    if grid.widths is None or start >= len(grid.widths):
        return width
    if header is None:
        allowed = median_low(count for count in grid.widths[start:stop] if count)
    else:
        allowed = max(len(names), grid.widths[header] * (not _spaced(grid)))
    if width > allowed:
        extra = body[:, width - 1]
        row = int((extra.str.strip_chars() != "").arg_true()[0])
        raise ValueError(
            f"Row {start + row + 1} has {extra[row]!r} in column {width}, but the table has {allowed} "
            "columns. Put a cell that holds the separator in quotes, or set --sep or --header."
        )
    return width
