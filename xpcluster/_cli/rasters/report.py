"""A scene in a report: its map, the classes' spectra and areas, and which are hard to tell apart."""

import base64
import io
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.colors import to_hex
from matplotlib.image import imsave
from matplotlib.patheffects import withStroke

from .. import figures
from ..printing import number
from .mapping import Totals

_MOST_CLASSES = 48
_MOST_PAIRS = 12
_SEPARATE = 1.9  # the customary Jeffries-Matusita distance from which two classes count as distinct


class Findings(NamedTuple):
    names: list[str]  # of the bands
    wavelengths: list[float | None]
    displayed: list[int]  # the bands in the picture
    picture: np.ndarray
    labels: np.ndarray  # of the picture's pixels
    palette: np.ndarray
    totals: Totals
    separability: np.ndarray | None


def render(found: Findings) -> str:
    sizes, areas, labels = found.totals.profile.sizes, found.totals.areas, found.labels
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    classes = [
        {
            "number": j + 1,
            "color": to_hex(color),
            "pixels": f"{sizes[j]:,}",
            "share": f"{sizes[j] / max(sizes.sum(), 1):.1%}",
            "width": f"{100 * sizes[j] / max(sizes.max(), 1):.1f}",
            "area": None if areas is None else _grouped(areas[j]),
        }
        for j, color in enumerate(found.palette)
    ]
    pairs = None if found.separability is None else _hard_pairs(found.separability)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(template).render(
        scene=_png(np.nan_to_num(found.picture), ~np.isnan(found.picture[..., 0])),
        map=_png(found.palette[labels], labels >= 0),
        bands=list(dict.fromkeys(found.names[j] for j in found.displayed)),
        curves=base64.b64encode(figures.as_svg(lambda ax: _draw_curves(ax, found, shown))).decode(),
        classes=classes,
        shown=shown,
        has_areas=areas is not None,
        pairs=pairs,
        most_pairs=_MOST_PAIRS,
        separate=_SEPARATE,
    )


def _grouped(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else number(value)


def _png(colors: np.ndarray, opaque: np.ndarray) -> str:
    buffer = io.BytesIO()
    imsave(buffer, np.dstack([colors.clip(0, 1), opaque]), format="png")
    return base64.b64encode(buffer.getvalue()).decode()


def _hard_pairs(separability: np.ndarray) -> list[tuple[float, int, int]]:
    """Each pair's separability and its classes from 0, the least separable first."""
    pairs = np.argwhere(np.triu(separability < _SEPARATE, 1)).tolist()
    return sorted((separability[a, b], a, b) for a, b in pairs)


def _draw_curves(ax: Any, found: Findings, shown: np.ndarray) -> None:
    means = found.totals.profile.moments()[0]
    names, lengths = found.names, found.wavelengths
    order = np.argsort(np.array(lengths)) if all(lengths) else np.arange(len(names))
    x = np.array(lengths)[order] if all(lengths) else order
    outline = [withStroke(linewidth=2.8, foreground="0.45")]  # for snow and cloud, which are white
    for j in shown:
        style = {"color": found.palette[j], "path_effects": outline if found.palette[j].mean() > 0.7 else []}
        ax.plot(x, means[j, order], "o-" if len(x) <= 16 else "-", linewidth=2, markersize=4, **style)
    _label_ends(ax, x[-1], {j + 1: means[j, order[-1]] for j in shown if found.totals.profile.sizes[j]})
    ax.set_ylabel("mean value")
    if all(lengths):
        ax.set_xlabel("wavelength (nm)")
    else:
        step = -(-len(names) // 12)
        slanted = {"rotation": 30, "ha": "right"} if sum(map(len, names[::step])) > 50 else {}
        ax.set_xticks(x[::step], [name[:20] for name in names[::step]], **slanted)


def _label_ends(ax: Any, x: float, ends: dict[int, float]) -> None:
    """Number the curves at their right ends, moving up a number that would cover the one below."""
    room, y = np.ptp(ax.get_ylim()) / max(26, len(ends)), -np.inf
    for name, end in sorted(ends.items(), key=lambda item: item[1]):
        y = max(end, y + room)
        place = {"xytext": (1.0, y), "textcoords": ax.get_yaxis_transform(), "va": "center"}
        ax.annotate(str(name), (x, end), size=9, arrowprops={"arrowstyle": "-", "color": "0.8"}, **place)
