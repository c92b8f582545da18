"""One page of HTML that needs no other file and runs no script."""

import base64
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.colors import to_hex

from .. import __version__
from .._colors import colors
from .._scores.profiles import Profile
from . import figures, printing
from .sources import Clustering, Source

_MOST_PROFILES = 48
_MOST_TRAITS = 8


class Trait(NamedTuple):
    """How a cluster stands out in one feature."""

    name: str
    mean: str
    deviation: str
    overall: str
    score: float  # its mean less the overall one, in overall deviations
    width: float  # of its bar, from 0 to 1


def render(summary: dict[str, Any], source: Source, clustering: Clustering, profile: Profile) -> str:
    pictures = [
        (caption, base64.b64encode(figures.as_svg(draw)).decode())
        for caption, draw in figures.pictures(source, clustering, summary["centers"])
    ]
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(template).render(
        title=source.path.name,
        version=__version__,
        facts=printing.facts(summary).items(),
        notes=summary["notes"],
        sections=source.report_sections(summary, profile),
        pictures=pictures,
        tables=printing.tables(summary, 256, 40).values(),
        profiles=_profiles(summary, source, profile),
        count=clustering.k,
        unit=source.unit,
    )


def _profiles(summary: dict[str, Any], source: Source, profile: Profile) -> list[dict[str, Any]]:
    """For each of the largest clusters, the features in which it differs most from the whole."""
    sizes, (means, deviations) = profile.sizes, profile.moments()
    present = np.flatnonzero(sizes)
    if not len(present):
        return []
    overall = np.average(means[present], axis=0, weights=sizes[present])
    variances = deviations[present] ** 2 + (means[present] - overall) ** 2
    spread = np.sqrt(np.average(variances, axis=0, weights=sizes[present]))
    scores = (means - overall) / np.where(spread > 1e-12 * np.abs(overall), spread, np.inf)
    palette = colors(source.first + len(sizes))[source.first :] if source.palette is None else source.palette
    longest = np.clip(np.abs(scores[present]).max(), 1, 3)
    digits = [printing.digits_for(column) for column in means.T]

    def trait(j: int, f: int) -> Trait:
        mean, whole = (printing.number(value, digits[f]) for value in (means[j, f], overall[f]))
        deviation, score = printing.number(deviations[j, f], 3), scores[j, f]
        return Trait(summary["features"][f], mean, deviation, whole, score, min(abs(score) / longest, 1))

    def commonest(j: int) -> str:
        if "class_counts" not in summary or not (counts := summary["class_counts"][j]).any():
            return ""
        return f"{summary['classes'][counts.argmax()]} ({counts.max() / counts.sum():.0%})"

    return [
        {
            "number": summary["clusters"][j],
            "color": to_hex(palette[j]),
            "size": f"{sizes[j]:,}",
            "share": f"{sizes[j] / sizes.sum():.1%}",
            "commonest": commonest(j),
            "traits": [trait(j, f) for f in np.argsort(-np.abs(scores[j]), kind="stable")[:_MOST_TRAITS]],
        }
        for j in np.sort(present[np.argsort(-sizes[present], kind="stable")[:_MOST_PROFILES]])
    ]
