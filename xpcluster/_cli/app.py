"""The commands' signatures. Each hands its options to `commands`, which is slow to import."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from .. import __version__
from . import options as o

app = Typer(
    help="Cluster tables, satellite scenes and embeddings.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"xpcluster {__version__}")
        raise Exit


@app.callback()
def _common(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def demo() -> None:
    """Cluster Fisher's iris flowers in three ways."""
    from .demo import demo

    demo()


@app.command()
def fit(
    data: o.Data,
    k: o.K = "auto",
    method: Annotated[
        Literal["kmeans", "fcm", "isodata", "fuzzy-isodata", "gk", "gath-geva", "gmm", "balanced"],
        Option(help="fcm is fuzzy c-means, gk Gustafson-Kessel, gmm a Gaussian mixture."),
    ] = "kmeans",
    output: o.Output = None,
    memberships: o.Memberships = False,
    distances: o.Distances = False,
    save: Annotated[Path | None, Option(help="Write the model, for predict (.npz).")] = None,
    report: o.Report = None,
    stats: o.Stats = None,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    label: o.Label = None,
    scale: o.Scale = "auto",
    metric: o.Metric = None,
    drop_outliers: Annotated[
        bool, Option("--drop-outliers", help="Leave out rows with a local outlier factor above 1.5.")
    ] = False,
    noise: Annotated[
        bool, Option("--noise", help="fcm: give the label -1 to rows that are far from every centre.")
    ] = False,
    keep_incomplete: Annotated[
        bool | None,
        Option("--keep-incomplete", help="kmeans, fcm: cluster a row with gaps by the values that it has."),
    ] = None,
    criterion: Annotated[
        str | None,
        Option(
            metavar="NAME", help="What chooses k, such as groups, silhouette, gap or bic; for ISODATA, hint."
        ),
    ] = None,
    m: o.M = None,
    accelerate: Annotated[
        bool | None, Option(help="Fuzzy methods and gmm: extrapolate the steps. [default: on]")
    ] = None,
    max_condition: Annotated[
        float | None, Option(help="gk: the largest ratio of variances in a cluster.")
    ] = None,
    covariance_type: Annotated[
        Literal["full", "tied", "diag", "spherical"] | None,
        Option(help="gmm: the clusters' shapes. [default: full]"),
    ] = None,
    init: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="A start such as k-means++, or a table, array or model of centres. [default: auto]",
        ),
    ] = None,
    n_init: Annotated[Any, o.number_or_auto("--n-init", "Restarts, of which the best is kept.")] = None,
    effort: Annotated[
        float | None,
        Option(help="kmeans, balanced: more gives a better fit, and less a quicker one. [default: 1]"),
    ] = None,
    max_iter: Annotated[int | None, Option(help="The most iterations.")] = None,
    tol: Annotated[float | None, Option(help="The threshold of --stop-on.")] = None,
    stop_on: Annotated[
        Literal["centers", "objective", "membership"] | None,
        Option(help="What must settle. [default: centers]"),
    ] = None,
    max_samples: o.MaxSamples = None,
    min_clusters: Annotated[int | None, Option(help="ISODATA: the fewest clusters.")] = None,
    max_clusters: Annotated[int | None, Option(help="ISODATA: the most clusters.")] = None,
    min_size: Annotated[
        Any,
        Option(
            parser=o.number,
            metavar="NUMBER",
            help="ISODATA: drop smaller clusters. balanced: the fewest rows.",
        ),
    ] = None,
    max_size: Annotated[int | None, Option(help="balanced: the most rows in a cluster.")] = None,
    max_std: Annotated[Any, o.number_or_auto("--max-std", "ISODATA: split wider clusters.")] = None,
    min_distance: Annotated[
        Any, o.number_or_auto("--min-distance", "ISODATA: merge closer clusters.")
    ] = None,
    max_merges: Annotated[int | None, Option(help="ISODATA: the most merges in an iteration.")] = None,
    mask: o.Mask = None,
    smooth: o.Smooth = None,
    sieve: o.Sieve = None,
    confidence: o.Confidence = None,
    classify: o.Classify = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    engine: Annotated[
        Literal["auto", "array-api"] | None, Option(help="array-api uses no fused kernels.")
    ] = None,
    missing: o.Missing = None,
    header: o.Header = None,
    sep: o.Sep = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    totals: o.Totals = None,
    array: o.Array = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Find the clusters of a table, a raster or an array."""
    options = dict(locals())
    from .commands import fit

    _run(fit, **options)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A model from fit --save or xpcluster.save.")],
    data: o.Data,
    output: o.Output = None,
    memberships: o.Memberships = False,
    distances: o.Distances = False,
    report: o.Report = None,
    stats: o.Stats = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--columns",
            "--bands",
            metavar="LIST",
            help="The features in the model's order. [default: matched by name]",
        ),
    ] = None,
    label: o.Label = None,
    mask: o.Mask = None,
    smooth: o.Smooth = None,
    sieve: o.Sieve = None,
    confidence: o.Confidence = None,
    classify: o.Classify = None,
    device: o.Device = "auto",
    missing: o.Missing = None,
    header: o.Header = None,
    sep: o.Sep = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    totals: o.Totals = None,
    array: o.Array = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Assign new data to the clusters of a saved model."""
    options = dict(locals())
    from .commands import predict

    _run(predict, **options)


@app.command()
def compare(
    data: o.Data,
    k: o.K = "auto",
    method: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Some of the methods of fit. [default: all but balanced]"),
    ] = None,
    seeds: Annotated[int, Option(min=1, metavar="COUNT", help="Fits of each method.")] = 5,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    label: o.Label = None,
    scale: o.Scale = "auto",
    metric: o.Metric = None,
    m: o.M = None,
    mask: o.Mask = None,
    max_samples: o.MaxSamples = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    missing: o.Missing = None,
    header: o.Header = None,
    sep: o.Sep = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    totals: o.Totals = None,
    array: o.Array = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Tabulate each method's time, objective, validity and accuracy."""
    options = dict(locals())
    from .commands import compare

    _run(compare, **options)


@app.command()
def tree(
    data: Annotated[list[Path], Argument(help="Tables or vectors, as for fit.")],
    method: Annotated[
        Literal["single", "complete", "average", "weighted", "centroid", "median", "ward"],
        Option(help="The linkage."),
    ] = "single",
    cutoff: Annotated[
        float | None, Option(help="Cut where the inconsistency coefficient exceeds this, as MATLAB does.")
    ] = None,
    height: Annotated[float | None, Option(min=0, help="Cut at this distance.")] = None,
    k: Annotated[int | None, Option("-k", "--clusters", min=1, help="Cut into this many clusters.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the dendrogram (.png, .svg, .pdf).")] = None,
    leaves: Annotated[int, Option(min=0, metavar="COUNT", help="The leaves to draw; 0 for all.")] = 30,
    output: Annotated[
        Path | None, Option("-o", "--output", help="The table with a cluster column, or labels (.npy).")
    ] = None,
    report: o.Report = None,
    stats: o.Stats = None,
    columns: o.Columns = None,
    exclude: o.Exclude = None,
    label: o.Label = None,
    scale: o.Scale = "auto",
    metric: Annotated[
        str, Option(metavar="NAME", help="Any named metric of xpcluster.distance.pdist.")
    ] = "euclidean",
    missing: o.Missing = None,
    header: o.Header = None,
    sep: o.Sep = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    totals: o.Totals = None,
    array: o.Array = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Build a hierarchical tree, cut it and draw it."""
    options = dict(locals())
    from .commands import tree

    _run(tree, **options)


def _run(command: Callable[..., dict[str, Any]], json: bool, **options: Any) -> None:
    from . import commands, printing

    summary = commands.run(command, options)
    text, encoding = (printing.as_json if json else printing.as_text)(summary), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
