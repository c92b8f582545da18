"""One page of HTML that needs no other file and runs no script."""

import base64
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from .. import __version__
from .._colors import colors
from .._scores.profiles import Profile
from . import figures, printing
from .portraits import describe_clusters
from .sources import Clustering, Source
from .wording import listing


def render(summary: dict[str, Any], source: Source, clustering: Clustering, profile: Profile) -> str:
    palette = (
        colors(source.first + clustering.k)[source.first :] if source.palette is None else source.palette
    )
    portraits, divisions = describe_clusters(source, clustering, profile, summary["centers"], palette)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["svg"] = lambda each: base64.b64encode(figures.as_svg(each.draw, each.size)).decode()
    return environment.from_string(template).render(
        title=listing([path.name for path in source.paths], 3),
        version=__version__,
        verdict=summary.get("verdict"),
        facts=printing.facts(summary),
        notes=summary["notes"],
        sections=source.report_sections(summary, profile),
        portraits=portraits,
        divisions=divisions,
        pictures=list(figures.of_rows(source, clustering, summary["centers"], palette)),
        diagnostics=list(figures.of_fit(clustering)),
        tables=printing.tables(summary, 256, 40).values(),
        count=clustering.k,
        unit=source.unit,
    )
