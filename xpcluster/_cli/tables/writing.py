"""Writing a table again, row for row and values as written, with new columns on its right."""

import csv
import datetime
import io
import math
import re
import tempfile
import traceback
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from .spelling import MISSING, UNIT
from .table import Table

EXCEL_LIMITS = {"rows": 1_048_576, "columns": 16_384, "characters in a cell": 32_767}
_BLANK = "\uffff"  # marks a blank row until it is written; Unicode keeps this code out of text
_DATES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def is_plain(cells: pl.Series) -> bool:
    """Whether a column can be written as text. Extension types, such as pandas' periods, cannot."""
    if cells.dtype in (pl.Date, pl.Datetime):  # Python's calendar runs from the year 1 to 9999
        return cells.cast(pl.Date).to_physical().is_between(-719_161, 2_932_896).all()
    simple = pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null, pl.Time, pl.Duration
    return cells.dtype.is_numeric() or cells.dtype in simple


def check(suffix: str, table: Table, added: int) -> None:
    """Raise if the format of this ending cannot hold the table with `added` more columns."""
    if suffix in (".parquet", ".npy"):
        return
    for column in table.body:
        if not is_plain(column):
            raise ValueError(f"{suffix} cannot hold column {column.name!r} ({column.dtype}). Write .parquet.")
    if suffix == ".xlsx":
        cells = table.grid.cells
        lengths = cells.select(pl.col(pl.String).str.len_chars().max().fill_null(0)).to_numpy()
        sizes = cells.height + table.grid.has_schema, table.body.width + added, lengths.max(initial=0)
        for (what, most), size in zip(EXCEL_LIMITS.items(), sizes, strict=True):
            if size > most:
                raise ValueError(f"A workbook holds {most:,} {what}, not {size:,}. Write .csv or .parquet.")


def write(path: Path, table: Table, added: pl.DataFrame) -> None:
    writers = {".xlsx": _write_workbook, ".parquet": _write_parquet}
    writers.get(path.suffix.lower(), _write_text)(path, table, added)


def _around(table: Table, added: pl.DataFrame, typed: bool) -> tuple[list[list[Any]], list[list[Any]]]:
    """The rows above and below the data, with the new names in the header."""
    grid, layout = table.grid, table.layout
    if grid.has_schema:
        return [[*layout.names, *added.columns]], []

    def rows(span: slice) -> list[list[Any]]:
        found: Any = grid.values[span] if typed and grid.values else grid.cells[span].rows()
        return [
            list(row[: max((j + 1 for j, cell in enumerate(row) if cell not in (None, "")), default=0)])
            for row in found
        ]

    above, below = rows(slice(layout.start)), rows(slice(layout.stop, None))
    if layout.header >= 0:
        above[layout.header] = [*layout.names, *added.columns]
    while below and not below[-1]:
        below.pop()
    return above, below


def _write_text(path: Path, table: Table, added: pl.DataFrame) -> None:
    dialect, suffix = table.grid.dialect, path.suffix.lower()
    separator = dialect.separator or ","
    if suffix == ".tsv":
        separator = "\t"
    elif suffix == ".csv" and separator in "\t " and table.grid.path.suffix.lower() != ".csv":
        separator = ","
    if added.width > 1 and (table.decimal or "".join(table.marks_shown)) == ",":
        added = added.with_columns(pl.col(pl.Float64).cast(pl.String).str.replace(".", ",", literal=True))
    body = table.body.with_columns(pl.col(pl.Duration).dt.to_string("iso"))
    body = body.rename({name: f"{j}" for j, name in enumerate(body.columns)}).hstack(added)
    has_blanks = table.blank.any()
    if has_blanks:
        body = body.with_columns(body[:, 0].set(pl.Series(table.blank), _BLANK))
    above, below = _around(table, added, typed=False)
    newline, empty = dialect.newline, "NA" * (separator == " ")  # between spaces, an empty cell would vanish
    with path.open("w", encoding=dialect.encoding, newline="") as file:
        if dialect.declared:
            file.write(f"sep={separator}{newline}")
        writer = csv.writer(file, delimiter=separator, lineterminator=newline)
        writer.writerows(above)
        for piece in body.iter_slices(max(1, 2**20 // body.width)):
            text = piece.write_csv(
                include_header=False, separator=separator, null_value=empty, line_terminator=newline
            )
            file.write(re.sub(f"(?m)^{_BLANK}[^\r\n]*", "", text) if has_blanks else text)
        writer.writerows(below)


def typed_body(table: Table) -> pl.DataFrame:
    if table.grid.has_schema:
        return table.body
    return pl.DataFrame({name: _typed(table, j) for j, name in enumerate(table.names)})


def _write_parquet(path: Path, table: Table, added: pl.DataFrame) -> None:
    buffer = io.BytesIO()
    typed_body(table).hstack(added).write_parquet(buffer)
    path.write_bytes(buffer.getvalue())


def _typed(table: Table, j: int) -> pl.Series:
    """A column of text as numbers, if that loses nothing: no leading zero, unit, flag or digit."""
    cells, values = table.body[:, j], table.grid.values
    start, stop = table.layout.start, table.layout.stop
    telling = rf"^\s*(?:0\d|\+|-?\d{{16,}}\s*$)|{UNIT}|\s@?[a-zA-Z]"
    if not table.why_not(j) and (values or not cells.str.contains(telling).any()):
        with suppress(ValueError):
            numbers = pl.Series(table.read(j), nan_to_null=True)
            # What reads as missing keeps its spelling, unless it is a mere sign of that.
            if cells.filter(numbers.is_null()).str.strip_chars().str.to_lowercase().is_in(MISSING).all():
                whole = cells.str.strip_chars().cast(pl.Int64, strict=False)
                return whole if whole.count() == numbers.count() else numbers
    stored = [row[j] if row[j] != "" else None for row in (values or [])[start:stop]]
    return pl.Series(stored) if len({type(cell) for cell in stored} - {type(None)}) == 1 else cells


def _write_workbook(path: Path, table: Table, added: pl.DataFrame) -> None:
    body, values = table.body, table.grid.values
    rows: Iterable[Iterable[Any]] = body.iter_rows()
    if values:
        rows = (row[: body.width] for row in values[table.layout.start : table.layout.stop])
    elif not table.grid.has_schema:
        rows = (
            [text if number is None else number for text, number in zip(*pair, strict=True)]
            for pair in zip(rows, typed_body(table).iter_rows(), strict=True)
        )
    above, below = _around(table, added, typed=True)
    write_rows(path, chain(above, map(chain, rows, added.iter_rows()), below))


def write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Write a workbook of one sheet, in which text is never taken for a formula, a link or a number."""
    import xlsxwriter

    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        book = xlsxwriter.Workbook(buffer, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": text}) for kind, text in _DATES.items()}
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                kind = type(cell)
                if cell is None or cell == "":
                    continue
                if kind is bool:
                    sheet.write_boolean(i, j, cell)
                elif (kind is float and math.isfinite(cell)) or (kind in (int, Decimal) and abs(cell) < 1e15):
                    sheet.write_number(i, j, cell)
                elif (
                    kind in formats
                    and not getattr(cell, "tzinfo", None)
                    and getattr(cell, "year", 1900) >= 1900
                ):
                    sheet.write_datetime(i, j, cell, formats[kind])
                elif (text := str(cell)).startswith("<r>"):  # XlsxWriter would take this for its own markup
                    sheet.write_rich_string(i, j, "<", "r", text[2:])
                else:
                    sheet.write_string(i, j, text)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            traceback.clear_frames(error.args[0].__traceback__)  # closes its archive while the buffer is open
            raise error.args[0] from None
    path.write_bytes(buffer.getvalue())
