"""The options that several commands take. Nothing heavy is imported here, so help comes at once."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def number(text: str) -> int | float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise BadParameter(f"{text!r} is not a number.") from None


def _number_or_auto(text: str) -> Any:
    return text if text == "auto" else number(text)


def number_or_auto(name: str, text: str) -> Any:
    return Option(name, parser=_number_or_auto, metavar="NUMBER|auto", help=text)


Data = Annotated[
    list[Path],
    Argument(
        help="A table (CSV, TSV, text, xls, xlsx, ods, Parquet), a raster, "
        "or vectors (.npy, .npz, .safetensors, or a list column of Parquet or Arrow). "
        "Several rasters are the bands of one scene; several tables or arrays are its rows, in order."
    ),
]

# Reading
Columns = Annotated[
    list[str] | None,
    Option(
        "--columns",
        "--bands",
        metavar="LIST",
        help="The features: names, positions from 1 or ranges, as in a,b,5-8. [default: all numbers]",
    ),
]
Exclude = Annotated[list[str] | None, Option(metavar="LIST", help="Columns or bands to leave out.")]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="Known classes: not a feature, but compared with the clusters.")
]
Missing = Annotated[
    list[str] | None,
    Option("--missing", "--nodata", metavar="VALUE", help="One more value that means missing. Repeatable."),
]
Header = Annotated[
    int | None, Option(min=0, metavar="ROW", help="The row of column names, from 1; 0 for none.")
]
Sep = Annotated[str | None, Option(metavar="CHARACTER", help="The separator, or tab or space.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, such as gbk or cp1252.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Totals = Annotated[
    Literal["omit", "keep"] | None,
    Option(
        help="Rows named Total: omit all, or keep every row. [default: omit rows that are sums of others]"
    ),
]
Array = Annotated[str | None, Option(metavar="NAME", help="The array of an .npz or .safetensors file.")]

# Scenes
Mask = Annotated[
    Path | None, Option(help="Rasters: a raster that is not zero where pixels count, or GeoJSON polygons.")
]
Smooth = Annotated[
    int | None, Option(min=0, metavar="RADIUS", help="Rasters: let the pixels within this radius have a say.")
]
Sieve = Annotated[
    int | None, Option(min=0, metavar="PIXELS", help="Rasters: merge smaller patches into a neighbour.")
]
Confidence = Annotated[
    bool | None, Option("--confidence", help="Rasters: also write each pixel's top membership.")
]
Classify = Annotated[
    Literal["nearest", "likelihood"] | None,
    Option(help="Rasters: label pixels by the nearest centre or by maximum likelihood. [default: nearest]"),
]

# Fitting
K = Annotated[
    str,
    Option("-k", "--clusters", metavar="K", help="The number of clusters, a range such as 2-20, or auto."),
]
Metric = Annotated[
    Literal["euclidean", "cosine", "correlation", "cityblock"] | None, Option(help="[default: euclidean]")
]
Scale = Annotated[
    Literal["auto", "none", "standard", "log", "minmax", "whiten", "rows"],
    Option(help="Scale the features first. auto does so for a table whose columns are in different units."),
]
M = Annotated[Any, number_or_auto("--m", "Fuzzy methods: the fuzzifier, above 1. [default: auto]")]
MaxSamples = Annotated[
    int | None,
    Option(
        min=1, metavar="COUNT", help="Fit on a sample, then label all. [default: all rows; 500,000 pixels]"
    ),
]
Seed = Annotated[int, Option(min=0, metavar="NUMBER", help="One seed gives one result.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]

# Writing
Output = Annotated[
    Path | None,
    Option("-o", "--output", help="The table with a cluster column, the class map (.tif), or labels (.npy)."),
]
Memberships = Annotated[
    bool, Option("--memberships", help="Fuzzy methods and gmm: also write each cluster's membership.")
]
Distances = Annotated[bool, Option("--distances", help="Also write each row's distance to its centre.")]
Stats = Annotated[Path | None, Option(help="Write each cluster's size, means and deviations (.csv, .xlsx).")]
Report = Annotated[Path | None, Option(help="Write a page with plots and cluster profiles (.html).")]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Quiet = Annotated[bool, Option("-q", "--quiet", help="Show no progress.")]
