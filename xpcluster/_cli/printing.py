"""A summary as text for people, or as JSON for scripts."""

import json
import math
import shutil
import textwrap
from typing import Any, NamedTuple

import numpy as np

from .._text import aligned
from .summaries import Summary
from .wording import counted, listing, printable

_MOST_ROWS = 40


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    more: str = ""  # what was cut off


def as_json(summary: Summary) -> str:
    return json.dumps(_plain(summary), allow_nan=False)


def _plain(value: Any) -> Any:
    """The value in JSON's types, with null for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        if np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def number(value: float, digits: int = 4) -> str:
    """A few digits, but all those before the point."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def facts(summary: Summary) -> dict[str, str]:
    """The heads of a summary, each with its line."""
    features, omitted, raster = summary["features"], summary["omitted"], summary["unit"] == "pixel"
    rows = f"{summary['used']:,} used, {omitted:,} omitted"
    if omitted:
        rows += " as nodata or masked" if raster else " for missing values"
    if first := summary.get("first_omitted"):
        rows += f" (at {', '.join(map(str, first))}{', ...' * (omitted > len(first))})"
    if "outliers" in summary:
        rows += f", {counted(summary['outliers'], 'outlier')} kept out of the fit"
    if "noise" in summary:
        rows += f", {summary['noise']:,} in the noise cluster"
    if "sample" in summary:
        rows += f"; fitted on a sample of {summary['sample']:,}"
    used = f"{len(features):,} used: {listing(features, 24 if len(features) < 100 else 4)}"
    lines = {"Input": summary["input"], "Pixels" if raster else "Rows": rows}
    lines["Bands" if raster else "Columns"] = used
    if summary["left_out"]:
        lines["Left out"] = listing([f"{name} ({why})" for name, why in summary["left_out"].items()])
    lines |= summary["about"]
    if "method" in summary:
        parts: list[Any] = [
            summary["method"],
            "n_clusters" in summary and counted(summary["n_clusters"], "cluster"),
            "m" in summary and f"m = {summary['m']:g}",
            f"{summary['covariance_type']} covariances"
            if "covariance_type" in summary
            else f"{summary['metric']} distance",
            f"scale {summary['scale']}" if summary["scale"] else "no scaling",
        ]
        lines["Method"] = ", ".join(filter(None, parts))
    if len(sizes := summary.get("sizes", ())) > _MOST_ROWS:
        lines["Sizes"] = f"from {min(sizes):,} to {max(sizes):,}, with a median of {np.median(sizes):,.0f}"
    if "objective" in summary:
        lines["Objective"] = (
            f"{summary['objective']:.10g} after {counted(summary['iterations'], 'iteration')}"
        )
        lines["Engine"] = summary["engine"]
    if "accuracy" in summary:
        lines["Classes"] = "accuracy {accuracy:.1%} matched one to one, purity {purity:.1%}".format(**summary)
    return lines


def tables(summary: Summary, most: int = _MOST_ROWS, columns: int = 24) -> dict[str, Table]:
    """The tables of a summary, cut to `most` rows and to as many features or classes as `columns`."""
    found = {}
    if selection := summary.get("selection"):
        scores, best = selection["scores"], summary["n_clusters"]
        nearest = sorted(enumerate(selection["k_values"]), key=lambda pair: abs(pair[1] - best))[: most // 4]
        rows = [
            [f"{'*' * (k == best)} {k}", *(number(each[j], 6) for each in scores.values())]
            for j, k in sorted(nearest)
        ]
        more = _cut(values=(len(rows), len(selection["k_values"])))
        found["selection"] = Table(f"Choice of k, by {selection['criterion']}", ["k", *scores], rows, more)
    clusters, names = summary.get("clusters", [])[:most], summary["features"]
    if clusters and (summary["n_clusters"] <= most or len(names) <= 4 * columns):  # not a codebook's corner
        shown = columns if len(names) <= 4 * columns else 6
        centers = np.asarray(summary["centers"][:most, :shown], float)
        digits = [digits_for(column) for column in centers.T]
        rows = [
            [str(cluster), f"{size:,}", f"{size / max(summary['used'], 1):.1%}", *map(number, center, digits)]
            for cluster, size, center in zip(clusters, summary["sizes"], centers, strict=False)
        ]
        more = _cut(clusters=(most, summary["n_clusters"]), features=(shown, len(names)))
        title = "Centres" + {"log": ", as geometric means", "rows": ", of standardised rows"}.get(
            summary["scale"], ""
        )
        found["centers"] = Table(title, ["cluster", "size", "share", *names[:shown]], rows, more)
    if "class_counts" in summary:
        classes = summary["classes"]
        counts = summary["class_counts"][:most, :columns]
        rows = [
            [str(cluster), *(f"{each:,}" for each in row)]
            for cluster, row in zip(clusters, counts, strict=True)
        ]
        more = _cut(clusters=(most, summary["n_clusters"]), classes=(columns, len(classes)))
        found["classes"] = Table("Clusters by class", ["cluster", *classes[:columns]], rows, more)
    if results := summary.get("comparison"):
        keys = [key for key in results[0] if key not in ("method", "runs")]
        rows = [[each["method"], *(_score(key, each[key]) for key in keys)] for each in results]
        more = "Objectives compare only within one method and k. For davies_bouldin, lower is better."
        title = f"Medians over {counted(len(results[0]['runs']), 'seed')}"
        found["comparison"] = Table(title, ["method", *keys], rows, more)
    return found


def digits_for(column: np.ndarray) -> int:
    """Enough digits to show how the centres differ, at any offset."""
    column = column[np.isfinite(column)]
    spread = np.ptp(column) if len(column) else 0
    return int(np.clip(np.ceil(np.log10(np.abs(column).max() / spread)) + 2, 4, 12)) if spread else 4


def _score(key: str, value: float) -> str:
    if key in ("accuracy", "purity"):
        return f"{value:.1%}"
    return number(value, {"objective": 7, "seconds": 3}.get(key, 4))


def _cut(**parts: tuple[int, int]) -> str:
    """What a table leaves off, from how many things of each kind it may show and how many there are."""
    cuts = [f"{most} of {count:,} {what}" for what, (most, count) in parts.items() if count > most]
    return f"This shows {' and '.join(cuts)}; --json has all." if cuts else ""


def as_text(summary: Summary) -> str:
    room = shutil.get_terminal_size((120, 0)).columns
    lines = [*textwrap.wrap(summary["verdict"]["text"], room), ""] if "verdict" in summary else []
    lines += [f"{head:10} {text}" for head, text in facts(summary).items()]
    for table in tables(summary).values():
        header, *rows = (list(map(printable, cells)) for cells in (table.header, *table.rows))
        lines += ["", table.title, *aligned(header, rows, room)]
        lines += filter(None, [table.more])
    tail = [f"Note: {note}" for note in summary["notes"]] + [f"Wrote {path}" for path in summary["written"]]
    return "\n".join(map(printable, [*lines, *[""] * bool(tail), *tail]))
