"""From columns of cells to columns of numbers. A cell that could be read in two ways is never guessed at."""

from functools import cached_property

import numpy as np
import polars as pl

from ..sources import thinned
from .spelling import GROUPING, NUMBER, PLAIN, UNIT, is_number, marks_of


class BadCell(Exception):
    """A cell that stops its column from being read. `readings` has two numbers if it is ambiguous."""

    def __init__(self, row: int, text: str, readings: tuple[float, ...] = ()) -> None:
        self.row, self.text, self.readings = row, text, readings


class Numbers:
    """Reads the columns of a table's body, which are given by position."""

    def __init__(
        self,
        cells: pl.DataFrame,
        stored: pl.DataFrame | None,
        decimal: str | None,
        missing: frozenset[str],
        semicolons: bool,
    ) -> None:
        """`stored` has the cells that a workbook holds as numbers. `semicolons` suggest decimal commas."""
        self.cells, self.stored, self.decimal, self.missing = cells, stored, decimal, missing
        self.semicolons = semicolons
        self._count = int(np.clip(20_000 // cells.width, 30, 300))  # cells by which a column is judged
        self._samples: dict[int, list[str]] = {}

    def why_not(self, column: int) -> str | None:
        """None for a column of numbers, even with some bad cells; otherwise what it holds."""
        cells = self.cells[:, column]
        if cells.null_count() == len(cells):
            return "empty"
        if cells.dtype != pl.String:
            return None if cells.dtype.is_numeric() else str(cells.dtype.base_type()).lower()
        sample = self._sample(column)
        stored = 0.0 if self.stored is None else self.stored[:, column].count()
        if not sample:
            return None if stored else "empty"
        share = sum(map(is_number, sample)) / len(sample)
        text = self._text(column).count() if stored else 1
        if 2 * (stored + share * text) >= stored + text:
            return None
        word = next(cell for cell in sample if not is_number(cell))
        return f"mostly text, such as {word[:20]!r}" if share or stored else "text"

    def read(self, column: int) -> np.ndarray:
        """The column's numbers, with NaN for the missing ones."""
        cells = self._text(column)
        if cells.dtype != pl.String:
            values = cells.cast(pl.Float32 if cells.dtype == pl.Float32 else pl.Float64)
        else:
            values = self._parse(cells, column)
        if self.stored is not None:
            values = values.fill_null(self.stored[:, column])
        result = values.to_numpy()
        codes = pl.Series(list(self.missing)).cast(values.dtype, strict=False).drop_nulls()
        if len(codes := codes.filter(codes.is_finite())):
            return np.where(np.isin(result, codes.to_numpy()), np.nan, result)
        return result

    def mark(self, column: int) -> str | None:
        """The column's decimal mark, if the user, its own cells or else the other columns show one."""
        shown = self._marks_shown(column) or self.marks_shown
        return self.decimal or (next(iter(shown)) if len(shown) == 1 else None)

    @cached_property
    def marks_shown(self) -> set[str]:
        """The decimal marks that cells of the numeric columns can only be read with."""
        return set().union(*(self._marks_shown(j) for j in range(self.cells.width) if not self.why_not(j)))

    def _marks_shown(self, column: int) -> set[str]:
        return {marks for cell in self._sample(column) if len(marks := marks_of(cell)) == 1}

    def _text(self, column: int) -> pl.Series:
        cells = self.cells[:, column]
        return cells if self.stored is None else cells.set(self.stored[:, column].is_not_null(), None)

    def _sample(self, column: int) -> list[str]:
        """Cells of text from all over the column, without the missing ones."""
        if column not in self._samples:
            cells, sample = self._text(column).drop_nulls(), []
            if cells.dtype == pl.String:
                sample = [cell for cell in self._spread(cells) if cell.strip().lower() not in self.missing]
                if len(sample) < 20 and len(cells) > self._count:
                    sample = self._spread(cells.filter(~self._is_missing(cells.str.strip_chars())))
            self._samples[column] = sample
        return self._samples[column]

    def _spread(self, cells: pl.Series) -> list[str]:
        return cells.gather(thinned(len(cells), self._count)).to_list()

    def _is_missing(self, cells: pl.Series) -> pl.Series:
        return cells.str.to_lowercase().is_in(list(self.missing))

    def _parse(self, cells: pl.Series, column: int) -> pl.Series:
        """Plain numbers are cast at once, and only the other cells meet the patterns."""
        mark = self.mark(column)
        if mark is None and "," not in self.marks_shown and not self.semicolons:
            point_is_decimal = True
        else:
            point_is_decimal = mark == "."
        if any(cell != cell.strip() for cell in self._sample(column)):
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
        known = ~self._is_missing(text)
        values = values.scatter(rows.filter(~known), None)
        rows, text = rows.filter(known), text.filter(known)
        point, comma = _under(".", text), _under(",", text)
        if mark is None:
            doubtful = (point != comma).fill_null(False)
            if point_is_decimal:
                doubtful &= text.str.contains(",", literal=True)
            if doubtful.any():
                at = doubtful.arg_true()[0]
                raise BadCell(rows[at], text[at], (point[at], comma[at]))
        read = comma.fill_null(point) if mark == "," else point.fill_null(comma)
        bad = read.is_null()
        units = text.str.extract(f"({UNIT})").fill_null("")
        if (units != "").any():  # 12% beside 0.12, or dollars beside euros, cannot be compared
            usual = "" if values.count() > len(rows) else units.mode().sort()[0]
            bad |= (units != usual) & (read != 0)
            unmarked = (values.is_not_null() & (values != 0) & ~hard).arg_true()
            if usual and len(unmarked):
                raise BadCell(unmarked[0], cells[unmarked[0]])
        if bad.any():
            at = bad.arg_true()[0]
            raise BadCell(rows[at], text[at])
        return values.scatter(rows, read)


def _under(mark: str, text: pl.Series) -> pl.Series:
    """The cells as numbers with this decimal mark; null where they are none."""
    grouping = "," if mark == "." else "."
    bare = text.str.replace_all(rf"[{grouping}{GROUPING}\s]|{UNIT}", "").str.replace_many(PLAIN)
    bare = bare.str.replace("^(.*)-$", "-${1}")
    values = bare.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    return values.set(~text.str.contains(NUMBER[mark]), None)
