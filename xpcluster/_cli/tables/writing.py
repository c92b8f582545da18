"""Writing a table again, row for row and values as written, with new columns on its right."""

import csv
import datetime
import io
import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from .grids import Dialect, Grid

if TYPE_CHECKING:
    from .source import TableSource

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits
_BLANK = "\uffff"  # marks a blank row until it is written; Unicode keeps this code out of text
_DATES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def check(suffix: str, grid: Grid, width: int) -> None:
    """Raise if the format of this ending cannot hold the table."""
    if suffix in (".parquet", ".npy"):
        return
    for name, dtype in grid.cells.schema.items():
        if dtype.is_nested() or dtype == pl.Binary:
            raise ValueError(f"Column {name!r} holds {dtype}, which {suffix} cannot. Write .parquet or .npy.")
    if suffix == ".xlsx":
        text = grid.cells.select(pl.col(pl.String).str.len_chars().max().fill_null(0))
        for what, size, most in (
            ("rows", grid.cells.height + grid.has_schema, _MOST_ROWS),
            ("columns", width, _MOST_COLUMNS),
            ("characters in a cell", max(text.row(0)) if text.width else 0, _MOST_CHARACTERS),
        ):
            if size > most:
                raise ValueError(
                    f"A workbook holds {most:,} {what}, and this needs {size:,}. Write .csv or .parquet."
                )


def write(path: Path, table: "TableSource", added: pl.DataFrame) -> None:
    {".xlsx": _write_workbook, ".parquet": _write_parquet}.get(path.suffix.lower(), _write_text)(
        path, table, added
    )


def _around(
    table: "TableSource", added: pl.DataFrame, typed: bool
) -> tuple[list[list[Any]], list[list[Any]]]:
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
    if layout.header is not None:
        above[layout.header] = [*layout.names, *added.columns]
    while below and not below[-1]:
        below.pop()
    return above, below


def _write_text(path: Path, table: "TableSource", added: pl.DataFrame) -> None:
    dialect, suffix = table.grid.dialect or Dialect(), path.suffix.lower()
    separator = dialect.separator
    if suffix == ".tsv":
        separator = "\t"
    elif suffix == ".csv" and separator in "\t " and table.path.suffix.lower() != ".csv":
        separator = ","
    if (table.numbers.decimal or "".join(table.numbers.marks_shown) if added.width > 1 else "") == ",":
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


def _write_parquet(path: Path, table: "TableSource", added: pl.DataFrame) -> None:
    body = table.body
    if not table.grid.has_schema:
        body = pl.DataFrame({name: _with_type(table, j) for j, name in enumerate(table.all_names)})
    buffer = io.BytesIO()
    body.hstack(added).write_parquet(buffer)
    path.write_bytes(buffer.getvalue())


def _with_type(table: "TableSource", j: int) -> pl.Series:
    cells, values = table.body[:, j], table.typed(j)
    if values is not None:
        whole = cells.str.strip_chars().cast(pl.Int64, strict=False)
        return whole if whole.count() == values.count() else values
    if table.grid.values:
        stored = [
            row[j] if row[j] != "" else None
            for row in table.grid.values[table.layout.start : table.layout.stop]
        ]
        if len({type(cell) for cell in stored} - {type(None)}) == 1:
            return pl.Series(stored)
    return cells


def _write_workbook(path: Path, table: "TableSource", added: pl.DataFrame) -> None:
    above, below = _around(table, added, typed=True)
    body = ([*cells, *new] for cells, new in zip(_typed_rows(table), added.iter_rows(), strict=True))
    write_rows(path, chain(above, body, below))


def _typed_rows(table: "TableSource") -> Iterator[Iterable[Any]]:
    body, values = table.body, table.grid.values
    if values:
        return (row[: body.width] for row in values[table.layout.start : table.layout.stop])
    if table.grid.has_schema:
        return body.iter_rows()
    typed = [table.typed(j) for j in range(body.width)]
    numbers = pl.DataFrame({str(j): body[:, j] if each is None else each for j, each in enumerate(typed)})
    return (
        [cell if number is None else number for cell, number in zip(*pair, strict=True)]
        for pair in zip(body.iter_rows(), numbers.iter_rows(), strict=True)
    )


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
            raise error.args[0] from None
    path.write_bytes(buffer.getvalue())
