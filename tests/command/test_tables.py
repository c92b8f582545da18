"""Tables as people save them give the clean file's numbers, and come back as they were written."""

import csv
import datetime
import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt

from xpcluster._cli.sources import Reading
from xpcluster._cli.tables import TableSource

from .conftest import GROUPS, ROWS, X, as_text

NAMES, BODY, CLEAN = ROWS[0][1:4], ROWS[1:], as_text()


def read(text, name="table.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return TableSource(Path(name), Reading(**options))


def spelled(spell, separator=";"):
    return as_text(
        [ROWS[0], *([row[0], *(spell(float(c)) for c in row[1:4]), row[4]] for row in BODY)], separator
    )


def with_cell(text, row=30, rows=ROWS):
    return as_text([*rows[:row], [rows[row][0], text, *rows[row][2:]], *rows[row + 1 :]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


FORMS = {
    "semicolons": as_text(separator=";"),
    "tabs": as_text(separator="\t"),
    "bars": as_text(separator="|"),
    "spaces": as_text([[f"{cell:>9}" for cell in row[1:]] for row in ROWS], " "),
    "padded": as_text(separator=", "),
    "quoted": as_text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "stray quote": CLEAN.replace("item 7,", '7" disk,'),
    "line in a cell": CLEAN.replace("item 7,", '"item,\n7",'),
    "crlf": as_text(newline="\r\n"),
    "cr": as_text(newline="\r"),
    "no last line end": CLEAN.strip(),
    "sep line": "sep=;\n" + as_text(separator=";"),
    "trailing separator": as_text(newline=",\n"),
    "blank rows": "\n" + CLEAN.replace("item 9,", "\n,,,,\n  \nitem 9,") + "\n\n",
    "title": "Sales in 2024, by item\n\nSource,shop 12\n" + CLEAN,
    "units": as_text([ROWS[0], ["", "mm", "EUR", "%", ""], *BODY]),
    "dashes for units": as_text([ROWS[0], ["", "-", "-", "-", ""], *BODY]),
    "totals": CLEAN + "Total,1,2,3,\n",
    "decimal commas": spelled(lambda x: str(x).replace(".", ",")),
    "quoted decimal commas": spelled(lambda x: f'"{x}"'.replace(".", ","), ","),
    "thousands": spelled(lambda x: f'"{x:,}"', ","),
    "thousands by points": spelled(lambda x: f"{x:,}".translate(str.maketrans(".,", ",."))),
    "thousands by spaces": spelled(lambda x: f"{x:,}".replace(",", "\u202f")),
    "exponents": spelled("{:.6E}".format),
    "currency": spelled("${:,.2f}".format),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "brackets": spelled(lambda x: f"({-x})" if x < 0 else str(x)),
    "trailing minus": spelled(lambda x: f"{-x}-" if x < 0 else str(x)),
    "wide digits": CLEAN.translate({ord(c): ord(c) + 0xFEE0 for c in "0123456789.-"}),
    "row numbers": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "row names of R": as_text([ROWS[0], *([str(i + 1), *row] for i, row in enumerate(BODY))]),
    "identifiers": as_text(
        [["shop_id", *ROWS[0]], *([str(i % 7 or ""), *row] for i, row in enumerate(BODY))]
    ),
    "dates as numbers": as_text([["Order date", *ROWS[0]], *(["45301", *row] for row in BODY)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_the_clean_file(form):
    table = read(FORMS[form])
    assert table.names == NAMES
    np.testing.assert_array_equal(table.X, X)


@pytest.mark.parametrize("form", FORMS)
def test_the_output_has_every_cell_in_its_place(command, form):
    before = read(FORMS[form])
    command("fit table.csv -k 3 -o out.csv")
    after = TableSource(Path("out.csv"), Reading(columns=["cluster"]))
    assert after.body[:, :-1].rows() == before.body.rows() or form == "blank rows"
    np.testing.assert_array_equal(after.row_numbers(), before.row_numbers())
    np.testing.assert_array_equal(after.X[:, 0], GROUPS)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8-sig", ["Größe", "重量", "цена"]),
        ("utf-16", ["Größe", "重量", "цена"]),
        ("gbk", ["花萼长度", "花萼宽度", "花瓣长度"]),
        ("cp1252", ["Größe", "Preis in €", "Änderung"]),
    ],
)
def test_encodings_are_read_and_kept(command, encoding, names):
    rows = [["name", *names, "kind"], *BODY]
    assert read(as_text(rows, newline="\r\n").encode(encoding)).names == names
    command("fit table.csv -k 3 -o out.csv")
    expected = [[*row, str(label)] for row, label in zip(rows, ["cluster", *GROUPS], strict=True)]
    assert Path("out.csv").read_bytes() == as_text(expected, newline="\r\n").encode(encoding)


@pytest.mark.parametrize("separator", ", \t;")
def test_no_header(separator):
    table = read(gzip.compress(as_text([row[1:4] for row in BODY], separator).encode()), "table.txt.gz")
    assert table.names == ["column_1", "column_2", "column_3"]
    np.testing.assert_array_equal(table.X, X)


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        (with_cell("12 cm"), "Row 31, column 'width' has '12 cm'.*--missing", {"missing": ["12 cm"]}, X[0]),
        (with_cell("?!", 1), "Row 2, column 'width'.*--exclude", {"exclude": ["width"]}, X[0, 1:]),
        (with_cell("5%"), "Row 31, column 'width' has '5%'", {"missing": ["5%"]}, X[0]),
        ("a;b\n1,234;5\n2,500;7\n", "Row 2, column 'a'.*--decimal", {"decimal": ","}, [1.234, 5]),
        ("a;b\n1.234;5\n2.500;7\n", "Row 2, column 'a'.*--decimal", {"decimal": ","}, [1234, 5]),
        ("2020,2021,2022\n1,5,2\n7,3,4\n", "Row 1.*column 1.*--header 1", {"header": 1}, [1, 5, 2]),
        ("Title\n1,5,2\n7,3,4\n", "Row 1.*column 1.*--header 0", {"header": 0}, [1, 5, 2]),
    ],
)
def test_doubt_names_the_row_the_column_and_the_option(text, message, options, first):
    with pytest.raises(ValueError, match=message):
        read(text)
    np.testing.assert_array_equal(read(text, **options).X[0], first)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "table.csv", "no rows of data"),
        ("a,b\n", "table.csv", "no rows of numbers"),
        (with_cell("1,5"), "table.csv", "Row 31 has 'c' in column 6"),
        (with_cell('"1'), "table.csv", "Row 31 .* quote"),
        (with_cell("oops", 4000, ROWS + BODY * 80), "table.csv", "Row 4001, column 'width'"),
        (CLEAN, "table.xlsx", "cannot be opened as a workbook"),
        (CLEAN, "table.parquet", "not a sound Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "table.csv.gz", "incomplete"),
    ],
    ids=range(8),
)
def test_a_broken_file_says_why(text, name, message):
    with pytest.raises(ValueError, match=message):
        read(text, name)


@pytest.mark.parametrize("cell", ["", "NA", "nan", "#DIV/0!", "inf", "-999"])
@pytest.mark.parametrize("row", [1, 30, 60])
def test_a_row_with_a_missing_value_keeps_its_place(command, cell, row):
    Path("table.csv").write_text(text := with_cell(cell, row))
    summary = command("fit table.csv -k 3 --missing -999 -o out.csv")
    assert (summary["used"], summary["first_omitted"]) == (59, [row + 1])
    labels = ["cluster", *GROUPS]
    labels[row] = ""
    expected = [f"{line},{label}" for line, label in zip(text.splitlines(), labels, strict=True)]
    assert Path("out.csv").read_text().splitlines() == expected


def test_random_text_comes_back_as_written(command):
    rng = np.random.default_rng(0)
    pieces = [*"ab1 ,;|\t\"'=é重\n", "NA", "007"]
    for separator in ",;\t" * 3:
        rows = [ROWS[0], *(["x" + "".join(rng.choice(pieces, 4)), *row[1:]] for row in BODY)]
        with open("table.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
        assert command("fit table.csv -k 3 -o out.csv")["features"] == NAMES
        with open("out.csv", encoding="utf-8", newline="") as file:
            assert [row[:-1] for row in csv.reader(file, delimiter=separator)] == rows


def test_workbooks_with_a_cover_a_title_and_numbers_stored_as_text():
    rows = [["Sales"], [], ROWS[0], *([row[0], float(row[1]), row[2], float(row[3]), row[4]] for row in BODY)]
    old, new = xlwt.Workbook(), openpyxl.Workbook()
    old.add_sheet("cover").write(0, 0, "Read me")
    new.active.append(["Read me"])
    sheets = old.add_sheet("data"), new.create_sheet("data")
    for i, row in enumerate(rows):
        sheets[1].append(row)
        for j, cell in enumerate(row):
            sheets[0].write(i, j, cell)
    for book, name in ((old, "book.xls"), (new, "book.xlsx")):
        book.save(name)
        table = TableSource(Path(name), Reading())
        assert (table.names, table.row_numbers()[0]) == (NAMES, 4)
        np.testing.assert_array_equal(table.X, X)


def test_text_stays_text_in_a_workbook(command):
    texts = ["=1+1", "<b>x</b>", "<r>x</r>", "@SUM(A1)", "{=A1}", "mailto:a", "+x"]
    table = pd.DataFrame(X, columns=["=A1", "<i>", "c"]).assign(note=(texts * 9)[:60], code="007")
    table.to_csv("table.csv", index=False)
    command("fit table.csv -k 3 --exclude code -o once.xlsx --stats stats.xlsx")
    command("fit once.xlsx -k 3 --exclude code -o twice.xlsx")
    for name in ("once.xlsx", "twice.xlsx"):
        rows = [row[:5] for row in openpyxl.load_workbook(name).active.rows]
        assert [[cell.value for cell in row] for row in rows] == [list(table), *table.to_numpy().tolist()]
        assert {cell.data_type for row in rows for cell in row} == {"s", "n"}
    assert {cell.data_type for cell in openpyxl.load_workbook("stats.xlsx").active[1]} == {"s"}


def test_parquet_keeps_its_types(command):
    table = pl.read_csv("data.csv").with_columns(day=datetime.date(2024, 1, 31), big=2**60 + 1, flag=True)
    table.write_parquet("table.parquet")
    assert command("fit table.parquet -k 3 --exclude big -o out.parquet")["features"] == NAMES
    assert pl.read_parquet("out.parquet").equals(
        table.with_columns(cluster=pl.Series(GROUPS, dtype=pl.Int32))
    )
    command("fit table.parquet -k 3 --exclude big -o out.xlsx")
    row = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]]
    assert row[5:] == [datetime.datetime(2024, 1, 31), str(2**60 + 1), True, 0]
    command("fit data.csv -k 3 -o out.parquet")
    assert pl.read_parquet("out.parquet").drop("cluster").equals(pl.read_csv("data.csv"))
