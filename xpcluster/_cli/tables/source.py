"""A table as a source: which columns are features, and which rows are data."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ..._scores.profiles import Profile
from ..arrays import write_arrays
from ..sources import Clustering, Reading, Request, Source, added_columns, distinct, find
from ..wording import listing
from . import writing
from .keys import PERHAPS, why_key
from .spelling import TOTAL, UNKNOWN
from .table import Table, tidy
from .totals import find_totals

_OURS = re.compile(r"(cluster|membership_\d+)(_\d+)?")
_NAMING = re.compile("text|categ|enum|label|index|identifiers")  # among the reasons to leave a column out


class TableSource(Source):
    is_table = True
    writes = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npy")
    options = ("label", "header", "sep", "decimal", "encoding", "sheet", "totals", "keep_incomplete")

    def __init__(self, paths: list[Path], reading: Reading, table: Table | None = None) -> None:
        super().__init__(paths, reading)
        self.table = table = table or Table(self.path, reading)
        self.notes += table.notes
        self.named = any(table.layout.names)
        self._is_data = ~table.blank
        names = table.names
        label = [] if reading.label is None else [names[j] for j in find([reading.label], names, "--label")]
        chosen = self._choose(names, replace(reading, exclude=[*reading.exclude, *label]), self._why_not)
        self.left_out |= dict.fromkeys(label, "label")
        if doubtful := [repr(name) for name, why in self.left_out.items() if why == PERHAPS]:
            raise ValueError(
                f"{self.path}: The whole numbers in {listing(doubtful)} could be identifiers or dates. Leave "
                "them out with --exclude or, if they are measurements, list the features with --columns."
            )
        X = pl.DataFrame({str(j): table.read(j) for j in chosen}).to_numpy(order="c")
        self.X = X if self._is_data.all() else X[self._is_data]
        table.read.cache_clear()
        if reading.totals != "keep":
            self._omit_totals(reading.totals == "omit")
        if reading.label is not None:
            self._read_classes(label)

    def _why_not(self, j: int) -> str | None:
        """Why a column is no feature, unless it is asked for."""
        table, names = self.table, self.table.names
        if reason := table.why_not(j):
            return reason
        if _OURS.fullmatch(names[j]) or (names[j] in ("outlier", "distance") and "cluster" in names):
            return "an earlier result"
        if names[j] in table.grid.index or (self.named and not "".join(table.layout.names[: j + 1]).strip()):
            return "an index"
        return why_key(names[j], table.read(j)) if len(names) > 1 else None

    def _omit_totals(self, all_named: bool) -> None:
        text = self.text_columns(np.arange(len(self.X))).values()

        def matching(pattern: str) -> np.ndarray:
            found = [cells.str.contains(f"(?i){pattern}").fill_null(False).to_numpy() for cells in text]
            return np.any([np.zeros(len(self.X), bool), *found], axis=0)

        totals = find_totals(self.X, matching(rf"\b(?:{TOTAL})\b"))
        named, rows = matching(rf"^\s*sum\W*$|^.{{0,40}}\b(?:{TOTAL})\W*$"), self.row_numbers()
        if not all_named and len(doubtful := rows[named & ~totals]):
            raise ValueError(
                f"{self.path}: Row {doubtful[0]} is called a total, but is not the sum of other rows. Pass "
                "--totals omit to leave out such rows, or --totals keep if they are data."
            )
        if (totals := totals | named).any():
            self.notes.append(f"Rows left out as totals: {listing(list(map(str, rows[totals])))}.")
            self._is_data[self._is_data] = ~totals
            self.X = self.X[~totals]

    def _read_classes(self, label: list[str]) -> None:
        if len(label) != 1:
            raise ValueError(f"--label takes one column; got {label}.")
        cells = self.table.body[:, self.table.names.index(label[0])].filter(self._is_data)
        if not _may_be_text(cells):
            raise ValueError(f"--label {label[0]!r} holds {cells.dtype}, not classes.")
        cells = cells.cast(pl.String)
        tidied = {text: tidy(text) for text in cells.drop_nulls().unique()}
        unknown = *UNKNOWN, *self.table.declared
        names = sorted({name for name in tidied.values() if name.lower() not in unknown})
        values = pl.Series(names, dtype=pl.String).cast(pl.Float64, strict=False)
        self.class_names = names if values.has_nulls() else [names[j] for j in values.arg_sort()]
        position = {name: j for j, name in enumerate(self.class_names)}
        codes = {text: position.get(name, -1) for text, name in tidied.items()}
        self.classes = cells.replace_strict(codes, default=-1, return_dtype=pl.Int64).to_numpy()

    @classmethod
    def memberships_path(cls, path: Path) -> Path | None:
        return super().memberships_path(path) if path.suffix.lower() == ".npy" else None

    def row_numbers(self) -> np.ndarray:
        return np.flatnonzero(self._is_data) + self.table.layout.start + 1

    def text_columns(self, rows: np.ndarray) -> dict[str, pl.Series]:
        table, at = self.table, np.flatnonzero(self._is_data)[rows]
        return {
            name: cells.gather(at).cast(pl.String)
            for j, (name, cells) in enumerate(zip(table.names, table.body, strict=True))
            if name in self.left_out and _may_be_text(cells)
            if _NAMING.search(f"{self.left_out[name]} {table.why_not(j)}")
        }

    def table_for(self, path: Path) -> Table:
        """The table to write to `path`."""
        return self.table

    def check_output(self, path: Path, k: int) -> None:
        writing.check(path.suffix.lower(), self.table_for(path), k)

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        assert clustering.labels is not None
        if request.path and request.path.suffix.lower() == ".npy":
            write_arrays(self, clustering, request)
        elif request.path:
            table = self.table_for(request.path)
            added = added_columns(self, clustering, request)
            columns = []
            for name, kind in zip(distinct(list(added), table.names), added, strict=True):
                full = np.full(len(self._is_data), np.nan)
                full[self._is_data] = added[kind]
                column = pl.Series(name, full, nan_to_null=True)
                columns.append(column.cast(pl.Int32) if kind in ("cluster", "outlier") else column)
            with request.outputs.draft(request.path) as draft:
                writing.write(draft, table, pl.DataFrame(columns))
        return Profile.of(self.X, clustering.labels, clustering.k, request.moments)


def _may_be_text(cells: pl.Series) -> bool:
    return writing.is_plain(cells) and cells.dtype != pl.Duration
