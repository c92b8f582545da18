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
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from xpcluster._cli.sources import Reading
from xpcluster._cli.tables import TableSource

from .conftest import GROUPS, ROWS, X, as_text

NAMES, BODY, CLEAN = ROWS[0][1:4], ROWS[1:], as_text()


def read(text, name="table.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return TableSource([Path(name)], Reading(**options))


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
    "row names of R after a filter": as_text(
        [[f'"{name}"' for name in NAMES], *([f'"{500 - 7 * i}"', *row[1:4]] for i, row in enumerate(BODY))],
        " ",
    ),
    "row names of R and an empty last cell": as_text([ROWS[0][1:], *BODY], "\t").replace("\tb\n", "\t\n"),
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
    after = TableSource([Path("out.csv")], Reading(columns=["cluster"]))
    assert after.table.body[:, :-1].rows() == before.table.body.rows() or form == "blank rows"
    np.testing.assert_array_equal(after.row_numbers(), before.row_numbers())
    np.testing.assert_array_equal(after.X[:, 0], GROUPS)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8-sig", ["Größe", "重量", "цена"]),
        ("utf-16", ["Größe", "重量", "цена"]),
        ("gbk", ["花萼长度", "花萼宽度", "花瓣长度"]),
        ("cp1252", ["Größe", "Preis in €", "Änderung"]),
        ("cp1252", ["a", "Maße", "T °C"]),
        ("cp1252", ["año", "b", "c"]),
        ("cp1252", ["durée", "coût", "m²"]),
        ("cp1250", ["długość", "szerokość", "cena"]),
        ("cp1251", ["Рост", "Вес", "цена"]),  # noqa: RUF001
        ("cp932", ["身長", "体重", "年齢"]),
        ("euc-kr", ["길이", "너비", "가격"]),
    ],
)
def test_encodings_are_read_and_kept(command, encoding, names):
    rows = [["name", *names, "kind"], *BODY]
    assert read(as_text(rows, newline="\r\n").encode(encoding)).names == names
    command("fit table.csv -k 3 -o out.csv")
    expected = [[*row, str(label)] for row, label in zip(rows, ["cluster", *GROUPS], strict=True)]
    assert Path("out.csv").read_bytes() == as_text(expected, newline="\r\n").encode(encoding)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_pound_sign_is_the_only_accent(separator):
    np.testing.assert_array_equal(read(spelled("£{}".format, separator).encode("cp1252")).X, X)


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
        ("2020,2021,2022\n1,5,2\n7,3,4\n", "Row 1.*2020 2021.*--header 1", {"header": 1}, [1, 5, 2]),
        ("Title\n1,5,2\n7,3,4\n", "Row 1.*Title.*--header 0", {"header": 0}, [1, 5, 2]),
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
        (CLEAN, "table.parquet", "cannot be read as Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "table.csv.gz", "incomplete"),
    ],
    ids=range(8),
)
def test_a_broken_file_says_why(text, name, message):
    with pytest.raises(ValueError, match=message):
        read(text, name)


@pytest.mark.parametrize("cell", ["", ":", "..", "NA", "nan", "#DIV/0!", "inf", "-999"])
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
        table = TableSource([Path(name)], Reading())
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


def cells(rows, separator=","):
    return as_text([list(map(str, row)) for row in rows], separator)


# Headers of numbers

COUNTS = np.random.default_rng(1).integers(0, 5000, (60, 3))


@pytest.mark.parametrize("values", [X, COUNTS, np.sort(COUNTS)], ids=["fractions", "counts", "rising"])
@pytest.mark.parametrize("corner", ["place", None], ids=["names", "no names"])
@pytest.mark.parametrize("names", [[1995, 2001, 2020], [2020, 2019, 2010], [2010, 2020], [0, 1, 2], [0, 1]])
def test_a_header_of_numbers_is_asked_about(values, corner, names):
    values = values[:, : len(names)]
    rows = [[corner, *names], *([f"p{i}", *row] for i, row in enumerate(values))]
    text = cells(row[not corner :] for row in rows)
    with pytest.raises(ValueError, match=r"Row 1 could be data.*--header 1.*--header 0"):
        read(text)
    np.testing.assert_array_equal(read(text, header=1).X, values)


@pytest.mark.parametrize("names", [[0, 1, 6], [0.5, 2.5, 10], [1042, 877, 993]])
def test_hours_doses_and_sample_numbers_are_asked_about(names):
    with pytest.raises(ValueError, match="--header 1"):
        read(cells([["gene", *names], *(row[:4] for row in BODY)]))


def test_years_below_another_level_of_names_are_asked_about():
    with pytest.raises(ValueError, match=r"--header 2.*--header 1"):
        read(cells([["", "cost", "cost", "cost"], ["shop", 2001, 2005, 2020], *(row[:4] for row in BODY)]))


@pytest.mark.parametrize("values", [X, COUNTS])
def test_an_empty_corner_shows_a_header_of_numbers(values):
    table = read(pd.DataFrame(values).to_csv())
    assert table.names == ["0", "1", "2"]
    np.testing.assert_array_equal(table.X, values)


def test_an_empty_first_cell_makes_no_header():
    text = cells([["", 1510.5, -9.25], *X])
    np.testing.assert_array_equal(read(text).X, [[np.nan, 1510.5, -9.25], *X])


def test_no_header_above_falling_numbers_and_a_class():
    values = -np.sort(-X)
    np.testing.assert_array_equal(
        read(cells([*row, "ab"[i // 30]] for i, row in enumerate(values))).X, values
    )


# Totals


def with_totals(name, grand=None, above=False):
    """Groups of 25, 1 and 34 rows, whose sums are rounded and have a rate beside them."""
    rows = [["name", *NAMES]]
    for group in np.split(np.arange(60), [25, 26]):
        total = [[name.format(group[0]), *X[group, :2].sum(axis=0).round(2), 0.5]] if name is not None else []
        members = [BODY[i][:4] for i in group]
        rows += total + members if above else members + total
    if grand is not None:
        rows.insert(1 if above else len(rows), [grand, *X.sum(axis=0).round()])
    return cells(rows)


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("grand", [None, "Grand Total", "World", ""])
@pytest.mark.parametrize("name", [None, "Zone {} Total", "Total zone {}", "Subtotal", "Zone {}", ""])
def test_totals_are_not_data(name, grand, above):
    np.testing.assert_array_equal(read(with_totals(name, grand, above)).X, X)


def test_a_total_among_the_rows_keeps_its_place(command):
    text = cells([*ROWS[:21], ["Total", *X.sum(axis=0), ""], *ROWS[21:]])
    Path("table.csv").write_text(text)
    summary = command("fit table.csv -k 3 --label kind -o out.csv")
    assert summary["sizes"] == [20, 20, 20]
    assert "Rows left out as totals: 22." in summary["notes"]
    labels = ["cluster", *GROUPS[:20], "", *GROUPS[20:]]
    expected = [f"{line},{label}" for line, label in zip(text.splitlines(), labels, strict=True)]
    assert Path("out.csv").read_text().splitlines() == expected


def test_a_total_that_is_no_sum_is_asked_about():
    text = CLEAN.replace("item 7,", "Total,")
    with pytest.raises(ValueError, match=r"Row 9 .*--totals omit.*--totals keep"):
        read(text)
    np.testing.assert_array_equal(read(text, totals="keep").X, X)
    np.testing.assert_array_equal(read(text, totals="omit").X, np.delete(X, 7, axis=0))
    with pytest.raises(ValueError, match="--totals"):
        read(text, columns=NAMES)
    assert len(read(with_totals("", "Total"), totals="keep").X) == 64


def test_rows_that_only_sound_like_totals_are_data():
    np.testing.assert_array_equal(read(CLEAN.replace("item 7,", "Total Eclipse,")).X, X)
    rated = [ROWS[0], *([["good", "average"][i % 2], *row[1:]] for i, row in enumerate(BODY))]
    np.testing.assert_array_equal(read(as_text(rated)).X, X)


def test_sums_by_chance_and_repeated_rows_are_data():
    rng = np.random.default_rng(0)
    tables = [rng.poisson(mean, (rng.integers(3, 30), 2)) for mean in (0.3, 1, 5, 50) for _ in range(10)]
    for values in (*tables, np.repeat(X, 2, axis=0), X - X.mean(axis=0)):
        assert len(read(pd.DataFrame(values).add_prefix("x").to_csv(index=False)).X) == len(values)


# Keys

SCATTERED = np.random.default_rng(2).choice(np.arange(100, 900), 60, replace=False)
TWICE = np.arange(60) % 30


def beside(name, values):
    return cells([[name, *NAMES], *([value, *row] for value, row in zip(values, X, strict=True))])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, TWICE) for name in ("", "Unnamed: 0", "__index_level_0__", "...1", "shopId", "ID_shop")),
        *((name, SCATTERED) for name in ("fid", "OBJECTID_1", "GEOID20", "Post code", "ZIP", "SKU")),
        ("", SCATTERED / 8),
        ("No.", np.sort(SCATTERED)),
        ("ticket", np.arange(5001, 5061)),
        ("StartDate", 44_000.5 + SCATTERED),
        ("timestamp", 1_700_000_000 + SCATTERED),
    ],
)
def test_keys_are_no_features(name, values):
    assert read(beside(name, values)).names == NAMES


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SCATTERED) for name in ("price index", "lines of code", "number of rooms", "income")),
        *((name, TWICE) for name in ("NO", "key", "octane number", "lipid")),
        ("ID", SCATTERED / 8),
        ("sales to date", 1000 * SCATTERED),
    ],
)
def test_measurements_are_features_whatever_their_names(name, values):
    assert read(beside(name, values)).names == [name, *NAMES]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("NO", SCATTERED),
        ("USERID", SCATTERED),
        ("AccountNumber", 70_000 + TWICE),
        ("opened", 44_000 + SCATTERED),
        ("day", 20_240_101 + TWICE),
    ],
)
def test_what_could_be_a_key_is_asked_about(name, values):
    text = beside(name, values)
    with pytest.raises(ValueError, match=f"'{name}'.*--exclude.*--columns"):
        read(text)
    assert read(text, exclude=[name]).names == NAMES
    assert read(text, columns=["1-4"]).names == [name, *NAMES]


def test_the_index_of_pandas_in_parquet_is_no_feature():
    table = read(pd.DataFrame(X, pd.Index(SCATTERED, name="shop"), NAMES).to_parquet(), "table.parquet")
    assert table.left_out == {"shop": "an index"}


# Particular formats


@pytest.mark.parametrize("output", ["out.tsv", "out.parquet"])
def test_flags_of_eurostat_are_ignored_and_written_back(command, output):
    rows = [[f"A,KG,Z{i}", f"{a} p", f"{b} {'be' * (i == 9)}", f"{c} "] for i, (a, b, c) in enumerate(X)]
    rows[4][3] = ": c"
    table = read(cells([["freq,unit,geo\\TIME_PERIOD", "2019 ", "2020 ", "2021 "], *rows], "\t"), "table.tsv")
    expected = X.copy()
    expected[4, 2] = np.nan
    assert table.names == ["2019", "2020", "2021"]
    np.testing.assert_array_equal(table.X, expected)
    command(f"fit table.tsv -k 3 -o {output}")
    written = pl.read_csv(output, separator="\t") if output == "out.tsv" else pl.read_parquet(output)
    assert written[:, :4].rows() == list(map(tuple, rows))


@pytest.mark.parametrize(
    "column",
    [
        pa.array(pd.period_range("2020-01", periods=60, freq="M").array),
        pa.array(pd.interval_range(0, 60).array),
        pa.array([b"x"] * 60),
        pa.array([{"a": 1}] * 60),
        pa.array([2**30] * 60, pa.date32()),
    ],
    ids=["period", "interval", "bytes", "struct", "infinite date"],
)
def test_a_column_that_only_parquet_holds(command, column):
    pq.write_table(pa.table([*X.T, column], [*NAMES, "odd"]), "table.parquet")
    for options in ("-o out.csv", "-o out.xlsx", "--label odd", "--columns odd"):
        error = command.error(f"fit table.parquet -k 3 {options}")
        assert "'odd'" in error
        assert "Fitting" not in error
    command("fit table.parquet -k 3 -o out.parquet")
    before, after = (pl.read_parquet(name).select("odd") for name in ("table.parquet", "out.parquet"))
    assert after.schema == before.schema
    assert pq.read_table("out.parquet")["odd"].cast(column.type).combine_chunks().equals(column)


def test_a_cell_too_long_for_a_workbook_is_refused(command):
    Path("table.csv").write_text(CLEAN.replace("item 7,", "x" * 40_000 + ","))
    assert "32,767 characters in a cell, not 40,000" in command.error("fit table.csv -k 3 -o out.xlsx")


def test_advice_suits_the_kind_of_file():
    book = io.BytesIO()
    pd.DataFrame({"a": ["x", "y"]}).to_excel(book, index=False, engine="xlsxwriter")
    with pytest.raises(ValueError, match=r"no rows of numbers[^-]*--sheet\?$"):
        read(book.getvalue(), "book.xlsx")
    with pytest.raises(ValueError, match="--sep does not apply"):
        read(book.getvalue(), "book.xlsx", sep=";")
    with pytest.raises(ValueError, match="to omit such rows, or --exclude 'a'"):
        read(pd.DataFrame({"a": ["1", "x", "2"]}).to_parquet(), "table.parquet")
