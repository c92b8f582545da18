"""Where the table lies in a grid: below any title, its header and units, and above any totals."""

import re
from statistics import median_low
from typing import NamedTuple

import numpy as np
import polars as pl

from .grids import HEAD, Grid
from .spelling import TOTAL, is_number

_SUMMARY = re.compile(rf"((grand )?({TOTAL})|sum|mean|average):?", re.I)


class Layout(NamedTuple):
    """Rows are counted from 0."""

    header: int  # -1 for none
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

    @property
    def text(self) -> str:
        return repr(" ".join(self.cells).strip()[:60])


def find_layout(grid: Grid, header: int | None, missing: frozenset[str], keep_totals: bool) -> Layout:
    """The layout of a grid. `header` is the user's choice: a row counted from 1, or 0 for none."""
    height = grid.cells.height
    if grid.has_schema and height:
        return Layout(-1, grid.cells.columns, 0, height, [])
    if header and header > height:
        raise ValueError(f"--header {header} lies beyond the last row, which is row {height}.")
    skipped = header or 0
    count = max(40, min(HEAD, 20_000 // max(grid.cells.width, 1)))
    rows = [_survey(row, missing) for row in grid.cells.head(skipped + count).rows()]
    numeric = _numeric_columns(rows[skipped:], grid)
    anchor = _first_full_row(rows, numeric, skipped)
    extent = max(row.extent for row in rows[anchor:] if row.numbers)

    at = _find_header(rows, anchor, numeric, extent, grid) if header is None else header - 1
    start = at + 1
    while start < anchor and not _may_be_data(rows[start], numeric):
        start += 1
    # Names that repeat or leave gaps may be the upper level of a header, with years or the like below.
    upper = [rows[at].cells[j] for j in numeric if 0 < j < rows[at].extent]
    is_named = at >= 0 and len(set(upper) - {""}) == len(upper)
    if header is None and not is_named and _may_be_names(rows[start:], numeric):
        if at >= 0 or rows[start].cells != ["", *map(str, range(grid.cells.width - 1))]:
            raise ValueError(
                f"Row {start + 1} could be data or the names of the columns: {rows[start].text}. Pass "
                f"--header {start + 1} if it names them, or --header {at + 1} if it is data."
            )
        at = start  # as pandas writes an index and columns without names
        start += 1
    stop = _end(grid.cells, start, numeric, missing, keep_totals)

    names = [] if at < 0 else _names(rows[at], rows[start:stop], extent, grid, at)
    width = _width(grid, start, stop, at, names)
    outside = {n: _survey(grid.cells.row(n), missing) for n in (*range(start), *range(stop, height)[:20])}
    notes = [f"Row {n + 1} is not data: {row.text}." for n, row in outside.items() if row.filled and n != at]
    return Layout(at, (names + [""] * width)[:width], start, stop, notes[:8])


def _survey(values: tuple[str | None, ...], missing: frozenset[str]) -> _Row:
    row = [value or "" for value in values]
    filled = {j for j, cell in enumerate(row) if cell.strip()}
    numbers = {j for j in filled if is_number(row[j])}
    return _Row(row, filled, numbers, {j for j in filled - numbers if row[j].strip().lower() not in missing})


def _numeric_columns(rows: list[_Row], grid: Grid) -> set[int]:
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
        advice = "If it does, name its separator with --sep." if grid.widths else "Is it the right --sheet?"
        raise ValueError(f"The table has no rows of numbers. {advice}")
    return numeric


def _first_full_row(rows: list[_Row], numeric: set[int], skipped: int) -> int:
    """The first row that is surely data: as full as most, and more numbers than words."""
    data = [n for n in range(skipped, len(rows)) if rows[n].numbers]
    data = [n for n in data if len(rows[n].numbers & numeric) >= max(1, len(rows[n].words & numeric))] or data
    usual = median_low(len(rows[n].filled) for n in data)
    return next(n for n in data if len(rows[n].filled) >= usual)


def _may_be_data(row: _Row, numeric: set[int]) -> bool:
    if not row.filled or (row.cells[0].startswith("#") and 0 in row.words):
        return False
    if not "".join(row.cells).strip("-\u2013\u2014 "):  # a rule, or units of quantities that have none
        return False
    words, numbers = len(row.words & numeric), len(row.numbers & numeric)
    return numbers >= words and (numbers > 0 or len(row.filled) > 1)


def _find_header(rows: list[_Row], anchor: int, numeric: set[int], extent: int, grid: Grid) -> int:
    """The row of names: in the last run of wordy rows above the data, the one with most different cells."""
    columns = len(rows[anchor].filled)
    run: list[int] = []
    for number, row in enumerate(rows[:anchor]):
        if len(row.words & numeric) > len(row.numbers & numeric) and 2 * len(row.filled) > columns:
            run = [*run, number] if run and run[-1] == number - 1 else [number]
    if grid.dialect.separator == " ":  # a comment splits into words, and is a header if they fit the columns
        words = {n: rows[n].extent - (rows[n].cells[0] == "#") for n in run if rows[n].cells[0][:1] == "#"}
        run = [n for n in run if words.get(n, extent) == extent]
    if run:
        fits = [n for n in run if rows[n].extent <= extent + 1] or run
        return max(fits, key=lambda n: len(set(rows[n].cells[:extent]) - {""}))

    above = rows[anchor - 1]
    is_comment = above.cells[0].startswith(("#", "```"))
    if anchor and above.words and not is_comment and not _may_be_data(above, numeric):
        commas = ", or --sep ';' if commas are decimal" * (grid.dialect.separator == ",")
        raise ValueError(
            f"Row {anchor} has text in {len(above.filled)} of {columns} columns: {above.text}. Pass "
            f"--header {anchor} if it names them, or --header 0 if it is a title above no header{commas}."
        )
    return -1


def _may_be_names(rows: list[_Row], numeric: set[int]) -> bool:
    """Whether the first row's numbers could be years, hours, wavelengths or positions."""
    first, columns = rows[0], sorted(rows[0].numbers & numeric)
    cells = pl.Series([row.cells[j] for row in rows if row.numbers for j in columns], dtype=pl.String)
    if not columns or len(cells) == len(columns):
        return False
    floats = cells.str.strip_chars().str.replace(",", ".").cast(float, strict=False)
    values = floats.set(floats.is_infinite(), None).to_numpy().reshape(-1, len(columns))
    steps = np.diff(values, axis=1)
    rising = np.all(steps >= 0, axis=1) & np.any(steps > 0, axis=1)
    ordered = rising | np.all(steps < 0, axis=1)
    labels = [j for j in first.words if all(row.cells[j] != first.cells[j] for row in rows[1:])]
    if (rising[0] or (ordered[0] and len(columns) > 2)) and (labels or 0 not in first.filled):
        return True
    whole = np.all(values == np.floor(values), axis=1)
    years = whole & np.all(abs(values - 2000) <= 100, axis=1)
    even = rising & np.all(steps == 1, axis=1) if len(columns) < 3 else ordered & (np.ptp(steps, axis=1) == 0)
    traits = whole, years, even, ordered & (len(columns) > 5), rising & whole & (len(columns) > 2)
    return any(has[0] and has[1:].mean() < 0.1 for has in traits)  # and the rows below are otherwise


def _names(header: _Row, data: list[_Row], extent: int, grid: Grid, at: int) -> list[str]:
    """The header's cells, moved to stand over their columns."""
    names = header.cells[: header.extent]
    data = [row for row in data if row.filled]
    spaced = grid.dialect.separator == " "
    if spaced and names[:1] == ["#"] and len(names) == extent + 1:  # as numpy.savetxt writes
        return names[1:]
    widths = grid.widths[at : at + 1 + len(data)]
    if len(widths) > 2 and set(widths[1:]) - {0} == {widths[0] + 1} == {extent}:
        firsts = {row.cells[0] for row in data}  # R's row names: all different, no fractions, and no header
        fractions = sum(is_number(cell) and not cell.isdigit() for cell in firsts)
        if len(firsts) == len(data) > 2 * fractions:
            return ["", *names]
    if spaced and len(names) > extent:
        raise ValueError(
            f"Row {at + 1} has {len(names)} words for {extent} columns, up to {names[-1]!r}. Put names with "
            "spaces in quotes, or pass --header 0 to do without names."
        )
    return names


def _end(cells: pl.DataFrame, start: int, numeric: set[int], missing: frozenset[str], keep: bool) -> int:
    """Where the data stops, and only blank rows, remarks and (unless we `keep` them) totals follow."""
    for last in reversed(range(start, cells.height)):
        row = _survey(cells.row(last), missing)
        first = min(row.filled, default=0)
        summary = not keep and _SUMMARY.fullmatch(row.cells[first].strip())
        total = summary and (cells[start:, first] == row.cells[first]).sum() == 1  # and not a category
        remark = len(row.filled) == 1 < cells.width or row.cells[0].startswith(("#", "```"))
        if row.filled and not (total or (remark and first in row.words & numeric)):
            return last + 1
    raise ValueError("The table has no rows of data.")


def _width(grid: Grid, start: int, stop: int, header: int, names: list[str]) -> int:
    """The number of columns. In text, a longer row has a stray separator, which has shifted its cells."""
    body = grid.cells[start:stop]
    width = body.width
    while width > len(names) and not (body[:, width - 1].str.strip_chars() != "").any():
        width -= 1
    if start >= len(grid.widths):
        return width
    if header < 0:
        allowed = median_low(count for count in grid.widths[start:stop] if count)
    else:
        allowed = max(len(names), grid.widths[header] * (grid.dialect.separator != " "))
    if width > allowed:
        extra = body[:, width - 1]
        row = int((extra.str.strip_chars() != "").arg_true()[0])
        raise ValueError(
            f"Row {start + row + 1} has {extra[row]!r} in column {width}, but the table has {allowed} "
            "columns. Put a cell that holds the separator in quotes, or set --sep or --header."
        )
    return width
