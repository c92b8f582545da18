"""Several tables as one. Each is read in its own layout, and the first says which columns are features."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from .sources import Reading, Source
from .tables import TableSource
from .tables.grids import Dialect
from .tables.table import Table
from .tables.writing import typed_body


class JoinedTables(TableSource):
    def __init__(self, paths: list[Path], reading: Reading) -> None:
        Source.__init__(self, paths, reading)
        first = TableSource(paths[:1], reading)
        self.names, self.named, self.left_out = first.names, first.named, first.left_out
        self.parts = [first]
        for path in paths[1:]:
            table = Table(path, reading)
            if odd := set(table.names) ^ set(first.table.names):
                raise ValueError(f"Only one of {self.path} and {path} has the column {min(odd)!r}.")
            self.parts.append(TableSource([path], replace(reading, columns=self.names, exclude=()), table))
        self.notes = [f"{part.path}: {note}" for part in self.parts for note in part.notes]
        self.X = np.concatenate([part.X for part in self.parts])
        self._is_data = np.concatenate([part._is_data[~part.table.blank] for part in self.parts])
        if reading.label is not None:
            self.class_names = list(dict.fromkeys(name for part in self.parts for name in part.class_names))
            codes = {name: code for code, name in enumerate(self.class_names)}
            self.classes = np.concatenate(
                [np.array([*map(codes.get, part.class_names), -1])[part.classes] for part in self.parts]
            )

    def row_numbers(self) -> np.ndarray:
        """The rows of the output, whose header is row 1."""
        return np.flatnonzero(self._is_data) + 2

    def text_columns(self, rows: np.ndarray) -> dict[str, pl.Series]:
        starts = np.cumsum([0, *(len(part.X) for part in self.parts)])
        pieces = [
            pl.DataFrame(part.text_columns(own - start))
            for part, start, own in zip(
                self.parts, starts, np.split(rows, np.searchsorted(rows, starts[1:])), strict=False
            )
        ]
        shared = [name for name in pieces[0].columns if all(name in piece for piece in pieces)]
        return pl.concat(piece.select(shared) for piece in pieces).to_dict()

    def table_for(self, path: Path) -> Table:
        """One header and all rows. Cells of text stay as written if the files are written alike."""
        tables = [part.table for part in self.parts]
        joint = copy(tables[0])
        as_written = path.suffix.lower() in (".csv", ".tsv", ".txt") and all(
            not table.grid.has_schema and table.grid.dialect == joint.grid.dialect for table in tables
        )
        bodies = []
        for table in tables:
            body = table.body if as_written else typed_body(table)
            named = body.rename(dict(zip(body.columns, table.names, strict=True)))
            bodies.append(named.select(joint.names).filter(~table.blank))
        try:
            joint.body = pl.concat(bodies, how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"The files' columns have types that cannot be joined: {error}") from error
        joint.blank = np.zeros(joint.body.height, bool)
        joint.layout = joint.layout._replace(names=joint.names)
        dialect = joint.grid.dialect if as_written else Dialect()
        joint.grid = replace(joint.grid, cells=joint.body, dialect=dialect, values=None, has_schema=True)
        joint.decimal = joint.decimal if as_written else "."
        return joint
