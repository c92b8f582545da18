"""A table and its columns as numbers. A cell that could be read in two ways is never guessed at."""

import unicodedata
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ..sources import Reading, distinct, thinned
from .grids import read_grid, without_flags
from .layout import find_layout
from .spelling import GROUPING, MISSING, NUMBER, PLAIN, UNIT, is_number, marks_of


class Table:
    """The table in a file. Its columns are given by position."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.grid = grid = read_grid(path, reading)
        self.decimal = reading.decimal
        self.declared = [text.strip().lower() for text in reading.missing]
        self.missing = frozenset((*MISSING, *self.declared))
        bare = without_flags(grid)
        header = 1 if reading.header is None and bare is not grid else reading.header
        try:
            self.layout = layout = find_layout(bare, header, self.missing, reading.totals == "keep")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        self.notes = bare.notes + layout.notes
        self.names = distinct([tidy(name) or f"column_{j + 1}" for j, name in enumerate(layout.names)])
        area = slice(layout.start, layout.stop), slice(len(self.names))
        self.body = grid.cells[area]  # as written
        self.cells = bare.cells[area]
        self.stored = None if grid.numbers is None else grid.numbers[area]
        self.blank = np.full(self.body.height, not grid.has_schema)
        for cells in self.body:  # each column looks only at the rows that are still in question
            if self.blank.any():
                self.blank[self.blank] = cells.filter(self.blank).str.strip_chars().fill_null("") == ""
        self.read = cache(self._read)
        self._sample = cache(self._take_sample)

    def why_not(self, column: int) -> str | None:
        """None for a column of numbers, even with some bad cells; otherwise what it holds."""
        cells = self.cells[:, column]
        if cells.dtype != pl.String and cells.count():
            return None if cells.dtype.is_numeric() else str(cells.dtype.base_type()).lower()
        sample = self._sample(column, self.stored is not None)
        words = [cell for cell in sample if not is_number(cell)]
        if 2 * len(words) <= len(sample):
            return None if sample else "empty"
        return "text" if words == sample else f"mostly text, such as {words[0][:20]!r}"

    def _read(self, column: int) -> np.ndarray:
        """The column's numbers, with NaN for the missing ones."""
        cells = self._text(column)
        if cells.dtype == pl.String:
            values = self._parse(cells, column)
        elif cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            values = cells.cast(pl.Float32 if cells.dtype == pl.Float32 else pl.Float64)
        else:
            raise ValueError(f"{self.grid.path}: {self.names[column]!r} holds {cells.dtype}, not numbers.")
        if self.stored is not None:
            values = values.fill_null(self.stored[:, column])
        if self.declared:  # -999 also stands for -999.0
            codes = pl.Series(self.declared).cast(values.dtype, strict=False)
            values = values.set(values.is_in(codes.to_list()), None)
        return values.to_numpy()

    @cached_property
    def marks_shown(self) -> set[str]:
        """The decimal marks that cells of the numeric columns can only be read with."""
        return set().union(*(self._marks_shown(j) for j in range(self.cells.width) if not self.why_not(j)))

    def _marks_shown(self, column: int) -> set[str]:
        return {marks for cell in self._sample(column, False) if len(marks := marks_of(cell)) == 1}

    def _text(self, column: int) -> pl.Series:
        cells = self.cells[:, column]
        return cells if self.stored is None else cells.set(self.stored[:, column].is_not_null(), None)

    def _take_sample(self, column: int, with_stored: bool) -> list[str]:
        """Cells of text from all over the column, without the missing ones."""
        cells = (self.cells[:, column] if with_stored else self._text(column)).drop_nulls()
        count = int(np.clip(20_000 // self.cells.width, 30, 300))
        spread = cells[thinned(len(cells), 10 * count)].to_list() if cells.dtype == pl.String else []
        sample = [cell for cell in spread if cell.strip().lower() not in self.missing]
        return sample[:: len(sample) // count or 1]

    def _parse(self, cells: pl.Series, column: int) -> pl.Series:
        """Plain numbers are cast at once, and only the other cells meet the patterns."""
        shown = self._marks_shown(column) or self.marks_shown  # by its own cells, or else by other columns
        mark = self.decimal or (next(iter(shown)) if len(shown) == 1 else None)
        semicolons = self.grid.dialect.separator == ";"  # they go with decimal commas
        point_is_decimal = mark == "." or not (mark or semicolons or "," in self.marks_shown)
        if any(cell != cell.strip() for cell in self._sample(column, False)):
            cells = cells.str.strip_chars()
        plain = cells.str.replace(",", ".", literal=True) if mark == "," else cells
        values = plain.cast(pl.Float64, strict=False)
        hard = values.is_null() & cells.is_not_null()
        if not point_is_decimal:
            hard |= cells.str.contains(".", literal=True).fill_null(False)
        if not hard.any():
            return values

        rows = hard.arg_true()
        text = cells.gather(rows).str.strip_chars()
        known = ~text.str.to_lowercase().is_in(list(self.missing))
        values = values.scatter(rows.filter(~known), None)
        rows, text = rows.filter(known), text.filter(known)
        point, comma = _under(".", text), _under(",", text)
        if mark is None:
            doubtful = (point != comma).fill_null(False)
            if point_is_decimal:
                doubtful &= text.str.contains(",", literal=True)
            if doubtful.any():
                at = doubtful.arg_true()[0]
                raise ValueError(
                    f"{self._place(rows[at], column)}. Pass --decimal . to read it as {point[at]:.15g}, or "
                    f"--decimal , for {comma[at]:.15g}."
                )
        read = comma.fill_null(point) if mark == "," else point.fill_null(comma)
        bad = read.is_null()
        units = text.str.extract(f"({UNIT})").fill_null("")
        if (units != "").any():  # 12% beside 0.12, or dollars beside euros, cannot be compared
            usual = "" if values.count() > len(rows) else units.mode().sort()[0]
            bad |= (units != usual) & (read != 0)
            unmarked = (values.is_not_null() & (values != 0) & ~hard).arg_true()
            if usual and len(unmarked):
                raise self._bad_cell(unmarked[0], column)
        if bad.any():
            raise self._bad_cell(rows.filter(bad)[0], column)
        return values.scatter(rows, read)

    def _place(self, row: int, column: int) -> str:
        number, text = self.layout.start + row + 1, self.cells[row, column].strip()[:60]
        return f"{self.grid.path}: Row {number}, column {self.names[column]!r} has {text!r}"

    def _bad_cell(self, row: int, column: int) -> ValueError:
        number, text = self.layout.start + row + 1, self.cells[row, column].strip()[:60]
        header = "" if self.grid.has_schema or row > 20 else f", --header {number} if it names the columns"
        cause = "a number like the others" if is_number(text) else "a number"
        return ValueError(
            f"{self._place(row, column)}, which is not {cause}. Correct it, or pass --missing {text!r} to "
            f"omit such rows{header}, or --exclude {self.names[column]!r}."
        )


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", "").split()))


def _under(mark: str, text: pl.Series) -> pl.Series:
    """The cells as numbers with this decimal mark; null where they are none."""
    grouping = "," if mark == "." else "."
    bare = text.str.replace_all(rf"[{grouping}{GROUPING}\s]|{UNIT}", "").str.replace_many(PLAIN)
    bare = bare.str.replace("^(.*)-$", "-${1}")
    values = bare.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    return values.set(~text.str.contains(NUMBER[mark]), None)
