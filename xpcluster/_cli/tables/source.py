"""A table as a source: which columns are features, and which rows are data."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ..arrays import write_arrays
from ..profiles import Profile
from ..sources import PARQUET, WORKBOOKS, Clustering, Reading, Request, Source, distinct, find
from . import writing
from .grids import read_grid
from .layout import find_layout
from .numbers import BadCell, Numbers
from .spelling import MISSING, UNIT, UNKNOWN, is_number

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[Dd]")
_PERHAPS_IDENTIFIER = re.compile(r"(?i)(.*[\W_])?(no|nr|index|key)\.?|#|unnamed.*|__index.*")
_DATE = re.compile(r"(?i:(.*[\W_])?(date|datum)([\W_].*)?)|.*[a-z]Date")
_OURS = re.compile(r"(cluster|membership_\d+)(_\d+)?")


class TableSource(Source):
    writes = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npy")
    options = ("label", "header", "sep", "decimal", "encoding", "sheet")

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        suffix = path.suffix.lower()
        if reading.sheet is not None and suffix not in WORKBOOKS:
            raise ValueError(f"--sheet does not apply to {path}.")
        if reading.header is not None and suffix in PARQUET:
            raise ValueError(f"--header does not apply to {path}.")
        declared = frozenset(text.strip().lower() for text in reading.missing)
        self.grid = grid = read_grid(path, reading)
        try:
            self.layout = layout = find_layout(grid, reading.header, MISSING | declared)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        self.notes += grid.notes + layout.notes
        self.named = any(layout.names)
        self.all_names = distinct([_tidy(name) or f"column_{j + 1}" for j, name in enumerate(layout.names)])

        area = slice(layout.start, layout.stop), slice(len(layout.names))
        self.body = grid.cells[area]
        if not self.body.height:
            raise ValueError(f"{path}: The table has no rows of data.")
        self.blank = np.zeros(self.body.height, bool) if grid.has_schema else _blank_rows(self.body)
        stored = None if grid.numbers is None else grid.numbers[area]
        semicolons = grid.dialect is not None and grid.dialect.separator == ";"
        self.numbers = Numbers(self.body, stored, reading.decimal, MISSING | declared, semicolons)
        self._columns: dict[int, np.ndarray] = {}

        label = None if reading.label is None else self._read_classes(reading.label, declared)
        if label is not None:
            reading = replace(reading, exclude=[*reading.exclude, self.all_names[label]])
        chosen = self._choose(self.all_names, reading, self._why_not)
        if label is not None:
            self.left_out[self.all_names[label]] = "label"
        self.X = self._stack(chosen)
        self._columns.clear()

    def _column(self, j: int) -> np.ndarray:
        if j not in self._columns:
            dtype = self.body[:, j].dtype
            if dtype != pl.String and not dtype.is_numeric() and dtype not in (pl.Boolean, pl.Null):
                raise ValueError(f"Column {self.all_names[j]!r} of {self.path} holds {dtype}, not numbers.")
            try:
                self._columns[j] = self.numbers.read(j)
            except BadCell as cell:
                raise ValueError(self._explain(cell, j)) from None
        return self._columns[j]

    def _explain(self, cell: BadCell, j: int) -> str:
        row, name = self.layout.start + cell.row + 1, self.all_names[j]
        place = f"{self.path}: Row {row}, column {name!r} has {cell.text[:60]!r}"
        if cell.readings:
            point, comma = cell.readings
            return f"{place}. Pass --decimal . to read it as {point:.15g}, or --decimal , for {comma:.15g}."
        header = f", --header {row} if that row names the columns" if row <= 20 else ""
        cause = "a number like the others" if is_number(cell.text) else "a number"
        return (
            f"{place}, which is not {cause}. Correct it, or pass --missing {cell.text[:60]!r} to omit such "
            f"rows{header}, or --exclude {name!r}."
        )

    def _why_not(self, j: int) -> str | None:
        """Why a column is no feature, unless it is asked for."""
        if reason := self.numbers.why_not(j):
            return reason
        name, values = self.layout.names[j].strip(), self._column(j)
        if _OURS.fullmatch(name) or (name == "outlier" and "cluster" in self.all_names):
            return "an earlier result"
        if _DATE.fullmatch(name) and np.all((values > 10_000) | np.isnan(values)):
            return "dates"  # a spreadsheet's count of days, or digits such as 20240131
        if np.any(values[:100] > np.floor(values[:100])) or len(self.all_names) < 2:
            return None
        values = values[np.isfinite(values)]
        if len(values) > 4 and values[0] in (0, 1) and np.all(np.diff(values) == 1):
            return "row numbers"
        perhaps = _PERHAPS_IDENTIFIER.fullmatch(name) or (self.named and not name and j == 0)
        is_key = _IDENTIFIER.fullmatch(name) or (perhaps and 4 < len(values) == len(np.unique(values)))
        return "identifiers" if is_key else None

    def _stack(self, chosen: list[int]) -> np.ndarray:
        columns = [self._column(j) for j in chosen]
        rows = len(self.blank) - int(self.blank.sum())
        gaps = {
            name: rows - int(np.isfinite(each).sum()) for name, each in zip(self.names, columns, strict=True)
        }
        worst = max(gaps, key=gaps.__getitem__)
        if 5 * gaps[worst] > rows:
            self.notes.append(
                f"Column {worst!r} lacks a value in {gaps[worst]:,} of {rows:,} rows, which get no cluster. "
                f"--exclude {worst!r} would keep them."
            )
        X = pl.DataFrame(dict(zip(map(str, chosen), columns, strict=True))).to_numpy(order="c")
        return X[~self.blank] if rows < len(X) else X

    def _read_classes(self, label: str, declared: frozenset[str]) -> int:
        found = find([label], self.all_names, "--label")
        if len(found) != 1:
            raise ValueError(f"--label takes one column; got {label!r}.")
        cells = self.body[:, found[0]].filter(~self.blank)
        if cells.dtype.is_nested():
            raise ValueError(f"--label {label!r} holds {cells.dtype}, not classes.")
        cells = cells.cast(pl.String)
        tidy = {text: _tidy(text) for text in cells.drop_nulls().unique()}
        names = sorted({name for name in tidy.values() if name.lower() not in (*UNKNOWN, *declared)})
        values = pl.Series(names, dtype=pl.String).cast(pl.Float64, strict=False)
        self.class_names = names if values.has_nulls() else [names[j] for j in values.arg_sort()]
        position = {name: j for j, name in enumerate(self.class_names)}
        codes = {text: position.get(name, -1) for text, name in tidy.items()}
        self.classes = cells.replace_strict(codes, default=-1, return_dtype=pl.Int64).to_numpy()
        return found[0]

    @classmethod
    def memberships_path(cls, path: Path) -> Path | None:
        return super().memberships_path(path) if path.suffix.lower() == ".npy" else None

    def row_numbers(self) -> np.ndarray:
        return np.flatnonzero(~self.blank) + self.layout.start + 1

    def check_output(self, path: Path, k: int) -> None:
        writing.check(path.suffix.lower(), self.grid, self.body.width + k)

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        labels = clustering.labels
        assert labels is not None
        if request.path and request.path.suffix.lower() == ".npy":
            write_arrays(self, labels, clustering.model, request)
        elif request.path:
            added = {"cluster": np.where(labels < 0, np.nan, labels)}
            if clustering.outliers is not None:
                added["outlier"] = clustering.outliers
            if request.memberships:
                shares = np.where(labels[:, None] < 0, np.nan, clustering.model.predict_proba(self.X))
                added |= {f"membership_{j}": shares[:, j] for j in range(clustering.k)}
            with request.outputs.draft(request.path) as draft:
                writing.write(draft, self, self._beside_body(added))
        return Profile.of(self.X, labels, clustering.k, request.moments)

    def _beside_body(self, added: dict[str, np.ndarray]) -> pl.DataFrame:
        """New columns under names of their own, with a null for each blank row and each NaN."""
        columns = []
        for name, (kind, values) in zip(distinct(list(added), self.all_names), added.items(), strict=True):
            full = np.full(len(self.blank), np.nan)
            full[~self.blank] = values
            column = pl.Series(name, full, nan_to_null=True)
            columns.append(column if kind.startswith("membership") else column.cast(pl.Int32))
        return pl.DataFrame(columns)

    def typed(self, j: int) -> pl.Series | None:
        """A column of text as numbers, if that loses nothing: no leading zero, sign of a unit or digit."""
        cells = self.body[:, j]
        if self.numbers.why_not(j):
            return None
        if self.grid.numbers is None and cells.str.contains(rf"^\s*(?:0\d|\+|-?\d{{16,}}\s*$)|{UNIT}").any():
            return None
        try:
            values = pl.Series(self.numbers.read(j), nan_to_null=True)
        except BadCell:
            return None
        # What reads as missing keeps its spelling, unless it is a mere sign of that.
        lost = cells.filter(values.is_null()).drop_nulls().str.strip_chars().str.to_lowercase()
        return values if lost.is_in(list(MISSING)).all() else None


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", "").split()))


def _blank_rows(body: pl.DataFrame) -> np.ndarray:
    rows = pl.int_range(body.height, eager=True)
    for cells in body:  # each column looks only at the rows that are still in question
        cells = cells if len(rows) == len(cells) else cells.gather(rows)
        rows = rows.filter((cells.str.strip_chars() == "").fill_null(True))
        if not len(rows):
            break
    blank = np.zeros(body.height, bool)
    blank[rows.to_numpy()] = True
    return blank
