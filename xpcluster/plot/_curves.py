"""Pictures of how a fit or a search went."""

from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from .._xp import to_host
from ._canvas import GREY, axes_or_new, fitted_attribute, whole_ticks

_MARKS = {"split": ("^", "tab:green"), "merge": ("v", "tab:orange"), "drop": ("x", "tab:red")}


def objective(model: Any, *, ax: Any = None, **line: Any) -> Any:
    """The objective after each iteration.

    `model` is a fitted estimator, or its ``objective_history_``. Other keywords, such as ``label``, go to
    ``Axes.plot``.
    """
    history = (
        fitted_attribute(model, "objective_history_", "an estimator") if hasattr(model, "fit") else model
    )
    history = to_host(history) if is_array_api_obj(history) else np.asarray(history, float)
    ax = axes_or_new(ax)
    ax.plot(np.arange(1, len(history) + 1), history, **{"marker": "." if len(history) <= 60 else "", **line})
    ax.set(xlabel="iteration", ylabel="objective")
    whole_ticks(ax.xaxis)
    return ax


def scores(selection: Any, name: str | None = None, *, ax: Any = None) -> Any:
    """A score against k, from the result of `select_k`, with the chosen k marked.

    `name` is a key of ``selection.scores``. The default is the criterion.
    """
    name = name or selection.criterion
    if name not in selection.scores:
        raise ValueError(
            f"name must be one of {list(selection.scores)}; got {name!r}. See select_k's `also`."
        )
    ks, values, best = selection.k_values, selection.scores[name], selection.best_k
    ax = axes_or_new(ax)
    ax.plot(ks, values, marker=".")
    caption = f"k = {best} by {selection.criterion}" + (
        ", at the edge of the range" if selection.at_edge else ""
    )
    ax.axvline(best, color=GREY, linestyle=":", zorder=0)
    ax.plot(best, values[ks.index(best)], "o", color="tab:red", label=caption)
    ax.set(xlabel="k", ylabel=name)
    ax.set_title(caption, loc="right", y=1, fontsize="medium", color="tab:red")
    whole_ticks(ax.xaxis)
    return ax


def events(model: Any, *, ax: Any = None) -> Any:
    """The number of clusters of a fitted `ISODATA` or `FuzzyISODATA` over time, with each change marked."""
    log = fitted_attribute(model, "events_", "ISODATA or FuzzyISODATA")
    start = log[0].n_clusters - (1 if log[0].kind == "split" else -1) if log else model.n_clusters_
    times = [0, *(event.iteration for event in log), model.n_iter_]
    ax = axes_or_new(ax)
    ax.step(times, [start, *(event.n_clusters for event in log), model.n_clusters_], where="post")
    for kind, (marker, color) in _MARKS.items():
        if points := [(event.iteration, event.n_clusters) for event in log if event.kind == kind]:
            ax.plot(*zip(*points, strict=True), marker, color=color, markersize=5, label=kind)
    ax.set(xlabel="iteration", ylabel="clusters")
    whole_ticks(ax.xaxis, ax.yaxis)
    if log:
        ax.legend()
    return ax
