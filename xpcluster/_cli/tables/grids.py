"""From a file to a grid of cells, with nothing interpreted yet."""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ..sources import PARQUET, WORKBOOKS, Reading
from .spelling import is_number

HEAD = 1000  # the rows by which a table's shape is judged
_SEPARATORS = "\t;|,"
_MISTAKEN = ("cp949", "cp1257", "koi8-r", "koi8-u")  # encodings that are found in Western text
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}


class Dialect(NamedTuple):
    """How a text file is written. The separator " " stands for any run of spaces and tabs."""

    separator: str = ""  # none in a workbook or Parquet
    encoding: str = "utf-8"
    newline: str = "\n"
    declared: bool = False  # whether a first line such as "sep=;" tells Excel the separator


@dataclass
class Grid:
    """Every row of a file, blank ones and titles too, so that row numbers are a spreadsheet's."""

    path: Path
    cells: pl.DataFrame  # text, and null where empty; typed columns from Parquet
    dialect: Dialect = field(default_factory=Dialect)
    widths: list[int] = field(default_factory=list)  # of text: the number of fields in its first rows
    values: list[list[Any]] | None = None  # of a workbook: the cells with their types
    numbers: pl.DataFrame | None = None  # of a workbook: the cells that are stored as numbers
    has_schema: bool = False  # whether the columns of `cells` bear the table's own names
    index: list[Any] = field(default_factory=list)  # of Parquet: the columns that were pandas' index
    notes: list[str] = field(default_factory=list)


def read_grid(path: Path, reading: Reading) -> Grid:
    suffix = path.suffix.lower()
    foreign = ["sep", "encoding"] if suffix in WORKBOOKS else ["sheet"]
    for option in ["sep", "encoding", "sheet", "header"] if suffix in PARQUET else foreign:
        if getattr(reading, option) is not None:
            raise ValueError(f"--{option} does not apply to {path}.")
    if suffix not in PARQUET:
        return _read_workbook(path, reading.sheet) if suffix in WORKBOOKS else _read_text(path, reading)
    try:
        cells = pl.read_parquet(path.absolute(), glob=False)
        with path.open("rb") as file:
            pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    return Grid(path, cells, has_schema=True, index=pandas.get("index_columns", []))


def without_flags(grid: Grid) -> Grid:
    """A table from Eurostat without the status letters after its values. Elsewhere, letters may be units."""
    first = grid.cells.row(0) if grid.widths and grid.cells.height else ()
    if not any(re.search(r"\w\\(time|TIME_PERIOD|geo)\s*$", cell or "") for cell in first):
        return grid
    cells = grid.cells.select(pl.all().str.replace(r"^\s*([-\d.]+|:) [a-z]*(?:\|?@?[A-Z])?\s*$", "${1}"))
    return replace(grid, cells=cells, notes=[*grid.notes, "Eurostat's flags were ignored."])


def _frame(rows: list[list[Any]], dtype: Any = pl.String) -> pl.DataFrame:
    width = max(map(len, rows), default=0)
    columns = ([row[j] if j < len(row) and row[j] != "" else None for row in rows] for j in range(width))
    return pl.DataFrame([pl.Series(str(j), cells, dtype) for j, cells in enumerate(columns)])


# Text


def _read_text(path: Path, reading: Reading) -> Grid:
    text, encoding = _decode(path, reading.encoding)
    newline = "\n"
    if "\r" in text:
        newline = "\r\n" if "\r\n" in text else "\n"
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if declared := re.match(r"sep=(.)\n", text):
        text = text[declared.end() :]
    separator = _NAMED.get(reading.sep or "", reading.sep) or (declared[1] if declared else _separator(text))
    if len(separator) != 1 or not separator.isascii() or separator in '"\n':
        raise ValueError(f"--sep takes one character, 'tab' or 'space'; got {separator!r}.")
    widths = [len(row) for row in _head(text, separator)]
    cells = _split(text, separator, max([1, *widths]), path)
    notes = [] if re.match("utf", encoding, re.I) else [f"Text was read as {encoding} (see --encoding)."]
    return Grid(path, cells, Dialect(separator, encoding, newline, bool(declared)), widths, notes=notes)


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is damaged or incomplete: {error}") from error
    encoding = encoding or _guess_encoding(data)
    if encoding is None:
        raise ValueError(
            f"{path} has bytes that are not plain text. If it is a table of text, name its encoding, as in "
            "--encoding utf-8; otherwise give it the ending of its format, such as .xlsx, .npy or .tif."
        )
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read as {encoding}: {error}. Set --encoding.") from error


def _guess_encoding(data: bytes) -> str | None:
    if data.isascii() and b"\0" not in data:
        return "utf-8"
    import chardet

    # Digits and plain lines would drown the few words that show the encoding. UTF-16 has to stay whole.
    lines = data.translate(bytes.maketrans(b";\t", b",,"), b"0123456789.-").splitlines()
    words = data if b"\0" in data else b"\n".join(line for line in lines if not line.isascii())
    options: Any = {"encoding_era": chardet.EncodingEra.MODERN_WEB, "exclude_encodings": _MISTAKEN}
    return chardet.detect(words, max_bytes=len(words) + 1, **options)["encoding"]


def _records(text: str, separator: str, **options: Any) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    lines: Any = io.StringIO(text)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


def _head(text: str, separator: str) -> list[list[str]]:
    return list(islice(_records(text[: 2**21], separator), HEAD))


def _separator(text: str) -> str:
    """The separator that sets free the most digits as numbers, in rows of one length."""

    def digits(separator: str) -> int:
        if separator != " " and separator not in start:
            return -1
        rows = [row for row in _head(start, separator) if len(row) > 1]
        usual = Counter(map(len, rows)).most_common(1)
        count = 0
        for row in (row for row in rows if len(row) == usual[0][0]):
            words = "".join(filterfalse(is_number, row))
            # Spaces also occur within cells, so they count only where nothing else could separate.
            if separator != " " or not words or not ("\t" in start or set(words) & set(_SEPARATORS)):
                count += sum(map(str.isdigit, "".join(row))) - sum(map(str.isdigit, words))
        return count

    start = text[: max(2**15, text.find("\n", 2**15) * 3)]
    return max(
        dict.fromkeys("," + _SEPARATORS + " "),
        key=lambda each: (digits(each), each == "\t" and each in start),
    )


def _split(text: str, separator: str, width: int, path: Path) -> pl.DataFrame:
    """The cells of the text. Polars is the faster, and `csv` reads irregular quotes and rows rightly."""
    if separator == " " and '"' not in text:
        lines = pl.Series([text]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
        text = lines.str.replace_all(r"[ \t]{2,}|\t", " ").item()
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}\\n]*)'
    if '"' not in text or (
        separator != " " and pl.Series([text]).str.contains(f"^(?:{cell}[{mark}\\n])*{cell}$").item()
    ):
        header = separator.join(map(str, range(width)))
        try:
            data = f"{header}\n{text}".encode()
            return pl.read_csv(data, separator=separator, infer_schema=False, null_values="")
        except pl.exceptions.ComputeError:  # a row is longer than any of the first
            pass
    rows: list[list[str]] = []
    try:
        rows.extend(_records(text, separator, strict=True))
    except csv.Error as error:
        if separator != "\t":
            raise ValueError(
                f"Row {len(rows) + 1} of {path} has a quote that is not closed at the end of its cell "
                f'({error}). Within quotes, a quote is written twice: "a ""b""".'
            ) from error
        rows = list(_records(text, separator, quoting=csv.QUOTE_NONE))  # TSV often has no quoting at all
    return _frame(rows)


# Workbooks


def _read_workbook(path: Path, sheet: str | None) -> Grid:
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            book = calamine.load_workbook(file)
        found = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        if sheet is not None and sheet not in (names := [each.name for each in found]):
            raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {', '.join(map(repr, names))}.")
        shown = [each.name for each in found if each.visible == calamine.SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(n, load_merged_cells=False) for n in ([sheet] if sheet else shown)]
        if not (sheets := [each for each in sheets if each.height]):
            return Grid(path, pl.DataFrame())
        chosen = next(filter(_has_numbers, sheets), sheets[0])
        rows: list[list[Any]] = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise ValueError(
            f"{path} cannot be opened as a workbook: {error}. If it is text, give it the ending .csv."
        ) from error
    values = [[cell.value if isinstance(cell, calamine.CellError) else cell for cell in row] for row in rows]
    others = ", ".join(repr(each.name) for each in sheets if each is not chosen)
    notes = [f"Sheet {chosen.name!r} was read. Choose {others} with --sheet."] if others else []
    numbers = [[cell if type(cell) in (int, float) else None for cell in row] for row in values]
    cells = _frame([list(map(_as_text, row)) for row in values])
    return Grid(path, cells, values=values, numbers=_frame(numbers, float), notes=notes)


def _has_numbers(sheet: Any) -> bool:
    """Whether several rows hold numbers, as they seldom do on a cover sheet."""
    return sum(any(is_number(_as_text(cell)) for cell in row) for row in sheet.to_python(nrows=100)) > 2


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
